"""Fast, exact cluster analysis on NumPy, numba and CUDA."""

from importlib import import_module
from typing import TYPE_CHECKING

from gpuclust import distance, hierarchy, partition, validate
from gpuclust._stored import version_0
from gpuclust.distance import cdist, pdist, squareform
from gpuclust.hierarchy import cut, linkage
from gpuclust.neighbors import knn, knn_graph, pairs_within
from gpuclust.partition import kleaders
from gpuclust.validate import silhouette, silhouette_samples
from gpuclust_kernels.runtime.threads import thread_limit

__version__ = "0.1.0"

__all__ = [
    "analyze",
    "cdist",
    "compare_backends",
    "cut",
    "dbscan",
    "density",
    "distance",
    "features",
    "hdbscan",
    "hierarchy",
    "kleaders",
    "knn",
    "knn_graph",
    "linkage",
    "load",
    "mixed",
    "pairs_within",
    "partition",
    "pdist",
    "plot",
    "prepare",
    "save",
    "silhouette",
    "silhouette_samples",
    "squareform",
    "thread_limit",
    "validate",
]

version_0.serve_old_names()
del version_0

# These load on first use, which keeps the import quick. estimators is not in `__all__`, as it
# needs scikit-learn, which is optional.
_LATE_MODULES = ("accel", "estimators", "features", "mixed", "plot", "prepare", "report", "tables")
_LATE_FUNCTIONS = {
    "analyze": "analysis",
    "compare_backends": "comparison",
    "dbscan": "density",
    "hdbscan": "density",
    "load": "saving",
    "save": "saving",
}

if TYPE_CHECKING:
    from gpuclust import accel as accel
    from gpuclust import density, features, mixed, plot, prepare
    from gpuclust import estimators as estimators
    from gpuclust import report as report
    from gpuclust import tables as tables
    from gpuclust.analysis import analyze
    from gpuclust.comparison import compare_backends
    from gpuclust.density import dbscan, hdbscan
    from gpuclust.saving import load, save
else:  # Type checkers would accept any name if they saw this.

    def __getattr__(name: str) -> object:
        if name in _LATE_FUNCTIONS:
            return getattr(import_module(f"gpuclust.{_LATE_FUNCTIONS[name]}"), name)
        if name in _LATE_MODULES or name in _LATE_FUNCTIONS.values():
            return import_module(f"gpuclust.{name}")
        raise AttributeError(f"module 'gpuclust' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "accel", "tables"})
