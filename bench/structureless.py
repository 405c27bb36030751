"""Seeded tables without groups, of the kinds that look as if they had some."""

import numpy as np
import pandas as pd

AGREEMENT = np.array(["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"])


def factors(rng, n, width, n_factors=1):
    """Standard normal columns, each of which follows one of a few hidden traits."""
    loadings = rng.uniform(0.55, 0.85, width)
    traits = rng.normal(size=(n, n_factors))[:, np.arange(width) % n_factors]
    return traits * loadings + rng.normal(size=(n, width)) * np.sqrt(1 - loadings**2)


def steps(values):
    return np.digitize(values, [-1.2, -0.4, 0.4, 1.2])


def customers(rng, n):
    z = factors(rng, n, 4)
    return {
        "age": (45 + 12 * z[:, 0]).round().clip(18, 90),
        "income": np.exp(10 + 0.6 * z[:, 1]).round(-2),
        "visits": rng.poisson(np.exp(0.5 + 0.4 * z[:, 2])),
        "member": np.where(z[:, 3] > 0.3, "yes", "no"),
        "area": rng.choice(["north", "south", "east", "west"], n),
    }


KINDS = {
    "gaussian": lambda rng, n: rng.normal(size=(n, 5)),
    "gaussian plane": lambda rng, n: rng.normal(size=(n, 2)) @ rng.normal(size=(2, 2)),
    "gaussian wide": lambda rng, n: factors(rng, n, 40, 4),
    "one column": lambda rng, n: rng.gamma(3, size=(n, 1)),
    "uniform square": lambda rng, n: rng.random((n, 2)),
    "uniform slanted": lambda rng, n: rng.random((n, 3)) @ rng.normal(size=(3, 3)),
    "lognormal": lambda rng, n: np.exp(factors(rng, n, 4)),
    "exponential": lambda rng, n: rng.exponential(size=(n, 3)),
    "heavy tails": lambda rng, n: factors(rng, n, 4) / np.sqrt(rng.chisquare(4, (n, 1)) / 4),
    "proportions": lambda rng, n: rng.dirichlet([2, 2, 2, 2], n),
    "floored": lambda rng, n: np.maximum(factors(rng, n, 4) + 0.5, 0),
    "counts": lambda rng, n: rng.poisson(0.7, (n, 4)),
    "related counts": lambda rng, n: rng.poisson(rng.gamma(3, size=(n, 1)), (n, 6)),
    "skewed steps": lambda rng, n: rng.choice([1, 2, 3], (n, 5), p=[0.7, 0.2, 0.1]),
    "items 1 to 5": lambda rng, n: 1 + steps(factors(rng, n, 10)),
    "items of three traits": lambda rng, n: 1 + steps(factors(rng, n, 12, 3)),
    "items in words": lambda rng, n: AGREEMENT[steps(factors(rng, n, 10))],
    "items in letters": lambda rng, n: np.array(list("qwert"))[steps(factors(rng, n, 8))],
    "items yes or no": lambda rng, n: np.where(factors(rng, n, 10) > 0, "yes", "no"),
    "rare flags": lambda rng, n: (rng.random((n, 8)) < 0.15).astype(int),
    "categories": lambda rng, n: rng.choice(list("abcd"), (n, 4), p=[0.4, 0.3, 0.2, 0.1]),
    "numbers and a flag": lambda rng, n: np.c_[rng.normal(size=(n, 2)), rng.integers(2, size=n)],
    "customers": customers,
}


def with_holes(rng, n):
    return np.where(rng.random((n, 6)) < 0.08, np.nan, factors(rng, n, 6, 2))


def ball(rng, n):
    points = rng.normal(size=(n, 3))
    return points / np.linalg.norm(points, axis=1)[:, None] * rng.random((n, 1)) ** (1 / 3)


OTHER_KINDS = {
    "ball": ball,
    "beta": lambda rng, n: rng.beta(2, 5, (n, 3)),
    "pareto": lambda rng, n: rng.pareto(2.5, (n, 3)),
    "overdispersed counts": lambda rng, n: rng.negative_binomial(1, 0.2, (n, 5)),
    "rounded": lambda rng, n: (2 * factors(rng, n, 3)).round(),
    "missing cells": with_holes,
    "thin line": lambda rng, n: rng.normal(size=(n, 1)) + 0.05 * rng.normal(size=(n, 3)),
    "random walks": lambda rng, n: rng.normal(size=(n, 12)).cumsum(axis=1),
    "exam": lambda rng, n: 1 * (rng.logistic(range(-2, 3), 1, (n, 5)) < rng.normal(size=(n, 1))),
    "skewed items": lambda rng, n: 1 + steps(factors(rng, n, 6) + 1),
}
"""Kinds on which no rule was tried while it was made."""


def structureless(kind: str, n_rows: int, seed: int) -> pd.DataFrame:
    cells = (KINDS | OTHER_KINDS)[kind](np.random.default_rng([seed, *kind.encode()]), n_rows)
    table = pd.DataFrame(cells)
    return table if isinstance(cells, dict) else table.add_prefix("q")
