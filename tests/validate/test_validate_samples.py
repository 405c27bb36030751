"""The silhouette of a sample of the rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import silhouette_score

from gpuclust import pdist, silhouette, squareform

LABELS = np.arange(90) % 3
X = np.random.default_rng(0).normal(size=(90, 3)) + 2 * np.eye(3)[LABELS]


@pytest.mark.parametrize(
    ("data", "metric"),
    [
        (X, None),
        (pd.DataFrame(X), "euclidean"),
        (pdist(X), None),
        (squareform(pdist(X)), "precomputed"),
        (X.tolist(), lambda a, b: np.linalg.norm(a - b)),
    ],
)
def test_a_seed_draws_the_rows_that_scikit_learn_does(data, metric, backend):
    found = silhouette(data, LABELS, metric, sample_size=30, random_state=4, backend=backend)
    assert_allclose(found, silhouette_score(X, LABELS, sample_size=30, random_state=4))


def test_clusterings_share_a_sample_and_a_large_one_is_all_rows():
    both = silhouette(X, np.c_[LABELS, LABELS > 0], sample_size=30)
    assert_allclose(both, [silhouette(X, each, sample_size=30) for each in (LABELS, LABELS > 0)])
    whole = silhouette(X, LABELS, sample_size=999, random_state=np.random.default_rng(1))
    assert whole == silhouette(X, LABELS)


def test_bad_samples_are_refused():
    for labels, size, words in (
        (LABELS, 1, "sample_size"),
        (LABELS[1:], 9, "90 rows"),
        (0, 9, "90 rows"),
    ):
        with pytest.raises(ValueError, match=words):
            silhouette(X, labels, sample_size=size)
