"""The options that stand for the arguments of `analyze`."""

import argparse
from dataclasses import fields
from typing import Any

from gpuclust.analysis.options import CHOICES, Options
from gpuclust.cli import arguments
from gpuclust.cli.arguments import name_list, whole_number


def listing(convert: Any, metavar: str) -> dict[str, Any]:
    return {"type": convert, "action": "extend", "default": [], "metavar": metavar}


def add_preparing_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("columns, by name or by number from 1").add_argument
    add("--columns", **listing(name_list, "A,B"), help="cluster on these alone")
    add("--ignore", **listing(name_list, "A,B"), help="leave these out")
    add("--describe", **listing(name_list, "A,B"), help="profile these, but do not cluster on them")
    add(
        "--types",
        **listing(arguments.type_list, "A=TYPE"),
        help="numeric, ordinal, nominal, binary, asymmetric, or levels as in 'size=S<M<L'",
    )
    add(
        "--select",
        type=arguments.number_or_word,
        metavar="RULE",
        help="keep fewer columns: variation, hellwig, or a number of representatives",
    )
    add = parser.add_argument_group("preparing (default: to suit the table)").add_argument
    add("--missing-values", **listing(name_list, "X,Y"), help="numbers that stand for gaps")
    add("--verbatim", action="store_true", help="keep codes such as -999, and Yes apart from yes")
    add("--gaps", choices=CHOICES["gaps"], help="fill them in, skip them, or drop their rows")
    add("--centre-rows", action="store_true", help="subtract each row's mean first")
    add("--scale", choices=CHOICES["scale"], help="how to make columns of numbers comparable")
    add(
        "--weights",
        type=arguments.weighting,
        metavar="A=W",
        help="weights for some columns, or variability, correlation or structure",
    )


def add_clustering_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("clustering (default: to suit the table)").add_argument
    add("--transpose", action="store_true", help="cluster the columns instead of the rows")
    add("-k", dest="n_clusters", type=whole_number(1), metavar="K", help="the number of clusters")
    add("--threshold", type=float, metavar="HEIGHT", help="cut the tree at this height instead")
    add("--max-clusters", type=whole_number(2), metavar="K", help="the largest k to score")
    add(
        "--metric",
        "--measure",
        help="euclidean, gower, cosine, jaccard, ...; precomputed if FILE holds distances",
    )
    add("--metric-params", **listing(arguments.parameter_list, "P=X"), help="such as p=3")
    add("--method", choices=CHOICES["method"], help="default: the best of a few")
    add("--beta", type=float, metavar="B", help="for the flexible method (default: -0.25)")
    add("--refine", action=argparse.BooleanOptionalAction, help="improve the cut by k-leaders")
    add("--tree-size", type=whole_number(2), metavar="N", help="build the tree on N random rows")
    add(
        "--seed",
        dest="random_state",
        type=whole_number(0),
        default=0,
        metavar="N",
        help="default: 0",
    )
    add("--backend", choices=CHOICES["backend"], default="auto", help="default: %(default)s")


def options_from(parsed: argparse.Namespace) -> Options:
    names = {field.name for field in fields(Options)}
    given = {name: value for name, value in vars(parsed).items() if name in names}
    for name in given.keys() & {"types", "metric_params"}:
        given[name] = dict(given[name])
    return Options(**given, in_shell=True).checked()
