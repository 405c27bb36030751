"""Great-circle distances, from the chords between points on the unit sphere."""

import math

from gpuclust_kernels.formulas.distances import Pair, separating
from gpuclust_kernels.formulas.fitting import Fitted
from gpuclust_kernels.formulas.metric import Parameters
from gpuclust_kernels.formulas.preparing import refuse_rows
from gpuclust_kernels.runtime import Array, Namespace, Value

ARCSINE_SERIES = [math.comb(2 * n, n) / (4**n * (2 * n + 1)) for n in range(24)]
"""Taylor's series of arcsin(x) / x in x², which reaches the last bit of float64 up to x = 1/2."""

SLACK = 1 + 1e-6
"""A pole in float32 lies just beyond a right angle."""


def two_columns(xp: Namespace, X: Array) -> Fitted:
    if X.shape[1] != 2:
        raise ValueError(f"haversine needs latitude and longitude, not {X.shape[1]} columns.")
    return {}


def points_on_sphere(xp: Namespace, X: Array, p: Parameters) -> Array:
    latitudes, longitudes = (xp.astype(X[:, column], xp.float64) for column in (0, 1))
    is_off = (xp.abs(latitudes) > SLACK * math.pi / 2) | (xp.abs(longitudes) > SLACK * math.tau)
    problem = "is no latitude and longitude in radians, which numpy.radians makes of degrees"
    refuse_rows(xp, is_off, problem)
    radii = xp.cos(latitudes)
    axes = radii * xp.cos(longitudes), radii * xp.sin(longitudes), xp.sin(latitudes)
    return xp.stack(axes, axis=1)


def chords_step(xp: Namespace, totals: Pair, x: Value, y: Value, p: Parameters) -> Pair:
    """The squared chords to the other point and to its antipode. The shorter is more accurate."""
    return totals[0] + (x - y) * (x - y), totals[1] + (x + y) * (x + y)


def arc(xp: Namespace, totals: Pair, p: Parameters | None = None) -> Value:
    """Twice the arcsine of half the chord, with arcsin s = pi/2 - 2 arcsin sqrt((1 - s) / 2)."""
    square, to_antipode = totals
    chord, is_short = xp.sqrt(square), square <= 1
    argument = xp.where(is_short, 0.25 * square, to_antipode / (8 + 4 * chord))
    series = ARCSINE_SERIES[-1]
    for coefficient in ARCSINE_SERIES[-2::-1]:
        series = coefficient + argument * series
    return xp.where(is_short, chord * series, math.pi - 4 * xp.sqrt(argument) * series)


HAVERSINE = separating(
    "haversine", chords_step, arc, n_totals=2, fit=two_columns, prepare=points_on_sphere
)
