"""Keep compiled loops on disk. Whatever goes wrong here costs only a compile.

numba's own cache looks at no source but the loop's own file, trusts whatever it reads, and ignores
a folder that it cannot write. Here a loop has a file for each signature, with no index that could
point at another's machine code.
"""

import hashlib
import pickle
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from gpuclust_kernels.runtime import cache_folders

SEAL_BYTES = 32


@cache
def source_digest() -> bytes:
    """Identify the compiler, and all the source that a loop can inline."""
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(cache_folders.PACKAGE.rglob("*.py")):
        if path.parent.name != "cuda_backend":
            digest.update(path.read_bytes())
    return digest.digest()


class SourceCache(NullCache):
    """numba turns machine code into bytes and back."""

    def __init__(self, function: Any) -> None:
        self.name = function.__name__
        self.origin = function.__module__, function.__qualname__, sys.implementation.cache_tag
        path = Path(function.__code__.co_filename)
        self.own_source = b"" if path.is_relative_to(cache_folders.PACKAGE) else path.read_bytes()

    def seal(self, content: bytes) -> bytes:
        """Differs for a file that is damaged or stale, whose code would crash or mislead."""
        return hashlib.sha256(source_digest() + self.own_source + content).digest()

    def file_for(self, signature: Any, codegen: Any) -> str:
        key = self.origin, signature, codegen.magic_tuple(), bool(numba.config.BOUNDSCHECK)
        variant = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return f"{self.name}.{variant}{cache_folders.LOOP_SUFFIX}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for stored in cache_folders.versions_of(self.file_for(signature, context.codegen())):
            with suppress(Exception):
                if stored[:SEAL_BYTES] == self.seal(stored[SEAL_BYTES:]):
                    compiled_for, code = pickle.loads(stored[SEAL_BYTES:])
                    if compiled_for == signature:  # Unlike types may print alike.
                        return CompileResult._rebuild(context, *code)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            if not compiled.library.has_dynamic_globals:  # Addresses hold only in this process.
                content = dumps((signature, compiled._reduce()))
                file = self.file_for(signature, compiled.codegen)
                cache_folders.store(file, self.seal(content) + content)
