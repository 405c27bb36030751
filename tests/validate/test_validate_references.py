import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons

from bench.structureless import structureless
from gpuclust import validate
from gpuclust.validate.choosing import by_silhouettes
from gpuclust.validate.copula import Copula
from gpuclust.validate.humps import DEEP, find_trough


@pytest.mark.parametrize("kind", ["related counts", "items 1 to 5", "exam"])
def test_a_copula_keeps_the_values_and_their_correlations(kind):
    X, random = structureless(kind, 2000, 0).to_numpy(float), np.random.default_rng(0)
    copula = Copula.fit(X, np.zeros(X.shape[1], bool))
    assert_array_equal(np.sort(copula.draw(2000, random), axis=0), np.sort(X, axis=0))
    drawn = np.vstack([copula.draw(2000, random) for _ in range(10)])
    assert_allclose(np.corrcoef(drawn.T), np.corrcoef(X.T), atol=0.06)


def test_only_two_humps_have_a_trough():
    random = np.random.default_rng(0)
    plain = [random.random(300) for _ in range(100)]
    plain += [random.lognormal(size=300), random.poisson(2, 300) * 1.0]
    assert sum(find_trough(column) is not None for column in plain) <= 2
    assert 2 < find_trough(random.normal(size=300) + 6 * (np.arange(300) % 2)) < 4


def test_a_wide_gap_shows_a_small_hump_but_no_outliers():
    column = np.random.default_rng(0).normal(size=300)
    assert 3 < find_trough(column + 10 * (np.arange(300) < 24), 6, DEEP) < 7
    assert find_trough(column + 10 * (np.arange(300) < 4)) is None


@pytest.mark.parametrize("kind", ["counts", "skewed steps", "lognormal"])
def test_choose_k_takes_neither_steps_nor_skew_for_groups(kind):
    found = validate.choose_k(structureless(kind, 200, 0), range(2, 9), n_draws=10)
    assert not found.has_structure


def test_a_second_peak_of_the_merit_is_named():
    silhouettes = enumerate([0.5, 0.8, 0.75, 0.6, 0.65, 0.7, 0.5], 2)
    table = [validate.Candidate(k, s, 0.1, 0.2, 1, 1, 0, 0, 0, 50, False) for k, s in silhouettes]
    assert "peaks again at 7 clusters" in by_silhouettes(table, 5, 500).reason
    assert "peaks again" not in by_silhouettes(table[:4], 5, 500).reason


def test_choose_k_sees_islands_and_says_if_its_method_does_not_follow_them():
    X, truth = make_moons(300, noise=0.05, random_state=0)
    found = validate.choose_k(X, range(2, 6), "single", n_draws=5)
    assert found.has_structure and validate.adjusted_rand(found.labels, truth) == 1
    assert "Empty space parts some" in validate.choose_k(X, range(2, 6), n_draws=5).reason
