"""Cluster the rows of a CSV file on its numeric columns."""

import argparse
from pathlib import Path

import numpy as np

from gpuclust._tables.writing import label_name, require_writable, write_labelled
from gpuclust._text import counted, printable
from gpuclust.cli import table_options
from gpuclust.cli.table_options import whole_number
from gpuclust.hierarchy import cut, linkage
from gpuclust.partition import kleaders
from gpuclust.validate import profile
from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.formulas.linkages import LINKAGES
from gpuclust_kernels.selection import BACKEND_NAMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a table with a row for each thing to cluster")
    add("-k", type=whole_number(1), required=True, help="the number of clusters")
    add("-o", "--output", type=Path, metavar="OUT", help="write the table with a cluster column")
    add("--method", choices=[*LINKAGES, "kleaders"], default="ward", help="default: %(default)s")
    add("--backend", choices=["auto", *BACKEND_NAMES], default="auto", help="default: %(default)s")
    add("--seed", type=whole_number(0), default=0, help="for kleaders (default: %(default)s)")
    table_options.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    if options.output:
        require_writable(options.output, options.file)
    table, features = table_options.load(options)
    labels = find_labels(features.scaling.values, options)
    if options.output:
        cells = np.full(len(table.rows), "", object)
        cells[features.complete] = labels.astype(str)
        write_labelled(table, cells, options.output)
    print(f"\nSizes and means of {counted(options.k, 'cluster')} by {options.method}:\n")
    print(profile(features.values, labels, names=features.names).table())
    if options.output:
        column = f"the column {label_name(table)!r}" if table.header else "a last column"
        print(f"\nWrote {printable(str(options.output))}, with the clusters in {column}.")
    return 0


def find_labels(X: HostArray, options: argparse.Namespace) -> HostArray:
    if options.k > (n_distinct := len(np.unique(X, axis=0))):
        raise ValueError(f"-k is {options.k}, but only {n_distinct:,} rows differ. Lower it.")
    if options.method == "kleaders":
        return kleaders(X, options.k, random_state=options.seed, backend=options.backend).labels
    return cut(linkage(X, options.method, "euclidean", backend=options.backend), options.k)
