"""Every public function and class, by its full name."""

from importlib import import_module

PACKAGES = [
    *("density", "distance", "estimators", "features", "hierarchy", "mixed", "partition"),
    *("prepare", "tables", "comparison", "neighbors", "saving"),
    *("accel", "analysis", "plot", "report", "validate"),
]


def public_names():
    found = {}
    for path in (f"gpuclust.{name}" for name in PACKAGES):
        module = import_module(path)
        for name in getattr(module, "__all__", ["load", "save"]):
            found.setdefault(getattr(module, name), f"{path}.{name}")
    return {name: thing for thing, name in found.items() if callable(thing)}


PUBLIC = public_names()
