"""What an analyst takes away: descriptions, cross tables, turned tables, trees and figures."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import gpuclust
from bench.structureless import AGREEMENT
from gpuclust.cli import main
from gpuclust.hierarchy import to_newick
from support import ROOT
from support.analyses import PENGUINS, analyze, blobs, same
from support.analyses import brief_checks as brief_checks


def items(n=60):
    """Six answers that follow two traits, each in its own unit."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 2))[:, [0, 1] * 3] + 0.3 * random.normal(size=(n, 6))
    return pd.DataFrame(X * 10.0 ** np.arange(6), columns=list("abcdef")).assign(who="someone")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(table, words):
        table.to_csv("in.csv", index=False)
        code = main(["cluster", "in.csv", "--max-clusters", "3", *words.split()])
        return code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("names", [["x", "y", "z"], [1, 2, 3]])
def test_known_groups_get_a_cross_table(names):
    table, truth = blobs()
    table["kind"] = pd.Series(np.array(names)[np.where(np.arange(90) < 20, 0, truth)]).drop(50)
    found = analyze(table, 3, describe=["kind", "d"])
    seen = table.kind.notna()
    ((name, crossed),) = found.known_groups.items()
    assert (name, crossed.groups.tolist()) == ("kind", list(map(str, names)))
    assert_array_equal(crossed.counts, pd.crosstab(found.labels[seen], table.kind[seen].values))
    expected = adjusted_rand_score(found.labels[seen], table.kind[seen])
    assert_allclose(found.to_dict()["known_groups"]["kind"]["adjusted_rand"], expected)
    assert f"Adjusted Rand index: {expected:.3f}" in str(found)
    assert f"Adjusted Rand index: {expected:.2f}" in gpuclust.report.render(found)


@pytest.mark.parametrize("metric", [None, "cosine"])
def test_embeddings_are_described_by_their_typical_rows(metric, tmp_path):
    random, truth = np.random.default_rng(0), np.arange(60) % 2
    centres = 4 * random.normal(size=(2, 32))
    X = centres[truth] + random.normal(size=(60, 32))
    X[[10, 11]] = centres
    texts = [f"a few words on topic {topic}, number {row}" for row, topic in enumerate(truth)]
    found = analyze(pd.DataFrame({"text": texts, "v": list(X)}), 2, metric=metric)
    for row in 10, 11:
        assert found.profile.descriptions[found.labels[row]].startswith(f'like "{texts[row]}", ')
    assert "v[" not in str(found) + gpuclust.report.render(found)
    bare = analyze(X, 2, metric=metric)
    assert bare.profile.descriptions[bare.labels[10]].startswith("like row 10, row ")
    assert "column" in analyze(X[:, :13], 2, metric=metric).profile.descriptions[0]
    np.save(tmp_path / "X.npy", X)
    filed = analyze(tmp_path / "X.npy", 2, metric=metric)  # The report counts a file's rows from 1.
    assert filed.profile.descriptions[filed.labels[10]].startswith("like row 11, row ")


def test_answer_scales_are_described_by_their_sides():
    random, truth = np.random.default_rng(0), np.arange(80) % 2
    steps = 3 * truth[:, None] + random.integers(2, size=(80, 3))
    found = analyze(pd.DataFrame(AGREEMENT[steps], columns=list("abc")), 2)
    assert "a is always Agree or Strongly agree" in found.profile.descriptions[found.labels[1]]
    assert ">Strongly</text>" in gpuclust.report.render(found)  # Long answers take two lines.
    asked = analyze(pd.DataFrame(AGREEMENT[steps], columns=["I like it", "b", "c"]), 2)
    assert '"I like it" is always' in asked.profile.descriptions[0]
    ranks = np.unique(steps[:, 0], return_inverse=True)[1]
    assert_allclose(found.columns[0].explained, np.corrcoef(ranks, truth)[0, 1] ** 2)


def members_since():
    random, truth = np.random.default_rng(0), np.arange(40) % 2
    days = pd.to_timedelta(700 * truth + random.integers(60, size=40), "D")
    joined = pd.Timestamp("2020-01-01") + days
    return pd.DataFrame({"joined": joined, "spend": truth + random.normal(0, 0.2, 40)}), truth


