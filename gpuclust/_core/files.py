"""Write files so that nothing is lost."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from gpuclust_kernels.runtime.signals import signals_held, unwinding_when_terminated

FilePath = str | os.PathLike[str]

BLOCK_BYTES = 1 << 20


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Write a file atomically: fill a draft, which replaces `path` unless the block fails.

    An existing file keeps its owner, group and permissions, and a symbolic link stays a link.

    Parameters
    ----------
    path : str or path-like
        The file to create or replace.

    Yields
    ------
    pathlib.Path
        The empty draft.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> from gpuclust import tables
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "labels.txt")
    ...     with tables.replacing(path) as draft:
    ...         _ = draft.write_text("0 0 1")
    ...     path.read_text()
    '0 0 1'
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".gpuclust-{os.urandom(6).hex()}{Path(path).suffix}")
    with unwinding_when_terminated(), ExitStack() as stack:
        stack.callback(draft.unlink, missing_ok=True)
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield draft
        with draft.open("rb+") as file:
            flush(file)
        if not target.exists() or takes_on_rights(draft, target):
            draft.replace(target)
            return
        # Only root can give a file away, so a colleague's has to be filled in place.
        with signals_held():
            make_room(target, draft.stat().st_size)
            stack.pop_all()
            fill_in_place(target, draft)


def make_room(target: Path, size: int) -> None:
    """Lengthen a file with real bytes. A full disk shows here, and leaves the file as it was."""
    old_size = target.stat().st_size
    try:
        with target.open("ab") as file:
            for start in range(old_size, size, BLOCK_BYTES):
                file.write(bytes(min(BLOCK_BYTES, size - start)))
            flush(file)
    except BaseException:
        os.truncate(target, old_size)
        raise


def fill_in_place(target: Path, draft: Path) -> None:
    """The draft goes only once the file is whole, as even overwriting fails on some disks."""
    try:
        with draft.open("rb") as source, target.open("rb+") as file:
            shutil.copyfileobj(source, file)
            file.truncate()
            flush(file)
    except OSError as error:
        complaint = f"{target} is only partly written ({error.strerror}). All of it is in {draft}."
        raise OSError(complaint) from None
    draft.unlink()


def flush(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def takes_on_rights(draft: Path, target: Path) -> bool:
    """Give a draft the owner, group, mode and access lists of a file, if that is allowed."""
    old, new = target.stat(), draft.stat()
    try:
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.chown(draft, old.st_uid, old.st_gid)
    except OSError:
        return False
    shutil.copystat(target, draft)
    os.utime(draft)
    return True


def require_writable(output: FilePath, source: FilePath | None = None) -> None:
    """Check, before any long work, that a file can be written and is not the input.

    Parameters
    ----------
    output : str or path-like
        The file to be written.
    source : str or path-like, optional
        A file that must not be overwritten, under any of its names.

    Raises
    ------
    ValueError
        If `output` is that file or no regular one, its folder is missing, or permission is.

    Examples
    --------
    >>> import tempfile
    >>> from gpuclust import tables
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tables.require_writable(f"{folder}/clusters.csv")
    """
    # Judge the file that `replacing` would write: missing/../a.csv does not exist, but a.csv may.
    target = Path(os.path.realpath(output))
    if source is not None and target.exists() and Path(source).exists() and target.samefile(source):
        raise ValueError(f"{output} is the input file. Choose another name.")
    if os.path.lexists(target) and not target.is_file():
        raise ValueError(f"{output} is not a regular file. Choose another name.")
    if not (folder := target.parent).is_dir():
        raise ValueError(f"The folder {folder} does not exist. Create it, or choose another name.")
    if not os.access(folder, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise ValueError(f"There is no permission to write {output}. Choose another name.")
