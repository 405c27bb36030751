"""Inputs of odd sizes, widths, types and layouts."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from bench.model import Dataset, Inputs


def as_frame(X: np.ndarray) -> Any:
    import pandas

    return pandas.DataFrame(X).add_prefix("x")


FORMS: dict[str, tuple[int, Callable[[np.ndarray], Any]]] = {
    "x1": (1, np.asarray),
    "x3-float32": (3, lambda X: X.astype(np.float32)),
    "x7-integer": (7, lambda X: (1000 * X).astype(np.int32)),
    "x13-fortran": (13, np.asfortranarray),
    "x29-frame": (29, as_frame),
    "x6-tied": (6, lambda X: np.clip(np.round(X / 2), -2, 2) + 3),
    "x1000": (1000, np.asarray),
}
"""Each form's number of features, and how it is made from float64 rows."""


@cache
def table(n_rows: int, form: str) -> Dataset:
    """Overlapping groups of unequal size and spread, in features of unequal scale."""
    n_features, convert = FORMS[form]

    def make(inputs: Inputs) -> Any:
        rng, n = inputs.rng(), inputs.rows(n_rows, 30)
        groups = rng.choice(9, n, p=rng.dirichlet(np.full(9, 3.0)))
        centres, spreads = rng.normal(0, 2, (9, n_features)), rng.uniform(0.5, 1.5, (9, 1))
        X = centres[groups] + spreads[groups] * rng.normal(size=(n, n_features))
        return convert(X * rng.uniform(0.5, 2, n_features))

    return Dataset(f"{n_rows}{form}", make)


def in_all_forms(n_rows: int) -> list[Dataset]:
    """The widest form has fewer rows, so that it takes about as long as the others."""
    return [table(n_rows // 4 | 1 if form == "x1000" else n_rows, form) for form in FORMS]


@cache
def derived(data: Dataset, derive: Callable[[Any], Any]) -> Dataset:
    return Dataset(data.name, lambda inputs: derive(data.make(inputs)))
