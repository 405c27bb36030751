"""Centroids as codes: a flat index, for data on which a k-d tree would scan most leaves anyway."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_kernels.formulas.frames import Frame
from gpuclust_kernels.hierarchy.merges import GONE
from gpuclust_kernels.numba_backend.compiling import helper, inlined, kernel
from gpuclust_kernels.numba_backend.lanes import Pointer, aligned_empty, at, load, lowest_bit
from gpuclust_kernels.numba_backend.neighbours.centroids import (
    Centroids,
    coordinate,
    narrow_after,
    parts_of,
    record_merge,
)
from gpuclust_kernels.numba_backend.neighbours.codes import (
    PANEL,
    PANELS_PER_TILE,
    ROUNDING,
    SQUARE,
    empty_code_panels,
    empty_codes,
    encode,
    padded_width,
    put_in_panel,
    words_of,
)
from gpuclust_kernels.numba_backend.neighbours.regions import Regions
from gpuclust_kernels.runtime import HostArray, run_tasks, spans

CELLS_PER_TASK = 1 << 19

# A cluster's traits follow those of its code. Its region takes the place of the code's square,
# and its squares for all the regions come last.
SLOT_REGION = SQUARE
SLOT_MOBILITY, SLOT_SPREAD, SLOT_TAG = range(4, 7)
N_SLOT_TRAITS = 7


class Screen(NamedTuple):
    """Clusters in slots. Traits go by (panel, trait, lane). An empty slot's spread is inf."""

    frame: Frame
    origins: HostArray
    half_squares: HostArray
    panel_regions: HostArray  # A bit for each region in the panel.
    codes: HostArray
    panels: HostArray
    traits: HostArray
    positions: HostArray
    slots: HostArray
    point: HostArray  # Scratch space for `record_merge`.
    cores: HostArray | None


