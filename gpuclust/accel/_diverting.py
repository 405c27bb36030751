"""Send the calls of other packages' functions to a handler, and undo that.

A function keeps its identity and gets other code. Names that were imported earlier therefore
follow, and pickles, subclasses and decorators see no change.
"""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

Handler = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]
"""Takes the original, and the positional and keyword arguments of a call."""


def relay(*args: Any, _gpuclust_handler: Any, **kwargs: Any) -> Any:
    return _gpuclust_handler(args, kwargs)  # This runs among another module's globals.


def divert(function: FunctionType, handler: Handler) -> Callable[[], None]:
    """Returns what undoes it. Both steps leave a sound function for other threads throughout."""
    code, defaults, attributes = function.__code__, function.__kwdefaults__, vars(function)
    original = FunctionType(code, function.__globals__, function.__name__, function.__defaults__)
    original.__kwdefaults__, original.__qualname__ = defaults, function.__qualname__
    signature = attributes.get("__signature__")
    attributes["__signature__"] = inspect.signature(function)
    function.__kwdefaults__ = (defaults or {}) | {"_gpuclust_handler": partial(handler, original)}
    function.__code__ = relay.__code__

    def undo() -> None:
        function.__code__ = code
        function.__kwdefaults__ = defaults
        attributes["__signature__"] = signature
        if signature is None:
            del attributes["__signature__"]

    return undo


def find_function(module: ModuleType, path: str) -> FunctionType | None:
    """The function beneath any decorators, unless this version has none whose code can change."""
    found: Any = module
    for name in path.split("."):
        found = getattr(found, name, None)
    found = inspect.unwrap(found)
    return found if type(found) is FunctionType and not found.__closure__ else None


class Diversions:
    """Diverts functions as their modules load, so that a program pays for no other imports."""

    def __init__(self) -> None:
        self.handlers: dict[str, dict[str, Handler]] = {}
        self.undoers: dict[FunctionType, Callable[[], None]] = {}

    def add(self, module: str, path: str, handler: Handler) -> None:
        self.handlers.setdefault(module, {})[path] = handler
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        if loaded := sys.modules.get(module):
            self.divert_in(loaded)

    def divert_in(self, module: ModuleType) -> None:
        for path, handler in self.handlers.get(module.__name__, {}).items():
            if (function := find_function(module, path)) and function not in self.undoers:
                self.undoers[function] = divert(function, handler)

    def undo(self) -> None:
        self.handlers.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        while self.undoers:
            self.undoers.popitem()[1]()

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self.handlers:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and spec.loader:
            spec.loader = WatchedLoader(spec.loader, self.divert_in)  # type: ignore[assignment]
        return spec


class WatchedLoader:
    """Loads a module as another loader does, and then hands it over."""

    def __init__(self, loader: Any, on_load: Callable[[ModuleType], None]) -> None:
        self.loader, self.on_load = loader, on_load

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        self.on_load(module)
