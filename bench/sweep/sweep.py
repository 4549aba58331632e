"""Times single ops, forward and backward, at many sizes, in Reel and in libtorch."""

import argparse
import math
import re
import signal
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from cases import CASES, TOPICS

THREADS = (2, 1)
FLOOR = 0.9
TOLERANCE, BF16_TOLERANCE = 1e-4, 2e-2
# The sides draw different numbers. A case with random=1 draws enough of them that this is over five
# standard deviations of the difference between its norms.
RANDOM_TOLERANCE = 3e-2
SECONDS = 0.015
ROOT = Path(__file__).resolve().parents[2]
INPUT = re.compile(r" [\dx]+[a-z]*")
HAS_ANOTHER_LAYOUT = re.compile(r"\dt|\d+x\d+x\d+x\d+")


class Side:
    """A program that is stopped between requests, since its idle threads would spin."""

    def __init__(self, program: Path) -> None:
        self.process = subprocess.Popen(
            program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self, request: str) -> list[float]:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        print(request, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{self.process.args!s} failed on: {request}")
        self.process.send_signal(signal.SIGSTOP)
        return [float(word) for word in answer.split()]


@dataclass(frozen=True)
class Timing:
    """Each side's fastest round, in seconds: in the layout as given, and in its own choice."""

    reel: list[float]
    libtorch: list[float]

    @property
    def ratio(self) -> float:
        return min(self.libtorch) / min(self.reel)

    @property
    def ratio_as_given(self) -> float:
        return self.libtorch[0] / self.reel[0]


def measure(case: str, sides: list[Side], rounds: int) -> dict[int, Timing]:
    """The sides are Reel and libtorch, and both again in the layouts that they would choose."""
    forms = [case, case]
    if HAS_ANOTHER_LAYOUT.search(case):
        forms += 2 * [INPUT.sub(r"\g<0>l", case)]
    ours, *others = (side.ask(f"make {form}") for side, form in zip(sides, forms, strict=False))
    tolerance = BF16_TOLERANCE if "bf16" in case else TOLERANCE
    if "random=1" in case:
        tolerance = RANDOM_TOLERANCE
    for results in others:
        if not all(
            math.isclose(*pair, rel_tol=tolerance) for pair in zip(ours, results, strict=True)
        ):
            sys.exit(f"{case}: the norms are {ours} in Reel and {results} on another side")
    times: dict[int, list[list[float]]] = {threads: [] for threads in THREADS}
    for _ in range(rounds):
        for threads, runs in times.items():
            runs.append([side.ask(f"time {threads} {SECONDS}")[0] for side in sides[: len(forms)]])
    best = {threads: list(map(min, zip(*runs, strict=True))) for threads, runs in times.items()}
    return {threads: Timing(each[0::2], each[1::2]) for threads, each in best.items()}


def summarize(timings: dict[str, dict[int, Timing]]) -> None:
    for threads in THREADS:
        ratios = {case: timing[threads].ratio for case, timing in timings.items()}
        same = [each[threads].ratio_as_given for each in timings.values()]
        print(
            f"\nThreads {threads}: {len(ratios)} cases, geometric mean"
            f" {statistics.geometric_mean(ratios.values()):.2f}x, least {min(ratios.values()):.2f}x"
            f" ({min(same):.2f}x with both in the layout as given)"
        )
        for case, ratio in ratios.items():
            if ratio < FLOOR:
                print(f"  below {FLOOR}x: {ratio:.2f}x  {case}")
    for case, timing in timings.items():
        if (slowdown := min(timing[2].reel) / min(timing[1].reel)) > 1.05:
            print(f"  2 threads take {slowdown:.2f} times as long as 1: {case}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev sweep", description=__doc__)
    parser.add_argument(
        "pattern",
        nargs="?",
        default="",
        help=f"only cases with this expression, or those of a topic: {', '.join(TOPICS)}",
    )
    parser.add_argument("--rounds", type=int, default=5, help="runs of each side (default 5)")
    parser.add_argument("--build", type=Path, default=ROOT / "build/release", help="build folder")
    arguments = parser.parse_args()
    cases = TOPICS.get(arguments.pattern) or [
        case for case in CASES if re.search(arguments.pattern, case)
    ]
    if not cases:
        parser.error(f"no case matches {arguments.pattern}; they are in bench/sweep/cases.py")
    if arguments.rounds < 1:
        parser.error(f"--rounds is {arguments.rounds}; it must be at least 1")
    programs = [arguments.build / f"bin/sweep_{name}" for name in 2 * ("reel", "libtorch")]
    if not programs[1].exists():
        sys.exit("There is no libtorch to compare with; see docs/performance.md.")

    sides = [Side(program) for program in programs]
    timings = {}
    print("Reel's time in us, and libtorch's over it, on 2 threads and on 1:")
    try:
        for case in cases:
            timings[case] = measure(case, sides, arguments.rounds)
            both = timings[case].values()
            cells = (f"{min(one.reel) * 1e6:9.1f} {one.ratio:6.2f}x" for one in both)
            print(*cells, "", case, flush=True)
    finally:
        for side in sides:
            side.process.kill()
    summarize(timings)


if __name__ == "__main__":
    main()
