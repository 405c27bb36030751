"""Choose the method, build the tree of the rows, and turn a cut of it into clusters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpuclust._core import ProgressBar, ProgressChoice, counted
from gpuclust._frames.labels import numbering_by_size
from gpuclust._measuring import get_metric, numpy_seconds
from gpuclust._measuring.routing import NUMPY_SECONDS_PER_PAIR
from gpuclust.analysis.findings import AS_ASKED, Log
from gpuclust.analysis.model.preparing import Prepared
from gpuclust.analysis.options import Options
from gpuclust.hierarchy import cut
from gpuclust.hierarchy.staged import METRICS_WITH_CENTRES
from gpuclust.partition import LeaderPartition, TooFewDistinctRowsError, kleaders
from gpuclust.partition.gower import GowerMembers
from gpuclust.partition.incomplete import IncompleteMembers
from gpuclust.partition.light import LightMembers
from gpuclust.validate.clusterer import WITH_LEADERS
from gpuclust.validate.procedure import (
    MOST_ITERATIONS,
    NAMES,
    Procedure,
    RowTree,
    few_rows,
    on_sample,
)
from gpuclust_kernels import count_pairs, get_backend
from gpuclust_kernels.formulas.linkages import LINKAGES
from gpuclust_kernels.runtime import HostArray

MOST_ROWS = 250_000
"""Beyond this, a method whose time is quadratic runs for many minutes."""

FEW_COLUMNS = 8
"""With more, a k-d tree prunes too little to keep a linkage from quadratic time."""

ADVISED_TREE_SIZE = 50_000
MEDOID_ROWS = 1000
"""Medoids take quadratic time, and these only make the start."""

USUAL_PASSES = 40
"""Between the 20 and the 60 that `kleaders` expects without refinement and with it."""


def plan_procedure(prepared: Prepared, options: Options, log: Log) -> Procedure:
    name, (n, width) = prepared.metric_name, prepared.values.shape
    suits_ward = name == "gower" or (name != "precomputed" and is_euclidean(name))
    method = options.method or ("ward" if suits_ward else "average")
    if method in LINKAGES and LINKAGES[method].squared and name != "precomputed":
        if not suits_ward:
            raise ValueError(
                f"The {method} method needs Euclidean or Gower distances, not {name}. Pass "
                f"{options.flag('method', 'average')}."
            )
        if name == "gower":
            log.chose("measure", "Its square root for the tree", "the method needs Euclidean ones")
    members_of = None if method in ("pam", "hdbscan") else members_for(prepared)
    if options.method:
        beta = "" if options.beta is None else f" with beta = {options.beta:g}"
        log.chose("method", NAMES[method] + beta, AS_ASKED)
    if method in WITH_LEADERS:
        for option in "threshold", "tree_size", "refine":
            if getattr(options, option) is not None:
                raise ValueError(f"{options.flag(option)} needs a tree, and {method} builds none.")
        n_pairs = USUAL_PASSES * n * (100 if is_quick(prepared, method, members_of) else n)
    else:
        if options.refine and members_of is None:
            raise ValueError(
                "Only Euclidean and Gower distances without asymmetric columns have means to "
                f"refine clusters by, and HDBSCAN has none. Drop {options.flag('refine', True)}."
            )
        by_default = method == "ward" and options.threshold is None
        if not (by_default if options.refine is None else options.refine):
            members_of = None
        n_pairs = count_pairs(n) if options.tree_size is None else n * min(n, options.tree_size)
    seconds = numpy_seconds(n_pairs, 1 if name == "precomputed" else width)
    backend = get_backend(options.backend, None, seconds + n_pairs * NUMPY_SECONDS_PER_PAIR)
    if n > MOST_ROWS and options.tree_size is None and not is_quick(prepared, method, members_of):
        raise ValueError(
            f"Comparing all pairs of {n:,} rows would take very long. {sampling_route(options)} "
            f"{options.flag('tree_size', n)} insists on all rows."
        )
    X, metric, seed = prepared.values, prepared.metric, options.random_state
    return Procedure(X, metric, method, backend, seed, members_of, few_rows(n), options.beta)


def is_euclidean(metric_name: str) -> bool:
    return get_metric(metric_name).geometry == "euclidean"


def members_for(prepared: Prepared) -> Callable[[HostArray], LightMembers] | None:
    if prepared.metric_name == "euclidean":
        return IncompleteMembers
    types = np.array([variable.type for variable in prepared.roles.used])
    if prepared.metric_name != "gower" or "asymmetric" in types:
        return None
    is_nominal = np.isin(types, ("nominal", "binary"))
    ranges = np.fmax.reduce(prepared.values) - np.fmin.reduce(prepared.values)
    weights = prepared.weights / np.where(is_nominal | (ranges == 0), 1, ranges)
    return partial(GowerMembers, is_nominal=is_nominal, weights=weights)


def is_quick(prepared: Prepared, method: str, members_of: object) -> bool:
    """Whether the method need not compare all pairs of rows."""
    if method == "kleaders":
        return members_of is not None or prepared.metric in METRICS_WITH_CENTRES
    has_kdtree = method in ("ward", "centroid", "median", "single")
    return has_kdtree and prepared.metric == "euclidean" and prepared.values.shape[1] <= FEW_COLUMNS


def sampling_route(options: Options) -> str:
    return (
        f"With a linkage, {options.flag('tree_size', ADVISED_TREE_SIZE)} builds the tree on a "
        "sample, and then assigns every row."
    )


def build_hierarchy(
    procedure: Procedure, options: Options, log: Log, progress: ProgressChoice
) -> RowTree | None:
    if procedure.method in WITH_LEADERS:
        return None
    n = len(procedure)
    leaves = procedure.sample(options.tree_size or n, np.random.default_rng(procedure.seed))
    if len(leaves) < n:
        log.chose("method", on_sample(procedure, leaves), AS_ASKED)
    hint = f" (a lower {options.flag('tree_size')} is quicker)" * (len(leaves) > ADVISED_TREE_SIZE)
    with ProgressBar(progress, f"tree{hint}") as report:
        try:
            return RowTree(procedure.take(leaves).grow(report), leaves)
        except MemoryError as error:
            need = str(error).partition(". ")[0] or "The tree does not fit in memory"
            raise MemoryError(f"{need}. {sampling_route(options)}") from None


@dataclass(frozen=True, eq=False)
class FoundClusters:
    """Labels for the rows, from 0 for the largest cluster, and for the tree's leaves to match.

    Noise is -1 in `labels`, and has its nearest cluster in `filled`.
    """

    labels: HostArray
    filled: HostArray
    branches: HostArray
    partition: LeaderPartition | None
    numbering: HostArray


def find_clusters(
    procedure: Procedure,
    hierarchy: RowTree | None,
    k: int | None,
    first_copies: HostArray,
    options: Options,
    log: Log,
    progress: ProgressChoice,
) -> FoundClusters:
    """Cut into k clusters, or else at the threshold, or else where HDBSCAN does."""
    partition, branches, is_noise = None, np.empty(0, np.int64), np.zeros(len(procedure), bool)
    if hierarchy is None:
        assert k is not None
        labels, partition = find_leaders(procedure, k, options, log, progress)
    else:
        branches = cut_branches(procedure, hierarchy, k, options, log)
        labels = grow_branches(procedure, hierarchy.leaves, branches, progress)
        if options.method is None:  # Only those who ask for HDBSCAN expect noise.
            branches = np.where(branches < 0, labels[hierarchy.leaves], branches)
        elif (branches < 0).any():
            is_noise = procedure.extend(hierarchy.leaves, 1 * (branches < 0))[first_copies] == 1
        if procedure.members_of is not None:
            moved = counted(int(np.sum(labels[hierarchy.leaves] != branches)), "row")
            reason = f"a tree cannot undo a merge; this moved {moved}"
            log.chose("method", "Refine the cut by k-leaders", reason)
    # With missing cells or Russell-Rao, a tree may part equal rows, in an arbitrary way.
    united = labels[first_copies]
    numbering = numbering_by_size(united[~is_noise], int(labels.max()) + 1)
    emptied = numbering[labels] < 0
    numbering[labels[emptied]] = numbering[united[emptied]]
    filled, branches = numbering[united], np.where(branches < 0, -1, numbering[branches])
    return FoundClusters(np.where(is_noise, -1, filled), filled, branches, partition, numbering)


def cut_branches(
    procedure: Procedure, hierarchy: RowTree, k: int | None, options: Options, log: Log
) -> HostArray:
    size, most = procedure.least_size(hierarchy.tree), procedure.most_branches(hierarchy.tree)
    if k is not None and k > most and size:
        found = f"HDBSCAN finds at most {counted(most, 'cluster')} of {size:,} rows or more."
        raise ValueError(f"{found} Lower {options.flag('n_clusters')}.")
    if k is not None and k > most:
        raise too_many(k, most, options, len(hierarchy.leaves) < len(procedure))
    select: Any = "stable" if k is None and options.threshold is None else None
    branches = cut(hierarchy.tree, k, height=options.threshold, min_size=size, select=select)
    if branches.max() < 0:
        log.warnings.append("HDBSCAN finds no dense groups, so all rows stay in one cluster.")
        return np.zeros_like(branches)
    return branches


def find_leaders(
    procedure: Procedure, k: int, options: Options, log: Log, progress: ProgressChoice
) -> tuple[HostArray, LeaderPartition]:
    """Where `kleaders` would need medoids though there are means, it only makes the start."""
    is_start = procedure.members_of is not None and procedure.metric != "euclidean"
    size = max(MEDOID_ROWS, 10 * k) if is_start else len(procedure)
    rows = procedure.sample(size, np.random.default_rng(procedure.seed))
    is_pam = procedure.method == "pam"
    run = partial(kleaders, metric=procedure.metric, random_state=procedure.seed, progress=progress)
    try:
        found = run(procedure.take(rows).data, k, medoids=is_pam, backend=procedure.backend.name)
    except TooFewDistinctRowsError as error:
        raise too_many(k, error.n_distinct, options) from None
    if not is_start:
        return found.labels, found
    start = f"Start from the medoids of {len(rows):,} rows, then move to the means of all"
    log.chose("method", start, "medoids take quadratic time")
    return procedure.extend(rows, found.labels), found


def grow_branches(
    procedure: Procedure, leaves: HostArray, branches: HostArray, progress: ProgressChoice
) -> HostArray:
    """Complete numbers go to `kleaders`, which is exact at any scale and can use every backend."""
    if procedure.members_of is None or procedure.metric != "euclidean":
        return procedure.extend(leaves, branches)
    X = procedure.data
    sums = np.transpose([np.bincount(branches, column) for column in (X[leaves] - X[0]).T])
    means = X[0] + sums / np.bincount(branches)[:, None]
    run = partial(kleaders, metric="euclidean", tol=0, max_iter=MOST_ITERATIONS, progress=progress)
    return run(X, len(means), init=means, backend=procedure.backend).labels


def too_many(k: int, n_distinct: int, options: Options, is_sample: bool = False) -> ValueError:
    need = f"{k:,} clusters need as many different rows, but"
    if is_sample:
        return ValueError(f"{need} the tree has {n_distinct:,}. Raise {options.flag('tree_size')}.")
    if n_distinct == 1:
        return ValueError(
            f"The measure finds all rows equal. Try another {options.flag('metric')}."
        )
    return ValueError(f"{need} there are only {n_distinct:,}. Lower {options.flag('n_clusters')}.")
