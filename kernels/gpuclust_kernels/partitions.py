"""What a backend is asked for, and answers with, when it partitions rows around leaders."""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

import numpy as np

from gpuclust_kernels.runtime import Array, HostArray

MOST_CANDIDATES = 16
"""For one call of `Seeding.savings`. They fill a vector of float32."""

NOWHERE = -1
"""The label of a row that is in no cluster yet."""


class Moves(NamedTuple):
    """Rows that change cluster, in int64 arrays. No row occurs twice.

    They are on the host, unless a backend's own assignment keeps them for its own `move_rows`.
    """

    rows: Array
    sources: Array
    targets: Array


def size_changes(moves: Moves, k: int) -> HostArray:
    departures = np.bincount(moves.sources + 1, minlength=k + 1)[1:]
    return np.bincount(moves.targets, minlength=k) - departures


class Grids(NamedTuple):
    """The `shifter` of each grid for `split`, coarsest first.

    Every row counts as having one more column that holds `unit`, which sums the weights.
    """

    shifters: HostArray
    unit: float


def grids_for(largest: float, finest: float, weights: HostArray) -> Grids:
    """Cover weighted values of up to `largest` in size, down to digits worth `finest`."""
    top, (_, heaviest) = math.frexp(largest)[1], math.frexp(weights.max())
    span = max(top - math.frexp(finest)[1], 0) + heaviest - math.frexp(weights.min())[1]
    return Grids(shifters_for(top + heaviest, span, len(weights)), math.ldexp(1, top))


def shifters_for(top: int, span: int, n_terms: int) -> HostArray:
    """Cover `span` binary digits below 2 ** `top`, with room to add so many terms on each grid."""
    bits = 52 - n_terms.bit_length()
    return np.ldexp(1.5, top + 52 - bits * np.arange(1, (span + 4) // bits + 2))


class Groups(NamedTuple):
    """Rows in runs: group g is `rows[edges[g] : edges[g + 1]]`. The rest is in the same order.

    A cap is infinite or a distance, so the source's float type holds it.
    """

    rows: HostArray
    edges: HostArray
    weights: HostArray
    caps: tuple[HostArray, HostArray]

    @classmethod
    def uncapped(cls, rows: HostArray, edges: HostArray, weights: HostArray) -> Groups:
        no_caps = np.full(len(rows), np.inf)
        return cls(rows, edges, weights, (no_caps, no_caps))


class Unions(NamedTuple):
    """Clusters of whole groups: each row's, each group's, and their sizes.

    Only a cluster that `may_be_nearest` competes for the rows of others.
    """

    of_rows: HostArray
    of_groups: HostArray
    sizes: HostArray
    may_be_nearest: HostArray


class SecondNearest(NamedTuple):
    """Each row's distance to its own leader and to the best other one.

    A backend gives them on the host, and an assignment gives them placed.
    """

    own: Array
    other: Array
    labels: Array


class Sweep(NamedTuple):
    """Each centre's pulls and its rows weighted by them, and the largest change of a membership."""

    masses: HostArray
    sums: HostArray
    objective: float
    change: float

    @staticmethod
    def joined(parts: list[Sweep]) -> Sweep:
        *totals, changes = zip(*parts, strict=True)
        masses, sums, objective = (np.sum(terms, axis=0) for terms in totals)
        return Sweep(masses, sums, float(objective), max(changes))


def marks_below(total: float, fractions: HostArray | float) -> HostArray:
    """These shares of a total, kept below it even where it is too small to have digits."""
    return np.minimum(fractions * total, math.nextafter(total, 0))


class Seeding(Protocol):
    """Each row's cost, which is its distance to the nearest leader so far, or the square of it."""

    costs: Array

    def savings(self, candidates: HostArray) -> HostArray:
        """How much each of a few rows would lower the weighted cost, as the next leader."""

    def accept(self, choice: int) -> None:
        """Make a leader of the candidate at this position."""

    def draw(self, fractions: HostArray) -> HostArray | None:
        """The rows at which the weighted costs pass these shares of their sum, unless that is 0."""

    def savings_of_many(self, candidates: HostArray) -> HostArray:
        """`savings` for any number of rows. This and the next two need squared costs of `Rows`."""

    def serves(self, rows: HostArray) -> HostArray:
        """Whether each of these rows, as a leader, would lower the cost of each of them."""

    def accept_many(self, rows: HostArray) -> None:
        """Make leaders of all these rows."""


class Assignment(Protocol):
    """Each row's nearest leader, while the leaders move. They are host arrays of the rows' type.

    A *placed* array is where the assignment works on single rows: on the host, or on a device.
    """

    @property
    def labels(self) -> HostArray: ...

    @property
    def placed_labels(self) -> Array: ...

    def placed(self, array: Array) -> Array: ...

    def placed_distances(self) -> Array:
        """`distances`, placed."""

    def sum_by_label(self, values: Array, k: int) -> HostArray:
        """Each cluster's sum of some placed float64 values, one for each row."""

    def expect_reuse(self) -> None:
        """Before the first `assign`, allow some memory for making later ones quicker."""

    def restart(self) -> None:
        """Take every row out of its cluster. The next leaders may differ in number."""

    def assign(self, leaders: HostArray) -> Moves:
        """Bring `labels` up to date, and say which changed."""

    def size_changes(self, moves: Moves, k: int) -> HostArray:
        """How much each cluster grew by the moves that `assign` last gave."""

    def labels_to_keep(self) -> Array:
        """A copy of the labels, on the host or on the backend's device."""

    def distances(self) -> HostArray:
        """From each row to its leader, in a new float64 array."""

    def exact_distances(self, rows: HostArray) -> HostArray:
        """Those of some rows, by the metric's own arithmetic. `distances` may round otherwise."""

    def second_nearest(self, leaders: HostArray, factors: HostArray) -> SecondNearest:
        """As the backend's method of this name, for the leaders that were last assigned."""


class Memberships(Protocol):
    """The fuzzy memberships of float64 rows in k clusters. They are 0 until the first sweep."""

    def sweep(self, centres: HostArray, m: float) -> Sweep:
        """Set the memberships that suit these centres, and add up what moves the centres."""

    def table(self) -> Array:
        """A new array of the memberships, with a row for each row."""


def follow_leaders(pairs: HostArray, leaders: HostArray) -> None:
    """Butina's (1999) pass over sorted words `row << 32 | later row`. A backend may compile it.

    Rows start as their own leaders. One that still is when its turn comes takes all that are.
    """
    for pair in pairs:
        row, other = pair >> 32, pair & 0xFFFFFFFF
        if leaders[row] == row and leaders[other] == other:
            leaders[other] = row
