"""Keep fitted models in files of plain data, which later versions go on reading."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from gpuclust._core import described, excerpt
from gpuclust._core.files import FilePath, replacing, require_writable
from gpuclust._stored import archive, kinds
from gpuclust._stored.manifest import Encoder, decode
from gpuclust._stored.marking import restore as restore

__all__ = ["load", "save"]


def save(model: Any, path: FilePath) -> None:
    """Write a result, a fitted metric or an estimator to a file.

    Arrays on a GPU are stored as NumPy arrays. Lazy Dask arrays, such as the labels of a fit on
    Dask, are left out.

    Parameters
    ----------
    model
        What a function of gpuclust returned, such as an `Analysis` or a `LeaderPartition`, or one
        of its estimators, fitted or not.
    path : str or path-like
        Any name will do. The file appears, or replaces an older one, whole or not at all.

    Raises
    ------
    TypeError
        If the model holds code, such as your own `Metric` or a function. Pickle such a model.

    Examples
    --------
    >>> import tempfile
    >>> import gpuclust
    >>> found = gpuclust.kleaders([[0], [1], [10], [11]], 2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gpuclust.save(found, f"{folder}/kmeans.gpuclust")
    ...     gpuclust.load(f"{folder}/kmeans.gpuclust").criterion
    1.0
    """
    if (kind := kinds.kind_of(type(model))) not in kinds.KINDS:
        remedy = "Use pickle or joblib for anything else, such as a Pipeline or a subclass."
        if isinstance(model, str | Path):
            remedy = "The model comes first, and then the path."
        raise TypeError(
            "model must be a result, a fitted metric or an estimator of gpuclust, but is "
            f"{described(model)}. {remedy}"
        )
    require_writable(path)
    encoder = Encoder()
    encoded = encoder.encode(model, kind)
    try:  # Better to fail now than when the file is needed.
        decode(encoded, kinds.VERSION, encoder.arrays.__getitem__)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise TypeError(f"This {kind} cannot be saved: {error}. Use pickle or joblib.") from error
    with replacing(path) as draft, draft.open("wb") as file:
        archive.write(file, encoded, encoder.arrays)


def load(path: FilePath) -> Any:
    """Read what `save` or `gpuclust cluster --save` wrote. This runs no code from the file.

    Parameters
    ----------
    path : str or path-like
        A file from this version of gpuclust or an earlier one.

    Returns
    -------
    object
        An object of the class that was saved, with its arrays on the host.

    Raises
    ------
    ValueError
        If the file is damaged, is no saved model, or comes from a newer gpuclust.
    MemoryError
        If it would not fit in memory.

    Examples
    --------
    >>> import tempfile
    >>> import gpuclust
    >>> found = gpuclust.kleaders([[0], [1], [10], [11]], 2, init=[[0], [10]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gpuclust.save(found, f"{folder}/kmeans.gpuclust")
    ...     gpuclust.load(f"{folder}/kmeans.gpuclust").predict([[2], [9]])
    array([0, 1])
    """
    with Path(path).open("rb") as file:
        try:
            return archive.read(file)
        except archive.ForeignFileError as error:
            raise ValueError(f"{path} {error}") from None
        except (MemoryError, ImportError):
            raise
        except Exception as error:  # Several libraries read the parts, each with its own errors.
            fault = excerpt(str(error)) if type(error) is ValueError else "it cannot be read"
            raise ValueError(
                f"{path} is damaged or cut short: {fault.rstrip('.')}. Copy or save it again."
            ) from error
