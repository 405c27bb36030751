"""The kinds of data that public signatures tell apart, for type checkers."""

from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray


class SupportsCsr(Protocol):
    """A sparse matrix or array of SciPy."""

    def tocsr(self) -> Any: ...


class SupportsCuda(Protocol):
    """An array of CuPy or PyTorch."""

    @property
    def __cuda_array_interface__(self) -> Any: ...


class SupportsDask(Protocol):
    """An array or frame of Dask."""

    def __dask_graph__(self) -> Any: ...


MatrixLike: TypeAlias = ArrayLike | SupportsCsr

ForeignArray: TypeAlias = SupportsCuda | SupportsDask
"""Input that gets results in its own library.

Overloads must name this first. If a NumPy array matched two of them, mypy would infer Any.
"""

Floats: TypeAlias = NDArray[np.floating[Any]]