def build_screen(
    c: Centroids, order: HostArray, tags: HostArray, regions: Regions, dtype: Any
) -> Screen:
    """Code the clusters at the given positions. The frame must be one for float32."""
    n, d = len(order), c.rows.shape[1]
    codes = empty_codes(n, d, dtype)
    panels = empty_code_panels(n, codes)
    traits = aligned_empty((len(panels), N_SLOT_TRAITS + len(regions.origins), PANEL), np.float32)
    traits[n // PANEL :], traits[n // PANEL :, SLOT_SPREAD] = 1, np.inf
    slots, point = np.full(len(c.ids), GONE), np.zeros(padded_width(d))
    bits = np.zeros(len(panels), np.int64)
    screen = Screen(*regions, bits, codes, panels, traits, order, slots, point, c.cores)

    def fill(span: slice) -> None:
        fill_slots(screen._replace(point=point.copy()), c, tags, span.start, span.stop)

    run_tasks(fill, spans(n, PANEL * (CELLS_PER_TASK // (PANEL * d) + 1)))
    return screen


@inlined
def traits_at(screen: Screen, slot: int) -> Pointer:
    """Trait t is at `t * PANEL` from here."""
    return at(screen.traits, slot // PANEL * screen.traits.shape[1] * PANEL + slot % PANEL)


@inlined
def region_of(traits: Pointer) -> int:
    return int(traits[SLOT_REGION * PANEL])


@inlined
def least_square_for(traits: Pointer, regions: int) -> float:
    """The least of a slot's squares for the regions whose bits are set. There must be some."""
    square = traits[(N_SLOT_TRAITS + lowest_bit(regions)) * PANEL]
    while regions & (regions - 1):
        regions &= regions - 1
        square = min(square, traits[(N_SLOT_TRAITS + lowest_bit(regions)) * PANEL])
    return square


@inlined
def traits_of_one(traits: Pointer, regions: int) -> Any:
    """As seen from the regions whose bits are set."""
    code = traits[0], least_square_for(traits, regions), traits[2 * PANEL], traits[3 * PANEL]
    return (
        code,
        traits[SLOT_MOBILITY * PANEL],
        traits[SLOT_SPREAD * PANEL],
        traits[SLOT_TAG * PANEL],
    )


@inlined
def traits_of_panel(traits: Pointer, region: int) -> Any:
    squares = load(traits, (N_SLOT_TRAITS + region) * PANEL)
    code = load(traits, 0), squares, load(traits, 2 * PANEL), load(traits, 3 * PANEL)
    cluster = (
        load(traits, SLOT_MOBILITY * PANEL),
        load(traits, SLOT_SPREAD * PANEL),
        load(traits, SLOT_TAG * PANEL),
    )
    return code, cluster[0], cluster[1], cluster[2]


@inlined
def regions_in_tile(screen: Screen, column: int) -> int:
    regions = 0
    for panel in range(PANELS_PER_TILE):
        regions |= at(screen.panel_regions, column // PANEL)[panel]
    return regions


@inlined
def square_from(screen: Screen, c: Centroids, position: int, region: int) -> float:
    origin, parts, square = screen.origins[region], parts_of(c, position), 0.0
    for j in range(len(origin)):
        square += coordinate(parts, origin, screen.frame.scales, j) ** 2
    return square


@inlined
def choose_region(screen: Screen, c: Centroids, position: int, squares: Pointer) -> int:
    """The nearest region. Also writes the squares for the others, less a share for rounding."""
    own, least = 0, np.inf
    for region in range(len(screen.origins)):
        square = square_from(screen, c, position, region)
        squares[region * PANEL] = square
        if square < least:
            own, least = region, square
    for region in range(len(screen.origins)):
        square = squares[region * PANEL] - screen.half_squares[own, region]
        squares[region * PANEL] = square - ROUNDING * (abs(square) + least)
    return own


@helper
def write_slot(screen: Screen, c: Centroids, slot: int, position: int, tag: int) -> None:
    traits = traits_at(screen, slot)
    squares = at(traits, N_SLOT_TRAITS * PANEL)
    region = choose_region(screen, c, position, squares) if len(screen.origins) > 1 else 0
    origin, parts = screen.origins[region], parts_of(c, position)
    for j in range(c.rows.shape[1]):
        screen.point[j] = coordinate(parts, origin, screen.frame.scales, j)
    for index, trait in enumerate(encode(screen.point, screen.codes[slot])):
        traits[index * PANEL] = trait
    squares[region * PANEL], traits[SLOT_REGION * PANEL] = traits[SQUARE * PANEL], region
    screen.panel_regions[slot // PANEL] |= 1 << region
    traits[SLOT_MOBILITY * PANEL], traits[SLOT_TAG * PANEL] = c.mobilities[position], tag
    traits[SLOT_SPREAD * PANEL] = c.spreads[position] * screen.frame.unit
    words = words_of(at(screen.codes[slot], 0))
    put_in_panel(words, screen.codes.itemsize == 1, screen.panels, slot)


@kernel
def fill_slots(screen: Screen, c: Centroids, tags: HostArray, first: int, last: int) -> None:
    for slot in range(first, last):
        position = screen.positions[slot]
        screen.slots[position] = slot
        write_slot(screen, c, slot, position, tags[position])


@kernel
def retag_screen(screen: Screen, tags: HostArray) -> None:
    for slot, position in enumerate(screen.positions):
        traits_at(screen, slot)[SLOT_TAG * PANEL] = tags[position]


@record_merge.register(Screen)
@helper
def recode(screen: Screen, c: Centroids, a: int, b: int, tag: int) -> None:
    traits_at(screen, screen.slots[a])[SLOT_SPREAD * PANEL] = np.inf
    write_slot(screen, c, screen.slots[b], b, tag)


@narrow_after.register(Screen)
@inlined
def keep_screen(screen: Screen, a: int, b: int) -> None:
    """It has no nodes."""
