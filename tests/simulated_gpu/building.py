"""Compile the driver, and kernels for it, with g++. Results are kept under build/."""

import hashlib
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from simulated_gpu.flushing import flush_to_zero

FOLDER = Path(__file__).resolve().parent
BUILD = FOLDER.parents[1] / "build" / "simulated_gpu"

KERNEL_FLAGS = (
    "-std=c++17 -fPIC -mfma -mf16c -mpopcnt -fno-math-errno -fno-strict-aliasing"
    " -fno-exceptions -fno-asynchronous-unwind-tables -fno-threadsafe-statics -fcf-protection=none"
    # Otherwise the loader gives same-named shared arrays of different kernels one address.
    " -fvisibility=hidden -fno-gnu-unique"
)

SANITIZING_FLAGS = (
    "-fsanitize=thread,alignment,bounds,shift-exponent,signed-integer-overflow"
    ",integer-divide-by-zero -fno-sanitize-recover=all"
    " --param=tsan-distinguish-volatile=1 --param=tsan-instrument-func-entry-exit=0"
)
"""driver/sanitizing.cpp has the functions that these make a kernel call."""

SANITIZES_ALL = os.environ.get("SIMULATED_GPU_SANITIZE") == "1"

DYNAMIC_SHARED = re.compile(r"extern\s+__shared__\s+(?:__align__\(\w+\))?([^;]+?)(\w+)\[\];")


class CompileError(Exception):
    pass


def run(*command, given=None):
    result = subprocess.run(command, input=given, text=True, capture_output=True)
    if result.returncode:
        raise CompileError(result.stderr)
    return result.stdout


@cache
def text_of(*patterns):
    return [path.read_text() for pattern in patterns for path in sorted(FOLDER.glob(pattern))]


def fingerprint(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def kept(library, make):
    """Make a library, unless this or another process already has."""
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            unfinished = Path(scratch, library.name)
            make(unfinished)
            unfinished.replace(library)
    return library


@cache
def build_driver():
    """It has the real driver's name, so a program that looks for that finds it."""
    name, sources = "libcuda.so.1", sorted(FOLDER.glob("driver/*.cpp"))
    flags = f"-std=c++17 -O2 -shared -fPIC -fcf-protection=none -Wl,-soname,{name},-Bsymbolic"
    # As one unit, the standard headers are read once.
    unit = "".join(f'#include "{source}"\n' for source in sources)
    return kept(
        BUILD / fingerprint(text_of("driver/*", "include/kernel.h"), flags) / name,
        lambda unfinished: run("g++", *flags.split(), "-o", unfinished, "-xc++", "-", given=unit),
    )


def is_on(option, options, default):
    """NVRTC takes an option with one dash or two, and the last mention counts."""
    values = [each.split("=")[1] for each in options if each.lstrip("-").startswith(f"{option}=")]
    return values[-1] == "true" if values else default


def is_cupys(name, source):
    return name.startswith(("_", "cupy")) or bool(re.search('#include [<"]cupy/', source))


def flags_for(options, from_cupy):
    flags = KERNEL_FLAGS.split() + [each for each in options if each.startswith(("-D", "-I"))]
    if from_cupy:  # They are many and do little, so compiling takes longer than running.
        return [*flags, "-O0", "-w", "-fpermissive", "-DFROM_CUPY"]
    if SANITIZES_ALL or "-DSANITIZE" in options:
        flags += SANITIZING_FLAGS.split()
    if is_on("fmad", options, default=True):
        return [*flags, "-O1", "-ffp-contract=fast", "-fexpensive-optimizations"]
    return [*flags, "-O1", "-ffp-contract=off"]


def build_kernel(name, source, options, cupy_version):
    """A library that exports one kernel of a CUDA source, as kernel.h describes."""
    flags = flags_for(options, is_cupys(name, source))
    flushes = is_on("ftz", options, default=False)
    source = DYNAMIC_SHARED.sub(r"\1* const \2 = (\1*)dynamic_shared_memory;", source)
    source = f'#include "prelude.h"\n#line 1 "{name}"\n{source}\nEXPORT_KERNEL({name})\n'

    def make(unfinished):
        compiling = "g++", "-I", FOLDER / "include", *flags, "-S", "-o-", "-xc++", "-"
        assembly, code = run(*compiling, given=source), unfinished.with_suffix(".o")
        run("as", "-o", code, given=flush_to_zero(assembly, flushes))
        run("ld", "-shared", "-znoexecstack", "-o", unfinished, code, build_driver())

    tools = text_of("include/**/*.*", "flushing.py"), cupy_version
    return kept(BUILD / "kernels" / f"{fingerprint(source, flags, flushes, tools)}.so", make)
