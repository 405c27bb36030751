"""Check distance matrices that users computed themselves."""

import math
from typing import Any

import numpy as np

from gpuclust._core import as_array, as_observations, require_table_shape
from gpuclust_kernels.runtime import Array, HostArray, require_memory, run_tasks
from gpuclust_kernels.runtime.arrays import namespace_of, on_gpu, spans, to_host
from gpuclust_kernels.sources import Matrix, condensed_starts, count_pairs

CELLS_PER_CHECK = 1 << 17
SIDE_PER_CHECK = 256

FLOAT32_STEP = 2.0**-24
"""How far apart float32 numbers lie just below 1."""

GPU_SCALE = 16
"""Each check waits for the device, so a GPU takes this many times the rows and the columns."""


class MatrixWithInfinity(Matrix):
    """Given distances of which some are infinite. No backend's hierarchy takes them as they are."""


def rows_of_condensed(length: int) -> int:
    n_rows = (1 + math.isqrt(1 + 8 * length)) // 2
    if count_pairs(n_rows) != length:
        raise ValueError(
            f"A 1-D input is a condensed distance matrix with n(n-1)/2 values, but this one has "
            f"{length}. For observations of a single feature, reshape it to (-1, 1)."
        )
    return n_rows


def as_matrix(D: Array, *, allow_infinite: bool = False) -> Matrix:
    """Read condensed or square distances in place. They must not be NaN or negative.

    `1 - similarity` can fall just below 0 for equal rows. Such cells become 0, in a copy.
    """
    xp = namespace_of(D)
    if D.shape == (0,):  # One row, whose own cell may be read.
        return Matrix(xp.zeros(1, dtype=D.dtype, device=D.device), np.zeros(1, np.int64))
    if D.ndim == 1:
        matrix = Matrix(D, condensed_starts(rows_of_condensed(D.shape[0])))
    else:
        require_square(D)
        D = completed(D, hollow=True)
        if xp is np and D.flags.f_contiguous:
            D = D.T  # The same distances, in the order that needs no copy.
        matrix = Matrix(xp.reshape(D, (-1,)), np.arange(D.shape[0], dtype=np.int64) * D.shape[0])

    step = CELLS_PER_CHECK * (GPU_SCALE**2 if on_gpu(D) else 1)

    def is_sound(span: slice) -> bool:
        parts = (matrix.values[part] for part in spans(span.stop, step, span.start))
        return all(xp.min(part) >= 0 and xp.max(part) < xp.inf for part in parts)

    tasks = spans(matrix.values.shape[0], max(32 * CELLS_PER_CHECK, step))
    # Other threads would not be on the caller's CUDA stream.
    verdicts = run_tasks(is_sound, tasks) if xp is np else map(is_sound, tasks)
    suspects = (span for span, sound in zip(tasks, verdicts, strict=True) if not sound)
    counts = [count_unusual(matrix, span, D.ndim == 2, allow_infinite) for span in suspects]
    if D.ndim == 2:
        require_distance_shape(D)
    values = xp.clip(matrix.values, 0.0, None) if any(n for n, _ in counts) else matrix.values
    return (MatrixWithInfinity if any(n for _, n in counts) else Matrix)(values, matrix.starts)


def completed(D: Array, hollow: bool = False) -> Array:
    """Mirror a square of which one triangle is all 0 or NaN, in a copy. Others stay as they are.

    If it is `hollow`, as distances are, NaN on the diagonal becomes 0.
    """
    xp, n = namespace_of(D), D.shape[0]
    if n < 2 or not xp.isdtype(D.dtype, ("integral", "real floating")):
        return D

    def is_empty(cells: Array) -> Array:
        return (cells == 0) | (cells != cells)

    for lower in (D, D.T):
        if xp.all(is_empty(lower[0, 1:])) and xp.all(is_empty(xp.triu(lower, k=1))):
            below, own = xp.tril(lower, k=-1), xp.triu(xp.tril(D))
            if xp.all(is_empty(below)):
                break
            own = xp.where(own != own, xp.zeros_like(own), own) if hollow else own
            return below + below.T + own
    return D


def own_rounding_of(D: Array) -> float:
    xp = namespace_of(D)
    is_float = xp.isdtype(D.dtype, "real floating")
    return min(256 * float(xp.finfo(D.dtype).eps), 1e-3) if is_float else 0.0


def rounding_of(D: Array) -> float:
    """The share of the largest distance by which rounding may have moved any other."""
    # float64 may have been widened from float32, or read from a file with seven digits.
    return (own := own_rounding_of(D)) and max(own, 8 * FLOAT32_STEP)


def lowest_rounding(D: Array, largest: float) -> float:
    """Only `1 - similarity` rounds to below 0 in float32. Beside millions, -1 is still a code."""
    return -max(own_rounding_of(D) * largest, rounding_of(D) * min(largest, 8.0))


def is_rounding_of_one(errors: Array) -> Array:
    """Which errors are what float32 leaves of `1 - similarity`, however small all distances are."""
    xp = namespace_of(errors)
    with np.errstate(over="ignore", invalid="ignore"):
        steps = xp.abs(xp.astype(errors, xp.float64)) / FLOAT32_STEP
    return (steps <= 64) & (steps == xp.floor(steps))


def is_negative(values: HostArray, largest: float) -> HostArray:
    """Which distances lie further below 0 than rounding could have taken them."""
    is_below = values < lowest_rounding(values, largest)
    return is_below & ~is_rounding_of_one(values) if is_below.any() else is_below


