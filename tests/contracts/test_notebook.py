"""The library in a real Jupyter kernel."""

import pytest

CELL = """
import warnings
import numpy as np
import gpuclust

warnings.simplefilter("error")
X = np.random.default_rng(0).normal(size=(200, 3))
gpuclust.kleaders(X, 3, backend="numpy", progress=True)
"""


@pytest.mark.notebook
def test_a_cell_shows_a_bar_and_a_short_result_without_a_warning():
    from nbclient import NotebookClient
    from nbformat.v4 import new_code_cell, new_notebook

    notebook = new_notebook(cells=[new_code_cell(CELL)])
    (cell,) = NotebookClient(notebook, startup_timeout=300).execute().cells
    printed = "".join(output.get("text", "") for output in cell.outputs)
    assert "k-leaders" in printed
    assert "Warning" not in printed
    (shown,) = (output.data["text/plain"] for output in cell.outputs if "data" in output)
    assert shown.startswith("LeaderPartition(")
    assert len(shown) < 300
