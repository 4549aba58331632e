"""Times a GPU's workloads in Reel beside PyTorch, and checks that their results agree.

It prints ratios of time, peak memory, and shares of the card's limits. Those limits are the best
that either side reaches on a 512 MiB copy and on a bf16 product of size 8192. PyTorch has fused
optimizers, fused attention, channels last and cudnn.benchmark. Results must agree to 1e-4, or to
2e-2 in bf16, and the fall of a loss over four steps to 10%.
"""

import argparse
import os
import sys
from pathlib import Path

from gpu_cases import FULL, SMALL, Case, cases, peaks
from gpu_reports import Counts, Kernels, Methods
from gpu_sides import Failure, Side
from gpu_times import Times
from tables import Row, Table

HERE = Path(__file__).resolve().parent
Report = Times | Methods | Kernels | Counts


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench --device cuda", description=__doc__)
    known = [case.name for case in cases(FULL)]
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)}")
    parser.add_argument(
        "--show",
        choices=["times", "methods", "kernels", "counts"],
        default="times",
        help="times beside PyTorch (the default); each method beside the general one; the time of"
        " each op in a step; or launches and bytes moved, for which see ./dev counts",
    )
    parser.add_argument("--device", default="cuda", help="cuda (the default), cuda:N or cpu")
    parser.add_argument("--small", action="store_true", help="sizes for a CPU or the simulator")
    parser.add_argument("--alone", action="store_true", help="leave PyTorch out")
    parser.add_argument("--rounds", type=int, default=5, help="timings of each side (default 5)")
    parser.add_argument("--by-op", action="store_true", help="split the counts by op")
    parser.add_argument("--build", type=Path, required=True, help="build folder")
    # PyTorch has its own cuDNN and cuBLAS, which the bundle's folders would hide.
    parser.add_argument("--library-path", help="LD_LIBRARY_PATH for Reel's side alone")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in known:
            parser.error(f"no workload is named {name}; there are {', '.join(known)}")
    if arguments.rounds < 1:
        parser.error(f"--rounds is {arguments.rounds}; it must be at least 1")
    arguments.small |= arguments.show == "counts"
    return arguments


def reel_side(arguments: argparse.Namespace) -> Side:
    program = arguments.build / "bin" / f"bench_{'counts' if arguments.show == 'counts' else 'gpu'}"
    if not program.exists():
        sys.exit(f"There is no {program}; ./dev bench --device cuda and ./dev counts build it.")
    path = {"LD_LIBRARY_PATH": arguments.library_path} if arguments.library_path else {}
    return Side([str(program), f"--device={arguments.device}"], {**os.environ, **path})


def twins(device: str) -> list[Side]:
    twin = Side([sys.executable, "-B", str(HERE / "torch_side.py"), device])
    try:
        print(twin.ask("describe")[0][0])
    except Failure as failure:
        print(f"No PyTorch to compare with, so this shows Reel alone ({failure}).")
        return []
    return [twin]


def make_report(arguments: argparse.Namespace) -> Report:
    reel = reel_side(arguments)
    if arguments.show == "counts":
        return Counts(reel, arguments.by_op)
    print(reel.ask("describe")[0][0])
    if arguments.show != "times":
        return Methods(reel) if arguments.show == "methods" else Kernels(reel)
    sides = [reel] if arguments.alone else [reel, *twins(arguments.device)]
    return Times(sides, peaks(SMALL if arguments.small else FULL), arguments.rounds)


def chosen_cases(arguments: argparse.Namespace) -> list[Case]:
    every = cases(SMALL if arguments.small else FULL)
    if arguments.show == "methods":
        every = [case for case in every if case.is_op]
    if arguments.names:
        return [case for case in every if case.name in arguments.names]
    return [case for case in every if arguments.show != "kernels" or not case.is_op]


def main() -> int:
    arguments = parse_arguments()
    rows: list[Row] = []
    failures = []
    report = make_report(arguments)
    try:
        for case in chosen_cases(arguments):
            if sys.stderr.isatty():
                print(f"{case.name:24}", end="\r", file=sys.stderr, flush=True)
            try:
                rows += report.rows(case)
            except Failure as failure:
                failures.append(f"FAILED {case.name}: {failure}")
    finally:  # A run that is interrupted still shows what it has.
        table = Table(report.heading, rows)
        print(f"\n{table.text()}", *failures, sep="\n", flush=True)
    if isinstance(report, Times) and report.sides[1:] and not failures:
        print("Both sides agree on each workload's losses or results.")
    (arguments.build / f"{arguments.show}.md").write_text(table.markdown(), encoding="utf-8")
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"FAILED: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
