"""One module for each topic, each with a list named CASES."""

import importlib
import pkgutil

from bench.model import Case


def all_cases() -> list[Case]:
    topics = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return [case for topic in topics for case in importlib.import_module(topic).CASES]
