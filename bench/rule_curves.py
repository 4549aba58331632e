"""Trains the lstm example under each optimizer, and plots its loss on held-out text."""

import argparse
import json
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from line_charts import GRID, Line, LinearAxis, text
from runs import Command, output_of
from tables import Row, Table, duration, verdict

ROOT = Path(__file__).resolve().parent.parent
STEPS = 1000
# The slowest comes first, so that the runs end together.
LINES = (
    Line("soap", "#8e44ad", "none"),
    Line("muon", "#d9480f", "none"),
    Line("adam", "#1f6feb", "none"),
    Line("adamw", "#111111", "2 3"),
    Line("adam8bit", "#0b3d91", "7 4"),
    Line("adam-bf16", "#12a5c4", "4 4"),
    Line("schedule-free", "#2b8a3e", "none"),
    Line("adafactor", "#c99700", "none"),
    Line("momentum", "#868e96", "none"),
)
# These save memory, and their final loss may be that much above Adam's.
LEAN_ADAMS, MOST_EXCESS = ("adam8bit", "adam-bf16"), 0.02
WIDTH, HEIGHT, LEFT, TOP, RIGHT, BOTTOM = 760, 440, 50, 44, 170, 44


@dataclass(frozen=True)
class Curve:
    line: Line
    lr: str
    losses: list[tuple[int, float]]  # After that many steps.
    step_seconds: float
    state_bytes: int

    @property
    def final_loss(self) -> float:
        return self.losses[-1][1]


def optimizer_bytes(checkpoint: Path) -> int:
    """Of the optimizer's tensors in that safetensors file."""
    with checkpoint.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    spans = (at["data_offsets"] for name, at in header.items() if name.startswith("optimizer."))
    return sum(end - start for start, end in spans)


def train(lstm: Command, line: Line) -> Curve:
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder) / "trained.safetensors"
        log = output_of([*lstm, "--optimizer", line.name, "--save", str(checkpoint)])
        state_bytes = optimizer_bytes(checkpoint)
    reports = re.findall(r"^step (\d+)/.* (\S+) steps/s  held out (\S+)$", log, re.MULTILINE)
    if not reports:
        sys.exit("the text is too short to hold any of it out")
    print(f"{line.name} is done.", file=sys.stderr, flush=True)
    return Curve(
        line,
        lr=re.findall(r"^optimizer .* lr (\S+)$", log, re.MULTILINE)[0],
        losses=[(int(step), float(loss)) for step, _, loss in reports],
        step_seconds=1 / statistics.median(float(rate) for _, rate, _ in reports),
        state_bytes=state_bytes,
    )


def table_of(curves: Sequence[Curve], excess: dict[str, float]) -> Table:
    def row(curve: Curve) -> Row:
        name = curve.line.name
        return (
            name,
            curve.lr,
            f"{curve.final_loss:.4f}",
            f"{excess[name]:+.1%}",
            verdict(excess[name] <= MOST_EXCESS) if name in LEAN_ADAMS else "-",
            duration(curve.step_seconds),
            f"{curve.state_bytes:,}",
        )

    losses = "Held-out loss", "Over Adam's", f"At most {MOST_EXCESS:+.0%}"
    heading = "Optimizer", "Rate", *losses, "A step on 1 thread", "Bytes of state"
    return Table(heading, [*map(row, curves)])


def axes(x: LinearAxis, y: LinearAxis) -> Iterator[str]:
    for value in y.ticks():
        yield GRID.through([(x.start, y.place(value)), (x.end, y.place(value))])
        yield text(x.start - 6, y.place(value) + 4, f"{value:g}", "end")
    for value in x.ticks():
        yield text(x.place(value), y.start + 16, f"{value:g}", "middle")
    yield text((x.start + x.end) / 2, y.start + 34, "steps", "middle")


def plot(curves: Sequence[Curve]) -> str:
    """The legend lists the curves as they end, from the top."""
    points = [point for curve in curves for point in curve.losses]
    x = LinearAxis([0, *(step for step, _ in points)], LEFT, WIDTH - RIGHT)
    y = LinearAxis([loss for _, loss in points], HEIGHT - BOTTOM, TOP)
    heading = "The lstm example's loss on held-out text, in nats a byte"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
        f' height="{HEIGHT}" font-family="sans-serif" font-size="11" stroke-width="1.4">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        f'<g font-size="15">{text(LEFT, 24, heading)}</g>',
        *axes(x, y),
    ]
    for index, curve in enumerate(reversed(curves)):
        left, top = x.end + 12, y.start - 18 * (len(curves) - index)
        parts += [
            curve.line.through([(x.place(step), y.place(loss)) for step, loss in curve.losses]),
            curve.line.through([(left, top), (left + 26, top)]),
            text(left + 32, top + 4, curve.line.name),
            text(WIDTH - 8, top + 4, f"{curve.final_loss:.3f}", "end"),
        ]
    return "\n".join([*parts, "</svg>\n"])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev compare-rules",
        description=__doc__,
        epilog="Other flags, such as --text, --hidden and --seed, go to ./dev lstm.",
    )
    parser.add_argument(
        "--program", type=Path, default=ROOT / "build/release/bin/lstm", help="lstm"
    )
    parser.add_argument("--steps", type=int, default=STEPS, help=f"of each run (default {STEPS})")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="runs at a time")
    parser.add_argument("--svg", type=Path, help="the plot; docs/optimizers.svg for the usual run")
    arguments, for_lstm = parser.parse_known_args()
    arguments.for_lstm = for_lstm
    is_usual = arguments.steps == STEPS and not for_lstm
    arguments.svg = arguments.svg or (ROOT / "docs" if is_usual else Path()) / "optimizers.svg"
    if arguments.jobs < 1:
        parser.error(f"--jobs is {arguments.jobs}; it must be at least 1")
    if arguments.svg.is_dir() or not os.access(arguments.svg.parent, os.W_OK):
        parser.error(f"cannot write '{arguments.svg}'")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    flags = ["--steps", str(arguments.steps), "--threads", "1", "--generate", "0"]
    lstm = [str(arguments.program.resolve()), *flags, *arguments.for_lstm]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        curves = sorted(pool.map(lambda line: train(lstm, line), LINES), key=lambda c: c.final_loss)
    final = {curve.line.name: curve.final_loss for curve in curves}
    excess = {name: loss / final["adam"] - 1 for name, loss in final.items()}
    print(f"\n{table_of(curves, excess).text()}")
    arguments.svg.write_text(plot(curves), encoding="utf-8")
    print(f"The plot is in {arguments.svg}.")
    if behind := [name for name in LEAN_ADAMS if excess[name] > MOST_EXCESS]:
        sys.exit(f"More than {MOST_EXCESS:.0%} above Adam's loss: {', '.join(behind)}.")


if __name__ == "__main__":
    main()
