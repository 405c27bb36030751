"""In few dimensions, sort points into tiles that are boxes, and skip the boxes that are far."""

from typing import NamedTuple

import numpy as np

from gpuclust_kernels.aliases import Array, HostArray
from gpuclust_kernels.cuda_backend.copying import copy_rows
from gpuclust_kernels.cuda_backend.filtering import TILE, Filter, Points, Reach, sample_of
from gpuclust_kernels.cuda_backend.searching import Scope
from gpuclust_kernels.cuda_backend.templates import Kernel, groups_of
from gpuclust_kernels.cuda_backend.translating import constants

MOST_FEATURES = 6
"""Beyond this, a tile of queries is near most boxes."""

FEWEST_QUERIES = 8192
"""Fewer are screened against all targets in about the time that sorting those takes."""

WORDS_PER_BOX = 24
BOX_CODE = constants(WORDS_PER_BOX=WORDS_PER_BOX)


class Caps(NamedTuple):
    """Each tag's highest key of interest, if any, and what turns its height into a bound."""

    keys: Array
    squared: bool
    unit: Array


def pays(sieve: Filter, scope: Scope) -> bool:
    is_large = scope.n_queries >= FEWEST_QUERIES
    return sieve.n_columns <= MOST_FEATURES and is_large and not scope.lower_only


def halvings(sample: HostArray, n_tiles: int) -> HostArray:
    """How often to halve each column, so that tiles are about as wide in all of them."""
    widths, counts = (
        np.ptp(np.quantile(sample, [0.1, 0.9], axis=0), axis=0),
        np.zeros(sample.shape[1], int),
    )
    for _ in range(max((n_tiles - 1).bit_length(), 1)):
        widest = widths.argmax()
        widths[widest] /= 2
        counts[widest] += 1
    return counts


def spatial_order(sieve: Filter, points: Points, order: Array) -> Array:
    """Sort listed points into slabs by one column, each slab into slabs by the next, and so on."""
    gpu, n = sieve.gpu, order.shape[0]
    counts = halvings(sample_of(gpu, points.coordinates), groups_of(n, TILE.targets))
    slab_size, keys = TILE.targets << int(counts.sum()), gpu.empty((n,), gpu.xp.int64)
    for column in np.flatnonzero(counts):
        arguments = points.coordinates, sieve.width, column, order, n, slab_size, keys
        gpu.launch_threads(Kernel("slab_keys", 4), n, *arguments)
        with gpu.allocating():
            order = gpu.xp.take(order, gpu.xp.argsort(keys))
        slab_size >>= int(counts[column])
    return order


def plan(sieve: Filter, points: Points, scope: Scope, caps: Caps) -> tuple[Scope, Reach]:
    """Put a search among one set of points in spatial order. Its queries are among its targets."""
    gpu, xp, code = sieve.gpu, sieve.gpu.xp, sieve.code + BOX_CODE
    order = spatial_order(sieve, points, scope.targets)
    places = gpu.empty(points.traits.shape[:1], xp.int64)
    copy_rows(gpu, gpu.arange(scope.n_targets), places, to_rows=order)
    with gpu.allocating():
        entries = xp.sort(xp.take(places, scope.queries))
        queries = xp.take(order, entries)

    space, n_boxes = (
        (*points, sieve.width, scope.target_tags),
        groups_of(order.shape[0], TILE.targets),
    )
    boxes = gpu.empty((n_boxes, WORDS_PER_BOX), xp.int32)
    limits = gpu.empty((scope.n_queries,), xp.float32)
    ordered = *space, order, scope.n_targets
    gpu.launch_threads(Kernel("fit_boxes", 4, code), n_boxes, *ordered, boxes)
    guessing = *ordered, entries, scope.n_queries, *caps, limits
    gpu.launch_threads(Kernel("guess_limits", 4, code), scope.n_queries, *guessing)

    def marks(band: slice) -> Array:
        n_tiles = groups_of(band.stop - band.start, TILE.queries)
        bits = gpu.zeros((n_tiles, groups_of(n_boxes, 32)), xp.int32)
        arguments = *space, queries, band.start, band.stop, limits, boxes, n_boxes, bits
        gpu.launch_threads(Kernel("mark_tiles", 4, code), n_tiles * n_boxes, *arguments)
        return bits

    return scope._replace(queries=queries, targets=order), Reach(limits, marks)
