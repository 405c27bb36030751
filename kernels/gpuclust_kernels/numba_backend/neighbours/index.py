"""Centroids, their index and their shortlists, kept in step."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gpuclust_kernels.formulas.linkages import CentroidForm
from gpuclust_kernels.hierarchy.merges import GONE, Job
from gpuclust_kernels.numba_backend.lanes import lanes_in
from gpuclust_kernels.numba_backend.neighbours import routes
from gpuclust_kernels.numba_backend.neighbours.centroids import as_centroids, reordered
from gpuclust_kernels.numba_backend.neighbours.joins import Join, Side
from gpuclust_kernels.numba_backend.neighbours.kdtree import (
    KDTree,
    build_tree,
    leaf_size_for,
    retag,
)
from gpuclust_kernels.numba_backend.neighbours.ranking import rank_by_tiles
from gpuclust_kernels.numba_backend.neighbours.regions import Regions, regions_of
from gpuclust_kernels.numba_backend.neighbours.rounding import choose_rounding
from gpuclust_kernels.numba_backend.neighbours.scanning import search_tree, tree_scratch
from gpuclust_kernels.numba_backend.neighbours.screen import Screen, build_screen, retag_screen
from gpuclust_kernels.numba_backend.neighbours.screening import (
    Screening,
    new_waiting,
    run_screening,
    screen_scratch,
)
from gpuclust_kernels.numba_backend.neighbours.shortlists import NO_CAPS, fill_lists, new_shortlists
from gpuclust_kernels.numba_backend.neighbours.sketching import geometric_reach
from gpuclust_kernels.numba_backend.neighbours.sorting import spatial_order
from gpuclust_kernels.numba_backend.tiles import cells_of, compiled_metric, read_only
from gpuclust_kernels.runtime import HostArray, no_progress, run_tasks, spans
from gpuclust_kernels.sources import Rows

CELLS_PER_TASK = 1 << 33

FEWEST_ROWS_FOR_TILES = 20_000
"""With fewer, a first search by tiles saves milliseconds, and takes seconds to compile."""

MOST_CELLS_TO_KEEP = 1 << 22
"""A larger tree makes room while codes are tried, and is built again if they lose."""

LENGTH_AMONG_TIES = 4
"""Ties are measured until nearer rows fill a list. On 0/1 rows, 12 took up to 60% longer."""

FEWEST_TO_REBUILD = 256
"""The calls that build an index take longer than all the searches of so few clusters."""


class CentroidIndex:
    """The rows of a source at positions in spatial order, ready to be searched and merged."""

    def __init__(self, source: Rows, job: Job, form: CentroidForm, squared: bool, length: int):
        n, self.n_features, self.source = len(source), source.n_columns, source
        row_bytes = self.n_features * source.dtype.itemsize + routes.index_bytes(self.n_features)
        job.require_memory(n * (row_bytes + 100 + 12 * length))
        centroids = as_centroids(cells_of(source), source.column_weights())
        centroids = centroids._replace(form=form, squared=squared)
        self.leaf_size = leaf_size_for(self.n_features)
        order = spatial_order(centroids, centroids.ids, self.leaf_size, lanes_in(np.float32))
        self.centroids, self.ids = reordered(centroids, order, job.sizes), order
        self.frame, self.dtype, self.screen_frame = choose_rounding(self.centroids)
        self.lists = new_shortlists(n, length, order, squared)
        self.is_low_dimensional = self.n_features <= routes.FEW_FEATURES
        self.structure: Any = None  # A KDTree or a Screen.
        self.code_type: Any = None
        self.n_indexed = 0

    def set_cores(self, values: HostArray) -> None:
        """From the next `index` on, measure by mutual reachability. Values go by position."""
        self.centroids = self.centroids._replace(spreads=values, cores=values)

    def index(self, tags: HostArray) -> None:
        """Build the index anew over the clusters that are left. The first may replace `lists`."""
        c, order, is_first = self.centroids, np.flatnonzero(tags != GONE), not self.n_indexed
        self.structure, self.n_indexed = None, len(order)  # Two never take up memory at once.
        if self.code_type:
            self.structure = self.coded(order, tags, self.code_type)
            return
        if len(order) < len(tags):
            order = spatial_order(c, order, self.leaf_size, lanes_in(self.dtype))
        self.structure = build_tree(c, order, tags, self.frame, self.dtype)
        if is_first and self.screen_frame:
            self.try_screens(order, tags)

    def try_screens(self, order: HostArray, tags: HostArray) -> None:
        n, d = len(order), self.n_features
        if not routes.is_worth_a_trial(n * n, d):
            return
        sample = order[routes.trial_queries(n)]
        n_scanned, n_measured = self.search_tree(sample, False, NO_CAPS) / len(sample)
        most_without_ties = 16 * self.lists.values.shape[1]  # Lists take fewer to fill.

        def trial(dtype: Any) -> Screening:
            if n * d > MOST_CELLS_TO_KEEP:
                self.structure = None
            return self.screening(self.coded(order, tags, dtype), sample, lower_only=False)

        tree_cost = n * n_scanned * routes.pair_cost(d, self.dtype)
        tree_cost += (n_measured > most_without_ties) * n * n_measured * routes.lone_pair_cost(d)
        if best := routes.cheapest_screen(tree_cost, n, n * n / 2, d, trial):
            self.structure, self.code_type = best.targets, best.targets.codes.dtype.type
            if best.waiting.n_measured.mean() > most_without_ties:
                self.lists = new_shortlists(n, LENGTH_AMONG_TIES, self.ids, self.lists.squared)
        elif self.structure is None:
            self.structure = build_tree(self.centroids, order, tags, self.frame, self.dtype)

    @cached_property
    def regions(self) -> Regions:
        assert self.screen_frame is not None
        return regions_of(self.centroids, self.screen_frame)

    def coded(self, order: HostArray, tags: HostArray, dtype: Any) -> Screen:
        return build_screen(self.centroids, order, tags, self.regions, dtype)

    def sharpen_for(self, queries: HostArray, tags: HostArray, caps: HostArray) -> None:
        """Change to a float64 tree if a trial shows that rounding blurs these queries' pairs.

        Seen from far away, all of a group's rows are nearly as far as each other.
        """
        n, d, is_screen = self.n_indexed, self.n_features, isinstance(self.structure, Screen)
        lone_cost = routes.lone_pair_cost(d)
        if len(queries) * n * lone_cost <= routes.LEAST_TO_SAVE:
            return
        sample = queries[routes.trial_queries(len(queries))]
        if is_screen:
            run_screening(job := self.screening(self.structure, sample, False), caps, no_progress)
            n_scanned, n_measured = n * len(sample), job.waiting.n_measured.sum()
        elif self.dtype is np.float32:
            n_scanned, n_measured = self.search_tree(sample, False, caps)
        else:
            return
        saving = n_measured * lone_cost - n_scanned * routes.pair_cost(d, np.float64)
        if saving / len(sample) * len(queries) > routes.tree_building_cost(n, d):
            self.frame, self.dtype, _ = choose_rounding(self.centroids, may_round=False)
            self.code_type = None
            self.index(tags)

    def retag(self, tags: HostArray) -> None:
        if isinstance(self.structure, Screen):
            retag_screen(self.structure, tags)
        else:
            retag(self.structure, tags)

    @property
    def stale_at(self) -> int:
        """The number of clusters at which scanning empty slots costs more than a new index."""
        share = 0.4 if self.is_low_dimensional else 0.75
        return int(self.n_indexed * share) if self.n_indexed > FEWEST_TO_REBUILD else 0

    def scratch_for_one(self) -> Any:
        """What compiled code needs to `search` for one query at a time."""
        if isinstance(self.structure, Screen):
            return screen_scratch(1, self.lists.values.shape[1])
        return tree_scratch(self.structure, 1)

    def search(self, queries: HostArray, lower_only: bool, caps: HostArray = NO_CAPS) -> None:
        if isinstance(self.structure, Screen):
            run_screening(self.screening(self.structure, queries, lower_only), caps, no_progress)
        else:
            self.search_tree(queries, lower_only, caps)

    def screening(self, screen: Screen, queries: HostArray, lower_only: bool) -> Screening:
        waiting = new_waiting(len(queries), self.lists.values.shape[1])
        return Screening(self.centroids, self.lists, screen, queries, screen, waiting, lower_only)

    def search_tree(self, queries: HostArray, lower_only: bool, caps: HostArray) -> HostArray:
        """Returns how many pairs it bounded, and how many of those it measured."""
        if self.is_low_dimensional:  # Without caps, each query is best off on its own.
            together, per_task = 32 if len(caps) else 1, min(max(len(queries) // 8, 512), 4096)
        else:  # A query may have to scan every point, which many should share.
            affordable = CELLS_PER_TASK // (self.n_indexed * self.n_features)
            together = per_task = 4 * min(max(min(len(queries) // 4, affordable) // 4, 4), 32)
        tree: Any = self.structure

        def work(part: HostArray) -> tuple[int, int]:
            c, scratch = self.centroids, tree_scratch(tree, together)
            n_scanned = search_tree(tree, c, self.lists, scratch, part, lower_only, caps)
            return n_scanned, scratch.n_measured[0]

        return np.sum(run_parts(work, queries, per_task), axis=0)

    def search_all(self) -> None:
        """Make the first lists, while each row is a cluster with a tag of its own."""
        c, lists, n = self.centroids, self.lists, len(self.ids)
        are_plain = self.is_low_dimensional and c.cores is None and (c.mobilities == 0.5).all()
        may_overflow = self.screen_frame is None  # Tiles also measure pairs that no tree needs.
        if not are_plain or may_overflow or n < FEWEST_ROWS_FOR_TILES:
            return self.search(np.arange(n), lower_only=False)
        assert isinstance(self.structure, KDTree)
        cells = read_only(c.rows.astype(np.float64, copy=False))
        rows = replace(self.source, blocks=(cells,), dtype=cells.dtype)
        side, positions = Side(cells, c, self.ids), np.empty(n, np.int32)
        positions[self.ids] = np.arange(n)

        def keep(span: slice, heights: HostArray, ids: HostArray) -> None:
            fill_lists(lists, span.start, heights, ids, positions)

        join = Join(compiled_metric(rows), self.structure, side, side, geometric_reach(rows), True)
        return rank_by_tiles(join, lists.values.shape[1], keep, no_progress)


def run_parts(work: Callable[[HostArray], Any], items: HostArray, per_task: int) -> list[Any]:
    return run_tasks(work, [items[span] for span in spans(len(items), per_task)])
