"""Each public docstring stands alone, and its examples give what they show."""

import doctest
import inspect
import re

import pytest
from matplotlib import pyplot

from support.public_names import PUBLIC

# Those of the kernels are building blocks, with a page of the manual.
OURS = {name: thing for name, thing in PUBLIC.items() if thing.__module__.startswith("gpuclust.")}
CALLED = [
    name for name, thing in OURS.items() if inspect.isfunction(thing) or hasattr(thing, "fit")
]
EXAMPLES = [
    test
    for name, thing in OURS.items()
    for test in doctest.DocTestFinder().find(thing, name, globs={})
    if test.examples
]


def sections(thing):
    parts = re.split(r"^(\w+)\n-+\n", inspect.getdoc(thing), flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


@pytest.mark.parametrize("name", CALLED)
def test_a_docstring_has_parameters_returns_and_an_example(name):
    found, signature = sections(OURS[name]), inspect.signature(OURS[name])
    entries = re.findall(r"^([\w*, ]+?)(?: :|$)", found.get("Parameters", ""), re.M)
    named = [part.strip("*") for entry in entries if entry[0] != " " for part in entry.split(", ")]
    assert sorted(named) == sorted(signature.parameters)
    assert "Examples" in found
    if inspect.isclass(OURS[name]):
        assert "Attributes" in found
    elif signature.return_annotation not in (None, "None"):
        assert found.keys() & {"Returns", "Yields"}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_examples_run_with_only_their_own_imports(example, monkeypatch):
    monkeypatch.setenv("GPUCLUST_BACKEND", "numpy")
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0
    pyplot.close("all")


@pytest.mark.parametrize("name", CALLED)
def test_help_shows_annotations_as_they_are_written(name):
    assert not re.search(r"numpy\._typing|gpuclust_kernels", str(inspect.signature(OURS[name])))
