import argparse
import csv

import openpyxl
import pyarrow.parquet as pq
import pytest

from gpuclust import tables
from gpuclust.cli.reading_options import add_reading_options, read_from

TYPED = 'Größe\r\n\r\nzip;day;x\r\n"007";1.2.24;1,50\r\n\r\n120;"a\nb"; NA\r\n300;;4'


@pytest.fixture
def table(tmp_path):
    (tmp_path / "in.csv").write_bytes(TYPED.encode())
    return tables.read(tmp_path / "in.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_text_is_written_as_it_was_typed(tmp_path, encoding):
    (tmp_path / "in.csv").write_bytes(TYPED.encode(encoding))
    parser = argparse.ArgumentParser()
    parser.add_argument("file")
    add_reading_options(parser)
    options = [str(tmp_path / "in.csv"), "--encoding", encoding.removesuffix("-sig")]
    read_from(parser.parse_args(options)).write(tmp_path / "out.csv", [1, -1, 0])
    expected = (
        'Größe\r\n\r\nzip;day;x;cluster\r\n"007";1.2.24;1,50;1\r\n\r\n120;"a\nb"; NA;\r\n300;;4;0'
    )
    assert (tmp_path / "out.csv").read_bytes() == expected.encode(encoding)


def test_the_suffix_sets_the_format(table, tmp_path):
    for name in "out.tsv", "out.XLSX", "out.parquet":
        table.write(tmp_path / name, [1, -1, 0])
    names = "zip", "day", "x", "cluster"
    rows = [("007", "1.2.24", 1.5, 1), ("120", "a\nb", None, None), ("300", None, 4, 0)]
    assert list(openpyxl.load_workbook(tmp_path / "out.XLSX").active.values) == [names, *rows]
    expected = [dict(zip(names, row, strict=True)) for row in rows]
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == expected
    with (tmp_path / "out.tsv").open(newline="") as file:
        assert list(csv.reader(file, delimiter="\t"))[1] == ["007", "1.2.24", "1,50", "1"]


def test_text_never_becomes_a_formula(tmp_path):
    words = ["=1+1", "+A1", "@SUM(1)", "-f(2)", "#REF!", "a\x01b", "_x0041_", "+44 20"]
    (tmp_path / "in.csv").write_text("=name,x\n" + "".join(f"{word},1\n" for word in words))
    tables.read(tmp_path / "in.csv").write(tmp_path / "out.xlsx", [0] * len(words))
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    table = tables.read(tmp_path / "out.xlsx")
    assert table.frame["=name"].tolist() == words
    table.write(tmp_path / "out.csv", [1] * len(words))
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[0] == "'=name,x,cluster,cluster_2"
    assert lines[1:] == [f"{chr(39) * (i < 4)}{word},1,0,1" for i, word in enumerate(words)]


def test_a_cell_too_long_for_a_sheet_is_not_cut_short(tmp_path):
    (tmp_path / "in.csv").write_text(f"x,note\n1,{'a' * 200_000}\n2,b\n")
    with pytest.raises(ValueError, match="at most 32,767 characters"):
        tables.read(tmp_path / "in.csv").write(tmp_path / "out.xlsx", [0, 1])
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("in.csv", "is the input file"),
        ("soft.csv", "is the input file"),
        ("hard.csv", "is the input file"),
        ("folder/../in.csv", "is the input file"),
        ("folder", "not a regular file"),
        ("nowhere/out.csv", "does not exist"),
        ("out.pdf", "must end with"),
        ("out.sav", "must end with"),
    ],
)
def test_a_bad_destination_is_refused_early_and_late(table, tmp_path, name, message):
    (tmp_path / "soft.csv").symlink_to(table.path)
    (tmp_path / "hard.csv").hardlink_to(table.path)
    (tmp_path / "folder").mkdir()
    with pytest.raises(ValueError, match=message):
        table.check_output(tmp_path / name)
    with pytest.raises(ValueError, match=message):
        table.write(tmp_path / name, [0, 0, 1])
    assert table.path.read_bytes() == TYPED.encode()


def test_the_input_is_safe_after_a_change_of_folder(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = tables.read("in.csv")
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(ValueError, match="is the input file"):
        table.write(tmp_path / "in.csv", [0, 0, 1])


@pytest.mark.parametrize("labels", [[0, 1], [0.5, 1, 2]])
def test_labels_are_one_integer_for_each_row(table, tmp_path, labels):
    with pytest.raises(ValueError, match="must be 3 integers"):
        table.write(tmp_path / "out.csv", labels)


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), tables.replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
    with tables.replacing(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
