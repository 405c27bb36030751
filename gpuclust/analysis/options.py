"""What the user asked for, and how to write that down again."""

import math
import shlex
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from gpuclust._core import excerpt
from gpuclust._core.arguments import as_count, as_length, read_switch
from gpuclust._measuring import get_metric
from gpuclust.hierarchy.agglomerative import get_linkage
from gpuclust.validate.clusterer import METHODS
from gpuclust_kernels import BACKEND_NAMES
from gpuclust_kernels.formulas.fitting import require_choice

CHOICES = {
    "scale": ("standardise", "unitarise", "normalise", "none"),
    "gaps": ("regression", "nearest", "pairwise", "drop"),
    "method": (*METHODS, "pam", "diana", "genie", "hdbscan"),
    "backend": ("auto", *BACKEND_NAMES),
}
SELECTIONS = ("variation", "hellwig")
WEIGHTINGS = ("variability", "correlation", "structure")
LEVEL_SEPARATOR = "<"


@dataclass(frozen=True)
class Options:
    """The arguments of `analyze`, and whether they came from the command line."""

    n_clusters: int | None = None
    threshold: float | None = None
    max_clusters: int | None = None
    columns: Sequence[Hashable] = ()
    ignore: Sequence[Hashable] = ()
    describe: Sequence[Hashable] = ()
    types: Mapping[Hashable, Any] = field(default_factory=dict)
    missing_values: Sequence[float] = ()
    select: str | int | None = None
    gaps: str | None = None
    centre_rows: bool = False
    scale: str | None = None
    weights: Mapping[Hashable, float] | str | None = None
    metric: str | None = None
    metric_params: Mapping[str, Any] = field(default_factory=dict)
    method: str | None = None
    refine: bool | None = None
    tree_size: int | None = None
    random_state: int = 0
    backend: str = "auto"
    in_shell: bool = False
    verbatim: bool = False
    beta: float | None = None
    transpose: bool = False

    def flag(self, name: str, value: Any = None) -> str:
        """Spell an option for a message, in the way that this user would type it."""
        if self.in_shell:
            return shlex.join(shell_words(name, value)) if value is not None else flag_of(name)
        return f"{name}=" + ("" if value is None else repr(value))

    def checked(self) -> "Options":
        """Refuse bad values, and bring the others into one form."""
        tidy: dict[str, Any] = {}
        for name, allowed in CHOICES.items():
            if getattr(self, name) is not None:
                require_choice(getattr(self, name), name, allowed)
        for name, lowest in ("n_clusters", 1), ("max_clusters", 2), ("tree_size", 2):
            if getattr(self, name) is not None:
                tidy[name] = as_count(getattr(self, name), name, lowest=lowest)
        tidy["random_state"] = as_count(self.random_state, "random_state", lowest=0)
        for name in "centre_rows", "verbatim", "transpose":
            tidy[name] = read_switch(getattr(self, name), name)
        if self.refine is not None:
            tidy["refine"] = read_switch(self.refine, "refine")
        for name in "columns", "ignore", "describe":
            tidy[name] = as_tuple(getattr(self, name))
        tidy["missing_values"] = tuple(map(as_missing_value, as_tuple(self.missing_values)))
        for name in "types", "metric_params":
            tidy[name] = as_dict(getattr(self, name), name)
        if isinstance(self.select, str):
            require_choice(self.select, "select", SELECTIONS)
        elif self.select is not None:
            tidy["select"] = as_count(self.select, "select")
        if isinstance(self.weights, str):
            require_choice(self.weights, "weights", WEIGHTINGS)
        elif self.weights is not None:
            given = as_dict(self.weights, "weights")
            tidy["weights"] = {name: as_weight(name, given[name]) for name in given}
        if self.metric not in (None, "precomputed"):
            tidy["metric"] = get_metric(str(self.metric)).name
        if self.transpose and self.metric == "precomputed":
            raise ValueError(f"{self.flag('transpose')} does not apply to given distances.")
        if self.beta is not None:
            if self.method != "flexible":
                raise ValueError(f"{self.flag('beta')} needs {self.flag('method', 'flexible')}.")
            get_linkage(self.method, self.beta)
            tidy["beta"] = float(self.beta)
        if self.threshold is not None:
            tidy["threshold"] = as_length(self.threshold, "threshold")
            if self.n_clusters is not None:
                raise ValueError(
                    f"Pass either {self.flag('n_clusters')} or {self.flag('threshold')}, not both."
                )
        return replace(self, **tidy)

    def given(self) -> dict[str, Any]:
        """The options that differ from the defaults."""
        names = [each.name for each in fields(self) if each.name != "in_shell"]
        defaults = Options()
        return {n: getattr(self, n) for n in names if getattr(self, n) != getattr(defaults, n)}

    def as_command(self, path: str, reading: Sequence[str]) -> str:
        words = [word for each in self.given().items() for word in shell_words(*each)]
        path = f"./{path}" if path.startswith("-") else path
        return shlex.join(["gpuclust", "cluster", path, *reading, *words])

    def as_call(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in self.given().items())
        return f"gpuclust.analyze({', '.join(['table', *arguments])})"


def as_tuple(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return tuple(value) if hasattr(value, "__iter__") and not isinstance(value, str) else (value,)


def as_dict(value: Any, name: str) -> dict[Any, Any]:
    if value is not None and not hasattr(value, "keys"):
        raise TypeError(f"{name} must be a dict, but is a {type(value).__name__}.")
    return {} if value is None else dict(value)


def as_missing_value(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        found = excerpt(repr(value))
        raise ValueError(f"missing_values must be numbers, but has {found}.") from None


def as_weight(column: Hashable, value: Any) -> float:
    weight = as_length(value, f"The weight of {column!r}")
    if math.isinf(weight):
        raise ValueError(f"The weight of {column!r} must be finite.")
    return weight


def flag_of(name: str) -> str:
    return {"n_clusters": "-k", "random_state": "--seed"}.get(name, "--" + name.replace("_", "-"))


def shell_words(name: str, value: Any) -> list[str]:
    flag = flag_of(name)
    if isinstance(value, bool):
        return [flag if value else f"--no-{flag[2:]}"]
    if isinstance(value, Mapping):
        value = [f"{as_word(key)}={as_word(each)}" for key, each in value.items()]
    if isinstance(value, list | tuple):
        text = ",".join(map(as_csv_cell, map(as_word, value)))
    else:
        text = as_word(value)
    return [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def as_word(value: Any) -> str:
    if isinstance(value, list | tuple):
        return LEVEL_SEPARATOR.join(map(as_word, value))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def as_csv_cell(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text
