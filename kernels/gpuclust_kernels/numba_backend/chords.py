"""Spanning trees under haversine are those of the chords, which a k-d tree can search."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuclust_kernels.formulas.distances import EUCLIDEAN
from gpuclust_kernels.formulas.haversine import HAVERSINE, arc
from gpuclust_kernels.formulas.metric import Measure
from gpuclust_kernels.hierarchy.merges import Merges
from gpuclust_kernels.sources import Rows, Source


def is_on_sphere(source: Source) -> bool:
    return isinstance(source, Rows) and source.measure.metric is HAVERSINE


def span_by_chords(span: Callable[[Rows], Merges], rows: Source) -> Merges:
    assert isinstance(rows, Rows)
    edges = span(replace(rows, measure=Measure(EUCLIDEAN)))
    squares = edges.heights**2
    return edges._replace(heights=arc(np, (squares, np.maximum(4 - squares, 0))))
