"""`gpuclust cluster` on a folder of Parquet files, which Dask works through."""

import argparse
import logging
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from gpuclust.analysis.options import Options, flag_of
from gpuclust.cli.reading_options import given_for_reading
from gpuclust.cli.writing import conclude

FREE_OPTIONS = (
    *("n_clusters", "columns", "ignore", "describe", "missing_values", "verbatim"),
    *("scale", "refine", "random_state", "backend"),
)
LIMITED_OPTIONS = {"method": ["kleaders"], "metric": ["euclidean", "cosine"], "gaps": ["drop"]}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument_group("for a folder of Parquet files").add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="use this Dask cluster (default: this machine's cores)",
    )


def applies(arguments: argparse.Namespace) -> bool:
    return arguments.file.is_dir() or arguments.scheduler is not None


def run(arguments: argparse.Namespace, options: Options) -> int:
    refuse_options(arguments, options)
    require_libraries()
    from gpuclust.analysis.parquet.study import analyze_folder

    logging.getLogger("asyncio").disabled = True  # It would list each wait that Ctrl-C cuts short.
    output, model = arguments.output, arguments.save
    for other in filter(None, (arguments.file, output)):
        if model and model.resolve().is_relative_to(other.resolve()):
            raise ValueError(f"{model} is inside {other}. Give --save a name beside that folder.")
    analysis = analyze_folder(arguments.file, options, output, arguments.scheduler)
    return conclude(analysis, arguments, wrote_labels(output), [])


def require_libraries() -> None:
    if not all(map(find_spec, ("dask", "distributed"))):
        raise ValueError("A folder needs Dask. Run pip install '.[dask]' in a clone of gpuclust.")


def wrote_labels(output: Path | None) -> list[str]:
    return [f"Wrote {output}, with each row's file, row and cluster."] if output else []


def refuse_unfit(names: Iterable[str]) -> None:
    for name in names:
        raise ValueError(f"{flag_of(name)} does not apply to a folder. Leave it out.")


def refuse_options(arguments: argparse.Namespace, options: Options) -> None:
    if not arguments.file.is_dir():
        raise ValueError(f"--scheduler is for a folder, which {arguments.file} is not.")
    given = options.given()
    refuse_unfit(name for name in given if name not in (*FREE_OPTIONS, *LIMITED_OPTIONS))
    refuse_unfit(name for name in ("report", "figures", "newick") if getattr(arguments, name))
    refuse_unfit(given_for_reading(arguments))
    for name, allowed in LIMITED_OPTIONS.items():
        if name in given and given[name] not in allowed:
            raise ValueError(f"For a folder, {flag_of(name)} must be {' or '.join(allowed)}.")
    if options.n_clusters is None:
        raise ValueError("A folder needs -k. To choose it, cluster one of the files first.")
