"""Fast, exact cluster analysis on NumPy, numba and CUDA."""

from importlib import import_module
from types import ModuleType

from gpuclust import distance, features, hierarchy, mixed, partition, plot, prepare, validate
from gpuclust.analysis import analyze
from gpuclust.comparison import compare_backends
from gpuclust.distance import cdist, pdist, squareform
from gpuclust.hierarchy import cut, linkage
from gpuclust.pairs import pairs_within
from gpuclust.partition import kleaders
from gpuclust.validate import silhouette, silhouette_samples
from gpuclust_kernels.threads import thread_limit

__all__ = [
    "analyze",
    "cdist",
    "compare_backends",
    "cut",
    "distance",
    "features",
    "hierarchy",
    "kleaders",
    "linkage",
    "mixed",
    "pairs_within",
    "partition",
    "pdist",
    "plot",
    "prepare",
    "silhouette",
    "silhouette_samples",
    "squareform",
    "thread_limit",
    "validate",
]


def __getattr__(name: str) -> ModuleType:
    if name == "estimators":  # It loads scikit-learn, which is optional and slow to import.
        return import_module("gpuclust.estimators")
    raise AttributeError(f"module 'gpuclust' has no attribute {name!r}")
