"""Compile loops, and keep them in the disk cache."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock

Function = TypeVar("Function", bound=Callable[..., Any])

# Loops allocate nothing, so they need no reference counts, which would dominate short calls.
OPTIONS = {"error_model": "numpy", "_nrt": False}

signed: Any = numba.int64
"""Casts to the type that all positions and counts have in compiled code."""

if hasattr(os, "register_at_fork"):  # A child must not inherit another thread's half-done compile.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@cache
def source_digest() -> str:
    """Identify all the source that a loop can inline. numba looks only at the loop's own file."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        if path.parent.name != "cuda_backend":
            digest.update(path.read_bytes())
    return digest.hexdigest()


class LabelledFiles(IndexDataCacheFile):
    """Store with each loop what it was compiled from and for, and load it only if that fits.

    numba writes its index first and reuses file names. A full disk, Ctrl-C or a second process
    that compiles at the same moment could leave the index pointing at other machine code.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._version, self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        stored: Any = super().load(key) or ()
        return stored[3] if stored[:3] == (self._version, self._source_stamp, key) else None


class SourceCache(FunctionCache):
    """numba's disk cache, keyed on the package's source instead of on pickled closures."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = LabelledFiles(self.cache_path, self._impl.filename_base, source_digest())

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return signature, codegen.magic_tuple(), bool(numba.config.BOUNDSCHECK)

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs only the next compile.
            super().save_overload(signature, data)


def use_cache(compiled: Any, function: Callable[..., Any]) -> None:
    with suppress(RuntimeError):  # No folder is writable.
        compiled._cache = SourceCache(function)


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It releases the GIL."""
    compiled = numba.njit(nogil=True, forceinline=False, no_cfunc_wrapper=True, **OPTIONS)(function)
    use_cache(compiled, function)
    return compiled


def helper(function: Function, forceinline: bool = False) -> Function:
    """Compile a function that only other compiled code calls."""
    # Unless it is stated, numba takes `forceinline` from the first caller.
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(forceinline=forceinline, **wrappers, **OPTIONS)(function)


def inlined(function: Function) -> Function:
    """Compile a helper into each of its callers. Calls are slow to pass tuples of arrays."""
    return helper(function, forceinline=True)


callbacks: dict[str, Any] = {}


def callback(function: Callable[..., Any], signature: Any, variant: object) -> int:
    """Compile a closure over traced formulas, and return an address for `lanes.call`.

    Loops reach formulas through such addresses, so that each loop compiles once for all metrics
    and linkages. The repr of `variant` must tell the closure from its siblings.
    """
    name = hashlib.sha256(repr((variant, str(signature))).encode()).hexdigest()[:16]
    function.__qualname__ = f"{function.__name__}_{name}"
    with global_compiler_lock:
        if name not in callbacks:
            compiled = CFunc(function, (signature.args, signature.return_type), {}, dict(OPTIONS))
            use_cache(compiled, function)
            compiled.compile()
            callbacks[name] = compiled  # Its code lives only as long as it does.
    return callbacks[name].address
