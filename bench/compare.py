"""Times Reel beside libtorch, measures its footprint, and holds each figure against its target."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from comparison import NEED_BF16, PEAKS, TARGETS, cost_table, second_thread_table, workload_table
from footprint import footprint_table
from fused_formulas import fused_table
from growth import growth_table
from own_targets import own_table, own_targets
from ratio_chart import HEADLINES, ratio_chart
from runs import Command, measure, output_of, require_same_results, results_of, run
from tables import Table
from updates import UPDATE_TARGETS, updates_table

OWN, FUSED, FOOTPRINT = SECTIONS = "own", "fused", "footprint"
ON_REQUEST = ("sparse_step_10x",)  # It takes 5 GB of memory.
THREADS = (2, 1)
# The Python peers: for each module, what to install from PyPI.
PACKAGES = {"jax": ["jax"], "fbgemm_gpu": ["fbgemm-gpu-cpu==1.8.*", "torch==2.13.*"]}
TOLERANCE, BF16_TOLERANCE = 1e-4, 1e-2
ROOT = Path(__file__).resolve().parent.parent


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    known = (*TARGETS, *UPDATE_TARGETS, *SECTIONS, *ON_REQUEST)
    names = ", ".join(known)
    parser.add_argument("names", nargs="*", help=f"any of {names}; by default all but the last")
    parser.add_argument("--rounds", type=int, default=11, help="runs of each side (default 11)")
    parser.add_argument("--build", type=Path, default=ROOT / "build/release", help="build folder")
    parser.add_argument("--alone", action="store_true", help="leave the other libraries out")
    parser.add_argument(
        "--against",
        metavar="COMMIT",
        help="time that commit of Reel in libtorch's place, to show what later changes cost",
    )
    parser.add_argument("--earlier", type=Path, help=argparse.SUPPRESS)  # ./dev's build of it.
    parser.add_argument(
        "--device", choices=["cpu"], help="see also ./dev bench --device cuda --help"
    )
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in known:
            parser.error(f"no workload is named {name}; there are {names}")
    if arguments.rounds < 1:
        parser.error(f"--rounds is {arguments.rounds}; it must be at least 1")
    return arguments


def find_peer(arguments: argparse.Namespace) -> Command | None:
    libtorch = arguments.build / "bin/bench_libtorch"
    if arguments.alone or not libtorch.exists():
        print("No libtorch to compare with, so this shows Reel alone; see docs/performance.md.")
        return None
    return [str(libtorch)]


def python_with(module: str, arguments: argparse.Namespace) -> Command | None:
    """A command that runs a script with that module, which is installed if $PYTHON lacks it."""
    if arguments.alone:
        return None
    python = os.environ.get("PYTHON") or sys.executable
    probe = subprocess.run([python, "-c", f"import {module}"], capture_output=True, check=False)
    if probe.returncode == 0:
        return [python, "-B"]
    folder = arguments.build / module
    if not (folder / module).is_dir():
        print(f"Installing {' and '.join(PACKAGES[module])} in {folder}.")
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(folder)]
        if subprocess.run([*install, *PACKAGES[module]], check=False).returncode != 0:
            return None
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-B"]


def save(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8")
    print(f"Wrote {path}.")


def compare(
    reel: Command, workloads: Sequence[str], arguments: argparse.Namespace
) -> Iterator[Table]:
    peer = find_peer(arguments)
    programs = [reel, peer] if peer else [reel]
    if peer:
        for workload in workloads:
            tolerance = BF16_TOLERANCE if workload.endswith("bf16") else TOLERANCE
            ours, theirs = results_of(reel, workload), results_of(peer, workload)
            require_same_results(ours, theirs, workload, tolerance)
        print(f"Both sides agree to {TOLERANCE:g}, and in bf16 to {BF16_TOLERANCE:g}.")
    print(" | ".join(run(program, "^check/chain/").library for program in programs))

    timings = measure(programs, (*workloads, *PEAKS), THREADS, arguments.rounds)
    yield workload_table(timings, workloads, THREADS, has_peer=peer is not None)
    yield second_thread_table(timings, workloads)
    if peer and HEADLINES.keys() <= set(workloads):
        save(arguments.build / "performance.svg", ratio_chart(timings))


def usual_names(arguments: argparse.Namespace, has_bf16: bool) -> list[str]:
    if arguments.earlier:
        listed = output_of([str(arguments.earlier), "--benchmark_list_tests"])
        return [name for name in (*TARGETS, *UPDATE_TARGETS) if f"check/{name}/" in listed]
    names = (*TARGETS, *UPDATE_TARGETS, *SECTIONS)
    return [name for name in names if has_bf16 or name not in NEED_BF16]


def measured_tables(arguments: argparse.Namespace) -> Iterator[Table]:
    reel = [str(arguments.build / "bin/bench_reel")]
    has_bf16 = "bf16" in run(reel, "^check/chain/").library
    names = arguments.names or usual_names(arguments, has_bf16)
    workloads = [name for name in names if name not in SECTIONS]
    if not arguments.earlier:
        if twinned := [name for name in workloads if name not in UPDATE_TARGETS]:
            yield from compare(reel, twinned, arguments)
        if updates := [name for name in workloads if name in UPDATE_TARGETS]:
            python = python_with("fbgemm_gpu", arguments)
            yield updates_table(reel, python, updates, arguments.rounds)
    elif workloads:
        programs = [reel, [str(arguments.earlier)]]
        yield cost_table(measure(programs, workloads, THREADS, arguments.rounds))
    if OWN in names:
        yield own_table(reel, own_targets(has_bf16), arguments.rounds)
    if FUSED in names:
        yield fused_table(reel, python_with("jax", arguments), arguments.rounds)
    if FOOTPRINT in names:
        yield footprint_table(arguments.build)
        yield growth_table(reel, arguments.rounds)


def main() -> None:
    arguments = parse_arguments()
    markdown = []
    for table in measured_tables(arguments):
        print(f"\n{table.text()}", flush=True)
        markdown.append(table.markdown())
    save(arguments.build / "performance.md", "\n".join(markdown))


if __name__ == "__main__":
    main()
