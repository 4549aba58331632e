"""The headline ratios to libtorch, as bars on a logarithmic axis in an SVG picture."""

from collections.abc import Iterator

from line_charts import GRID, Axis, text
from runs import Timings, usual_ratio
from tables import digits

HEADLINES = {
    "chain": "Small ops, forward and backward",
    "lstm": "LSTM at batch 1",
    "sparse_step": "Sparse embedding step",
    "optim_small": "Optimizer on 1000 small tensors",
    "mlp": "MLP",
    "resnet18": "ResNet-18",
    "gpt2": "GPT-2",
    "llama": "Llama blocks",
}
THREADS = 2
WIDTH, LEFT, RIGHT, TOP, BOTTOM, BAR, ROW = 700, 220, 30, 36, 26, 14, 20
COLOUR = "#1f6feb"


def grid(axis: Axis, bottom: float) -> Iterator[str]:
    for value in (tick * step for tick in axis.ticks() for step in (1, 2, 5)):
        if value <= axis.ticks()[-1]:
            yield GRID.through([(axis.place(value), TOP - 4), (axis.place(value), bottom)])
            yield text(axis.place(value), bottom + 15, f"{value:g}x", "middle")


def bar(name: str, ratio: float, axis: Axis, top: float) -> Iterator[str]:
    """It starts at 1x, so one that points left is a loss."""
    left, right = sorted((axis.place(1), axis.place(ratio)))
    place = f'x="{left:.1f}" y="{top}" width="{right - left:.1f}" height="{BAR}"'
    yield text(LEFT - 8, top + 11, name, "end")
    yield f'<rect {place} fill="{COLOUR}"/>'
    yield text(right + 5, top + 11, f"{digits(ratio)}x")


def ratio_chart(timings: Timings) -> str:
    ratios = {}
    for workload, name in HEADLINES.items():
        ours, theirs = timings[workload, THREADS]
        ratios[name] = usual_ratio(theirs, ours)
    axis = Axis([1, *ratios.values()], 10, LEFT, WIDTH - RIGHT)
    height = TOP + ROW * len(ratios) + BOTTOM
    title = f"Times as fast as libtorch, on {THREADS} cores"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        f' height="{height}" font-family="sans-serif" font-size="12">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<g font-size="15">{text(LEFT, 20, title)}</g>',
        *grid(axis, height - BOTTOM),
    ]
    for index, (name, ratio) in enumerate(ratios.items()):
        parts += bar(name, ratio, axis, TOP + ROW * index)
    return "\n".join([*parts, "</svg>\n"])
