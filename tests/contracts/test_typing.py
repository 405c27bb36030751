"""What type checkers make of a user's program."""

import subprocess
import sys

import pytest

from support import ROOT

PROGRAM = """
from typing import Any, assert_type
import numpy as np
from numpy.typing import NDArray
from gpuclust import cut, linkage, pdist, silhouette

X = np.zeros((3, 2))
assert_type(pdist(X), NDArray[np.floating[Any]])
s: float = silhouette(X, cut(linkage(X, "ward"), 2))
linkage(X, "wardd")
"""


@pytest.mark.mypy
def test_mypy_objects_to_a_misspelt_method_and_to_nothing_else(tmp_path):
    (path := tmp_path / "program.py").write_text(PROGRAM)
    command = sys.executable, "-m", "mypy", "--no-error-summary", path
    (error,) = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    assert "wardd" in error
    assert error.endswith("[arg-type]")
