"""Structureless clouds with the data's covariance, to show what silhouettes arise by chance."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuclust._inputs import as_floats
from gpuclust.validate._study import Study
from gpuclust_kernels.aliases import HostArray, Progress
from gpuclust_kernels.sources import Rows

MOST_ROWS = 800
"""Larger clouds score no higher and vary no more, so this errs towards finding no structure."""

MOST_ROWS_TO_EMBED = 400

CHANCE_DEVIATIONS = 3.5
"""Wide enough that a cloud rarely passes it at any of some twenty numbers of clusters."""

NORMS = ("cityblock", "chebyshev", "minkowski")


class Chance(NamedTuple):
    """For 2, 3, ... large clusters: the clouds' mean silhouette, and the most they reach."""

    typical: HostArray
    limit: HostArray


def chance_silhouettes(
    study: Study,
    most: int,
    least_share: float,
    n_draws: int,
    random: np.random.Generator,
    progress: Progress,
) -> Chance:
    """Cluster Gaussian and uniform clouds as the study does, and keep the higher scores.

    Uniform noise slices more cleanly than a Gaussian, so without it, it would pass for clusters.
    """
    template, centre, axes = cloud_shape(study, random)
    shape = min(len(study), MOST_ROWS), len(axes)
    scores = np.empty((n_draws, 2, most - 1))
    for draw in range(n_draws):
        gaussian, uniform = random.normal(size=shape), random.uniform(-1, 1, shape) * math.sqrt(3)
        for kind, points in enumerate((gaussian, uniform)):
            cloud = replace(template, data=centre + points @ axes)
            cuts = cloud.cuts(2, most)
            n_large = count_large(cuts, least_share * len(cloud))
            # The first cut with each number of large clusters, or else the last cut.
            firsts = np.maximum.accumulate(n_large)[:-1].searchsorted(np.arange(2, most + 1))
            scores[draw, kind] = cloud.silhouettes(cuts)[firsts]
        progress(draw + 1, n_draws)
    means, deviations = scores.mean(axis=0), scores.std(axis=0, ddof=1)
    return Chance(means.max(axis=0), (means + CHANCE_DEVIATIONS * deviations).max(axis=0))


def count_large(cuts: list[HostArray], min_size: float) -> HostArray:
    return np.array([np.count_nonzero(np.bincount(labels) >= min_size) for labels in cuts])


def cloud_shape(study: Study, random: np.random.Generator) -> tuple[Study, HostArray, HostArray]:
    """A study to fill with clouds, and their centre and principal axes."""
    X = coordinates(study)
    if X is None:
        lengths = embedded_lengths(study.distances(study.sample(MOST_ROWS_TO_EMBED, random)))
        return replace(study, metric="euclidean"), np.zeros(1), np.diag(lengths)
    offsets = X.astype(np.float64) - X[0]
    mean = offsets.mean(axis=0)
    _, lengths, directions = np.linalg.svd(offsets - mean, full_matrices=False)
    # LAPACK's choice of signs differs between builds.
    signs = np.sign(directions[np.arange(len(lengths)), np.abs(directions).argmax(axis=1)])
    return study, X[0] + mean, directions * (signs * lengths / math.sqrt(len(X) - 1))[:, None]


def coordinates(study: Study) -> HostArray | None:
    """The observations, if they are complete numbers and any other point could be measured too."""
    if not isinstance(study.source, Rows):
        return None
    metric = study.source.measure.metric
    if metric.allows_gaps or not (metric.geometry or metric.name in NORMS):
        return None
    return as_floats(study.data, "X")


def embedded_lengths(D: HostArray) -> HostArray:
    """The standard deviations along the axes of classical scaling.

    Distances that are not Euclidean also give negative variances, which cancel the shortest axes.
    """
    products = -0.5 * (D / (D.max() or 1)) ** 2
    np.fill_diagonal(products, 0)
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    variances = np.linalg.eigvalsh(products)[::-1]
    n_axes = 1 + np.argmax(variances.cumsum() >= variances.sum() * (1 - 1e-6))
    return np.sqrt(variances[:n_axes])
