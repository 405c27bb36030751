"""A result is a few lines in a notebook, whatever the size of the data."""

import numpy as np
import pytest

import gpuclust
from support.public_calls import CALLS, blobs


def results_in(value):
    if type(value) is tuple:
        return [result for part in value for result in results_in(part)]
    return [value] if type(value).__module__.startswith("gpuclust") else []


@pytest.mark.parametrize("name", [name for name in CALLS if ":" not in name])
def test_results_have_short_reprs(name, monkeypatch):
    monkeypatch.setenv("GPUCLUST_BACKEND", "numpy")
    for result in results_in(CALLS[name](blobs(90, 12))):
        assert len(repr(result)) < (5000 if name == "analyze" else 500)  # That shows its summary.


def test_small_fields_are_shown_and_large_ones_are_sized():
    X = np.repeat([[0.0], [1.0], [10.0], [11.0]], 5, axis=0)
    assert repr(gpuclust.kleaders(X, 2, backend="numpy")).splitlines()[:5] == [
        "LeaderPartition(",
        "    labels=<int64, shape (20,)>,",
        "    leaders=<float64, shape (2, 1)>,",
        "    medoids=None,",
        "    criterion=5.0,",
    ]
    found = gpuclust.partition.threshold_leaders([[0], [1], [9]], 1, backend="numpy")
    assert repr(found) == "ThresholdPartition(labels=array([0, 0, 1]), medoids=array([1, 2]))"
