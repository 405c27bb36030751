"""Read any sparse matrix of observations as compressed rows, and leave the caller's as it is."""

from typing import Any

import numpy as np

from gpuclust._core.arrays import NonFiniteCellError, require_table_shape


def as_sparse_rows(X: Any, name: str = "X") -> Any:
    """A CSR array of finite floats, with sorted columns, no repeats and no stored zeros."""
    from scipy.sparse import csr_array

    require_table_shape(X.shape, name)
    if X.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but has dtype {X.dtype}.")
    given = (X.get() if type(X).__module__.startswith("cupy") else X).tocsr()
    rows = csr_array((given.data, given.indices, given.indptr), shape=given.shape)
    try:
        rows.check_format(full_check=True)  # Compiled loops trust the indices.
    except ValueError as error:
        raise ValueError(f"{name} is no valid sparse matrix: {error}.") from None
    if not (rows.has_canonical_format and rows.data.all()):
        rows = rows.copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    rows.data = rows.data.astype(np.float32 if rows.dtype == np.float32 else np.float64, copy=False)
    if not (is_finite := np.isfinite(rows.data)).all():
        cell = is_finite.argmin()
        row = int(rows.indptr.searchsorted(cell, "right")) - 1
        raise NonFiniteCellError(name, float(rows.data[cell]), row, rows.indices[cell], "")
    return rows
