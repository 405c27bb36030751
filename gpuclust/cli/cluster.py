"""Cluster the rows of a table, describe the clusters, and check them."""

import argparse
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from gpuclust.analysis.input.matrices import as_square
from gpuclust.analysis.options import shell_words
from gpuclust.analysis.pipeline import run_analysis
from gpuclust.analysis.result import Analysis
from gpuclust.cli import folder
from gpuclust.cli.analysis_options import (
    add_clustering_options,
    add_preparing_options,
    options_from,
)
from gpuclust.cli.reading_options import add_reading_options, given_for_reading, read_from
from gpuclust.cli.writing import conclude, require_distinct, write_table
from gpuclust.hierarchy import to_newick
from gpuclust.tables import Table, replacing, require_writable
from gpuclust.validate.clusterer import WITH_LEADERS

FEW_CELLS = 500_000
"""BLAS threads gain nothing on so few, and stall whenever another program holds a core."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a table, or a folder of Parquet files")
    add("-o", "--output", type=Path, metavar="OUT", help="write the table with a cluster column")
    add("--report", type=Path, metavar="OUT.html", help="write a page with figures")
    add("--figures", type=Path, metavar="DIR", help="write its figures as PNG and SVG files")
    add("--newick", type=Path, metavar="OUT", help="write the tree in the Newick format")
    add("--save", type=Path, metavar="MODEL", help="keep the clusters for gpuclust predict")
    add("--json", action="store_true", help="print the result as JSON instead of text")
    add_clustering_options(parser)
    add_preparing_options(parser)
    add_reading_options(parser)
    folder.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    options, output = options_from(arguments), arguments.output
    files = {"--report": arguments.report, "--newick": arguments.newick, "--save": arguments.save}
    require_distinct({"-o": output, "--figures": arguments.figures} | files)
    for path in filter(None, files.values()):
        require_writable(path, arguments.file)
    if folder.applies(arguments):
        return folder.run(arguments, options)
    if arguments.newick and options.method in WITH_LEADERS:
        raise ValueError(f"--newick needs a tree, and {options.method} builds none.")
    if arguments.figures:
        require_folder(arguments.figures)
    table = read_from(arguments)
    if options.metric == "precomputed":  # A list of pairs gets an output of its objects.
        table = as_square(table, options)
    if output:
        (of_columns(table, table.frame.columns) if options.transpose else table).check_output(
            output
        )
    reading = [word for each in given_for_reading(arguments).items() for word in shell_words(*each)]
    with threadpool_limits(1 if table.frame.size <= FEW_CELLS else None, "blas"):
        analysis = run_analysis(table, options, reading=reading)
    labelled = of_columns(table, analysis.row_names) if options.transpose else table
    written, losses = write_table(labelled, output, analysis.labels)
    if arguments.report:
        analysis.to_html(arguments.report)
        written.append(f"Wrote the report {arguments.report}.")
    if arguments.figures:
        paths = analysis.save_figures(arguments.figures)
        written.append(f"Wrote {len(paths)} files of figures into {arguments.figures}.")
    if arguments.newick:
        written.append(write_newick(analysis, arguments.newick))
    return conclude(analysis, arguments, written, losses)


def require_folder(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise ValueError(f"{path} is not a folder. Give --figures another name.")
    require_writable(path / "map.png" if path.exists() else path)


def of_columns(table: Table, names: Any) -> Table:
    """The output of a transposed table lists its columns."""
    from gpuclust.tables.squares import list_table

    return list_table(table.path, "column", list(names))


def write_newick(analysis: Analysis, path: Path) -> str:
    """Rows without names count from 1, as in the report."""
    assert analysis.tree is not None
    rows, names = analysis.tree_rows, analysis.row_names
    with replacing(path) as draft:
        text = to_newick(analysis.tree, rows + 1 if names is None else names[rows])
        draft.write_text(f"{text}\n", "utf-8")
    part = f", with {len(rows):,} of the {analysis.n_rows:,} rows" * (len(rows) < analysis.n_rows)
    return f"Wrote the tree {path}{part}."
