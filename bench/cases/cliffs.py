"""Awkward data, which may take at most three times as long as plain data of its size."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from bench.datasets import embeddings
from bench.model import Case, Contender, Dataset, Growth, Inputs

LIMIT = 3

FORMS = "single", "ward", "centroid", "median", "average-cosine", "weighted-cosine"
PASSES = "complete", "average"

Spoil = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def with_code(X: np.ndarray, rng: np.random.Generator, code: float = 9999) -> np.ndarray:
    X[rng.random(len(X)) < 0.08, 0] = code
    return X


def with_scattered_codes(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(X.shape) < 0.24 / X.shape[1], -999, X)


def far_groups(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return X + 1e4 * rng.normal(size=(2, X.shape[1])).astype(X.dtype)[rng.integers(2, size=len(X))]


def even_steps(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.arange(float(X.size)).reshape(X.shape[::-1]).T.copy()


def grid(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side = int(np.ceil(len(X) ** (1 / X.shape[1])))
    return 1.0 + np.transpose(np.unravel_index(np.arange(len(X)), [side] * X.shape[1])).copy()


KINDS: dict[str, Spoil] = {
    "plain": lambda X, rng: X,
    "code-9999": with_code,
    "code-1e20": partial(with_code, code=1e20),
    "codes-minus-999": with_scattered_codes,
    "far-groups": far_groups,
    "tight-group": lambda X, rng: np.where(rng.random((len(X), 1)) < 0.05, 1e4 + 1e-4 * X, X),
    "slabs": lambda X, rng: np.column_stack([X[:, 1:], 10.0 * rng.integers(4, size=len(X))]),
    "even-steps": even_steps,
    "growing-gaps": lambda X, rng: even_steps(X, rng) ** 2,
    "grid": grid,
    "many-lengths": lambda X, rng: X * rng.lognormal(0, 1, (len(X), 1)),
    "two-ones": lambda X, rng: (rng.random(X.shape).argsort(axis=1) < 2) * 1.0,
    "fair-bits": lambda X, rng: (X > 0) * 1.0,
}
FAR = "code-9999", "codes-minus-999", "far-groups", "tight-group"
WEIGHT_DEVIATIONS = {"skewed-weights": 3, "uneven-weights": 1}


@cache
def table(kind: str, n_rows: int, n_columns: int) -> Dataset:
    """The data is a pair of rows and weights."""

    def make(inputs: Inputs) -> tuple[np.ndarray, np.ndarray | None]:
        rng = inputs.rng()
        X = rng.normal(size=(inputs.rows(n_rows), n_columns))
        if kind in WEIGHT_DEVIATIONS:
            return X, rng.lognormal(0, WEIGHT_DEVIATIONS[kind], len(X))
        return KINDS[kind](X, rng), None

    return Dataset(f"{kind}-{n_rows}x{n_columns}", make)


@cache
def ours(job: str) -> Contender:
    def run(gpuclust, data):
        return gpuclust.linkage(data[0], *job.split("-"), sample_weight=data[1], backend="numba")

    return Contender("gpuclust", "gpuclust", run)


def beside(plain: Dataset, data: Dataset, job: str, contender: Contender) -> Case:
    return Case(f"cliffs/{data.name}/{job}", data, contender, growth=Growth(plain, LIMIT))


def linkages(shape: tuple[int, int], kinds: tuple[str, ...], jobs: tuple[str, ...]) -> list[Case]:
    plain = table("plain", *shape)
    return [beside(plain, table(kind, *shape), job, ours(job)) for kind in kinds for job in jobs]


def far_embeddings(inputs: Inputs) -> np.ndarray:
    X = embeddings(20_000).make(inputs)
    return X + np.float32(10) * (np.arange(len(X)) % 2 == 0)[:, None]


def answers(missing: float) -> Dataset:
    """Three groups in four columns of numbers, and a column of yes and no."""

    def make(inputs: Inputs) -> dict[str, np.ndarray]:
        rng, n = inputs.rng(), inputs.rows(800_000, 500)
        X = rng.normal(size=(4, n)) + 4 * rng.integers(3, size=n)
        words = np.where(rng.random(n) < missing, None, rng.choice(["yes", "no"], n))
        return dict(zip("abcd", X, strict=True)) | {"owner": words}

    return Dataset(f"yes-no-{missing:.0%}-missing", make)


def analyze(gpuclust, columns: dict[str, np.ndarray]) -> np.ndarray:
    import pandas as pd

    return gpuclust.analyze(pd.DataFrame(columns), tree_size=5000, backend="numba").labels


def other_jobs() -> Iterator[Case]:
    pairs = Contender("gpuclust", "gpuclust", lambda g, X: g.pairs_within(X, 0.45, backend="numba"))
    knn = Contender("gpuclust", "gpuclust", lambda g, X: g.knn(X, 15, backend="numba"))
    far = Dataset("far-embeddings-20000", far_embeddings)
    yield beside(embeddings(20_000), far, "pairs_within", pairs)
    yield beside(embeddings(20_000), far, "knn", knn)
    yield beside(answers(0), answers(0.1), "analyze", Contender("gpuclust", "gpuclust", analyze))


CASES = [
    *linkages((200_000, 3), (*FAR, "code-1e20", "slabs", "grid", "growing-gaps"), FORMS),
    *linkages((200_000, 3), ("skewed-weights",), ("ward", "centroid", "average-cosine")),
    *linkages((60_000, 6), ("skewed-weights", "uneven-weights"), ("ward", "centroid")),
    *linkages((40_000, 10), ("skewed-weights", "uneven-weights"), ("ward",)),
    *linkages((400_000, 1), ("even-steps", "growing-gaps"), FORMS[:4]),
    *linkages((16_000, 128), (*FAR, "many-lengths", "fair-bits"), FORMS),
    *linkages((16_000, 128), ("skewed-weights",), ("ward", "average-cosine")),
    *linkages((12_000, 300), ("two-ones",), ("ward", "average-cosine")),
    *linkages((16_000, 300), ("two-ones",), (*FORMS, *PASSES)),
    *linkages((50_000, 3), (*FAR, "skewed-weights", "grid", "even-steps", "growing-gaps"), PASSES),
    *linkages((16_000, 128), (*FAR, "many-lengths"), PASSES),
    *linkages((16_000, 300), ("two-ones",), ("complete-hamming", "average-hamming")),
    *other_jobs(),
]
