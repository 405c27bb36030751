"""Whether there are groups, how many, and by which method."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_circles, make_moons

import gpuclust
from bench.structureless import AGREEMENT, structureless
from gpuclust.analysis.input.scales import levels_in_order
from gpuclust.analysis.model import checking
from support.analyses import analyze, blobs, same
from support.analyses import brief_checks as brief_checks


def reason_for(found, step):
    return next(f"{each.choice}. {each.reason}" for each in found.choices if each.step == step)


def moons():
    X, truth = make_moons(300, noise=0.05, random_state=0)
    return pd.DataFrame(X, columns=["x", "y"]), truth


@pytest.mark.parametrize(
    "kind",
    ["counts", "skewed steps", "items in words", "items yes or no", "categories", "customers"],
)
def test_steps_skew_and_one_factor_are_no_groups(kind):
    found = analyze(structureless(kind, 200, 0))
    assert found.has_structure is False
    assert "no evidence of groups" in found.warnings[0]


@pytest.mark.parametrize(("shift", "sizes"), [(6, [150, 150]), (10, [270, 30]), (8, [100] * 3)])
def test_a_column_with_clear_groups_does_not_drown(shift, sizes):
    X, truth = np.random.default_rng(0).normal(size=(300, 5)), np.arange(len(sizes)).repeat(sizes)
    X[:, 0] += shift * truth
    found = analyze(pd.DataFrame(X, columns=list("abcde")))
    assert (found.n_clusters, found.has_structure, found.warnings) == (len(sizes), True, [])
    assert gpuclust.validate.adjusted_rand(found.labels, truth) > 0.97


def test_a_tiny_table_shows_plain_groups_or_is_too_small_to_tell():
    X = np.random.default_rng(0).normal(2, size=(12, 2))
    assert "too few rows to tell" in analyze(X).warnings[0]
    found = analyze(X + 50 * (np.arange(12) < 6)[:, None])
    assert (found.has_structure, found.sizes.tolist()) == (True, [6, 6])
    assert "30 or more rows" in reason_for(found, "method")


def test_an_unrelated_category_is_only_described():
    table, truth = blobs(180, 3)
    table["area"] = np.random.default_rng(1).choice(list("nsew"), 180)
    found = analyze(table)
    assert found.described == ["area"]
    assert same(found.labels, truth)
    assert analyze(table.assign(area=np.array(list("nse"))[truth]), 3).described == []


def test_a_few_categories_do_not_outweigh_the_numbers(tmp_path):
    rng, truth = np.random.default_rng(0), np.arange(180) % 3
    table = pd.DataFrame(4 * np.eye(3)[truth] + rng.normal(size=(180, 3)), columns=list("xyz"))
    for name in "shop", "plan":
        codes = np.where(rng.random(180) < 0.6, truth, rng.integers(3, size=180))
        table[name] = np.array(list("abc"))[codes]
    found, plain = analyze(table), analyze(table, 3, weights={})
    assert_allclose([use.share for use in found.columns[3:]], 0.2, atol=0.005)
    rands = [gpuclust.validate.adjusted_rand(each.labels, truth) for each in (found, plain)]
    assert found.n_clusters == 3 and rands[0] > 0.9 and rands[1] < 0.7
    gpuclust.save(found, tmp_path / "model")
    nudged = table.assign(x=table.x + 1e-6)
    assert_array_equal(gpuclust.load(tmp_path / "model").predict(nudged), found.labels)


def test_clusters_within_clusters_are_found_beyond_ten():
    rng, truth = np.random.default_rng(0), np.arange(320) % 16
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    centres = (24 * corners[:, None] + 9 * corners).reshape(-1, 2)
    assert same(analyze(centres[truth] + rng.normal(0, 0.6, (320, 2))).labels, truth)


@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("shape", ["moons", "rings"])
def test_shapes_with_gaps_get_a_method_that_follows_them(shape, k, tmp_path):
    rings = make_circles(400, noise=0.04, factor=0.4, random_state=0)
    table, truth = moons() if shape == "moons" else rings
    found = analyze(table, k)
    assert found.has_structure and same(found.labels, truth)
    assert "Ward" in reason_for(found, "method") and "runner-up" in reason_for(found, "method")
    gpuclust.save(found, tmp_path / "model")
    assert_array_equal(gpuclust.load(tmp_path / "model").predict(table + 1e-4), found.labels)


def test_round_groups_keep_ward():
    reason = reason_for(analyze(blobs()[0]), "method")
    assert reason.startswith("Ward") and "runner-up" in reason


def test_a_method_that_was_asked_for_is_obeyed():
    table, truth = moons()
    found = analyze(table, 2, method="ward")
    assert reason_for(found, "method") == "Ward linkage. as asked"
    assert not same(found.labels, truth)


@pytest.mark.parametrize("form", ["numbers", "mixed", "distances"])
@pytest.mark.parametrize("method", ["pam", "diana", "genie", "hdbscan"])
def test_every_method_is_saved_and_predicts(method, form, tmp_path):
    table, truth = blobs()
    new, options = table + 0.01, {}
    if form == "mixed":
        table, new = (each.assign(kind=np.array(list("uvw"))[truth]) for each in (table, new))
    if form == "distances":
        table, new = gpuclust.cdist(table, table), gpuclust.cdist(new, table)
        options = {"metric": "precomputed"}
    found = analyze(table, method=method, max_clusters=4, **options)
    assert same(found.labels, truth)
    gpuclust.save(found, tmp_path / "model")
    assert_array_equal(gpuclust.load(tmp_path / "model").predict(new), found.labels)


def test_hdbscan_leaves_noise_without_a_cluster():
    table, truth = blobs()
    table.loc[90] = 200
    found = analyze(table, method="hdbscan", max_clusters=4)
    assert found.labels[90] == -1 and same(found.labels[:90], truth)
    assert_array_equal(found.predict(table), found.labels)
    assert found.predict(table[90:] + 1).tolist() == [-1]


@pytest.mark.parametrize(
    "levels",
    [
        "Strongly disagree<Disagree<Neither agree nor disagree<Agree<Strongly Agree",
        "very dissatisfied<somewhat dissatisfied<somewhat satisfied<very satisfied",
        "Disagree<Somewhat disagree<Somewhat agree<Agree",
        "1 - Never<2 - Rarely<3 - Sometimes<4 - Often<5 - Always",
        "Poor<Fair<Good<Very good<Excellent",
        "LOW<MEDIUM<HIGH",
        "Not at all confident<Not so confident<Somewhat confident<Very confident (4)",
        "Not important<Slightly important<Important<Very important",
        "Very uncomfortable<Uncomfortable<Neutral<Comfortable",
        "Somewhat unlikely<Slightly unlikely<Slightly likely<Extremely likely",
        "Definitely not<Probably not<Might or might not<Probably yes",
    ],
)
def test_answer_scales_are_put_in_order(levels):
    assert levels_in_order([*sorted(levels.split("<")), "Don't know"]) == tuple(levels.split("<"))


@pytest.mark.parametrize("labels", ["agree disagree", "good fair red", "north south east"])
def test_other_words_have_no_order(labels):
    assert levels_in_order(labels.split()) == ()


def test_answers_in_words_count_as_their_steps():
    steps = np.random.default_rng(0).integers(4, size=(60, 3))
    words = pd.DataFrame(AGREEMENT[steps], columns=list("abc"))
    words.loc[0, "a"] = "Don't know"
    found = analyze(words, 2)
    assert [(use.type, use.gaps) for use in found.columns[:2]] == [("ordinal", 1), ("ordinal", 0)]
    assert_array_equal(found.values[1:], steps[1:] + 1)
    unseen, nearest = (words.assign(b=answer) for answer in ("Strongly agree", "Agree"))
    assert_array_equal(found.predict(unseen), found.predict(nearest))
    assert analyze(words, 2, types={"b": "nominal"}).columns[1].type == "nominal"


def test_a_winning_rival_builds_its_tree_on_all_rows(monkeypatch):
    monkeypatch.setattr(checking, "MOST_LINKED_ROWS", 250)
    table, truth = moons()
    found = analyze(table, 2)
    assert not reason_for(found, "method").startswith("Ward")
    assert same(gpuclust.cut(found.tree, 2), truth) and same(found.labels, truth)
