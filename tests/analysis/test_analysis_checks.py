import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

import gpuclust
from gpuclust.analysis.model import checking
from support.analyses import PENGUINS, analyze, blobs, same
from support.analyses import brief_checks as brief_checks


@pytest.mark.parametrize("k", [2, 5, 12])
def test_suggests_the_planted_number(k):
    table, truth = blobs(15 * k, k, spread=0.5)
    found = analyze(table)
    assert (found.suggested, found.has_structure, found.warnings) == (k, True, [])
    assert same(found.labels, truth)
    assert found.stability.min() > 0.95


def test_suggests_the_planted_number_of_answer_patterns():
    rng, truth = np.random.default_rng(0), np.arange(150) % 5
    answers = (rng.random((5, 14)) < 0.5)[truth] ^ (rng.random((150, 14)) < 0.05)
    found = analyze(answers)
    assert found.n_clusters == 5
    assert adjusted_rand_score(found.labels, truth) > 0.9


def test_says_when_there_are_no_groups():
    found = analyze(np.random.default_rng(0).normal(size=(150, 5)), 6)
    assert found.has_structure is False
    assert [text[:14] for text in found.warnings] == ["The rows show ", "Do not rely on"]


def test_says_when_the_clusters_merely_repeat_columns():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 3)), columns=list("xyz"))
    table = table.assign(owner=rng.choice(["y", "n"], 120), urban=rng.random(120) < 0.5)
    assert "merely repeat 'owner' and 'urban'" in str(analyze(table, 4).warnings)
    found = analyze(table, 2, describe="owner", metric="gower")
    assert "merely repeat 'urban'," in str(found.warnings)
    apart = table[list("xyz")].assign(x=table.x + 50 * table.urban)
    assert "repeat" not in str(analyze(apart, 2, scale="none").warnings)  # Humps are a finding.
    wide = table[list("xyz")].assign(x=50 * table.x)
    assert "merely repeat 'x'," in str(analyze(wide, 2, scale="none").warnings)


def test_says_when_categories_outweigh_the_numbers():
    found = analyze(PENGUINS, 10, describe="species")
    assert "mainly sort the rows by 'island', 'sex'" in str(found.warnings)


def test_samples_are_named_and_every_row_is_clustered(monkeypatch):
    monkeypatch.setattr(checking, "JUDGED_ROWS", 200)
    table, truth = blobs(600)
    found = analyze(table, max_clusters=4, tree_size=100)
    assert same(found.labels, truth)
    assert (len(found.tree_rows), np.count_nonzero(~np.isnan(found.silhouettes))) == (100, 200)
    assert "200 for the silhouettes" in found.notes[0]
    assert any("100 random rows" in choice.choice for choice in found.choices)


@pytest.mark.parametrize("k", [2, 3, 8])
def test_a_yes_no_column_counts_as_its_numbers_would(k):
    table, truth = blobs(24 * k, k, spread=0.5)
    flags = np.random.default_rng(1).integers(2, size=len(table))
    found = analyze(table.assign(member=np.array(["no", "yes"])[flags]))
    assert same(found.labels, truth)
    assert_array_equal(found.values, analyze(table.assign(member=flags), k).values)
    assert_array_equal(found.predict(table.assign(member="unheard of")), found.labels)


def test_says_when_an_unrelated_column_halves_the_clusters():
    table = blobs(120, 3, spread=0.2)[0].assign(member=np.arange(120) % 2)
    warnings = analyze(table, 6, columns=list(table)).warnings
    assert "split by 'member', which the numbers hardly follow" in str(warnings)
    assert analyze(table, 3).warnings == []


def test_advice_keeps_what_is_described_and_leads_to_the_numbers():
    advice = "describe=['species', 'island', 'sex']"
    assert advice in analyze(PENGUINS, 3).warnings[0]
    assert advice in str(analyze(PENGUINS, 8, describe="species", weights={}).warnings)


def test_a_long_tail_is_no_cluster_but_a_small_far_group_is():
    noise = np.random.default_rng(0).normal(size=(200, 2))
    assert analyze(np.exp(noise)).has_structure is False
    found = analyze(noise + 7 * (np.arange(200) < 20)[:, None])
    assert (found.has_structure, found.sizes.tolist()) == (True, [180, 20])


@pytest.mark.parametrize("options", [{"n_clusters": 30}, {"threshold": 0.3}])
def test_the_users_own_count_is_scored(options):
    found = gpuclust.analyze(blobs(180, 30, spread=0.1)[0], **options)
    assert found.n_clusters == found.suggested == 30
