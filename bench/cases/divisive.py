"""DIANA beside R's."""

import numpy as np

from bench.datasets import clustered
from bench.model import Agreement, Case, Contender


def same_heights(X: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    error = np.abs(ours[:, 2] / np.sort(theirs) - 1).max()
    return Agreement(bool(error < 1e-10), f"heights differ by {error:.0e}")


CASES = [
    Case(
        "diana/clustered-3000x8",
        clustered(3000, 8),
        Contender("gpuclust", "gpuclust.hierarchy", lambda h, X: h.diana(X, backend="numba")),
        (Contender("R", "bench.r", lambda r, X: r.evaluate("cluster::diana(X)$height", X)),),
        same_heights,
        10,
    )
]
