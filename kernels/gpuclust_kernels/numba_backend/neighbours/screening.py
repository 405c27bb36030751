"""Exact top-k from a screen of codes, which bounds each pair from both sides.

A query's limit is the k-th least upper bound so far, and each pair whose lower bound is within it
waits in the query's buffer. Most drop out as the limit falls. The rest go to a judge, which
measures them exactly: at the end, or sooner if they fill the buffer, as ties do.
"""

from functools import partial, singledispatch
from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.formulas import linkages
from gpuclust_kernels.formulas.tracing import reals, trace
from gpuclust_kernels.numba_backend.compiling import by_class, flag, helper, inlined, kernel, signed
from gpuclust_kernels.numba_backend.lanes import (
    Pointer,
    aligned_empty,
    at,
    inline_formula,
    inline_program,
    load,
    lowest_bit,
    store,
)
from gpuclust_kernels.numba_backend.neighbours.centroids import (
    Centroids,
    by_cores,
    mutual_reachability,
    prefetch_centroid,
)
from gpuclust_kernels.numba_backend.neighbours.codes import (
    PANEL,
    ROUNDING,
    SQUARE,
    TILE_COLUMNS,
    four_codes,
    greatest_square,
    least_square,
    tile_products,
)
from gpuclust_kernels.numba_backend.neighbours.screen import (
    N_SLOT_TRAITS,
    SLOT_TAG,
    Screen,
    region_of,
    regions_in_tile,
    traits_at,
    traits_of_one,
    traits_of_panel,
)
from gpuclust_kernels.numba_backend.neighbours.shortlists import (
    Shortlists,
    close_list,
    consider,
    open_list,
    search,
)
from gpuclust_kernels.runtime import HostArray, Namespace, Progress, Value, run_tasks, spans

LIMIT_MARGIN = 1 + 1e-3
"""Far more than the rounding in a judge's float32 distance, or in turning a square into a value."""

NO_LIMIT = 1e30
"""More than any value in a frame, yet finite, so that empty slots never pass."""

BLOCK = 1024
"""Two blocks' codes and buffers stay in the second-level cache while they meet."""


class Waiting(NamedTuple):
    """For each query: its limit, its least upper bounds after a -inf, and its buffer.

    A tile of zeros follows the limits, and stands for those of targets that are no queries.
    """

    limits: HostArray
    upper_bounds: HostArray
    counts: HostArray
    candidates: HostArray
    lower_bounds: HostArray
    n_measured: HostArray


class ScreenScratch(NamedTuple):
    waiting: Waiting
    products: HostArray


class Screening(NamedTuple):
    """Queries, by their positions in one screen, against the slots of another or the same."""

    judge: Any
    lists: Shortlists
    queries: Screen
    positions: HostArray
    targets: Screen
    waiting: Waiting
    lower_only: bool


def room_for(k: int) -> int:
    """On embeddings, about 2 k candidates are within the limit at any time."""
    return 3 * k + 24


