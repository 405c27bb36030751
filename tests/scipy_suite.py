"""Run SciPy's installed tests with our functions in place of its own.

    python tests/scipy_suite.py [pytest's options]

The tests that must fail are those that the table of differences in docs/migrating.md names.
"""

import os
import re
import sys
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import distance

import gpuclust

DISTANCE_TESTS = "scipy.spatial.tests.test_distance"
HIERARCHY_TESTS = "scipy.cluster.tests.test_hierarchy"
PAGE = Path(__file__).parents[1] / "docs" / "migrating.md"


def documented_differences():
    """Map each pattern in the last column of a table to the case in its first."""
    rows = [line.strip("| ").split(" | ") for line in PAGE.read_text("utf-8").splitlines()]
    return {name: row[0] for row in rows for name in re.findall(r"`(test_.+?)`", row[-1])}


def standing_in(ours, theirs):
    def widened(value):
        is_single = isinstance(value, np.ndarray) and value.dtype == np.float32
        return value.astype(np.float64) if is_single else value

    def call(*args, **kwargs):
        # "test_cosine" and the like are the Python references that the tests compare with.
        if any(
            isinstance(each, str) and each.startswith("test_") for each in (*args, *kwargs.values())
        ):
            return theirs(*args, **kwargs)
        return ours(*map(widened, args), **kwargs)

    return call


class StandIns:
    def pytest_configure(self, config):
        for marker in ("array_api_backends", "skip_xp_backends"):
            config.addinivalue_line("markers", f"{marker}: SciPy's own")

    def pytest_sessionstart(self):
        # These tests look up SciPy's own functions in its registry as they are imported.
        hierarchy_tests = import_module(HIERARCHY_TESTS)
        distance.pdist = standing_in(gpuclust.pdist, distance.pdist)
        distance.cdist = standing_in(gpuclust.cdist, distance.cdist)
        distance.squareform = gpuclust.squareform
        hierarchy_tests.pdist = distance.pdist
        hierarchy_tests.linkage = gpuclust.linkage
        hierarchy_tests.optimal_leaf_ordering = gpuclust.hierarchy.optimal_leaf_ordering

    @pytest.hookimpl(tryfirst=True)  # Before -k leaves tests out.
    def pytest_collection_modifyitems(self, items):
        for pattern, case in documented_differences().items():
            literal = pattern.replace("[", "[[]")
            matches = [item for item in items if fnmatchcase(item.name, literal)]
            if not matches:
                raise pytest.UsageError(f"{PAGE.name} names {pattern}, but SciPy has no such test.")
            for item in matches:
                item.add_marker(pytest.mark.xfail(reason=case, strict=True))


if __name__ == "__main__":
    options = ["-q", "-c", os.devnull, "-p", "no:cacheprovider", *sys.argv[1:]]
    sys.exit(pytest.main([*options, "--pyargs", DISTANCE_TESTS, HIERARCHY_TESTS], [StandIns()]))
