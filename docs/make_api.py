"""Write api.md from the docstrings. Run `python docs/make_api.py` after changing the interface."""

import importlib
import inspect
from pathlib import Path

PAGES = {
    "gpuclust": "study",
    "gpuclust.distance": "distances",
    "gpuclust.mixed": "distances",
    "gpuclust.hierarchy": "trees",
    "gpuclust.partition": "methods-partitions",
    "gpuclust.density": "density",
    "gpuclust.prepare": "preparing",
    "gpuclust.features": "preparing",
    "gpuclust.validate": "validation",
    "gpuclust.analysis": "analysis",
    "gpuclust.tables": "files",
    "gpuclust.plot": "plots",
    "gpuclust.estimators": "estimators",
    "gpuclust.accel": "accel",
}

INTRODUCTION = """# API

Every public name, with its arguments. `help(name)` describes each argument and each attribute of a
result. Names that start with an underscore, and all of `gpuclust_kernels`, are private.
"""


def signature_of(function):
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature(bare))


def row(name, thing):
    is_called = inspect.isfunction(thing) or hasattr(thing, "get_params")
    summary = inspect.getdoc(thing).split("\n\n")[0].replace("\n", " ").replace("|", r"\|")
    return f"| `{name}{signature_of(thing) if is_called else ''}` | {summary} |"


def page():
    lines, seen = [INTRODUCTION], set()
    for module_name, topic in PAGES.items():
        module = importlib.import_module(module_name)
        lines += [f"## {module_name}\n", f"See also [{topic}.md]({topic}.md).\n"]
        lines += ["| Name | Purpose |", "|---|---|"]
        things = {name: getattr(module, name) for name in module.__all__}
        for name, thing in sorted(things.items(), key=lambda item: item[0].swapcase()):
            if callable(thing) and thing not in seen:
                seen.add(thing)
                lines.append(row(name, thing))
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
