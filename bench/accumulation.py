"""Measures how fast gradients are summed, in each combination of the choices, and plots it."""

import argparse
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path

from line_charts import Chart, Line, grid_of_charts

ROOT = Path(__file__).resolve().parent.parent
FORMS = ("dense", "sparse", "mixed")
IDS = ("uniform", "zipf", "equal")
COLOURS = {"eager": "#1f6feb", "sorted": "#d9480f"}
DASHES = {"alone": "none", "pass": "6 3", "hooks": "2 3"}
FLOAT_BYTES = 4


@dataclass(frozen=True)
class Case:
    """One line of accumulation.cpp's input."""

    form: str
    ids: str
    contributions: int
    elements: int
    width: int
    height: int
    accumulator: str
    place: str
    threads: int

    @property
    def bytes(self) -> int:
        return self.contributions * self.elements * FLOAT_BYTES

    @property
    def kind(self) -> str:
        return self.form if self.form == "dense" else f"{self.form}, {self.ids} ids"

    @property
    def sparse_rows(self) -> int:
        parts = {"dense": 0, "sparse": self.contributions, "mixed": self.contributions // 2}
        return parts[self.form] * self.elements // self.width


@dataclass(frozen=True)
class Result:
    case: Case
    seconds: float
    peak_bytes: float
    share_of_copy: float  # On a GPU: of all the bytes that the sum reads and writes.

    @property
    def gigabytes_per_second(self) -> float:
        return self.case.bytes / self.seconds / 1e9


@dataclass(frozen=True)
class Machine:
    gpu: str  # The card's name; empty on the CPU.
    bandwidth: float  # In GB/s: of the CPU's memory stream, or of a copy on the GPU.


def cases_of(chosen: argparse.Namespace) -> Iterator[Case]:
    for form in chosen.forms:
        for ids, count, size, accumulator, place in itertools.product(
            ["-"] if form == "dense" else chosen.ids,
            chosen.contributions,
            sorted(chosen.elements),
            chosen.accumulators,
            chosen.places,
        ):
            width = 1 if form == "dense" else min(chosen.width, size)
            rows = size // width
            height = chosen.height if form == "sparse" else rows
            yield Case(
                form, ids, count, rows * width, width, height, accumulator, place, chosen.threads
            )


def measure(
    program: Path, device: str, cases: list[Case], seconds: float
) -> tuple[list[Result], Machine]:
    done = subprocess.run(
        [
            program,
            f"--device={device}",
            "--benchmark_format=json",
            f"--benchmark_min_time={seconds}",
        ],
        input="".join(" ".join(map(str, astuple(case))) + "\n" for case in cases),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        sys.exit(f"{program} failed with status {done.returncode}:\n{done.stderr}")
    report = json.loads(done.stdout)
    rows = report["benchmarks"]
    results = [
        Result(case, row["real_time"] * 1e-9, row["peak_bytes"], row.get("share_%", 0) / 100)
        for case, row in zip(cases, rows, strict=False)
    ]
    if gpu := report["context"].get("gpu"):
        return results, Machine(gpu, rows[0]["copy_GB/s"])
    streams = [row for row in rows[len(cases) :] if row["run_type"] == "iteration"]
    return results, Machine("", max(row["bytes"] / row["real_time"] for row in streams))


def print_table(results: list[Result], machine: Machine) -> None:
    row = "{:<20} {:>5} {:>9} {:<7} {:<6} {:>11} {:>7} {:>9} {:>8} {:>9}".format
    print(
        row(
            "",
            "parts",
            "elements",
            "sum",
            "place",
            "time us",
            "GB/s",
            "of copy" if machine.gpu else "of stream",
            "Mrows/s",
            "peak MiB",
        )
    )
    for result in results:
        case, rate = result.case, result.gigabytes_per_second
        rows = f"{case.sparse_rows / result.seconds / 1e6:.1f}" if case.sparse_rows else "-"
        time, peak = f"{result.seconds * 1e6:.2f}", f"{result.peak_bytes / 2**20:.1f}"
        setting = (case.kind, case.contributions, case.elements, case.accumulator, case.place)
        share = result.share_of_copy if machine.gpu else rate / machine.bandwidth
        print(row(*setting, time, f"{rate:.1f}", f"{share:.0%}", rows, peak))
    if machine.gpu:
        print(f"\nOn {machine.gpu}, a large copy reads and writes {machine.bandwidth:.1f} GB/s.")
        print("GB/s counts each contribution once; a dense sum's share counts all that it moves.")
    else:
        print(
            f"\nThe stream, a += b on 128 MiB arrays, moves at best {machine.bandwidth:.1f} GB/s."
        )


def plot(results: list[Result], machine: Machine) -> str:
    rows: dict[str, dict[int, Chart]] = {}
    for result in results:
        case = result.case
        title = f"{case.kind}: {case.contributions} contributions"
        chart = rows.setdefault(case.kind, {}).setdefault(case.contributions, Chart(title))
        line = Line(
            f"{case.accumulator}, {case.place}", COLOURS[case.accumulator], DASHES[case.place]
        )
        chart.lines.setdefault(line, []).append((case.elements, result.gigabytes_per_second))
    level = f"copy on {machine.gpu}" if machine.gpu else "memory stream"
    return grid_of_charts(
        [list(row.values()) for row in rows.values()],
        heading="GB/s of contributions summed, by the elements in each",
        level=machine.bandwidth,
        level_name=f"{level}, {machine.bandwidth:.0f} GB/s",
    )


def positive(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 1 to {2**31 - 1}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    early = argparse.ArgumentParser(prog="./dev accumulate", add_help=False)
    early.add_argument(
        "--device", default="cpu", help="cpu, cuda or cuda:N; a GPU has other defaults"
    )
    is_on_gpu = early.parse_known_args()[0].device != "cpu"
    # A GPU's sizes reach far beyond its cache.
    powers, most_mib = (range(14, 27, 4), 4096) if is_on_gpu else (range(4, 25, 4), 1024)
    svg = Path("accumulation-cuda.svg" if is_on_gpu else "accumulation.svg")
    parser = argparse.ArgumentParser(
        parents=[early],
        prog="./dev accumulate",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )

    def choose(flag: str, choices: tuple[str, ...], meaning: str) -> None:
        parser.add_argument(flag, nargs="+", choices=choices, default=choices, help=meaning)

    def number(flag: str, default: int | list[int], meaning: str) -> None:
        count = "+" if isinstance(default, list) else None
        parser.add_argument(
            flag, nargs=count, type=positive, default=default, metavar="N", help=meaning
        )

    choose("--forms", FORMS, "mixed alternates dense and sparse contributions")
    choose("--ids", IDS, "of the sparse rows")
    choose("--accumulators", tuple(COLOURS), "what sums them")
    choose("--places", tuple(DASHES), "alone, in a pass, or in one with a hook and a reduce hook")
    number("--contributions", [2, 16, 256], "in one sum")
    number("--elements", [2**power for power in powers], "in each contribution")
    number("--width", 64, "of a sparse row")
    number("--height", 1_000_000, "of the table, where all contributions are sparse")
    number("--threads", min(1024, os.cpu_count() or 1), "for Reel's kernels")
    number("--milliseconds", 30, "the least time for which each case runs")
    number("--most-mib", most_mib, "cases whose contributions are larger together are left out")
    parser.add_argument("--svg", type=Path, default=svg, help="the plot")
    parser.add_argument("--build", type=Path, default=ROOT / "build/release", help="build folder")
    return parser.parse_args()


def main() -> None:
    chosen = parse_arguments()
    if chosen.svg.is_dir() or not os.access(chosen.svg.parent, os.W_OK):
        sys.exit(f"cannot write '{chosen.svg}'")
    if chosen.device != "cpu" and chosen.svg.resolve() == ROOT / "docs/accumulation.svg":
        sys.exit(f"'{chosen.svg}' is the CPU's plot; give --svg another file")
    wanted = list(cases_of(chosen))
    cases = [case for case in wanted if case.bytes <= chosen.most_mib * 2**20]
    print(f"Running {len(cases)} cases; {len(wanted) - len(cases)} exceed --most-mib.", flush=True)
    if not cases:
        sys.exit(1)
    program = chosen.build / "bin/bench_accumulation"
    results, machine = measure(program, chosen.device, cases, chosen.milliseconds / 1000)
    print_table(results, machine)
    chosen.svg.write_text(plot(results, machine), encoding="utf-8")
    print(f"The plot is in {chosen.svg}.")


if __name__ == "__main__":
    main()
