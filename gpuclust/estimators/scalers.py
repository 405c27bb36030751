"""The scalings of `gpuclust.prepare` as transformers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from gpuclust._stored.marking import stored
from gpuclust.estimators._base import TableTransformer, read_fitting, read_new
from gpuclust.prepare import Scaling, normalise, standardise, unitarise
from gpuclust.prepare.scaling import BaseName


class Scaler(OneToOneFeatureMixin, TableTransformer, ABC):
    """Scales numeric columns, and leaves missing values and other columns as they are.

    Attributes
    ----------
    centres_, scales_ : ndarray of shape (n_features,)
        A numeric column becomes (x - centre) / scale.
    unchanged_ : dict
        The type of each other column, by its name.
    """

    _fewest_rows = 1

    @abstractmethod
    def _scaling_of(self, X: Any) -> Scaling: ...

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the centres and scales. `y` is not used."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Find the centres and scales, and scale X."""
        return self._fit(X)

    def transform(self, X: Any) -> Any:
        """Scale rows with the centres and scales of the fit."""
        X = read_new(self, X)
        return self._scaling.transform(X)

    def inverse_transform(self, X: Any) -> Any:
        """Bring scaled rows, such as cluster centres, back to their units."""
        check_is_fitted(self)
        return self._scaling.inverse_transform(X)

    def _fit(self, X: Any) -> Any:
        fit = self._scaling_of(read_fitting(self, X, ensure_min_samples=self._fewest_rows))
        self.centres_, self.scales_, self.unchanged_ = fit.centres, fit.scales, fit.unchanged
        self._scaling = replace(fit, values=None)  # A pickle should not carry the rows.
        return fit.values


@stored
class Standardiser(Scaler):
    """Turn numeric columns into z-scores, and leave missing values and other columns alone.

    This is `gpuclust.prepare.standardise` as a transformer.

    Parameters
    ----------
    ddof : {0, 1}, default 0
        The variance divides by the number of values less this. R's `scale` uses 1.
    types : str, list or dict, optional
        As for `gpuclust.mixed.feature_types`. A column of zeros and ones is binary unless it is
        declared numeric.

    Attributes
    ----------
    centres_, scales_ : ndarray of shape (n_features,)
        A numeric column becomes (x - centre) / scale.
    unchanged_ : dict
        The type of each other column, by its name.

    Examples
    --------
    >>> from gpuclust.estimators import Standardiser
    >>> Standardiser().fit([[10], [30]]).transform([[40]])
    array([[2.]])
    """

    def __init__(self, *, ddof: int = 0, types: Any = None) -> None:
        self.ddof = ddof
        self.types = types

    def _scaling_of(self, X: Any) -> Scaling:
        return standardise(X, ddof=self.ddof, types=self.types)


@stored
class Unitariser(Scaler):
    """Min-max scale numeric columns, and leave missing values and other columns alone.

    This is `gpuclust.prepare.unitarise` as a transformer.

    Parameters
    ----------
    types : str, list or dict, optional
        Column types in place of the inferred ones, as for `gpuclust.mixed.feature_types`.

    Attributes
    ----------
    centres_, scales_ : ndarray of shape (n_features,)
        A numeric column becomes (x - centre) / scale.
    unchanged_ : dict
        The type of each other column, by its name.

    Examples
    --------
    >>> from gpuclust.estimators import Unitariser
    >>> Unitariser().fit([[10], [30]]).transform([[15]])
    array([[0.25]])
    """

    def __init__(self, *, types: Any = None) -> None:
        self.types = types

    def _scaling_of(self, X: Any) -> Scaling:
        return unitarise(X, types=self.types)


@stored
class QuotientScaler(Scaler):
    """Divide numeric columns by their mean or another base.

    This is `gpuclust.prepare.normalise` as a transformer.

    Parameters
    ----------
    base : {"mean", "max", "sum", "median", "range", "norm"}, default "mean"
        What to divide by. "norm" is the root of the sum of squares. It must be above 0.
    types : str, list or dict, optional
        As for `gpuclust.mixed.feature_types`. A column of zeros and ones is binary unless it is
        declared numeric.

    Attributes
    ----------
    scales_ : ndarray of shape (n_features,)
        What each column is divided by.
    unchanged_ : dict
        The type of each column that is not numeric, by its name.

    Examples
    --------
    >>> from gpuclust.estimators import QuotientScaler
    >>> QuotientScaler().fit([[10], [30]]).transform([[40]])
    array([[2.]])
    """

    _fewest_rows = 2

    def __init__(self, base: BaseName = "mean", *, types: Any = None) -> None:
        self.base = base
        self.types = types

    def _scaling_of(self, X: Any) -> Scaling:
        return normalise(X, self.base, types=self.types)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.base not in ("range", "norm")
        return tags
