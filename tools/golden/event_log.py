"""Writes, with TensorBoard's own classes, the events that Reel's log must match.

Given the program built from event_log_run.cpp, it also has TensorBoard read what that one logs:
while it runs, after it is killed, and after it has resumed.
"""

import io
import math
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from golden_file import GOLDEN
from PIL import Image
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_ndarray

ODD_TAG = '<b>é"\n/x'


def histogram(values: Sequence[float]) -> dict[str, Any]:
    low, high = min(values), max(values)
    counts, edges = np.histogram(values, 64) if low < high else ([len(values)], [low, high])
    fields = {"min": low, "max": high, "num": len(values), "sum": sum(values)}
    squares = math.sqrt(sum(value**2 for value in values)) ** 2
    return {
        "histo": HistogramProto(
            **fields, sum_squares=squares, bucket_limit=edges[1:], bucket=counts
        )
    }


def write_events() -> None:
    entries: list[tuple[str, int, dict[str, Any]]] = [
        ("loss", 0, {"simple_value": 0.1}),
        ("loss", 1 << 40, {"simple_value": -math.inf}),
        ("loss", 7, {"simple_value": 3}),
        (ODD_TAG, -1, {"simple_value": 1e-3}),
        ("spread", 1, histogram([-3, -1, 0, 0.25, 0.25, 1, 5, 1.5])),
        ("same", 1, histogram([2, 2, 2, 2])),
        ("sparse", 1, histogram([0, 3, 0, 0, 0, -4, 0, 0])),
        ("broken", 1, histogram([0, 8])),
        ("broken/non_finite", 1, {"simple_value": 2}),
    ]
    events = [Event(wall_time=1.5, file_version="brain.Event:1")]
    last_steps: dict[str, int] = {}
    for tag, step, value in entries:
        if step <= last_steps.get(tag, step):
            events.append(Event(wall_time=1.5, step=step + 1, summary=Summary()))
        last_steps[tag] = step
        summary = Summary(value=[Summary.Value(tag=tag, **value)])
        events.append(Event(wall_time=1.5, step=step, summary=summary))
    with (GOLDEN / "events.bin").open("wb") as file:
        for event in events:
            RecordWriter(file).write(event.SerializeToString())


def require(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        sys.exit(f"{what}: TensorBoard has {actual}, and not {expected}")


def check_folder(
    folder: str, server: plugin_event_accumulator.EventAccumulator, runs: Sequence[int]
) -> None:
    """`runs` tells, for each step, which run's entry should show."""
    server.Reload()
    scripts = event_accumulator.EventAccumulator(folder, {"histograms": 0, "images": 0}).Reload()
    expected = [(step, 100.0 * run + step) for step, run in enumerate(runs)]
    for tag in "loss", ODD_TAG, "gradient_max_abs/w":
        shown = [(e.step, make_ndarray(e.tensor_proto).item()) for e in server.Tensors(tag)]
        require(tag, shown, expected)
        require(tag, [(e.step, e.value) for e in scripts.Scalars(tag)], expected)
    counts = np.histogram(np.arange(1000) ** 2, 64)[0].tolist()
    shown = [make_ndarray(e.tensor_proto)[:, 2].tolist() for e in server.Tensors("squares")]
    require("the histograms", shown, [counts] * len(runs))
    for mode in "L", "RGB", "RGBA":
        require(mode, [e.step for e in server.Tensors(mode)], list(range(len(runs))))
        image = Image.open(io.BytesIO(scripts.Images(mode)[-1].encoded_image_string))
        pixels = np.arange(len(mode) * 35).reshape(-1, 5, 7).transpose(1, 2, 0).squeeze()
        require(mode, (image.mode, np.asarray(image).tolist()), (mode, pixels.tolist()))


def check_program(program: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        server = plugin_event_accumulator.EventAccumulator(folder, {"tensors": 0})
        shown: list[int] = []
        for run, (first, end) in enumerate([(0, 8), (5, 7), (6, 10)], 1):
            shown = shown[:first] + [run] * (end - first)
            command = [program, folder, str(run), str(first), str(end)]
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
                assert child.stdout is not None
                child.stdout.readline()
                check_folder(folder, server, shown)
                child.kill()
            check_folder(folder, server, shown)
    print("TensorBoard reads the log while it runs, after a kill and after a resume")


if __name__ == "__main__":
    write_events()
    for path in sys.argv[1:]:
        check_program(path)
