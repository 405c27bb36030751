"""Spare a public function a compile that its job would not repay."""

from collections.abc import Callable
from functools import partial, wraps

from gpuclust._core.arrays import is_dask
from gpuclust._core.devices import Arguments, from_same_seed
from gpuclust_kernels.runtime import Result
from gpuclust_kernels.selection import compiling_if_it_pays


def compiles_in(
    seconds: float,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Under "auto", a call may start again without numba, if its loops are not in the cache."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            call = partial(function, *args, **kwargs)
            given = (*args, *(value for name, value in kwargs.items() if name != "progress"))
            if any(callable(value) or is_dask(value) for value in given):  # Too dear to read twice.
                return call()
            repeatable = from_same_seed(call, kwargs.get("random_state"))
            return compiling_if_it_pays(repeatable, function.__name__, seconds)

        return run

    return decorate
