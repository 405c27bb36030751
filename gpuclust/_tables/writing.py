"""Write a table back as it was typed, with one more column."""

import os
import re
import shutil
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from gpuclust._tables.reading import Table

LABEL_NAME = re.compile(r"cluster(_\d+)?", re.IGNORECASE)


def label_name(table: Table) -> str:
    """Name the new column cluster, or cluster_2 and so on if that is taken."""
    taken = {name.lower() for name in table.names}
    names = ("cluster" if number == 1 else f"cluster_{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def require_writable(output: Path, source: Path) -> None:
    """Refuse a destination before any work is done for it."""
    if output.exists() and output.samefile(source):
        raise ValueError(f"{output} is the input file. Give -o another name.")
    if output.exists() and not output.is_file():
        raise ValueError(f"{output} is not a regular file. Give -o a file name.")
    folder = output.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"The folder {folder} does not exist. Create it, or give -o another name.")
    if not os.access(folder, os.W_OK) or (output.exists() and not os.access(output, os.W_OK)):
        raise ValueError(f"There is no permission to write {output}. Give -o another name.")


def write_labelled(table: Table, labels: Iterable[str], output: Path) -> None:
    """Add a cell to the end of each row's own text, so that nothing else can change."""
    additions = list(zip(table.rows, labels, strict=True))
    if table.header:
        additions.append((table.header, label_name(table)))
    lines, width = table.lines.copy(), max(len(record.cells) for record, _ in additions)
    for (line, cells), label in additions:
        text = lines[line - 1].rstrip("\r\n")
        ending = lines[line - 1].removeprefix(text)
        lines[line - 1] = text + table.delimiter * (width - len(cells) + 1) + label + ending
    write_atomically(output.resolve(), "".join(lines).encode(table.encoding))


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f".gpuclust-{os.urandom(6).hex()}.tmp")
    try:
        draft.touch(exist_ok=False)
        if path.exists():
            shutil.copymode(path, draft)
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
