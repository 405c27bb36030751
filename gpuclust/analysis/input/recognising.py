"""Recognise identifiers, dates, free text and pixels by their names and cells, in any order."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gpuclust._frames.column_types import Column
from gpuclust.analysis.input.missing import FAR, FEWEST_IN_A_HEAP, is_usual_code
from gpuclust.analysis.options import Options, as_word
from gpuclust_kernels.runtime import HostArray

# Names are matched as lower-case words with single spaces between them.
IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uid|uuid|guid)|id .*|index|row ?names?|unnamed 0( \d+)?|no|nr|#|zip|zipcode"
    r"|postcode|(zip|postal|post) code|(user|customer|case|respondent|subject|sample|patient|row)id"
)
NUMBERING_NAME = re.compile(r"(.* )?(number|no|nr|num|code|key|serial|phone)")
STAND_IN_NAME = re.compile(r"X(\.\d+)?|V1|_c0|C[01]|[cC]olumn[ _]?[01]|0|(?i:row|idx|obs)")
"""What R, Spark, DuckDB, `tables.read` and people call a first column that has no real name."""

CLUSTER_NAME = re.compile(r"cluster( \d+)?")
DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|dob|birthday|birthdate|datum)( .*)?|.* at")
TEXT_NAME = re.compile(r"(.* )?(comment|note|remark|description|feedback|text)s?")
CATEGORY_NAME = re.compile(
    r"(.* )?(code|type|category|group|class|label|region|country|state|city|district|status|race"
    r"|ethnicity|religion|occupation|job|department|segment|brand|colou?r|species|marital|site)"
)
OUTCOME_NAME = re.compile(r"class|label|target|outcome")
NUMBERED_NAME = re.compile(r"(\D*)\d+(?:\D\d+)*")

MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m|z|utc|[-+]\d\d:?\d\d)?"
WRITTEN_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?\d\d(?:\d\d)?|(?:19|20)\d\d-[01]\d"
    rf"|(?:\d\d?\.?[- ]?)?{MONTH}\.?[- ]?(?:\d\d?,? )?\d\d(?:\d\d)?)(?:[t ]{CLOCK})?|{CLOCK}",
    re.IGNORECASE,
)
DATE_PARTS = {"year": (1800, 2200), "month": (1, 12), "day": (1, 31)}
STORED_DATES = (1e4, 8e4), (18000101, 22001231), (1e8, 5e9), (1e11, 5e12)
"""Spreadsheets' day counts, yyyymmdd, and Unix times in seconds and in milliseconds."""

FEW_LEVELS = 20
NEARLY_ALL = 0.9
EXPECTED_TIES = 7
"""Measurements that should tie so often are all different once in a thousand tables."""

WORDS_IN_FREE_TEXT = 4
FEWEST_SAME_UNIT_COLUMNS = 16


