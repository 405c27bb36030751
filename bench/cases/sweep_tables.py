"""The sweep's functions of tables and their labels, beside scikit-learn, pandas and NumPy."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bench.cases.sweep import ALLOWANCE, SMALL, K, beside, close, with_labels
from bench.forms import as_frame, derived, in_all_forms, table
from bench.model import Agreement, Case, Contender

FEW_FORMS = [SMALL[2], table(60_013, "x29-frame"), table(60_013, "x7-integer")]
WIDE = table(2003, "x1000")


def pandas(run: Callable[..., Any]) -> Contender:
    return Contender("pandas", "pandas", run)


def scikit(module: str, run: Callable[..., Any]) -> Contender:
    return Contender("scikit-learn", f"sklearn.{module}", run)


def scaling_cases() -> Iterator[Case]:
    for name, estimator, scaler in (
        ("standardise", "Standardiser", "StandardScaler"),
        ("unitarise", "Unitariser", "MinMaxScaler"),
    ):
        peer = scikit("preprocessing", lambda s, X, c=scaler: getattr(s, c)().fit_transform(X))
        for data in [*SMALL, *in_all_forms(60_013), table(101, "x1000")]:
            yield beside(name, data, lambda g, X, f=name: getattr(g.prepare, f)(X).values, peer)
        for data in FEW_FORMS:
            run = lambda g, X, c=estimator: getattr(g.estimators, c)().fit_transform(X)  # noqa: E731
            yield beside(estimator, data, run, peer)
    peer = scikit("preprocessing", lambda s, X: s.normalize(X, axis=0))
    for data in [*FEW_FORMS, WIDE]:
        yield beside("normalise", data, lambda g, X: g.prepare.normalise(X, "norm").values, peer)


def with_gaps(X: Any) -> np.ndarray:
    """Standardised, as ours compares rows that way and scikit-learn's does not scale."""
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.02, np.nan, X)
    return (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0)


def fills_alike(X: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    """Chained regressions are not ours, but predict much the same."""
    r = np.corrcoef(ours[np.isnan(X)], theirs[np.isnan(X)])[0, 1]
    return Agreement(bool(r > 0.9), f"filled cells correlate by {r:.3f}")


def chained_regressions(impute: Any, X: np.ndarray) -> np.ndarray:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401

    return impute.IterativeImputer().fit_transform(X)


def imputing_cases() -> Iterator[Case]:
    nearest = scikit("impute", lambda s, X: s.KNNImputer(n_neighbors=1).fit_transform(X))
    chained = scikit("impute", chained_regressions)
    for rows in SMALL[1], table(4001, "x13-fortran"), table(2003, "x29-frame"):
        data = derived(rows, with_gaps)
        run = lambda g, X: g.prepare.impute_nearest(X, backend="numba")  # noqa: E731
        yield beside("impute_nearest", data, run, nearest)
        run = lambda g, X: g.prepare.impute_regression(X)  # noqa: E731
        yield beside("impute_regression", data, run, chained, fills_alike)


def variations(numpy: Any, X: Any) -> np.ndarray:
    X = np.asarray(X, float)
    return np.nanstd(X, axis=0) / np.abs(np.nanmean(X, axis=0))


def feature_cases() -> Iterator[Case]:
    correlations = lambda numpy, X: 1 - np.abs(np.corrcoef(X, rowvar=False))  # noqa: E731
    for data in [*FEW_FORMS, WIDE]:
        run = lambda g, X: g.features.feature_distances(X).values  # noqa: E731
        yield beside("feature_distances", data, run, Contender("NumPy", "numpy", correlations))
        run = lambda g, X: list(g.features.variation_filter(X).scores.values())  # noqa: E731
        yield beside("variation_filter", data, run, Contender("NumPy", "numpy", variations))


def with_text(X: Any) -> Any:
    """The last five columns become words."""
    frame, words = as_frame(np.asarray(X)), np.array([f"kind {j}" for j in range(K)])
    return frame.assign(**{c: words[frame[c].round().astype(int) % K] for c in frame.columns[-5:]})


def their_indicators(pd: Any, frame: Any) -> np.ndarray:
    numbers = frame.select_dtypes("number")
    return pd.get_dummies(frame.assign(**(numbers > numbers.median()))).to_numpy(float)


def same_totals(data: Any, ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    return close(data, np.sort(ours.sum(axis=0)), np.sort(theirs.sum(axis=0)))


def with_names(X: Any) -> tuple[np.ndarray, np.ndarray]:
    _, labels, groups = with_labels(X)
    return labels, np.array(["north", "east", "south", "west"], object)[groups]


def our_deviations(g: Any, data: Any) -> np.ndarray:
    return np.transpose([trait.deviations for trait in g.validate.profile(*data[:2]).traits])


def their_deviations(pd: Any, data: Any) -> np.ndarray:
    frame = pd.DataFrame(data[0])
    return ((frame.groupby(data[1]).mean() - frame.mean()) / frame.std(ddof=0)).to_numpy()


def summary_cases() -> Iterator[Case]:
    for rows in [*FEW_FORMS, WIDE]:
        data = derived(rows, with_labels)
        yield beside("profile", data, our_deviations, pandas(their_deviations))
    for rows in SMALL[2], table(60_013, "x29-frame"):
        run = lambda g, X: g.mixed.convert(X).values  # noqa: E731
        peer = pandas(their_indicators)
        yield beside("convert", derived(rows, with_text), run, peer, same_totals)
    counts = pandas(lambda pd, d: pd.crosstab(*d).to_numpy())
    for rows in SMALL[1], table(700_001, "x1"):
        run = lambda g, d: g.validate.cross_table(*d).counts  # noqa: E731
        yield beside("cross_table", derived(rows, with_names), run, counts)


@contextmanager
def as_file(module: Any, X: Any) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        X.round(4).to_csv(path := Path(folder, "table.csv"), index=False)
        yield path


def same_frames(data: Any, ours: Any, theirs: Any) -> Agreement:
    same = bool((ours == theirs).all(axis=None))
    return Agreement(same, "same cells" if same else "cells differ")


def reading_cases() -> Iterator[Case]:
    ours = Contender("gpuclust", "gpuclust.tables", lambda t, f: t.read(f).frame, setting=as_file)
    peers = (Contender("pandas", "pandas", lambda pd, f: pd.read_csv(f), setting=as_file),)
    for rows in SMALL[2], table(60_013, "x29-frame"), table(101, "x1000"):
        data = derived(rows, with_text)
        yield Case(f"sweep/host/read/{data.name}", data, ours, peers, same_frames, 1, ALLOWANCE)


CASES = [
    *scaling_cases(),
    *imputing_cases(),
    *feature_cases(),
    *summary_cases(),
    *reading_cases(),
]
