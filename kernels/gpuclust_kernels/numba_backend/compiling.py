"""Compile loops, and keep them in the disk cache."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import singledispatch
from typing import Any, TypeVar

import numba
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.event import Listener, install_listener
from numba.extending import overload

from gpuclust_kernels.runtime.errors import BackendUnavailableError
from gpuclust_kernels.runtime.signals import signals_held
from gpuclust_kernels.runtime.threads import stop_if_abandoned

Function = TypeVar("Function", bound=Callable[..., Any])

# Loops allocate nothing, so they need no reference counts, which would dominate short calls.
OPTIONS = {"error_model": "numpy", "_nrt": False}

signed: Any = numba.int64
"""Casts to the type that all positions and counts have in compiled code."""

flag: Any = numba.boolean
"""A function that is passed a bare True or False, or a bare 0, is compiled anew for that value."""

compiler_lock: Any = getattr(global_compiler_lock, "_lock", global_compiler_lock)
"""The bare lock. numba's wrapper takes it in Python code, where Ctrl-C could leave it held."""

if numba.config.DISABLE_JIT:  # The loops use vector instructions that Python cannot run.
    raise BackendUnavailableError("The numba backend cannot run while NUMBA_DISABLE_JIT is set.")

if hasattr(os, "register_at_fork"):  # A child must not inherit another thread's half-done compile.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class BeforeEach(Listener):
    def __init__(self, action: Callable[[], None]) -> None:
        self.action = action

    def on_start(self, event: Any) -> None:
        self.action()

    def on_end(self, event: Any) -> None:
        """numba requires this method too."""


@contextmanager
def interrupted_between_passes() -> Iterator[None]:
    """Within a pass, Python often runs as LLVM's callback or a finaliser, which drop exceptions."""
    with (
        compiler_lock,  # First, so that Ctrl-C ends the wait for another thread's compile.
        signals_held() as deliver,
        install_listener("numba:run_pass", BeforeEach(deliver)),
        install_listener("numba:run_pass", BeforeEach(stop_if_abandoned)),
    ):
        yield


def prepare(compiled: Any, function: Callable[..., Any]) -> None:
    """Give a function that is yet to be compiled the disk cache, and a safe Ctrl-C."""
    compiled.compile = interrupted_between_passes()(compiled.compile)
    with suppress(Exception):  # It has no source file, or numba has changed its private classes.
        from gpuclust_kernels.numba_backend.caching import SourceCache

        compiled._cache = SourceCache(function)


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It releases the GIL."""
    compiled = numba.njit(nogil=True, forceinline=False, no_cfunc_wrapper=True, **OPTIONS)(function)
    prepare(compiled, function)
    return compiled


def helper(function: Function, forceinline: bool = False) -> Function:
    """Compile a function that only other compiled code calls."""
    # Unless it is stated, numba takes `forceinline` from the first caller.
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(forceinline=forceinline, **wrappers, **OPTIONS)(function)


def inlined(function: Function) -> Function:
    """Compile a helper into each of its callers. Calls are slow to pass tuples of arrays."""
    return helper(function, forceinline=True)


def by_class(stub: Callable[..., Any]) -> Any:
    """`singledispatch` for compiled code, on the NamedTuple class of the first argument."""
    generic = singledispatch(stub)

    @overload(generic, jit_options={"forceinline": True, **OPTIONS}, strict=False)
    def choose(*arguments: Any) -> Any:
        chosen = generic.dispatch(arguments[0].instance_class)
        return lambda *arguments: chosen(*arguments)

    return generic


callbacks: dict[str, Any] = {}


def callback(function: Callable[..., Any], signature: Any, variant: object) -> int:
    """Compile a closure over traced formulas, and return an address for `lanes.call`.

    Loops reach formulas through such addresses, so that each loop compiles once for all metrics
    and linkages. The repr of `variant` must tell the closure from its siblings.
    """
    name = hashlib.sha256(repr((variant, str(signature))).encode()).hexdigest()[:16]
    function.__qualname__ = f"{function.__name__}_{name}"
    with compiler_lock:
        if name not in callbacks:
            compiled = CFunc(function, (signature.args, signature.return_type), {}, dict(OPTIONS))
            prepare(compiled, function)
            compiled.compile()
            callbacks[name] = compiled  # Its code lives only as long as it does.
    return callbacks[name].address
