"""What the leader method asks of its rows. Each answer is small, and adds up over blocks."""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from gpuclust.partition._centres import Means, Medians, WeightedRows
from gpuclust.partition._seeding import farthest_rows
from gpuclust_kernels.array_backend.leaders.assignment import as_rows
from gpuclust_kernels.formulas.leaders import joining_cost
from gpuclust_kernels.formulas.ties import SUMS_TIE, descending
from gpuclust_kernels.partitions import Moves, SecondNearest
from gpuclust_kernels.runtime import Array, HostArray, namespace_of, on_gpu, spans, to_host

ROWS_PER_PART, ROWS_PER_GPU_PART = 1 << 15, 1 << 21
"""The temporary arrays of a part fit a core's cache, or are worth a launch each."""

ROUNDING = 1e-3
"""The share by which two ways of summing a float32 distance may differ, over 30,000 columns."""

MOST_TRANSFERS = 1 << 16
"""Few rows lie on a border, unless they repeat. Over blocks, each one is a row that travels."""


class Transfers(NamedTuple):
    """Moves that would each pay on their own, and what they cost before any mean shifts."""

    moves: Moves
    gains: HostArray
    detours: HostArray


class SecondCounts(NamedTuple):
    """Each pair that occurs, in order, as a cluster's place * k + a leader, and its count."""

    pairs: HostArray
    counts: HostArray


class Assignable(Protocol):
    """Rows that each belong to the nearest of the leaders that were last assigned."""

    sizes: HostArray

    def restart(self, k: int) -> None:
        """Take every row out of its cluster."""

    def assign(self, leaders: HostArray) -> bool:
        """Bring the sizes and the sums up to date, and say whether any row moved."""

    def next_leaders(self, previous: HostArray) -> HostArray:
        """The centre of each cluster."""

    def farthest_points(self) -> HostArray:
        """Rows to lead as many of the empty clusters as possible."""


class Members(Assignable, Protocol):
    """What stopping early and refining ask beyond that."""

    squared: bool
    n_rows: int

    @property
    def centres(self) -> Means | Medians: ...

    @property
    def total_weight(self) -> float: ...

    def labels(self) -> Array:
        """Each row's cluster. Later calls leave the result as it is."""

    def criterion(self) -> float: ...

    def cost_around(self, point: HostArray) -> float:
        """The criterion if this were the only leader."""

    def cluster_costs(self) -> HostArray: ...

    def draw_points(self, clusters: HostArray, shares: HostArray) -> HostArray:
        """From each cluster, the row at which its costs pass that share of their sum."""

    def losses(self) -> HostArray:
        """How much the criterion would grow without each leader."""

    def second_counts(self, clusters: HostArray) -> SecondCounts:
        """For each of these clusters, how many of its rows have each leader as their second."""

    def transfers(self, masses: HostArray, factors: HostArray) -> Transfers:
        """Apply Hartigan's rule to each row. `centres` can then make the moves."""


