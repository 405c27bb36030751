"""Stand in for rows with a few coordinates that can only understate how far apart they are."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.arrays import spans
from gpuclust_kernels.formulas.distances import CHEBYSHEV, CITYBLOCK, MINKOWSKI
from gpuclust_kernels.sources import Rows

FEWEST_ROWS_TO_PROJECT = 2048
SKETCH_WIDTHS = (8, 16, 24, 32, 48, 64, 96, 128)
ROWS_TO_FIT, ROWS_TO_TRY = 1024, 384
CELLS_PER_PART = 1 << 19

RELATIVE_MARGIN = 1 + 1e-3
"""Far more than the rounding in a distance, or in the lengths of the axes."""


class Sketch(NamedTuple):
    """Rows that are close enough have points within `radius` of each other.

    If `screens`, it pays to compare two rows' points before the rows themselves.
    """

    points: HostArray
    radius: float
    screens: bool


def euclidean_bound(rows: Rows, threshold: float) -> tuple[HostArray, float] | None:
    """Scales for the columns, and a Euclidean distance that close rows then stay within."""
    metric, values = rows.measure.metric, rows.measure.values
    if rows.geometry is not None:
        radius = threshold if rows.geometry == "euclidean" else math.sqrt(threshold)
        return np.sqrt(rows.gap_weights()), radius
    power = {CITYBLOCK: 1.0, CHEBYSHEV: math.inf, MINKOWSKI: values.get("p")}.get(metric)
    if power is None:
        return None
    scales = np.full(rows.n_columns, values.get("w", 1.0)) ** (1 / power)
    return scales, threshold * rows.n_columns ** max(1 / 2 - 1 / power, 0)


def sketch_of(rows: Rows, threshold: float, pairs_per_check: int) -> Sketch | None:
    """Sketch host rows, unless the metric or the range of the values allows no bound.

    Where points fail to tell two rows apart, `pairs_per_check` pairs have to be measured.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        if (bound := euclidean_bound(rows, threshold)) is None:
            return None
        (scales, radius), X, limits = bound, rows.blocks[0], np.finfo(rows.dtype)
        picks = np.random.default_rng(0).integers(len(X), size=ROWS_TO_FIT + ROWS_TO_TRY)
        origin = X[picks[:64]].mean(axis=0, dtype=np.float64)
        farthest = max(float(X.max()) - origin.min(), origin.max() - float(X.min()))
        norm = farthest * math.hypot(*scales)
        if not norm + radius < math.sqrt(float(limits.max)) / 4:
            return None
    axes, screens = None, False
    if len(X) >= FEWEST_ROWS_TO_PROJECT and X.shape[1] >= 2 * SKETCH_WIDTHS[0]:
        sample = (X[picks] - origin) * scales / (norm or 1)
        axes, screens = choose_axes(sample, radius / (norm or 1), pairs_per_check)
    points = np.empty((len(X), X.shape[1] if axes is None else axes.shape[1]), rows.dtype)
    for span in spans(len(X), CELLS_PER_PART // X.shape[1]):
        part = (X[span] - origin) * scales
        points[span] = part if axes is None else part @ axes
    # Rounding moves each point a little, and squares that underflow hide small differences.
    rounding = 2 * norm * (float(limits.eps) + 16 * (X.shape[1] + 4) * math.ulp(1.0))
    underflow = math.sqrt(float(limits.tiny) * X.shape[1])
    return Sketch(points, radius * RELATIVE_MARGIN + rounding + underflow, screens)


def choose_axes(sample: HostArray, radius: float, pairs_per_check: int) -> tuple[HostArray, bool]:
    """Find as many principal axes as make comparing cheapest, and whether that beats the rows."""
    fitted, tried, n_columns = sample[:ROWS_TO_FIT], sample[ROWS_TO_FIT:], sample.shape[1]
    widths = [width for width in SKETCH_WIDTHS if 2 * width <= n_columns]
    axes = fitted[: widths[-1]].T
    for _ in range(3):  # Rough axes will do, so long as they are orthonormal.
        axes = np.linalg.qr(fitted.T @ (fitted @ axes)).Q

    def cost(width: int) -> float:
        points = tried @ axes[:, :width]
        norms = np.vecdot(points, points)
        is_close = norms[:, None] + norms - 2 * points @ points.T <= radius * radius
        share = np.count_nonzero(np.triu(is_close, 1)) / math.comb(len(points), 2)
        return width + n_columns * (1 - (1 - share) ** pairs_per_check)

    least, width = min((cost(width), width) for width in widths)
    return axes[:, :width], least < n_columns
