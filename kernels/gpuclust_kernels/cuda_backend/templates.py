"""Fill in a kernel template with types, sizes and formulas."""

import re
from pathlib import Path
from typing import NamedTuple

from gpuclust_kernels.cuda_backend.translating import constants, tie_code
from gpuclust_kernels.hierarchy.merges import GONE

FOLDER = Path(__file__).with_name("cuda")

THREADS = 256
"""In every block."""

WARP = 32

OPTIONS = ("--fmad=false",)
"""Programs say where to fuse, so that a pair rounds alike in every kernel."""

WORDS = {
    1: "unsigned char",
    2: "unsigned short",
    4: "unsigned int",
    8: "unsigned long long",
    16: "struct { int64 halves[2]; }",
}


class TileShape(NamedTuple):
    """A block's threads stand `across` side by side, and each holds `height` x `span` pairs."""

    across: int
    span: int

    @property
    def height(self) -> int:
        """The totals of more queries would leave registers for only one block."""
        return min(self.span, 4)

    @property
    def queries(self) -> int:
        return THREADS // self.across * self.height

    @property
    def targets(self) -> int:
        return self.across * self.span

    @property
    def code(self) -> str:
        return constants(ACROSS=self.across, HEIGHT=self.height, SPAN=self.span)


SQUARE_TILE = TileShape(across=16, span=4)
LARGE_TILE = TileShape(across=16, span=8)
ONE_QUERY_TILE = TileShape(across=THREADS, span=1)


class Kernel(NamedTuple):
    """The template `cuda/{name}.cu`, for cells of `itemsize` bytes, with the code it needs."""

    name: str
    itemsize: int
    code: str = ""

    def source(self) -> str:
        """common.cuh, the generated code and the template, in that order.

        Headers are pasted in, as CuPy's disk cache would not notice an edit to one.
        """
        text = (
            '#include "common.cuh"\n'
            f"using real = {'double' if self.itemsize == 8 else 'float'};\n"
            f"using word = {WORDS[self.itemsize]};\n"
            + constants(THREADS=THREADS, GONE=GONE)
            + tie_code()
            + self.code
            + (FOLDER / f"{self.name}.cu").read_text()
        )
        return re.sub(r'#include "(.+)"', lambda match: (FOLDER / match[1]).read_text(), text)


def groups_of(count: int, size: int) -> int:
    return -(-count // size)
