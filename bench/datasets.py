"""Data that several topics use. Equal arguments give the same object, so timings are shared."""

from functools import cache

import numpy as np

from bench.model import Dataset, Inputs


def shape_name(n_rows: int, n_features: int, dtype: str) -> str:
    return f"{n_rows}x{n_features}" + ("" if dtype == "float64" else f"-{dtype}")


@cache
def clustered(n_rows: int, n_features: int, k: int = 50, dtype: str = "float64") -> Dataset:
    """Unit Gaussians around k centres that are uniform in [-10, 10], like `make_blobs`."""

    def make(inputs: Inputs) -> np.ndarray:
        rng, n = inputs.rng(), inputs.rows(n_rows, 2 * k)
        centres = rng.uniform(-10, 10, (k, n_features))
        return (centres[rng.integers(k, size=n)] + rng.normal(size=(n, n_features))).astype(dtype)

    return Dataset(f"clustered-{shape_name(n_rows, n_features, dtype)}", make)


@cache
def gaussian(n_rows: int, n_features: int, dtype: str = "float64") -> Dataset:
    def make(inputs: Inputs) -> np.ndarray:
        return inputs.rng().normal(size=(inputs.rows(n_rows), n_features)).astype(dtype)

    return Dataset(f"gaussian-{shape_name(n_rows, n_features, dtype)}", make)


def first_rows(X: np.ndarray, inputs: Inputs) -> np.ndarray:
    return np.ascontiguousarray(X[: inputs.rows(len(X))])


@cache
def sipu(name: str) -> Dataset:
    """A set from Gagolewski's clustering-data-v1."""
    path = f"sipu/{name}.data.gz"
    return Dataset(name, lambda inputs: first_rows(np.loadtxt(inputs.file(path)), inputs))


@cache
def embeddings(n_rows: int) -> Dataset:
    """Sentence embeddings, as float32 rows."""
    path = f"embeddings_{n_rows}.npy"
    return Dataset(
        f"embeddings-{n_rows}", lambda inputs: first_rows(np.load(inputs.file(path)), inputs)
    )
