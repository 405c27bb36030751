"""Run a peer in R. Its time includes starting R, and its memory is not seen."""

import shutil
import subprocess

import numpy as np

if shutil.which("Rscript") is None:
    raise ImportError("needs Rscript, with the cluster package")


def evaluate(expression: str, X: np.ndarray) -> np.ndarray:
    """Give the numbers that an expression of the matrix X comes to, flattened by column."""
    script = (
        f'X <- matrix(readBin(file("stdin", "rb"), "double", {X.size}), {len(X)});'
        "X[is.nan(X)] <- NA;"  # A factor would keep NaN as a level.
        f'writeBin(as.double({expression}), file("/dev/stdout", "wb", raw = TRUE))'
    )
    given = X.astype(np.float64).tobytes("F")
    done = subprocess.run(["Rscript", "-e", script], input=given, capture_output=True, check=True)
    return np.frombuffer(done.stdout)
