"""Put gpuclust's kernels behind SciPy, scikit-learn and fastcluster, with no code to change."""

from functools import partial
from typing import Any

from gpuclust.accel import _scipy, _sklearn
from gpuclust.accel._diverting import Diversions
from gpuclust.accel._routing import POLICIES, CallReport, Calls, Policy, Router
from gpuclust_kernels.formulas.fitting import require_choice

__all__ = ["CallReport", "Calls", "install", "report", "uninstall"]

_router, _diversions = Router(), Diversions()


def install(when: Policy = "faster") -> None:
    """Take over the calls that gpuclust can serve, also of names that are already imported.

    Each call of this function starts a new `report`.

    Parameters
    ----------
    when : {"faster", "large", "always"}, default "faster"
        "faster" takes a job if that should save time, starting and compiling included. "large"
        leaves those two out of account, so a job goes the same way in every run. "always" takes
        small jobs too.

    Examples
    --------
    >>> from scipy.cluster.hierarchy import linkage
    >>> from gpuclust import accel
    >>> accel.install()
    >>> Z = linkage([[0], [1], [10]], "ward")
    >>> accel.uninstall()
    """
    require_choice(when, "when", POLICIES)
    _router.restart(when)
    for each in (*_scipy.STAND_INS, *_sklearn.STAND_INS):
        _diversions.add(each.module, each.path, partial(_router.route, each))


def uninstall() -> None:
    """Give every function its own code back. Fitted estimators and the `report` stay.

    Examples
    --------
    >>> from gpuclust import accel
    >>> accel.install()
    >>> accel.uninstall()
    """
    _diversions.undo()


def report() -> CallReport:
    """Which calls gpuclust has taken since `install`, and why it left the others.

    Returns
    -------
    CallReport
        A tuple of `Calls`, which prints as a table.

    Examples
    --------
    >>> from scipy.spatial.distance import pdist
    >>> from gpuclust import accel
    >>> accel.install()
    >>> distances = pdist([[0.0], [1.0]])
    >>> accel.uninstall()
    >>> [calls.n_calls for calls in accel.report()]
    [1]
    """
    return _router.report()


def load_ipython_extension(shell: Any) -> None:
    install()


def unload_ipython_extension(shell: Any) -> None:
    uninstall()
