"""Find partners by ever dearer searches: lists, halves, float32 differences, and all pairs."""

from functools import partial

from gpuclust_kernels.cuda_backend import filtering, mirroring, pruning
from gpuclust_kernels.cuda_backend.clusters import DeviceNeighbours, PartnerRequest
from gpuclust_kernels.cuda_backend.templates import THREADS
from gpuclust_kernels.runtime import Array
from gpuclust_kernels.sources import Rows

LENGTH = filtering.SHORTLIST.length

ROWS_PER_PROBE = 64
"""An estimate. Two rows of each tile search first, so that their edges bound the others' search."""

MOST_UNSURE_SHARE = 1 / 2
"""An estimate. Halves are no longer tried once most of their queries need a second screen."""


class ScreenedNeighbours(DeviceNeighbours):
    """A graph in which each cluster has a list of candidates, which the filter renews."""

    extras: filtering.CentroidExtras
    coarse: filtering.Filter | None

    def open_filters(self, rows: Rows, squared: bool, **options: bool) -> None:
        """Heights are the roots of the filter's values if `squared`."""
        self.cells, self.squared = rows.blocks[0], squared
        frame = filtering.frame_around(self.gpu, self.cells, rows.column_weights())
        halves = filtering.suits_halves(self.gpu, rows.n_columns)
        options |= {"halves": halves, "tagged": True}
        first = filtering.Filter(self.gpu, frame, filtering.SHORTLIST, **options)
        self.coarse, self.fine = (first, first.fine) if halves else (None, first)

    def rank(
        self, queries: Array, targets: Array = None, found: filtering.Screened | None = None
    ) -> None:
        """Give the queries the partners that their lists, or new ones from a screen, make sure."""
        raise NotImplementedError

    def find_partners(self, request: PartnerRequest) -> int:
        """Try ever dearer searches, each for the clusters that the last one left unsure."""
        queries = self.left_by_lists(request)
        n_queries = queries.shape[0]
        for search in self.probe, self.screen_coarsely, self.screen_finely:
            if queries.shape[0]:
                queries = search(queries, request)
        if queries.shape[0]:
            self.search(queries, request)
        return n_queries

    def left_by_lists(self, request: PartnerRequest) -> Array:
        if request.for_round and self.n_alive <= self.gpu.routes.most_to_screen_all:
            return self.alive  # `rank` passes over those that have a partner.
        if not request.lower_only:  # The lists were made without regard to age.
            self.rank(self.unknown(request) if request.best_keys else self.alive)
        return self.unknown(request)

    def probe(self, queries: Array, request: PartnerRequest) -> Array:
        if request.best_keys is None or not pruning.pays(self.fine, queries, request):
            return queries
        with self.gpu.allocating():
            few = self.gpu.xp.asarray(queries[::ROWS_PER_PROBE], copy=True)
        return self.screen(self.fine, few, request)

    def screen_coarsely(self, queries: Array, request: PartnerRequest) -> Array:
        if self.coarse is None:
            return queries
        unsure = self.screen(self.coarse, queries, request)
        if unsure.shape[0] > max(MOST_UNSURE_SHARE * queries.shape[0], THREADS):
            self.coarse = None
        return unsure

    def screen_finely(self, queries: Array, request: PartnerRequest) -> Array:
        if self.coarse is not None and not self.coarse.hands_on(queries.shape[0]):
            return queries
        return self.screen(self.fine, queries, request)

    def screen(self, prefilter: filtering.Filter, queries: Array, request: PartnerRequest) -> Array:
        """Give these clusters new shortlists, and list all that are then still unknown."""
        targets, extras = self.alive, self.extras._replace(tags=self.tags)
        rounded = partial(prefilter.rounded, self.cells, extras=extras)
        sides = queries, targets, self.n
        if pruning.pays(prefilter, queries, request):
            edges = pruning.BestEdges(request.best_keys and request.best_keys(), self.squared)
            queries, targets, found = pruning.screen(prefilter, rounded, *sides, edges)
        elif mirroring.pays(prefilter, queries.shape[0]):
            queries, targets, found = mirroring.screen(
                prefilter, rounded, *sides, request.lower_only
            )
        else:
            points = rounded(targets)
            own = points if queries is targets else rounded(queries)
            found = prefilter.screen(own, points, None, request.lower_only)
        self.rank(queries, targets, found)
        return self.unknown(request)
