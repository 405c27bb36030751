"""Read the rows that a search for neighbours is among, and those that it is from."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from gpuclust._core.arrays import as_array, like_input
from gpuclust._frames.columns import in_order_of, names_of
from gpuclust._measuring import read_rows
from gpuclust._measuring.metrics import (
    MetricChoice,
    naming_bad_pairs,
    numpy_seconds,
    prepare_tables,
    read_tables,
    search_seconds,
)
from gpuclust_kernels import Backend, Rows, count_pairs
from gpuclust_kernels.runtime import is_sparse, on_gpu
from gpuclust_kernels.selection import BackendChoice, Estimate, get_backend


class Search(NamedTuple):
    """Without queries, the targets seek each other."""

    queries: Rows | None
    targets: Rows

    @property
    def rows(self) -> Rows:
        """Those that the search is from."""
        return self.targets if self.queries is None else self.queries

    @property
    def n_pairs(self) -> int:
        n = len(self.targets)
        return count_pairs(n) if self.queries is None else n * len(self.queries)

    def backend(self, choice: BackendChoice, workload: Estimate | None = None) -> Backend:
        seconds = numpy_seconds(self.n_pairs, self.targets.cells_per_row)
        uncompiled = search_seconds(self.targets, self.n_pairs)
        return get_backend(choice, self.targets.blocks[0], seconds, workload, uncompiled)

    def loaded(self, backend: Backend) -> "Search":
        queries = None if self.queries is None else backend.load(self.queries)
        return Search(queries, backend.load(self.targets))

    def naming_bad_pairs(self) -> AbstractContextManager[None]:
        others = None if self.queries is None else self.targets
        return naming_bad_pairs(self.rows, others, ("queries", "X"))


def read_search(X: Any, queries: Any, metric: MetricChoice, params: dict[str, Any]) -> Search:
    """As in `cdist`, a metric that learns from the data learns from both tables."""
    if queries is None:
        return Search(None, read_rows(X, metric, params))
    queries = in_order_of(names_of(X), queries, "queries")
    if on_gpu(X) and not is_sparse(queries):  # Both end up where the first table lies.
        queries = like_input(as_array(queries, "queries"), X)
    tables = {"queries": queries, "X": X}
    return Search(*prepare_tables(*read_tables(tables, metric, params), tables))
