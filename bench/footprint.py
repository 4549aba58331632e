"""What Reel costs a program: time to compile and start, memory, size, and overhead in a step."""

import json
import os
import platform
import re
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from runs import Command, output_of
from tables import Row, Table, digits, duration, verdict

QUICKSTART = Path(__file__).resolve().parent.parent / "examples/quickstart.cpp"
COMPILER = os.environ.get("CXX", "c++").split()
WARM_STEPS = 200
MOST_INSTRUCTIONS = 1600


def median_seconds(command: Command, runs: int) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        output_of(command)
        return time.perf_counter() - start

    return statistics.median(seconds() for _ in range(runs))


def time_row(name: str, seconds: float, most: float) -> Row:
    return name, duration(seconds), duration(most), verdict(seconds <= most)


def size_row(name: str, size: int, most_mb: int) -> Row:
    return name, f"{digits(size / 1e6)} MB", f"{most_mb} MB", verdict(size <= most_mb * 1e6)


def unmeasured_row(name: str, need: str) -> Row:
    return name, f"not measured: needs {need}", "-", "-"


def compile_row(build: Path) -> Row:
    flags = ["-std=c++20", "-O2", f"-I{build / 'include'}", "-c", "-o", os.devnull]
    command = ["env", "CCACHE_DISABLE=1", *COMPILER, *flags, str(QUICKSTART)]
    return time_row("compile examples/quickstart.cpp, -O2", median_seconds(command, 3), most=2.5)


def start_up_rows(build: Path) -> Iterator[Row]:
    command = [str(build / "bin/bench_start_up")]
    yield time_row("start, take one small step and exit", median_seconds(command, 21), most=0.02)
    name = "resident memory after that step"
    if kib := re.search(r"VmRSS:\s*(\d+)", output_of(command)):
        yield size_row(name, int(kib[1]) * 1024, most_mb=20)
    else:
        yield unmeasured_row(name, "/proc")


def library_row(build: Path) -> Row:
    """All of the archive as one shared library, with what it calls in others left undefined."""
    name = "CPU library, stripped, without BLAS"
    if platform.system() == "Darwin":
        return unmeasured_row(name, "GNU ld")
    whole = ["-Wl,--whole-archive", str(build / "libreel.a"), "-Wl,--no-whole-archive"]
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        output_of([*COMPILER, "-shared", "-s", *whole, "-o", library.name])
        size = os.path.getsize(library.name)
    return size_row(name, size, most_mb=15)


def allocation_row(warm_steps: Path, workload: str, threads: int) -> Row:
    name = f"malloc calls in {WARM_STEPS} warm steps of {workload}, threads: {threads}"
    if not warm_steps.exists():
        return unmeasured_row(name, "glibc")
    report = json.loads(output_of([str(warm_steps), workload, str(threads), str(WARM_STEPS)]))
    return name, str(report["allocations"]), "0", verdict(report["allocations"] == 0)


def instruction_row(warm_steps: Path) -> Row:
    """Start-up and warm-up cancel out between a run with steps and one without."""
    name = "instructions for an op of chain, forward and backward"
    if not shutil.which("valgrind") or not warm_steps.exists():
        return unmeasured_row(name, "valgrind and glibc")

    def instructions_per_op_in(steps: int) -> float:
        with tempfile.NamedTemporaryFile() as profile:
            callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile.name}"]
            report = json.loads(output_of([*callgrind, str(warm_steps), "chain", "1", str(steps)]))
            (total,) = re.findall(r"^totals: (\d+)", Path(profile.name).read_text(), re.MULTILINE)
        return int(total) / int(report["ops_in_chain"])

    count = (instructions_per_op_in(WARM_STEPS) - instructions_per_op_in(0)) / WARM_STEPS
    return name, f"{count:.0f}", str(MOST_INSTRUCTIONS), verdict(count <= MOST_INSTRUCTIONS)


def footprint_table(build: Path) -> Table:
    warm_steps = build / "bin/bench_warm_steps"
    rows = [
        compile_row(build),
        *start_up_rows(build),
        library_row(build),
        *(allocation_row(warm_steps, name, count) for name in ("mlp", "lstm") for count in (2, 1)),
        instruction_row(warm_steps),
    ]
    return Table(("Footprint", "Reel", "At most", "Met"), rows)
