"""Show the progress of long work."""

import sys
import time
from collections.abc import Callable
from typing import Any

from gpuclust._core.long_jobs import timing
from gpuclust_kernels.runtime import Progress, no_progress

ProgressChoice = bool | Callable[[int, int], None] | None

QUIET_SECONDS = 2.0


class ProgressBar:
    """A context that gives the `Progress` for a `progress=` argument.

    None draws a bar on a terminal or in a notebook once the work proves long, True draws one
    anywhere and at once, False draws none, and a function is called instead.

    Work that advances evenly may name a `remedy`, for the warning that it will take hours.
    """

    def __init__(self, choice: ProgressChoice, label: str, remedy: str | None = None) -> None:
        if not (choice is None or isinstance(choice, bool) or callable(choice)):
            raise TypeError(f"progress must be None, True, False or a function, not {choice!r}.")
        self.choice, self.label, self.remedy = choice, label, remedy
        self.due = time.monotonic() + (0 if choice else QUIET_SECONDS)
        self.bar: Any = None

    def __enter__(self) -> Progress:
        shown = self.choice if callable(self.choice) else self.report
        shown = no_progress if self.choice is False else shown
        return timing(shown, f"job ({self.label})", self.remedy) if self.remedy else shown

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def report(self, done: int, total: int) -> None:
        if self.bar is not None:
            self.bar.total = total
            self.bar.update(done - self.bar.n)
        elif time.monotonic() >= self.due and (self.choice or is_watched()):
            from tqdm import tqdm  # tqdm.auto warns in a notebook that lacks ipywidgets.

            layout = "{l_bar}{bar}| {elapsed}"
            self.bar = tqdm(
                desc=self.label, total=total, initial=done, leave=False, bar_format=layout
            )


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
