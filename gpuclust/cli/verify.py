"""Check that the backends agree, on built-in data or on a CSV file."""

import argparse
from pathlib import Path

from gpuclust.cli import table_options
from gpuclust.cli.table_options import whole_number
from gpuclust.comparison import compare_backends

EXIT_DISAGREEMENT = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="read as `gpuclust cluster` reads it")
    add("-k", type=whole_number(1), default=8, help="clusters to compare (default: %(default)s)")
    add("--metric", help="default: euclidean on a file, and every metric on the built-in data")
    add("--max-rows", type=whole_number(2), metavar="N", help="sample size (default: up to 2000)")
    add("--seed", type=whole_number(0), default=0, help="for the sample and the built-in data")
    table_options.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    X = None
    if options.file:
        _, features = table_options.load(options)
        X = features.scaling.values
        print()
    comparison = compare_backends(
        X,
        options.metric,
        n_clusters=options.k,
        max_rows=options.max_rows,
        random_state=options.seed,
    )
    print(comparison)
    return 0 if comparison.agrees else EXIT_DISAGREEMENT
