"""Files of every released format keep opening, and the format changes only with its version."""

import json
import tarfile
import zipfile
from collections import defaultdict

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust._stored import formulas
from gpuclust._stored.kinds import KINDS, VERSION
from gpuclust_kernels.formulas import catalogue
from support import ROOT
from support.stored_objects import NEWER, OBJECTS, answer

SAVED = OBJECTS | NEWER


def unpacked(version, folder):
    with tarfile.open(ROOT / "tests" / "data" / f"version_{version}.tar.xz") as bundle:
        bundle.extractall(folder, filter="data")
    return json.loads((folder / "answers.json").read_text())


def fields_in(paths):
    """Each kind with the names of its fields, and each fitted metric's with those of its values."""
    found = defaultdict(set)

    def note(node):
        if node.keys() == {"kind", "fields"}:
            found[node["kind"]] |= set(node["fields"])
            if node["kind"] in ("Measure", "FittedMetric"):
                found[node["kind"]] |= {name for name, _ in node["fields"]["values"]["parts"]}
        return node

    for path in paths:
        with zipfile.ZipFile(path) as archive:
            json.loads(archive.read("manifest.json"), object_hook=note)
    return found


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_files_of_each_version_answer_as_they_did(version, tmp_path):
    for name, (file, expected) in unpacked(version, tmp_path).items():
        model = gpuclust.load(tmp_path / file)
        assert repr(model)
        assert_allclose(answer(name, model), expected, rtol=1e-12, atol=1e-12, err_msg=name)


def test_the_fields_are_those_of_the_current_version(tmp_path):
    """If this fails, see "Changing the format" in docs/format.md."""
    paths = [tmp_path / f"new {number}" for number in range(len(SAVED))]
    for path, (name, (make, _)) in zip(paths, SAVED.items(), strict=True):
        gpuclust.save(made := make(), path)
        loaded = gpuclust.load(path)
        assert type(loaded) is type(made)
        assert_array_equal(answer(name, loaded), answer(name, made), err_msg=name)
    released = (tmp_path / file for file, _ in unpacked(VERSION, tmp_path).values())
    assert (fields := fields_in(paths)) == fields_in(released)
    assert KINDS.keys() - fields.keys() == {"CentroidForm"}  # Only a user's own Linkage has one.


def test_every_variant_of_a_metric_has_a_name():
    tables = catalogue.WITH_MISSING, catalogue.WITHOUT_MISSING, catalogue.GUARDED
    for metric in {*catalogue.METRICS.values(), *(m for t in tables for m in (*t, *t.values()))}:
        assert formulas.named(**formulas.name_of(metric)) is metric
