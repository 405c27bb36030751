"""Recognise the usual answer scales in words, such as Likert's, and put their steps in order."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from gpuclust._frames.column_types import Column
from gpuclust.analysis.input.spelling import gist

OPPOSITES = (
    *("disagree/agree", "difficult/easy", "oppose/support", "negative/positive"),
    *("bad/good", "low/high", "worse/better"),
)
NEGATIONS = "dis", "un", "in", "im"
DEGREES = (
    "not at all {0}|not {0} at all<not {0}<not very {0}|not so {0}|not too {0}"
    "<slightly {0}|a little {0}<somewhat {0}<moderately {0}|fairly {0}<{0}<quite {0}<very {0}"
    "<extremely {0}|completely {0}"
)
GRADES = (
    "extremely {0}|completely {0}|totally {0}",
    "strongly {0}|very {0}|much {0}|{0} strongly",
    "{0}|moderately {0}|mostly {0}",
    "somewhat {0}|tend to {0}|rather {0}|fairly {0}|{0} somewhat",
    "slightly {0}|{0} slightly|{0} a little",
)
MIDDLE = (
    "neutral|neither|undecided|neither {0} nor {1}|neither {1} nor {0}|neither {1} or {0}"
    "|medium|moderate|average|fair|same|about the same"
)
ONE_SIDED = (
    "never<almost never|very rarely<rarely|seldom<occasionally<sometimes<about half the time"
    "<often|frequently<very often|very frequently|usually|most of the time<almost always<always",
    "never<yearly<monthly<weekly<daily",
    "not at all<several days<more than half the days<nearly every day",
    "not at all<a little|slightly<somewhat<moderately<very|quite a bit|a lot<extremely|very much",
    "definitely not<probably not<maybe|might or might not<probably|probably yes"
    "<definitely|definitely yes",
    "terrible<very poor|very bad<poor|bad<fair<average<good<very good<excellent",
    "none<mild|low<moderate|medium<severe|high<very severe|very high",
)
"""Steps are parted by <, and the words for one step by |."""

NO_ANSWERS = "don't know|do not know|not sure|no opinion|not applicable|prefer not to say|no answer"
FEWEST_STEPS, MOST_STEPS = 3, 9
NUMBERING = re.compile(r"^\(?\d+[-.):= ]+| ?\(\d+\)$")
LAST_WORD = re.compile(r"\b([a-z]+)[^a-z]*$")


def meaning(label: str) -> str:
    return gist(NUMBERING.sub("", label))


def is_no_answer(label: str) -> bool:
    return meaning(label) in map(gist, NO_ANSWERS.split("|"))


def two_sided(low: str, high: str) -> str:
    lower, upper = ([grade.format(word) for grade in GRADES] for word in (low, high))
    return "<".join([*lower, MIDDLE.format(low, high), *upper[::-1]])


@lru_cache
def as_steps(scale: str) -> dict[str, int]:
    return {gist(word): n for n, step in enumerate(scale.split("<")) for word in step.split("|")}


def scales(labels: Sequence[str]) -> Iterator[str]:
    """The fixed scales, and then those that grade a word in which a label ends, such as useful."""
    yield from (*(two_sided(*pair.split("/")) for pair in OPPOSITES), *ONE_SIDED)
    for word in sorted({word for label in labels for word in LAST_WORD.findall(label.lower())}):
        yield from (two_sided(negation + word, word) for negation in NEGATIONS)
        yield DEGREES.format(word)


def steps_of(labels: Sequence[str]) -> dict[str, int]:
    """The step of each meaning, on the first scale that has a step of its own for each label."""
    if FEWEST_STEPS <= len(labels) <= MOST_STEPS:
        meanings = list(map(meaning, labels))
        for scale in map(as_steps, scales(labels)):
            if len(set(map(scale.get, meanings)) - {None}) == len(labels):
                return scale
    return {}


def levels_in_order(labels: Sequence[str]) -> tuple[str, ...]:
    """Empty unless the labels are steps of one scale, apart from "Don't know" and the like."""
    steps = steps_of(answers := [label for label in labels if not is_no_answer(label)])
    return tuple(sorted(answers, key=lambda label: steps[meaning(label)])) if steps else ()


def on_scale(column: Column, levels: Sequence[str]) -> Column:
    """Other steps of the levels' scale become the nearest level, and "Don't know" a gap."""
    steps, (labels, places) = steps_of(levels), column.factors

    def level(label: str) -> str | None:
        if label in levels or (step := steps.get(meaning(label))) is None:
            return None if label not in levels and is_no_answer(label) else label
        return min(levels, key=lambda each: abs(steps[meaning(each)] - step))

    cells = np.array([*map(level, map(str, labels)), None], object)[places]
    return replace(column, cells=cells) if steps else column
