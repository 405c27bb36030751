"""Null references: tables like the rows but without groups, which show what chance gives.

The idea is that of the gap statistic (Tibshirani, Walther and Hastie 2001). Unlike there, the score
is the silhouette, and a reference is a Gaussian copula: it keeps skew, counts, steps and
correlations, none of which is a group. Distances get their columns from classical scaling.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuclust._core import as_floats
from gpuclust._measuring.packing import read_bytes
from gpuclust.distance import pdist
from gpuclust.validate.clusterer import Clusterer
from gpuclust.validate.copula import Copula
from gpuclust.validate.sparse_copula import SparseCopula, fit_sparse
from gpuclust_kernels import Rows
from gpuclust_kernels.runtime import HostArray, Progress, is_sparse
from gpuclust_kernels.sparse_rows import with_values

MOST_ROWS = 800
"""Larger references score no higher and vary no more, so this errs towards no structure."""

MOST_ROWS_TO_EMBED = 400
"""Classical scaling takes cubic time."""

NEARLY_EUCLIDEAN = 0.65
"""Missing cells make even the root of Gower's measure a little less than Euclidean."""

CHANCE_DEVIATIONS = 3.5
"""Wide enough that a reference rarely passes it at any of some twenty numbers of clusters."""

LEAST_LEAD, LEAST_RELATIVE_LEAD = 0.05, 0.2
"""No copula fits exactly, and many rows would show that. A lead must reach one of these too."""

Maker = Callable[[], Clusterer]
"""Each call draws a new reference."""


class Chance(NamedTuple):
    """For 2, 3, ... large clusters: the references' mean silhouette, and the most they reach."""

    typical: HostArray
    limit: HostArray


def chance_silhouettes(
    clusterer: Clusterer,
    n_rows: int,
    most: int,
    least_share: float,
    n_draws: int,
    random: np.random.Generator,
    progress: Progress,
) -> Chance:
    """Cluster references of up to so many rows, as the clusterer would its own."""
    makers = reference_makers(clusterer, min(n_rows, len(clusterer)), random)
    scores = np.empty((n_draws, len(makers), most - 1))
    for draw in range(n_draws):
        for kind, make in enumerate(makers):
            reference = make()
            cuts = reference.cuts(2, most)
            n_large = count_large(cuts, least_share * len(reference))
            # The first cut with each number of large clusters, or else the last cut.
            firsts = np.maximum.accumulate(n_large)[:-1].searchsorted(np.arange(2, most + 1))
            scores[draw, kind] = reference.silhouettes(cuts)[firsts]
        progress(draw + 1, n_draws)
    # On Fisher's scale, the limit stays below 1.
    scores = np.arctanh(np.nan_to_num(scores).clip(-0.9999, 0.9999))
    means, deviations = scores.mean(axis=0), scores.std(axis=0, ddof=1)
    typical, limit = np.tanh([means, means + CHANCE_DEVIATIONS * deviations]).max(axis=1)
    least_lead = np.minimum(LEAST_LEAD, LEAST_RELATIVE_LEAD * typical)
    return Chance(typical, np.maximum(limit, np.minimum(typical + least_lead, (1 + typical) / 2)))


def count_large(cuts: list[HostArray], min_size: float) -> HostArray:
    return np.array([np.count_nonzero(np.bincount(labels) >= min_size) for labels in cuts])


def reference_makers(clusterer: Clusterer, n_rows: int, random: np.random.Generator) -> list[Maker]:
    if isinstance(clusterer.source, Rows):
        return [table_maker(clusterer, clusterer.source, n_rows, random)]
    return distance_makers(clusterer, n_rows, random)


