"""Hellwig's information capacity beside a plain scan of the subsets in NumPy."""

import numpy as np

from bench.datasets import gaussian
from bench.model import Agreement, Case, Contender, Dataset


def with_response(n_features: int) -> Dataset:
    def make(inputs):
        X, rng = gaussian(1000, n_features + 1).make(inputs), inputs.rng()
        X = X + X @ rng.normal(scale=0.1, size=(n_features + 1,) * 2)
        return X[:, 1:], X.sum(axis=1)

    return Dataset(f"{n_features}-features", make)


def scan(numpy, data) -> float:
    r = np.abs(np.corrcoef(data[0].T, data[1]))
    n, best = len(r) - 1, 0.0
    for first in range(1, 2**n, 4096):
        members = np.arange(first, min(first + 4096, 2**n))[:, None] >> np.arange(n) & 1
        best = max(best, (members / (members @ r[:n, :n]) @ r[n, :n] ** 2).max())
    return best


def same_capacity(data, ours: float, theirs: float) -> Agreement:
    return Agreement(bool(abs(ours - theirs) < 1e-10), f"differ by {abs(ours - theirs):.0e}")


CASES = [
    Case(
        "capacity/25-features",
        with_response(25),
        Contender(
            "gpuclust", "gpuclust.features", lambda f, data: f.hellwig_capacity(*data).capacity
        ),
        (Contender("NumPy scan", "numpy", scan),),
        same_capacity,
        2,
    )
]