class LoadedMembers:
    """Members that lie in one array. What concerns each row stays where the assignment has it."""

    centres: Means | Medians
    known_costs: Array | None
    known_totals: HostArray | None
    seconds: Array | None

    def __init__(self, weighted: WeightedRows) -> None:
        self.weighted, self.squared, self.n_rows = weighted, weighted.squared, len(weighted.rows)
        self.assignment = weighted.backend.assignment(weighted.rows)

    @property
    def total_weight(self) -> float:
        return float(self.weighted.weights.sum())

    def restart(self, k: int) -> None:
        self.assignment.restart()
        weighted, self.sizes = self.weighted, np.zeros(k, np.int64)
        means: type[Means] = Means
        medians: type[Medians] = Medians
        if weighted.rows.is_sparse:  # SciPy takes long to import.
            from gpuclust.partition._sparse_centres import SparseMeans, SparseMedians

            means, medians = SparseMeans, SparseMedians
        self.centres = (
            means(weighted, k) if self.squared else medians(weighted, k, self.assignment.labels)
        )

    def assign(self, leaders: HostArray) -> bool:
        self.leaders = leaders
        self.known_costs = self.known_totals = self.seconds = None
        moves = self.assignment.assign(leaders)
        if not moves.rows.shape[0]:
            return False
        self.centres.move(moves)
        self.sizes += self.assignment.size_changes(moves, len(self.sizes))
        return True

    def next_leaders(self, previous: HostArray) -> HostArray:
        return self.centres.leaders(previous)

    def labels(self) -> Array:
        return self.assignment.labels_to_keep()

    def points(self, rows: HostArray) -> HostArray:
        return self.weighted.backend.points(self.weighted.rows, rows)

    def farthest_points(self) -> HostArray:
        return self.points(self.farthest(self.sizes)[0])

    def farthest(self, sizes: HostArray) -> tuple[HostArray, HostArray]:
        """`farthest_rows` and their distances, by the arithmetic that assigns rows.

        A row that only other arithmetic tells from its leader would never fill a cluster.
        """
        rough, labels = self.assignment.distances(), self.assignment.labels
        last = rough[farthest_rows(rough, labels, sizes)[-1]]
        underflow = np.finfo(self.weighted.rows.dtype).tiny ** 0.5
        rows = np.flatnonzero((sizes[labels] > 1) & (rough >= last * (1 - ROUNDING) - underflow))
        distances = self.assignment.exact_distances(rows)
        chosen = farthest_rows(distances, labels[rows], sizes)
        return rows[chosen], distances[chosen]

    @cached_property
    def weights(self) -> Array:
        return self.assignment.placed(self.weighted.weights)

    def costs_at(self, distances: Array) -> Array:
        """What each row would add to the criterion."""
        return self.weights * (distances * distances if self.squared else distances)

    def costs(self) -> Array:
        if self.known_costs is None:
            self.known_costs = self.costs_at(self.assignment.placed_distances())
        return self.known_costs

    def criterion(self) -> float:
        return float(self.costs().sum())

    def cost_around(self, point: HostArray) -> float:
        backend, rows = self.weighted.backend, self.weighted.rows
        distances, _ = backend.nearest(rows, as_rows(backend, rows, point))
        return float(self.costs_at(self.assignment.placed(distances)).sum())

    def cluster_costs(self) -> HostArray:
        if self.known_totals is None:
            self.known_totals = self.assignment.sum_by_label(self.costs(), len(self.sizes))
        return self.known_totals

    def draw_points(self, clusters: HostArray, shares: HostArray) -> HostArray:
        """Shares of a cluster's cost run in integers, as a GPU's running sum of floats can vary."""
        (rows, places), placed = self.rows_of(clusters), self.assignment.placed
        xp, totals = namespace_of(rows), placed(self.cluster_costs()[clusters])
        units = self.costs().take(rows) / totals.take(places) * (2.0**62 / len(clusters))
        order = xp.argsort(places, stable=True)
        running = units.astype(np.int64).take(order).cumsum()
        ends = to_host(running.take(placed(self.sizes[clusters].cumsum() - 1)))
        lengths = np.diff(ends, prepend=0)
        marks = np.minimum(ends - lengths + (shares * lengths).astype(np.int64), ends - 1)
        drawn = order.take(xp.searchsorted(running, placed(marks), side="right"))
        return self.points(to_host(rows.take(drawn)))

    def rows_of(self, clusters: HostArray) -> tuple[Array, Array]:
        """The rows in these clusters, and the place of each one's cluster among them.

        Places have the narrowest type that holds them, which NumPy sorts in linear time.
        """
        places = np.zeros(len(self.sizes), np.min_scalar_type(len(clusters)))
        places[clusters] = np.arange(1, len(clusters) + 1)
        of_rows = self.assignment.placed(places).take(self.assignment.placed_labels)
        (rows,) = (of_rows > 0).nonzero()
        return rows, of_rows.take(rows) - 1

    def second_nearest(self, factors: HostArray) -> SecondNearest:
        return self.assignment.second_nearest(self.leaders, factors)

    def losses(self) -> HostArray:
        k = len(self.sizes)
        other, self.seconds = self.second_nearest(np.ones(k))[1:]
        return self.assignment.sum_by_label(self.costs_at(other) - self.costs(), k)

    def second_counts(self, clusters: HostArray) -> SecondCounts:
        k = len(self.sizes)
        seconds = self.second_nearest(np.ones(k)).labels if self.seconds is None else self.seconds
        self.seconds = None
        rows, places = self.rows_of(clusters)
        xp, pairs = namespace_of(rows), places.astype(np.int64) * k + seconds.take(rows)
        # A full table would outgrow the rows, or on a GPU have them all wait for a few counters.
        if len(clusters) * k > self.n_rows or on_gpu(pairs):
            return SecondCounts(*map(to_host, xp.unique(pairs, return_counts=True)))
        counts = np.bincount(pairs)
        (pairs,) = counts.nonzero()
        return SecondCounts(pairs, counts[pairs])

    def transfers(self, masses: HostArray, factors: HostArray) -> Transfers:
        labels, placed = self.assignment.placed_labels, self.assignment.placed
        own, other, targets = self.second_nearest(factors)
        xp, masses, factors, found = namespace_of(labels), placed(masses), placed(factors), []
        for span in spans(len(labels), ROWS_PER_GPU_PART if on_gpu(labels) else ROWS_PER_PART):
            weight, source, target = self.weights[span], labels[span], targets[span]
            with np.errstate(divide="ignore", invalid="ignore"):  # An only row has to stay.
                here, there = xp.square(own[span]), xp.square(other[span] / factors[target])
                stay = -joining_cost(xp, here, -weight, masses[source])
                gains = stay - joining_cost(xp, there, weight, masses[target])
            (pays,) = ((gains > SUMS_TIE * stay) & (masses[source] > weight)).nonzero()
            detours = weight[pays] * (there[pays] - here[pays])
            columns = gains[pays], detours, pays + span.start, source[pays], target[pays]
            found.append(tuple(map(to_host, columns)))
        gains, detours, *moves = best_transfers(*found)
        return Transfers(Moves(*moves), gains, detours)


def joined_counts(*parts: SecondCounts) -> SecondCounts:
    pairs, counts = map(np.concatenate, zip(*parts, strict=True))
    distinct, places = np.unique(pairs, return_inverse=True)
    return SecondCounts(distinct, np.bincount(places, counts, len(distinct)).astype(np.int64))


def best_transfers(*parts: tuple[HostArray, ...]) -> tuple[HostArray, ...]:
    """Join gains and what goes with each, and keep the greatest in their order."""
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    kept = np.sort(descending(columns[0])[:MOST_TRANSFERS])
    return tuple(column[kept] for column in columns)
