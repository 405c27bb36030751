"""The sizes from which each route pays. The self-test moves them, to take every route.

All are estimates from counts of operations and launches. None has been timed on a GPU.
"""

from typing import NamedTuple


class Routes(NamedTuple):
    tensor_cores: bool = True
    """Whether the filter may screen halves."""

    fewest_to_filter: int = 256
    """Fewer rows on either side do not fill a block of the filter, nor repay it or boxes."""

    fewest_to_screen_again: int = 32
    """Fewer queries that halves left unsure fit one tile of the exact search."""

    fewest_to_prune: int = 8192
    """Fewer queries are screened against all targets in about the time that packing tiles takes."""

    fewest_for_bounds: int = 4096
    """Fewer rows find their leaders in one launch sooner than Hamerly's bounds do in a dozen."""

    fewest_for_square_tiles: int = 5
    """Fewer queries get a row of blocks each, as a square tile would be nearly empty."""

    fewest_targets_per_split: int = 512
    """A split starts with no bound to reject by, so its first targets are all sorted into it."""

    matrix_share: float = 0.75
    """Of the device's memory, for a matrix that a hierarchy can also do without."""

    most_rounds: int | None = None
    """Before greedy order takes over, which it also does once rounds no longer pay."""

    most_to_screen_all: int = 2048
    """Clusters whose screen's blocks all run at once. Finding those that need one takes a wait."""

    most_listed_share: float = 1 / 32
    """Of the pairs that a join screens. A pair costs about 32 times more alone than in a tile."""

    fewest_to_mirror: int = 1 << 15
    """Queries of 32 halves. With fewer, some 100 offers to each cost more than a second bound."""

    queries_to_sample: int = 512
    """They give the first limits, which about 1 pair in 30 is below."""

    fewest_to_list: int = 8192
    """A spanning tree of fewer rows measures all pairs again in the time of 25 more launches."""

    rows_per_piece: int = 1024
    """A block pools 256 tiles for two such clusters. Larger ones are split among blocks."""


EVERY_SHORTCUT = Routes(True, 1, 1, 1, 1, 1, 128, most_listed_share=1, rows_per_piece=1)._replace(
    fewest_to_list=1, fewest_to_mirror=1, queries_to_sample=32, most_to_screen_all=16
)
EVERY_FALLBACK = Routes(True, 1, 1 << 30, 1 << 30, 1, 1 << 30, 1 << 30)._replace(
    most_rounds=3, most_to_screen_all=0
)
