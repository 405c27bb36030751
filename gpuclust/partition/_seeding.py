"""Choose the rows that become leaders: at the start, and for clusters that fall empty.

The start is k-means++ (Arthur and Vassilvitskii 2007) in its greedy form, with weights and under
any metric. It tries 2 + ln k candidates for each leader, as scikit-learn does. Unlike in the
paper, many means are chosen in rounds, for which all candidates are drawn and weighed at once.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuclust_kernels.formulas.ties import descending, first_largest, tie_keys
from gpuclust_kernels.partitions import MOST_CANDIDATES, Seeding, marks_below
from gpuclust_kernels.runtime import HostArray, Progress

FEWEST_LEADERS_FOR_ROUNDS, FEWEST_CELLS_FOR_ROUNDS = 128, 1 << 14
"""Rounds take about 80 passes, and forgo the triangle inequality, which serves few columns well."""

LARGEST_ROUND = 256
"""Keeps the bounds between a tile of rows and a round's candidates within a megabyte."""


class TooFewDistinctRowsError(ValueError):
    """There are more clusters than rows that the metric tells apart."""

    def __init__(self, n_distinct: int) -> None:
        super().__init__(n_distinct)
        self.n_distinct, self.name = n_distinct, "n_clusters"

    def __str__(self) -> str:
        rows = "row" if self.n_distinct == 1 else "rows"
        return (
            f"X has only {self.n_distinct} distinct {rows} under this metric. "
            f"Pass {self.name} of at most {self.n_distinct}."
        )


def row_at_share(weights: HostArray, share: Any) -> Any:
    """Where the running sum of the weights passes a share of their total, or each of several."""
    running = weights.cumsum()
    return running.searchsorted(marks_below(running[-1], share), side="right")


def draw_row(weights: HostArray, random: np.random.Generator) -> int:
    return int(row_at_share(weights, random.random()))


def random_rows(weights: HostArray, k: int, random: np.random.Generator) -> HostArray:
    """Draw rows in proportion to their weights, none of them twice."""
    waits = random.exponential(size=len(weights)) / weights
    return np.sort(np.argpartition(waits, k - 1)[:k])


def takes_rounds(k: int, n_columns: int) -> bool:
    """Whether to seed means in rounds. The answer must not depend on the backend."""
    return k > FEWEST_LEADERS_FOR_ROUNDS and k * (n_columns + 16) >= FEWEST_CELLS_FOR_ROUNDS


def spread_rows(
    seeding: Seeding,
    weights: HostArray,
    k: int,
    random: np.random.Generator,
    progress: Progress,
    in_rounds: bool = False,
) -> HostArray:
    """Greedy k-means++: draw a few rows in proportion to their costs, and keep the most useful."""
    chosen, n_tries = [draw_row(weights, random)], min(2 + int(math.log(k)), MOST_CANDIDATES)
    seeding.savings(np.array(chosen))
    seeding.accept(0)
    while (done := len(chosen)) < k:
        # On blobs and on embeddings, rounds of this size gave the criterion of single steps.
        count = max(min(done // 4, (k - done) // 3, LARGEST_ROUND), 1) if in_rounds else 1
        candidates = seeding.draw(random.random(count * n_tries))
        if candidates is None:
            raise TooFewDistinctRowsError(done)
        if count == 1:
            choice = first_largest(seeding.savings(candidates))
            seeding.accept(choice)
            chosen.append(candidates[choice])
        else:
            chosen.extend(play_round(seeding, candidates.reshape(count, n_tries)))
        progress(len(chosen) - 1, k)
    return np.array(chosen)


def play_round(seeding: Seeding, candidates: HostArray) -> HostArray:
    """Accept the best of each line of candidates, unless an earlier one would serve it."""
    savings = seeding.savings_of_many(candidates.ravel()).reshape(candidates.shape)
    rows = candidates[np.arange(len(candidates)), [first_largest(line) for line in savings]]
    is_kept = np.ones(len(rows), bool)
    for index, served in enumerate(seeding.serves(rows)):
        if is_kept[index]:
            is_kept[index + 1 :] &= ~served[index + 1 :]
    seeding.accept_many(rows[is_kept])
    return rows[is_kept]


def farthest_rows(distances: HostArray, labels: HostArray, sizes: HostArray) -> HostArray:
    """Rows to lead as many of the empty clusters as possible, from clusters that can spare one."""
    keys = tie_keys(distances)
    spare = np.flatnonzero((sizes[labels] > 1) & (keys > 0))
    if not len(spare):
        raise TooFewDistinctRowsError(int(np.count_nonzero(sizes)))
    count, keys = min(int(np.sum(sizes == 0)), len(spare)), keys[spare]
    far = spare[keys >= np.partition(keys, -count)[-count]]
    return far[descending(distances[far])[:count]]
