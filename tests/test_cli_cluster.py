import csv
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from gpuclust.cli import main

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
SMALL = "name,x,y\na,1.5,10\nb,2.5,30\nc,11.5,1000\nd,12.5,1400\n"


@pytest.fixture
def cluster(tmp_path, monkeypatch, capsys):
    """Run the command on some text as in.csv, and return the exit code and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUCLUST_BACKEND", "numpy")

    def run(text, *options):
        Path("in.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        code = main(["cluster", "in.csv", "-k", "2", "-o", "out.csv", *options])
        return code, *capsys.readouterr()

    return run


def written():
    with Path("out.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def as_csv(X):
    rows = [[f"c{index}" for index in range(X.shape[1])], *X.tolist()]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def test_prints_sizes_and_means_in_original_units(cluster):
    code, out, err = cluster(SMALL)
    table = [line.split() for line in out.split("\n\n")[2].splitlines()]
    assert (code, err) == (0, "")
    assert table == [
        ["cluster", "all", "0", "1"],
        ["x", "7.0", "2.0", "12.0"],
        ["y", "610", "20", "1200"],
        ["rows", "4", "2", "2"],
    ]
    assert "Left out (text): name." in out


@pytest.mark.parametrize("method", ["ward", "single", "average", "centroid"])
def test_standardises_all_but_binary_columns_and_drops_constant_ones(cluster, method):
    rng = np.random.default_rng(0)
    smooth, binary = rng.normal(50, [1, 1000], size=(80, 2)), rng.random((80, 1)) < 0.2
    text = as_csv(np.hstack([smooth, binary, np.full((80, 1), 7)]))
    _, out, _ = cluster(text, "-k", "12", "--method", method)
    X = np.hstack([(smooth - smooth.mean(axis=0)) / smooth.std(axis=0), binary])
    expected = hierarchy.fcluster(hierarchy.linkage(X, method), 12, "maxclust")
    assert adjusted_rand_score(expected, [row["cluster"] for row in written()]) == 1
    assert "Left out (constant): c3." in out


@pytest.mark.parametrize(("method", "least"), [("ward", 0.9), ("kleaders", 0.75)])
def test_the_example_recovers_the_species(cluster, method, least):
    _, out, _ = cluster(PENGUINS.read_bytes(), "-k", "3", "--ignore", "year", "--method", method)
    measured = [(row["species"], row["cluster"]) for row in written() if row["cluster"]]
    assert (len(written()), len(measured)) == (344, 342)
    assert adjusted_rand_score(*zip(*measured, strict=True)) > least
    assert "2 rows with gaps: lines 5, 273." in out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_output_is_the_input_as_typed(cluster, encoding):
    def text(*added):
        rows = 'zip;"é";x', '007;"=1+1\n""b""";1,50', "008; 1/2/03 ;NA", "010;;2e0", "020;d;+90"
        lines = [row + cell for row, cell in zip(rows, added, strict=True)]
        return ("\ufeffTitle\r\n\r\n" + "\r\n".join(lines)).encode(encoding)

    cluster(text(*[""] * 5), "--encoding", encoding)
    assert Path("out.csv").read_bytes() == text(";cluster", ";0", ";", ";0", ";1")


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
        (["-k", "5"], "only 4 rows differ"),
        (["-k", "0"], "whole number from 1"),
        (["--method", "best"], "invalid choice"),
        (["--columns", "z"], "no column 'z'. The columns are name, x, y"),
        (["--columns", "name"], "Line 2 has 'a' in the column 'name'"),
        (["--ignore", "x,y"], "No column holds measurements"),
        (["--encoding", "runes"], "not a known text encoding"),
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


@pytest.mark.skipif(os.name != "posix", reason="Needs POSIX signals.")
def test_ctrl_c_is_clean(tmp_path):
    (tmp_path / "in.csv").write_text(as_csv(np.random.default_rng(0).random((5000, 16))))
    options = "-k", "3", "-o", "out.csv", "--backend", "numpy", "--method", "centroid"
    with subprocess.Popen(
        [sys.executable, "-m", "gpuclust", "cluster", "in.csv", *options],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline().startswith(b"Using 5,000 rows")
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=30)
    assert (process.returncode, err.strip()) == (130, b"gpuclust: Interrupted.")
    assert [file.name for file in tmp_path.iterdir()] == ["in.csv"]
