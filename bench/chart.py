"""Draw every case's ratio: `python -m bench.chart OUT.png RESULTS.json ...`."""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

LEFT_OUT = re.compile(
    "numpy|embeddings-60000/|first-calls|optimum|one-process|times-memory|gappy|ten-iterations"
    "|linkage/(.*-100000x(16|20)|.*-1000000x2)|density/.*embeddings"
)
"""Cases that do not set warm numba beside another tool."""

SMALL_SECONDS = 1e-3


def topic_of(case: str) -> str:
    return re.split("[/-]", re.sub(r"^sweep/\w+/", "", case))[0]


def draw(results: list[dict]) -> Figure:
    topics = defaultdict(list)
    for result in {result["case"]: result for result in results}.values():
        if result["ratio"] and not LEFT_OUT.search(result["case"]):
            topics[topic_of(result["case"])].append(result)
    names = sorted(topics, key=lambda name: np.median([r["ratio"] for r in topics[name]]))
    figure = Figure(figsize=(8, 1.2 + 0.27 * len(names)), layout="constrained")
    ax, rng = figure.subplots(), np.random.default_rng(0)
    kinds = {False: ("#0072b2", "a millisecond or more"), True: ("#e69f00", "under a millisecond")}
    for is_small, (color, label) in kinds.items():
        points = [
            (result["ratio"], row + rng.uniform(-0.2, 0.2))
            for row, name in enumerate(names)
            for result in topics[name]
            if (result["ratio"] * result["ours"]["seconds"] < SMALL_SECONDS) == is_small
        ]
        ax.scatter(*np.reshape(points, (-1, 2)).T, 14, color, label=label, alpha=0.8, linewidths=0)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlabel="Times as fast as the case's fastest peer")
    ax.set_yticks(range(len(names)), names)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.grid(axis="x", color="0.9")
    ax.set_axisbelow(True)
    ax.legend(title="The peer takes", loc="lower right")
    return figure


if __name__ == "__main__":
    picture, *files = sys.argv[1:]
    runs = (json.loads(Path(file).read_text()) for file in files)
    draw([result for run in runs for result in run["results"]]).savefig(picture, dpi=100)
