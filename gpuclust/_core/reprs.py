"""Keep a result's repr to a few lines, whatever the size of the data."""

import dataclasses
from numbers import Number
from typing import Any, TypeVar

import numpy as np

from gpuclust._core.text import excerpt

Class = TypeVar("Class", bound=type)

MOST_ITEMS_SHOWN = 8
LINE_WIDTH = 80


def short_repr(cls: Class) -> Class:
    """Make a dataclass or a named tuple show small fields in full, and the size of the others."""
    cls.__repr__ = outline  # type: ignore[method-assign, assignment]
    return cls


def outline(result: Any) -> str:
    if isinstance(result, tuple):
        names = result._fields  # type: ignore[attr-defined]
    else:
        names = [field.name for field in dataclasses.fields(result) if field.repr]
    kind = type(result).__name__
    parts = [f"{name}={brief(getattr(result, name))}" for name in names]
    if len(line := f"{kind}({', '.join(parts)})") <= LINE_WIDTH:
        return line
    return "\n    ".join([f"{kind}(", *(f"{part}," for part in parts)]) + "\n)"


def brief(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return repr(float(f"{value:.6g}"))
    if isinstance(value, np.ndarray) and value.ndim == 1 and len(value) <= MOST_ITEMS_SHOWN:
        return excerpt(f"array([{', '.join(map(brief, value.tolist()))}])")
    if getattr(value, "shape", ()):  # Reads no cell, as those may be lazy or on a GPU.
        return f"<{getattr(value, 'dtype', 'table')}, shape {tuple(value.shape)}>"
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        is_plain = len(value) <= MOST_ITEMS_SHOWN and all(
            isinstance(item, str | Number) for item in items
        )
        if is_plain and len(shown := repr(value)) <= LINE_WIDTH:
            return shown
        return f"<{type(value).__name__} of {len(value):,}>"
    if type(value).__repr__ is outline:
        return f"<{type(value).__name__}>"
    return repr(excerpt(value)) if isinstance(value, str) else excerpt(repr(value))