def table_maker(
    clusterer: Clusterer, source: Rows, n_rows: int, random: np.random.Generator
) -> Maker:
    measure, metric = source.measure, clusterer.metric
    copula: Copula | SparseCopula
    if is_packed := measure.values.get("packed_"):
        codes = np.unpackbits(read_bytes(clusterer.data, "X"), axis=1)
        is_nominal = np.zeros(codes.shape[1], bool)
    elif (schema := measure.values["schema_"]) is None:
        codes = clusterer.data if source.is_sparse else as_floats(clusterer.data, "X")
        is_nominal = np.broadcast_to(False, codes.shape[1])
    else:
        (codes,) = schema.encode({"X": clusterer.data})
        is_nominal = np.array([feature.type == "nominal" for feature in schema.features])
        metric = replace(measure, values=measure.values | {"schema_": None, "names_": None})
    if is_sparse(codes):
        copula = fit_sparse(codes)
    else:
        copula = Copula.fit(codes.astype(np.float64), is_nominal)
    # Some measures are undefined on such rows, so a reference has them only if the table does.
    unseen = [test for test in (is_empty, is_flat) if np.count_nonzero(test(codes)) < 2]
    is_normalised = measure.metric.geometry is not None and has_unit_rows(codes)

    def make() -> Clusterer:
        drawn = copula.draw(n_rows, random)
        for test in unseen:
            drawn = drawn if (is_odd := test(drawn)).all() else drawn[~is_odd]
        drawn = unit_rows(drawn) if is_normalised else drawn
        drawn = np.packbits(drawn != 0, axis=1) if is_packed else drawn
        return replace(clusterer, data=drawn, metric=metric)

    return make


@np.errstate(over="ignore")
def lengths_of(codes: Any) -> HostArray:
    squares = with_values(codes, codes.data**2) if is_sparse(codes) else codes**2
    return np.sqrt(squares.sum(axis=1))


def has_unit_rows(codes: Any) -> bool:
    """As TF-IDF has. In a reference of unequal lengths, the long rows would split off cleanly."""
    lengths, cells = lengths_of(codes), codes.data if is_sparse(codes) else codes
    return bool(np.allclose(lengths[lengths != 0], 1, atol=1e-3) and (cells % 1).any())


def unit_rows(codes: Any) -> Any:
    lengths = lengths_of(codes)
    lengths[lengths == 0] = 1
    if is_sparse(codes):
        return with_values(codes, codes.data / lengths.repeat(np.diff(codes.indptr)))
    return codes / lengths[:, None]


def is_empty(codes: Any) -> HostArray:
    if is_sparse(codes):
        return np.diff(codes.indptr) == 0
    return np.count_nonzero(np.nan_to_num(codes), axis=1) == 0


def is_flat(codes: Any) -> HostArray:
    if is_sparse(codes):
        return is_empty(codes)  # The metrics that mind other flat rows take no sparse ones.
    return np.fmin.reduce(codes, axis=1) == np.fmax.reduce(codes, axis=1)


def distance_makers(clusterer: Clusterer, n_rows: int, random: np.random.Generator) -> list[Maker]:
    """Nearly Euclidean distances may be the roots of others, such as Gower's, which bend a map.

    A map's axes mix the unknown columns, which rounds off edges and corners that slice cleanly.
    So it also gets uniform axes, which slice best of all with one hump.
    """
    D = clusterer.distances(clusterer.sample(MOST_ROWS_TO_EMBED, random))
    D /= D.max() or 1

    def maker(copula: Copula, power: int) -> Maker:
        def make() -> Clusterer:
            drawn = pdist(copula.draw(min(n_rows, len(D)), random), backend=clusterer.backend)
            return replace(clusterer, data=drawn ** (1 / power), metric="precomputed")

        return make

    points, euclidean_share = embedded(D)
    maps = [points] if euclidean_share < NEARLY_EUCLIDEAN else [points, embedded(D * D)[0]]
    copulas = [Copula.fit(each, np.zeros(each.shape[1], bool)) for each in maps]
    return [
        maker(each, power)
        for power, copula in enumerate(copulas, 1)
        for each in (copula, copula.flattened())
    ]


def embedded(D: HostArray) -> tuple[HostArray, float]:
    """Classical scaling, in which negative variances cancel small ones, and the share left."""
    products = -0.5 * D**2
    np.fill_diagonal(products, 0)
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    variances, axes = (each[..., ::-1] for each in np.linalg.eigh(products))
    n_axes = 1 + int(np.argmax(variances.cumsum() >= variances.sum() * (1 - 1e-6)))
    # LAPACK's choice of signs differs between builds.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(D))])
    points = (axes * signs * np.sqrt(np.maximum(variances, 0)))[:, :n_axes]
    return points, float(variances.sum() / (np.abs(variances).sum() or 1))
