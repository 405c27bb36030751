"""Find the disk cache of compiled loops, without importing numba."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
LOOP_SUFFIX = ".nbc"


def folders() -> list[Path]:
    """All are read, so that a cache which was filled in an image serves users who cannot write."""
    installation = f"gpuclust_{hashlib.sha256(os.fsencode(PACKAGE)).hexdigest()[:16]}"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, installation)]
    found = [PACKAGE / "__pycache__"]
    with suppress(RuntimeError):  # The user has no home.
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        found.append(Path(home, "numba", installation))
    return found


def holds_loops() -> bool:
    for folder in folders():
        with suppress(OSError):
            if any(folder.glob(f"*{LOOP_SUFFIX}")):
                return True
    return False


def versions_of(name: str) -> list[bytes]:
    """The file's content in each folder that has it."""
    found = []
    for folder in folders():
        with suppress(OSError):
            found.append((folder / name).read_bytes())
    return found


def store(name: str, content: bytes) -> Path | None:
    """Write a file whole, in the first folder that takes it, and return that folder."""
    for folder in folders():
        draft = folder / f"{name}.{os.urandom(6).hex()}"
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(content)
                draft.replace(folder / name)
            finally:
                draft.unlink(missing_ok=True)
            return folder
    return None