def test_written_dates_count_as_times_and_are_drawn_as_dates():
    stored, truth = members_since()
    written = stored.assign(joined=stored.joined.dt.strftime("%Y-%m-%d"))
    found, expected = (analyze(each, 2, columns=["joined", "spend"]) for each in (written, stored))
    assert_array_equal(found.values, expected.values)
    assert "late joined (2021-12-" in found.profile.descriptions[found.labels[1]]
    ticks = re.findall(r">(20\d\d)-\d\d-\d\d</text>", gpuclust.report.render(found))
    assert ticks == ["2020", "2021", "2021"] * 2  # The map's, and the distribution's.
    for model in found, expected:
        assert same(model.predict(written.assign(spend=0.5)), truth)
    with pytest.raises(ValueError, match="'soon' in row 3, which is no date"):
        found.predict(written.assign(joined=written.joined.mask(written.index == 3, "soon")))


def test_ambiguous_or_few_dates_stay_categories():
    table, truth = members_since()
    table["wave"] = np.array(["2020-01-01", "2021-01-01"])[truth]
    table["joined"] = table.joined.dt.strftime("%d/%m/%Y")
    found = analyze(table, 2, columns=["joined", "spend"], describe=["wave"])
    assert "Each date in 'joined' counts as a category" in found.warnings[0]
    assert found.known_groups["wave"].adjusted_rand == 1


def test_names_with_commas_are_listed_between_semicolons():
    table = pd.DataFrame({"x": [0, 1, 3, 9.5]}, ["Doe, A", "Doe, B", "Poe", "Roe"])
    assert "Doe, B; Doe, A; Poe" in str(analyze(table, 2))


def test_predict_does_not_blame_gaps_for_noise(command, capsys):
    table = blobs()[0]
    table.loc[90] = 200
    assert command(table, "--method hdbscan --save model")[0] == 0
    assert main(["predict", "model", "in.csv"]) == 0
    assert "1 row had too many gaps or lay in noise" in capsys.readouterr().out


def test_a_table_of_categories_is_not_told_to_let_one_number_decide():
    random, truth = np.random.default_rng(0), np.arange(90) % 2
    flags = (random.random((90, 9)) < 0.15 * np.sign(np.arange(9))) != truth[:, None]
    table = pd.DataFrame(flags, columns=list("abcdefghi")).assign(legs=random.normal(size=90))
    assert "let the numbers decide" not in " ".join(analyze(table, 2).warnings)


def test_the_columns_are_scaled_and_then_clustered():
    found = analyze(table := items(), 2, transpose=True)
    assert found.row_names.tolist() == list("abcdef") and same(found.labels, [0, 1] * 3)
    standardised = gpuclust.prepare.standardise(table[list("abcdef")]).values
    assert_allclose(found.tree[:, 2], gpuclust.linkage(np.transpose(standardised), "ward")[:, 2])
    assert str(found).startswith("2 clusters in 6 columns")
    page = gpuclust.report.render(found)
    assert "6 columns clustered on 60 rows" in page and "Only 2 clusters were scored" in page
    with pytest.raises(ValueError, match="clusters of columns"):
        found.predict(table)


def test_the_command_lists_the_columns_with_their_clusters(command):
    code, text = command(items(), "--transpose -k 2 -o out.csv --report r.html --json")
    written = pd.read_csv("out.csv")
    assert (code, written.column.tolist()) == (0, list("abcdef"))
    assert same(written.cluster, [0, 1] * 3)
    assert "--transpose" in json.loads(text)["command"]


def test_the_command_writes_the_tree_and_the_figures(command, tmp_path):
    table = blobs(30)[0].assign(name=[f"it's (no.) {row}" for row in range(30)])
    assert command(table, "-k 3 --newick t.nwk --figures figures")[0] == 0
    expected = to_newick(analyze("in.csv", 3).tree, table.name)
    assert (tmp_path / "t.nwk").read_text() == f"{expected}\n"
    for name in "map", "tree", "column-1", "k-merit", "silhouettes":
        assert (tmp_path / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert ElementTree.parse(tmp_path / f"figures/{name}.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--method pam --newick t.nwk", "--newick needs a tree"),
        ("--newick in.csv", "in.csv"),
        ("--figures in.csv", "is not a folder"),
        ("--transpose --describe who", "--describe does not go with --transpose"),
        ("--transpose --metric precomputed", "does not apply to given distances"),
    ],
)
def test_options_that_cannot_work_are_refused(command, tmp_path, words, message):
    code, text = command(items(), words)
    assert code == 2 and message in text
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_the_readmes_example_finds_the_species_from_the_measurements(monkeypatch):
    monkeypatch.undo()  # With the full checks.
    found = gpuclust.analyze(PENGUINS, describe=["species", "island", "sex"])
    assert (found.has_structure, found.warnings) == (True, [])
    assert str(found.known_groups["species"]).replace("\n\n", "\n") in (
        ROOT / "README.md"
    ).read_text("utf-8")
