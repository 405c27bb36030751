"""Place the rows on a plane so that their distances are kept as well as may be."""

import numpy as np

from gpuclust.analysis.findings import Log
from gpuclust.analysis.procedure import CELLS_PER_BAND, Procedure, few_rows
from gpuclust.analysis.scaling import mean_filled
from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.arrays import spans, to_host

MOST_CELLS = 1 << 21
"""The principal axes come from as many rows as hold this many cells."""


def draw_map(
    procedure: Procedure, metric_name: str, log: Log
) -> tuple[HostArray, tuple[float, float]]:
    """Give two coordinates for each row, and the share of the variation along each axis."""
    n, width = procedure.data.shape
    size = max(few_rows(n), MOST_CELLS // width if metric_name == "euclidean" else 0)
    rows = procedure.sample(size, np.random.default_rng(procedure.seed))
    if metric_name == "euclidean":
        places, variances = principal_components(mean_filled(procedure.data), rows)
    else:
        places, variances = classical_scaling(procedure, rows, 1 if metric_name == "gower" else 2)
    if len(rows) < n:
        log.notes.append(f"The map's axes are fitted to {len(rows):,} of the rows.")
    coordinates, shares = np.zeros((n, 2)), np.zeros(2)
    # LAPACK's choice of signs differs between builds.
    coordinates[:, : places.shape[1]] = places * np.where(places[0] > 0, -1, 1)
    shares[: places.shape[1]] = variances[:2] / (variances.sum() or 1)
    return coordinates, (float(shares[0]), float(shares[1]))


def principal_components(X: HostArray, rows: HostArray) -> tuple[HostArray, HostArray]:
    offsets = X - X[rows].mean(axis=0)
    _, lengths, axes = np.linalg.svd(offsets[rows], full_matrices=False)
    return offsets @ axes[:2].T, lengths**2


def classical_scaling(
    procedure: Procedure, landmarks: HostArray, power: int
) -> tuple[HostArray, HostArray]:
    """Embed the landmarks, and place every row by its distances to them, after Gower."""
    squares = procedure.distances(landmarks) ** power
    means = squares.mean(axis=0)
    variances, axes = np.linalg.eigh(-0.5 * (squares - means - means[:, None] + means.mean()))
    variances, axes = np.maximum(variances[::-1], 0), axes[:, :-3:-1]
    is_real = variances[:2] > 1e-9 * variances[0]
    axes = axes / np.sqrt(np.where(is_real, variances[:2], np.inf))
    backend, places = procedure.backend, np.empty((len(procedure), 2))
    source = backend.load(procedure.source)
    for band in spans(len(places), 4 * CELLS_PER_BAND // len(landmarks)):
        rows = np.arange(band.start, band.stop)
        distances = to_host(backend.distances_between(source, rows, landmarks))
        places[band] = 0.5 * (means - distances**power) @ axes
    return places, variances