def new_waiting(n_queries: int, k: int) -> Waiting:
    buffers = n_queries, room_for(k)
    return Waiting(
        np.zeros(n_queries + TILE_COLUMNS, np.float32),
        np.empty((n_queries, 1 + -(-k // PANEL) * PANEL), np.float32),
        np.empty(n_queries, np.int32),
        np.empty(buffers, np.int32),
        np.empty(buffers, np.float32),
        np.zeros(n_queries, np.int32),
    )


def new_products() -> HostArray:
    return aligned_empty((4, TILE_COLUMNS), np.float32)


def screen_scratch(n_queries: int, k: int) -> ScreenScratch:
    return ScreenScratch(new_waiting(n_queries, k), new_products())


@singledispatch
def for_one_thread(judge: Any) -> Any:
    """A judge that needs scratch space gets its own."""
    return judge


@by_class
def measure_exactly(judge: Any, lists: Shortlists, query: int, candidates: HostArray) -> Any:
    """Take candidates into the query's list. Returns the highest value that could still enter."""


@measure_exactly.register(Centroids)
@inlined
def measure_centroids(c: Centroids, lists: Shortlists, query: int, candidates: HostArray) -> float:
    for index in range(len(candidates)):
        prefetch_centroid(c, signed(candidates[min(index + 1, len(candidates) - 1)]))
        consider(c, lists, query, signed(candidates[index]))
    return lists.lower_bounds[query]


def one_side(traits: tuple[Value, ...], side: int) -> Any:
    *code, mobility, spread, tag = traits[side * N_SLOT_TRAITS : (side + 1) * N_SLOT_TRAITS]
    return code, mobility, spread, tag


def could_matter(
    xp: Namespace, product: Value, limit: Value, other_limit: Value, *traits: Value
) -> Value:
    x, mobility, spread, tag = one_side(traits, 0)
    y, other_mobility, other_spread, other_tag = one_side(traits, 1)
    # This undoes `centroid_distance`, which would need a division.
    largest = (xp.maximum(limit, other_limit) - (spread + other_spread)) * (
        mobility + other_mobility
    )
    return (least_square(xp, product, x, y) <= largest) & (tag != other_tag)


def could_reach(
    xp: Namespace, product: Value, limit: Value, other_limit: Value, *traits: Value
) -> Value:
    (x, _, core, tag), (y, _, other_core, other_tag) = one_side(traits, 0), one_side(traits, 1)
    least = mutual_reachability(xp, least_square(xp, product, x, y), 0, 0, core, other_core)
    return (least <= xp.maximum(limit, other_limit)) & (tag != other_tag)


def value_range(distance: Any, xp: Namespace, product: Value, *traits: Value) -> Value:
    x, mobility, spread, _ = one_side(traits, 0)
    y, other_mobility, other_spread, _ = one_side(traits, 1)
    least = least_square(xp, product, x, y)
    across_regions = 4 * ROUNDING * (xp.abs(x[SQUARE]) + xp.abs(y[SQUARE]))
    return tuple(
        distance(xp, square, mobility, other_mobility, spread, other_spread)
        for square in (least, greatest_square(xp, least, x, y) + across_regions)
    )


def on_traits(formula: Any, n_others: int) -> Any:
    return inline_program(trace(formula, reals(n_others + 2 * N_SLOT_TRAITS)))


passing = by_cores(on_traits(could_matter, 3), on_traits(could_reach, 3))
bounds_of = by_cores(
    on_traits(partial(value_range, linkages.centroid_distance), 1),
    on_traits(partial(value_range, mutual_reachability), 1),
)
ranked = inline_formula(lambda xp, before, own, new: xp.minimum(own, xp.maximum(before, new)))


@inlined
def lower_limit(job: Screening, q: int, value: float) -> None:
    limits = job.waiting.limits
    limits[q] = min(limits[q], value * LIMIT_MARGIN + job.targets.frame.tiny)


@inlined
def drop_beyond_limit(waiting: Waiting, q: int) -> int:
    candidates, lower_bounds = at(waiting.candidates[q], 0), at(waiting.lower_bounds[q], 0)
    limit, kept = waiting.limits[q], 0
    for index in range(waiting.counts[q]):
        candidates[kept], lower_bounds[kept] = candidates[index], lower_bounds[index]
        kept += lower_bounds[index] <= limit
    waiting.counts[q] = kept
    return kept


@helper
def make_room(job: Screening, q: int, most_left: int) -> None:
    waiting = job.waiting
    count = drop_beyond_limit(waiting, q)
    if count > most_left:
        candidates = waiting.candidates[q, :count]
        value = measure_exactly(job.judge, job.lists, job.positions[q], candidates)
        lower_limit(job, q, value * job.targets.frame.unit)
        waiting.counts[q] = 0
        waiting.n_measured[q] += count


@inlined
def add_candidate(job: Screening, q: int, candidate: int, low: float, high: float) -> None:
    waiting, k = job.waiting, job.lists.values.shape[1]
    room, width = waiting.candidates.shape[1], waiting.upper_bounds.shape[1]
    upper_bounds, count = at(waiting.upper_bounds, q * width), at(waiting.counts, q)
    at(waiting.candidates, q * room)[count[0]] = candidate
    at(waiting.lower_bounds, q * room)[count[0]] = low
    for j in range(width - PANEL, 0, -PANEL):  # An insertion sort without branches.
        store(upper_bounds, j, ranked(load(upper_bounds, j - 1), load(upper_bounds, j), high))
    lower_limit(job, q, upper_bounds[k])
    count[0] += 1
    if count[0] == room:
        make_room(job, q, room - room // 4)


@kernel
def screen_block(
    job: Screening, products: HostArray, rows: tuple[int, int], slots: tuple[int, int], mutual: bool
) -> None:
    """Bound the pairs of a range of queries and a range of slots, which starts on a tile.

    If they are `mutual`, slot s is query s, and the pairs count for both sides.
    """
    queries, targets, limits = job.queries, job.targets, at(job.waiting.limits, 0)
    n_words, last = targets.panels.shape[1], rows[1] - 1
    own_slots, positions = at(queries.slots, 0), at(job.positions, 0)
    # A query meets its own region first. Without a limit from there, all of a far one would pass.
    n_turns = 1 if mutual or len(targets.origins) == 1 else 2
    for turn in range(n_turns):
        for column in range(slots[0], slots[1], TILE_COLUMNS):
            panels, regions = at(targets.panels, column * n_words), regions_in_tile(targets, column)
            for first in range(rows[0], rows[1], 4):
                four = (
                    own_slots[positions[first]],
                    own_slots[positions[min(first + 1, last)]],
                    own_slots[positions[min(first + 2, last)]],
                    own_slots[positions[min(first + 3, last)]],
                )
                due = (1 << min(4, rows[1] - first)) - 1
                if n_turns > 1:
                    due &= in_regions(queries, four, ~regions if turn else regions)
                    if not due:
                        continue
                codes = four_codes(queries.codes, *four)
                if first == last:  # Greedy merging searches from one cluster at a time.
                    tile_products(codes[:1], panels, n_words, at(products, 0))
                else:
                    tile_products(codes, panels, n_words, at(products, 0))
                for i in range(4):
                    if due >> i & 1:
                        own, some = traits_at(queries, four[i]), at(products, i * TILE_COLUMNS)
                        screen_tile(job, limits, first + i, own, column, regions, some, mutual)


@inlined
def in_regions(screen: Screen, slots: tuple[int, ...], regions: int) -> int:
    """A bit for each of the slots."""
    inside = 0
    for i in range(len(slots)):
        inside |= (regions >> region_of(traits_at(screen, slots[i])) & 1) << i
    return inside


@inlined
def screen_tile(
    job: Screening,
    limits: Pointer,
    q: int,
    own: Pointer,
    column: int,
    regions: int,
    products: Pointer,
    mutual: bool,
) -> None:
    """Bound the pairs of one query, whose traits are `own`, and buffer those within a limit."""
    targets, other_limits = job.targets, at(limits, column if mutual else len(job.waiting.counts))
    x, region, passed = traits_of_one(own, regions), region_of(own), 0
    for j in range(0, TILE_COLUMNS, PANEL):
        y = traits_of_panel(traits_at(targets, column + j), region)
        both = limits[q], load(other_limits, j)
        passed |= passing(targets.cores, (load(products, j), both, x, y)) << j
    while passed:
        j, passed = lowest_bit(passed), passed & (passed - 1)
        theirs = traits_at(targets, column + j)
        x, other = traits_of_one(own, 1 << region_of(theirs)), traits_of_one(theirs, 1 << region)
        low, high = bounds_of(targets.cores, (products[j], x, other))
        is_lower = other[-1] < x[-1]  # Their tags, which differ.
        if low <= limits[q] and (is_lower or not job.lower_only):
            add_candidate(job, q, targets.positions[column + j], low, high)
        if mutual and low <= other_limits[j] and not (is_lower and job.lower_only):
            add_candidate(job, column + j, job.positions[q], low, high)


@inlined
def query_tag(job: Screening, q: int) -> int:
    return int(traits_at(job.queries, job.queries.slots[job.positions[q]])[SLOT_TAG * PANEL])


@kernel
def begin(job: Screening, rows: tuple[int, int], caps: HostArray) -> None:
    waiting = job.waiting
    for q in range(rows[0], rows[1]):
        waiting.limits[q], waiting.counts[q] = NO_LIMIT, 0
        waiting.upper_bounds[q, 1:], waiting.upper_bounds[q, 0] = np.inf, -np.inf
        cap = open_list(job.lists, job.positions[q], caps, query_tag(job, q))
        lower_limit(job, q, cap * job.targets.frame.unit)


@kernel
def finish(job: Screening, rows: tuple[int, int], caps: HostArray) -> None:
    for q in range(rows[0], rows[1]):
        make_room(job, q, signed(0))
        close_list(job.lists, job.positions[q], caps, query_tag(job, q))


@inlined
def screen_some(job: Screening, products: HostArray, caps: HostArray) -> None:
    rows, slots = (signed(0), len(job.positions)), (signed(0), len(job.targets.positions))
    begin(job, rows, caps)
    screen_block(job, products, rows, slots, flag(False))
    finish(job, rows, caps)


@search.register(Screen)
@inlined
def search_screen(
    screen: Screen,
    c: Centroids,
    lists: Shortlists,
    scratch: ScreenScratch,
    queries: HostArray,
    lower_only: bool,
    caps: HostArray,
) -> int:
    job = Screening(c, lists, screen, queries, screen, scratch.waiting, lower_only)
    screen_some(job, scratch.products, caps)
    return len(queries) * len(screen.positions)


def run_screening(job: Screening, caps: HostArray, progress: Progress) -> None:
    """Make all the job's lists. If the queries are the targets, each pair is bounded once."""
    n, n_slots = len(job.positions), len(job.targets.positions)
    is_mutual = job.queries is job.targets and np.array_equal(job.positions, job.targets.positions)
    affordable = (1 << 34) // (n_slots * job.targets.codes.shape[1])
    size = BLOCK if is_mutual else 4 * int(np.clip(min(n // 8, affordable) // 4, 4, 64))
    blocks = [(span.start, span.stop) for span in spans(n, size)]

    def own() -> Screening:
        return job._replace(judge=for_one_thread(job.judge))

    def meet(mutual: bool, ranges: tuple[Any, Any]) -> None:
        screen_block(own(), new_products(), *ranges, mutual)

    run_tasks(lambda rows: begin(job, rows, caps), blocks)
    if is_mutual:
        run_tasks(partial(meet, False), [(rows, rows) for rows in blocks])
        # In each round a block meets one other, so no two threads share a buffer.
        for turn in range(len(blocks)):
            partners = ((turn - index) % len(blocks) for index in range(len(blocks)))
            pairs = [(blocks[a], blocks[b]) for a, b in enumerate(partners) if a < b]
            run_tasks(partial(meet, True), pairs)
            progress(turn + 1, len(blocks))
    else:
        run_tasks(partial(meet, False), [(rows, (0, n_slots)) for rows in blocks], progress)
    run_tasks(lambda rows: finish(own(), rows, caps), blocks)
