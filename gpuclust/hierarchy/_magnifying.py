"""Build the hierarchy of tiny distances at a scale where their squares do not underflow.

No one scale suits a range of more than 220 powers of ten, which probabilities can have. Their
lowest merges are found again, in a copy whose large values are drawn in.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuclust._measuring.underflow import has_tiny_cells, largest_size, lightest_weight, widened
from gpuclust_kernels import Backend, Matrix, Rows, Source
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.formulas.underflow import headroom, least_safe_size, magnified, zoom_for
from gpuclust_kernels.hierarchy.merges import Job, Merges
from gpuclust_kernels.runtime import Array, HostArray, NonFiniteDistanceError, to_host
from gpuclust_kernels.sparse_rows import cells_in, with_cells_in

FLOAT64 = np.dtype(np.float64)

CUTOFF = zoom_for(FLOAT64)["cutoff"] * math.e
"""Lower heights are in doubt. It is no round number, so that none ties with it."""

FAR = CUTOFF * 2.0**100
"""Unequal cells of this size differ by much more than `CUTOFF`."""

Merging = Callable[[Backend, Source, Job], Merges]


def merge_at_any_scale(merge: Merging, backend: Backend, source: Source, job: Job) -> Merges:
    if isinstance(source, Rows) and needs_enlarging(source):
        plain = unguarded(source)
        if (merges := merge_if_harmless(merge, backend, plain, job)) is not None:
            return merges
        return merge_at_two_scales(merge, backend, widened(plain), job)
    merges = merge(backend, source, job)
    # Backends square given distances in float64, which has room for any float32.
    is_squared = isinstance(source, Matrix) and job.linkage.squared and source.dtype == FLOAT64
    if is_squared and (merges.heights < CUTOFF).any() and has_tiny_cells(cells_of(source), CUTOFF):
        return merge_at_two_scales(merge, backend, source, job)
    return merges


def merge_if_harmless(merge: Merging, backend: Backend, rows: Rows, job: Job) -> Merges | None:
    """Tiny cells matter only between rows that agree in all others. Embeddings often have some."""
    cutoff = zoom_for(rows.dtype)["cutoff"] * math.sqrt(max(job.sizes.sum(), 1.0))
    if largest_size(cells_of(rows)) < math.sqrt(cutoff):
        return None
    try:
        merges = merge(backend, rows, job)
    except NonFiniteDistanceError:  # There may be room in float64.
        return None
    return merges if merges.heights.min() > cutoff ** power_of(rows) else None


def power_of(source: Source) -> int:
    """The power of the cells' scale by which distances grow."""
    return 2 if isinstance(source, Rows) and source.measure.metric.geometry == "sqeuclidean" else 1


def merge_at_two_scales(merge: Merging, backend: Backend, source: Source, job: Job) -> Merges:
    power = power_of(source)
    source, exponent = enlarged(source)
    merges = merge(backend, source, job)
    heights = np.ldexp(merges.heights, -power * exponent)
    if power == 2 and heights.max() < np.finfo(FLOAT64).tiny < merges.heights.max():
        raise ValueError("The heights of this tree underflow float64. Rescale the data.")
    is_low = below(merges, CUTOFF**power, job)
    if not is_low.any() or not has_tiny_cells(cells_of(source), least_safe_size(FLOAT64)):
        return merges._replace(heights=heights)
    closer, more = enlarged(drawn_in(backend, source, job))
    low = merge(backend, closer, job)
    low = low._replace(heights=np.ldexp(low.heights, -power * more))
    low = low.take(below(low, CUTOFF**power, job))
    if len(low.heights) != np.count_nonzero(is_low):
        raise ValueError("These distances span too many powers of ten. Round the least to 0.")
    low = low._replace(heights=np.ldexp(low.heights, -power * exponent))
    return Merges.concatenate([low, merges._replace(heights=heights).take(~is_low)])


def below(merges: Merges, height: float, job: Job) -> HostArray:
    """Which merges come before any of this height."""
    heights = merges.heights
    return (heights if job.linkage.reducible else np.maximum.accumulate(heights)) < height


def needs_enlarging(rows: Rows) -> bool:
    """Rows with missing cells are only measured in pairs, so float32 needs only its guard."""
    is_safe = rows.dtype != FLOAT64 and rows.measure.metric.allows_gaps
    return "unguarded_" in rows.measure.values and not is_safe


def unguarded(rows: Rows) -> Rows:
    """Searches of a k-d tree square coordinates themselves, so a guard is no help."""
    values = rows.measure.values
    plain = {name: value for name, value in values.items() if name not in zoom_for(FLOAT64)}
    return replace(rows, measure=Measure(values["unguarded_"], plain))


def cells_of(source: Source) -> Array:
    return source.values[:, None] if isinstance(source, Matrix) else cells_in(source)


def with_cells(source: Source, cells: Array) -> Source:
    if isinstance(source, Matrix):
        return replace(source, values=cells[:, 0])
    return with_cells_in(source, cells)


def enlarged(source: Source) -> tuple[Source, int]:
    exponent = headroom(largest_size(cells_of(source)), FLOAT64)
    return with_cells(source, magnified(cells_of(source), exponent)), exponent


def drawn_in(backend: Backend, source: Source, job: Job) -> Source:
    """Keep the distances below `CUTOFF`, and bring the others to not far above `FAR`."""
    cells = to_host(cells_of(source)).copy()
    lightest = lightest_weight(source) if isinstance(source, Rows) else 1.0
    far = FAR / math.sqrt(lightest * min(job.sizes.min(), 1.0))
    is_far = np.abs(cells) > far
    if isinstance(source, Matrix):
        cells[is_far] = far
    else:
        cells[is_far] = far * (2 + np.unique(cells[is_far], return_inverse=True)[1])
    return with_cells(source, backend.asarray(cells))
