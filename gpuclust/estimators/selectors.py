"""The selections of `gpuclust.features` as transformers."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from gpuclust import features
from gpuclust._core import as_count
from gpuclust._stored.marking import stored
from gpuclust.estimators._base import TableTransformer, read_fitting, read_new
from gpuclust.features.correlation import MeasureName
from gpuclust.features.groups import GroupingName
from gpuclust_kernels.runtime import HostArray


class Selector(SelectorMixin, TableTransformer):
    """Keeps some of the columns.

    Attributes
    ----------
    selection_ : Selection
        What was kept and why. It prints as a table.
    scores_ : ndarray of shape (n_features,)
        The number that decided on each feature.
    """

    _allows_missing = False

    @abstractmethod
    def _select(self, X: Any, y: Any) -> features.Selection: ...

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose among the columns of X."""
        X = read_fitting(self, X, ensure_min_samples=2, ensure_all_finite=not self._allows_missing)
        self.selection_ = self._select(X, y)
        self.scores_ = np.array(list(self.selection_.scores.values()))
        return self

    def transform(self, X: Any) -> Any:
        """Take the kept columns."""
        X = read_new(self, X, ensure_all_finite=not self._allows_missing)
        if not len(kept := self.get_support(indices=True)):
            warnings.warn("No feature was kept. Lower the threshold.", stacklevel=3)
        return getattr(X, "iloc", X)[:, kept.tolist()]

    def _get_support_mask(self) -> HostArray:
        check_is_fitted(self)
        kept = set(self.selection_.kept)
        return np.array([name in kept for name in self.selection_.reasons])


@stored
class VariationSelector(Selector):
    """Keep the features whose coefficient of variation, sd / |mean|, is above a threshold.

    This is `gpuclust.features.variation_filter` as a transformer.

    Parameters
    ----------
    threshold : float, default 0.1
        A feature with exactly this coefficient is dropped.

    Attributes
    ----------
    selection_ : Selection
        What was kept and why. It prints as a table.
    scores_ : ndarray of shape (n_features,)
        The coefficients.

    Examples
    --------
    >>> from gpuclust.estimators import VariationSelector
    >>> VariationSelector().fit([[170, 10], [171, 40], [172, 90]]).get_support()
    array([False,  True])
    """

    _allows_missing = True

    def __init__(self, threshold: float = 0.1) -> None:
        self.threshold = threshold

    def _select(self, X: Any, y: Any) -> features.Selection:
        return features.variation_filter(X, self.threshold)


@stored
class RepresentativeSelector(Selector):
    """Cluster the features on their correlations, and keep one of each cluster.

    This is `gpuclust.features.representatives` as a transformer.

    Parameters
    ----------
    n_clusters : int, default 2
        How many features to keep.
    measure : {"absolute", "squared", "root"}, default "absolute"
        The distance between features with the correlation r: 1 - |r|, 1 - r^2, or the root of that.
    linkage : {"average", "single", "complete", "weighted"}, default "average"
        How to cluster the features.

    Attributes
    ----------
    selection_ : GroupSelection
        What was kept and why. It prints as a table.
    scores_ : ndarray of shape (n_features,)
        Each feature's summed distance to its cluster.

    Examples
    --------
    >>> from gpuclust.estimators import RepresentativeSelector
    >>> X = [[1, 2, 1], [2, 4, -1], [3, 6, -1], [4, 9, 1]]
    >>> RepresentativeSelector(2).fit(X).get_support()
    array([ True, False,  True])
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        measure: MeasureName = "absolute",
        linkage: GroupingName = "average",
    ) -> None:
        self.n_clusters = n_clusters
        self.measure = measure
        self.linkage = linkage

    def _select(self, X: Any, y: Any) -> features.Selection:
        n_groups = as_count(self.n_clusters, "n_clusters", X.shape[1])
        return features.representatives(
            X, n_groups, measure=self.measure, method=self.linkage, precomputed=False
        )


@stored
class HellwigParametricSelector(Selector):
    """Drop strongly correlated features by Hellwig's parametric method.

    This is `gpuclust.features.hellwig_parametric` as a transformer.

    Parameters
    ----------
    threshold : float, "minimax" or "significance", default 0.7
        A number from 0 to 1, the least of the features' strongest correlations, or the least
        correlation that is significant in a two-sided t test.
    alpha : float, default 0.05
        The level of that test.

    Attributes
    ----------
    selection_ : ParametricSelection
        What was kept and why. It prints as a table.
    scores_ : ndarray of shape (n_features,)
        Each feature's sum of |r| when it was set aside.

    Examples
    --------
    >>> from gpuclust.estimators import HellwigParametricSelector
    >>> X = [[1, 2, 1], [2, 4, -1], [3, 6, -1], [4, 9, 1]]
    >>> HellwigParametricSelector().fit(X).get_support()
    array([False,  True,  True])
    """

    def __init__(self, threshold: float | str = 0.7, *, alpha: float = 0.05) -> None:
        self.threshold = threshold
        self.alpha = alpha

    def _select(self, X: Any, y: Any) -> features.Selection:
        return features.hellwig_parametric(X, self.threshold, alpha=self.alpha, precomputed=False)


@stored
class HellwigCapacitySelector(Selector):
    """Select the best subset of predictors of y, by Hellwig's information capacity.

    This is `gpuclust.features.hellwig_capacity` as a transformer. It takes at most 30 features.

    Attributes
    ----------
    selection_ : CapacitySelection
        What was kept and why. It prints as a table.
    scores_ : ndarray of shape (n_features,)
        Each feature's individual capacity, or 0 if it was dropped.

    Examples
    --------
    >>> from gpuclust.estimators import HellwigCapacitySelector
    >>> X = [[1, 2, 1], [2, 4, -1], [3, 6, -1], [4, 9, 1]]
    >>> HellwigCapacitySelector().fit(X, [2, 1, 2, 5]).get_support()
    array([ True, False,  True])
    """

    def _select(self, X: Any, y: Any) -> features.Selection:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return features.hellwig_capacity(X, y, precomputed=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