def count_unusual(
    matrix: Matrix, span: slice, is_square: bool, allow_infinite: bool
) -> tuple[int, int]:
    """Count the cells that rounding left below 0, and the infinite ones. Refuse any other fault.

    A finite diagonal is left to `require_distance_shape`.
    """
    values = to_host(matrix.values[span])
    is_finite, is_below = np.isfinite(values), values < 0
    if is_square:
        step = len(matrix) + 1
        is_below[-span.start % step :: step] = False
    is_bad = ~(values > -np.inf if allow_infinite else is_finite)
    if is_below.any():
        is_bad |= is_below & is_negative(values, float(values.max(initial=0, where=is_finite)))
    if is_bad.any():
        index = span.start + int(is_bad.argmax())
        first_cells = matrix.starts + (0 if is_square else np.arange(1, len(matrix) + 1))
        row = np.searchsorted(first_cells, index, side="right") - 1
        raise ValueError(
            f"Distances must be {'' if allow_infinite else 'finite and '}at least 0, but that "
            f"between rows {row} and {index - matrix.starts[row]} is {float(matrix.values[index])}."
        )
    return int(np.count_nonzero(is_below)), int(np.count_nonzero(~is_finite))


def columns_of_distances(D: Any, columns: HostArray) -> HostArray:
    """Read some columns of distances to fitted rows, in any form that the fit itself takes."""
    D = as_array(D, "X")
    is_square = D.ndim == 2 and D.shape[0] == D.shape[1]
    D = as_observations(completed(D, hollow=True) if is_square else D)
    xp = namespace_of(D)
    found = to_host(xp.take(D, xp.asarray(columns, device=D.device), axis=1))
    if (found < 0).any() and (is_bad := is_negative(found, float(xp.max(D)))).any():
        raise ValueError(f"Row {is_bad.any(axis=1).argmax()} of X has a negative distance.")
    return np.maximum(found, 0)


def require_distances_to(n_fitted: int, shape: tuple[int, ...]) -> None:
    require_table_shape(shape, "X")
    if shape[1] != n_fitted:
        raise ValueError(
            f"X must hold each new row's distances to the {n_fitted} fitted rows, "
            f"but has {shape[1]} columns."
        )


def require_square(D: Array) -> None:
    if D.ndim != 2 or D.shape[0] != D.shape[1]:
        raise ValueError(f"A distance matrix must be condensed or square, but has shape {D.shape}.")


def require_distance_shape(D: Array) -> None:
    if (cell := first_misshapen_cell(D)) is None:
        return
    i, j = cell
    if i == j:
        raise ValueError(
            f"A distance matrix has zeros on its diagonal, but cell ({i}, {i}) is {D[i, i]}. "
            "If these are similarities, fill both triangles and subtract each from the largest."
        )
    raise ValueError(
        f"A distance matrix is symmetric, but cell ({i}, {j}) is {D[i, j]} and cell ({j}, {i}) "
        f"is {D[j, i]}. Pass (D + D.T) / 2 to average the two."
    )


def first_misshapen_cell(D: Array) -> tuple[int, int] | None:
    """Find a cell that breaks symmetry or the zero diagonal by more than rounding does."""
    xp, n = namespace_of(D), D.shape[0]
    tolerance = rounding_of(D)
    side = SIDE_PER_CHECK * (GPU_SCALE if on_gpu(D) else 1)
    for rows in spans(n, side):
        for columns in spans(n, side, rows.start):
            upper, lower = D[rows, columns], D[columns, rows].T
            if rows == columns:
                diagonal: Any = xp.eye(upper.shape[0], dtype=xp.bool, device=upper.device)
                lower = xp.where(diagonal, xp.zeros_like(lower), lower)
            differs = upper != lower
            if tolerance and xp.any(differs):
                row = D[rows.start, :]  # A whole row, as a tile may hold nothing but rounding.
                scale = xp.max(xp.where(xp.isfinite(row), xp.abs(row), 0.0))
                with np.errstate(invalid="ignore"):
                    errors = xp.abs(upper - lower)
                    close = (errors <= tolerance * scale) | is_rounding_of_one(errors)
                differs &= ~(close | (xp.isnan(upper) & xp.isnan(lower)))
            if xp.any(differs):
                i, j = (int(indices[0]) for indices in xp.nonzero(differs))
                return rows.start + i, columns.start + j
    return None


def looks_like_distances(X: Array) -> bool:
    xp, n = namespace_of(X), X.shape[0]
    if n < 3 or X.shape[1] != n or first_misshapen_cell(X) is not None:
        return False
    least, largest = xp.min(X), float(xp.max(X))
    is_near_zero = float(least) >= lowest_rounding(X, largest) or is_rounding_of_one(least)
    return largest > 0 and bool(is_near_zero)


def condensed_among(matrix: Matrix, rows: HostArray) -> HostArray:
    if len(rows) == 1:  # Its condensed form would be empty.
        return np.zeros((1, 1), matrix.dtype)
    require_memory(
        count_pairs(len(rows)) * matrix.dtype.itemsize,
        f"A copy of the distances among {len(rows):,} rows",
        "Pass observations instead of distances.",
    )
    condensed, filled = np.empty(count_pairs(len(rows)), matrix.dtype), 0
    for position, start in enumerate(matrix.starts[rows[:-1]].tolist()):
        later = rows[position + 1 :]
        condensed[filled : filled + len(later)] = matrix.values[start + later]
        filled += len(later)
    return condensed
