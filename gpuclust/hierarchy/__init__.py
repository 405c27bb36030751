"""Hierarchies: build them, cut them and read them."""

from gpuclust.hierarchy.agglomerative import linkage

__all__ = ["linkage"]
