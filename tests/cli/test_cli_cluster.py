import csv
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from gpuclust.analysis.model import checking
from gpuclust.cli import main
from support import ROOT

PENGUINS = ROOT / "examples" / "penguins.csv"
SMALL = "name,x,y\na,1.5,10\nb,2.5,30\nc,11.5,1000\nd,12.5,1400\n"


@pytest.fixture
def cluster(tmp_path, monkeypatch, capsys):
    """Run the command on some text as in.csv, and return the exit code and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checking, "N_REFERENCES", 4)
    monkeypatch.setattr(checking, "N_RESAMPLES", 3)

    def run(text, *options):
        Path("in.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        code = main(["cluster", "in.csv", "-k", "2", "-o", "out.csv", *options])
        return code, *capsys.readouterr()

    return run


def written(path="out.csv"):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def as_csv(X):
    rows = [[f"c{index}" for index in range(X.shape[1])], *X.tolist()]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def test_prints_the_choices_and_the_means_in_original_units(cluster):
    code, out, err = cluster(SMALL)
    lines = [line.split() for line in out.splitlines()]
    start = lines.index(["cluster", "all", "0", "1"])
    assert (code, err) == (0, "")
    assert lines[start + 1 : start + 4] == [
        ["x", "7.0", "2.0", "12.0"],
        ["y", "610", "20", "1200"],
        ["rows", "4", "2", "2"],
    ]
    assert ["cluster", "rows", "stability", "silhouette"] in lines
    assert "Left out (identifier): name." in out
    assert "Share of the distance: x, y 50.0% each." in out


@pytest.mark.parametrize("method", ["ward", "single", "average", "centroid"])
def test_standardises_all_but_binary_columns_and_drops_constant_ones(cluster, method):
    rng = np.random.default_rng(0)
    smooth, binary = rng.normal(50, [1, 1000], size=(80, 2)), rng.random((80, 1)) < 0.2
    text = as_csv(np.hstack([smooth, binary, np.full((80, 1), 7)]))
    _, out, _ = cluster(text, "-k", "12", "--method", method, "--no-refine")
    X = np.hstack([(smooth - smooth.mean(axis=0)) / smooth.std(axis=0), binary])
    expected = hierarchy.fcluster(hierarchy.linkage(X, method), 12, "maxclust")
    assert adjusted_rand_score(expected, [row["cluster"] for row in written()]) == 1
    assert "Left out (constant): c3." in out


def test_the_example_needs_no_compiler(tmp_path):
    script = "import sys, gpuclust.cli as c; sys.exit(c.main() or 'numba' in sys.modules)"
    words = [sys.executable, "-c", script, "cluster", PENGUINS, "-o", tmp_path / "out.csv"]
    words += ["--describe", "species,island,sex"]
    subprocess.run(
        words, check=True, capture_output=True, env=os.environ | {"GPUCLUST_BACKEND": ""}
    )
    rows = written(tmp_path / "out.csv")
    measured = [row["cluster"] for row in rows if row["cluster"]]
    assert (len(rows), len(measured), len(set(measured))) == (344, 342, 3)


def test_json_holds_a_command_that_gives_the_same_again(cluster, capsys):
    rows = np.random.default_rng(0).integers(1, 6, (30, 3)).tolist()
    lines = [f"{a},5;{b};{'SML'[c % 3]};{a * b};{c}" for a, b, c in rows]
    text = "\n".join(['a, in "cm";b;size;-d;it\'s', *lines, "-9;-9;;1;1"])
    options = ["--types", "size=S<M<L", "--describe", "4", "--ignore", "it's", "--seed", "3"]
    options += ["--weights", '"a, in ""cm""=2.5"', "--missing-values=-9,99", "--decimal", "comma"]
    options += ["--measure", "minkowski", "--metric-params", "p=3", "--no-refine", "--centre-rows"]
    options += ["--method", "flexible", "--beta", "-0.5", "--verbatim"]
    code, out, err = cluster(text, "--json", *options)
    found = json.loads(out)
    assert (code, err, found["described"], found["labels"][-1]) == (0, "", ["-d"], None)
    assert [column["type"] for column in found["columns"]] == ["numeric", "numeric", "ordinal"]
    assert sum(each["size"] for each in found["clusters"]) == 30
    assert main([*shlex.split(found["command"])[1:], "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == found


def test_a_file_of_distances_is_cut_at_a_threshold(tmp_path, capsys):
    (path := tmp_path / "d.csv").write_text(
        ",a,b,c,d\na,0,1,3,7\nb,1,0,2,6\nc,3,2,0,4\nd,7,6,4,0\n"
    )
    assert main(["cluster", str(path)]) == 2
    assert "--metric precomputed" in capsys.readouterr().err
    options = "--metric", "precomputed", "--method", "single", "--threshold", "2", "--json"
    assert main(["cluster", str(path), *options]) == 0
    assert json.loads(capsys.readouterr().out)["labels"] == [0, 0, 0, 1]


def test_a_stray_word_is_named_with_its_line(cluster):
    code, _, err = cluster(SMALL.replace("30", "thirty"))
    assert code == 2
    assert "'y' has 'thirty' in line 3" in err
    assert "--ignore y or --types y=nominal" in err


def test_earlier_clusters_are_kept_but_not_used(cluster):
    cluster("x,cluster\n1,0\n2,900\n10,1\n11,901\n")
    assert [(row["cluster"], row["cluster_2"]) for row in written()] == [
        ("0", "0"),
        ("900", "0"),
        ("1", "1"),
        ("901", "1"),
    ]


@pytest.mark.parametrize("options", [["--columns", "Y"], ["--columns", "2"], ["--ignore", "x,z"]])
def test_choosing_columns(cluster, options):
    cluster("x,y,z\n1,1,1\n2,50,2\n50,2,50\n51,51,51\n", *options)
    assert [row["cluster"] for row in written()] == ["0", "1", "0", "1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-k", "5"], "there are only 4. Lower -k"),
        (["-k", "0"], "whole number from 1"),
        (["--method", "best"], "invalid choice"),
        (["--columns", "z"], "no column 'z'. The columns are name, x, y"),
        (["--types", "name=numeric"], "'name' has 'a' in line 2"),
        (["--types", "x=big"], "a type is one of"),
        (["--weights", "x=much"], "must be a number"),
        (["--threshold", "2"], "either -k or --threshold"),
        (["--metric", "near"], "Unknown metric"),
        (["--metric-params", "p=3"], "Unexpected argument 'p'"),
        (["--report", "in.csv"], "is the input file"),
        (["--report", "out.csv"], "Choose two names"),
        (["--ignore", "x,y"], "No column is left"),
        (["-o", "./in.csv"], "is the input file"),
        (["-o", "."], "not a regular file"),
        (["-o", "nowhere/out.csv"], "does not exist"),
    ],
)
def test_errors_are_one_line_and_write_nothing(cluster, options, message):
    code, _, err = cluster(SMALL, *options)
    assert (code, err.count("\n")) == (2, 1)
    assert message in err
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("in.csv", SMALL)]


def test_a_missing_file_is_named(tmp_path, capsys):
    assert main(["cluster", str(tmp_path / "absent.csv"), "-k", "2"]) == 2
    assert "absent.csv: No such file" in capsys.readouterr().err


def test_a_link_to_the_input_is_not_written_through(cluster):
    Path("out.csv").symlink_to("in.csv")
    assert cluster(SMALL)[0] == 2
    assert Path("in.csv").read_text() == SMALL


def test_a_failed_write_leaves_the_old_output(cluster, monkeypatch):
    def refuse(*paths):
        raise OSError("No space left on device")

    Path("out.csv").write_text("old")
    monkeypatch.setattr(Path, "replace", refuse)
    assert cluster(SMALL)[0] == 2
    assert Path("out.csv").read_text() == "old"
    assert sorted(file.name for file in Path().iterdir()) == ["in.csv", "out.csv"]


def test_control_codes_in_names_do_not_reach_the_terminal(cluster):
    _, out, _ = cluster(SMALL.replace("x", "\x1b[2Jx"))
    assert "\x1b" not in out
    assert r"\x1b[2Jx" in out


def test_ctrl_c_is_clean(cluster, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(checking.Checks, "judge", interrupt)
    assert cluster(SMALL) == (130, "", "gpuclust: Interrupted.\n")
    assert [file.name for file in Path().iterdir()] == ["in.csv"]