def words_of(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", spaced.lower()))


def reason_to_leave_out(
    names: Sequence[str], by_name: bool, n_rows: int, column: Column
) -> str | None:
    """Say what a column holds, unless it may tell kinds of `n_rows` filled rows apart."""
    name = words_of(str(column.name)) if by_name else ""
    filled = column.cells[column.filled]
    if CLUSTER_NAME.fullmatch(name):
        return "earlier clusters"
    if IDENTIFIER_NAME.fullmatch(name):
        return "identifier"
    if filled.dtype.kind == "M" or is_date_part(name, filled, names) or has_written_dates(column):
        return "date"
    reason = None
    if column.holds_numbers:
        may_be_index = is_named_like_an_index(str(column.name), names)
        reason = judge_numbers(name, filled.astype(np.float64), may_be_index)
    elif column.type == "nominal":
        reason = judge_text(name, Counter(map(str, filled.tolist())))
    return reason or ("mostly empty" if 2 * len(filled) < n_rows else None)


def has_written_dates(column: Column) -> bool:
    if column.type != "nominal":
        return False
    labels, places = column.factors
    is_date = np.array([bool(WRITTEN_DATE.fullmatch(str(label))) for label in labels])
    return bool(labels) and bool(is_date[places[places >= 0]].mean() >= 0.8)


def is_named_like_an_index(name: str, names: Sequence[str]) -> bool:
    is_coordinate = name == "X" and "Y" in names
    return name in names[:-1][:2] and bool(STAND_IN_NAME.fullmatch(name)) and not is_coordinate


def is_date_part(name: str, filled: HostArray, names: Sequence[str]) -> bool:
    if name not in DATE_PARTS or (name == "day" and "month" not in map(words_of, names)):
        return False
    if filled.dtype == object:
        return all(re.fullmatch(MONTH, str(cell).lower()) for cell in set(filled.tolist()))
    return lie_within(filled, *DATE_PARTS[name]) and are_whole(filled)


def lie_within(values: HostArray, least: float, most: float) -> bool:
    return bool(least <= values.min() and values.max() <= most)


def are_whole(values: HostArray) -> bool:
    return bool((values == np.rint(values.astype(np.float64))).all())


def judge_numbers(name: str, values: HostArray, may_be_index: bool) -> str | None:
    if DATE_NAME.fullmatch(name) and any(lie_within(values, *span) for span in STORED_DATES):
        return "date"
    if not are_whole(values) or not np.isfinite(values).all():
        return None
    n, distinct = len(values), np.unique(values)
    is_unique, span = len(distinct) == n, distinct[-1] - distinct[0] + 1
    if is_unique and n >= NEARLY_ALL * span and n >= (10 if distinct[0] in (0, 1) else 30):
        return "identifier"
    if is_unique and may_be_index and n * (n - 1) / (2 * span) >= EXPECTED_TIES:
        return "identifier"
    # Amounts may be nearly unique too, so the name has to agree.
    is_dense = len(distinct) > max(FEW_LEVELS, n / 10) and 2 * len(distinct) >= span
    is_numbering = is_dense or (n >= 5 and len(distinct) >= 0.95 * n)
    return "identifier" if is_numbering and NUMBERING_NAME.fullmatch(name) else None


def judge_text(name: str, counts: Counter[str]) -> str | None:
    n, n_distinct = counts.total(), len(counts)
    is_wordy = 2 * sum(counts[c] for c in counts if len(c.split()) >= WORDS_IN_FREE_TEXT) >= n
    is_varied = n_distinct == n > 2 or n_distinct > max(n / 2, 9)
    is_many = n_distinct > FEW_LEVELS
    if TEXT_NAME.fullmatch(name) and (is_wordy or is_varied or is_many):
        return "free text"
    if is_wordy and (is_varied or (is_many and n_distinct > n / 10)):
        return "free text"
    return "identifier" if is_varied or (is_many and all(map(str.isdecimal, counts))) else None


def same_unit_columns(columns: Sequence[Column]) -> list[str]:
    """Find pixels and embeddings: nearly all columns are numbered alike, and of like ranges."""
    matches = [NUMBERED_NAME.fullmatch(str(column.name)) for column in columns]
    stems = Counter(match[1] for match in matches if match).most_common(1)
    alike = [
        column
        for column, match in zip(columns, matches, strict=True)
        if match and match[1] == stems[0][0] and column.holds_numbers
    ]
    if len(alike) < max(FEWEST_SAME_UNIT_COLUMNS, 0.95 * len(columns)) or range_ratio(alike) > 5:
        return []
    return [str(column.name) for column in alike]


def range_ratio(columns: Sequence[Column]) -> float:
    """The widest column's range over the median range."""
    ranges = [np.ptp(column.cells[column.filled].astype(np.float64)) for column in columns]
    return float(max(ranges) / (np.median(ranges) or np.inf))


def doubt_about_numbers(column: Column, options: Options) -> str | None:
    """Point out numbers that may stand for missing cells or for categories."""
    name = str(column.name)
    distinct, counts = np.unique(column.cells[column.filled].astype(np.float64), return_counts=True)
    if len(distinct) < 3:
        return None
    for end, rest in () if options.verbatim else ((0, distinct[1:]), (-1, distinct[:-1])):
        value = float(distinct[end])
        is_far = np.abs(rest - value).min() > FAR * np.ptp(rest)
        is_only_negative = value < 0 <= rest[0] and rest[-1] > -5 * value
        is_heap = counts[end] >= FEWEST_IN_A_HEAP and value != 0 and len(rest) > FEW_LEVELS
        if (is_usual_code(value) and (is_far or is_only_negative)) or (is_heap and is_far):
            codes = [*options.missing_values, int(value) if value.is_integer() else value]
            return (
                f"{as_word(value)} in {name!r} is unlike its other values. If it marks a gap, pass "
                f"{options.flag('missing_values', codes)}."
            )
    if CATEGORY_NAME.fullmatch(words_of(name)) and len(distinct) <= 100 and are_whole(distinct):
        return (
            f"{name!r} is used as an amount. If its numbers are codes, pass "
            f"{options.flag('types', {name: 'nominal'})}."
        )
    return None
