"""Each workload's ratio to libtorch, as bars on a logarithmic axis in an SVG picture."""

from collections.abc import Iterator, Sequence

from comparison import target_of
from line_charts import GRID, Axis, Line, text
from runs import Timings, usual_ratio
from tables import digits

WIDTH, LEFT, RIGHT, TOP, BOTTOM, BAR, GAP = 760, 140, 56, 64, 30, 13, 10
THREAD_STYLES = {2: ("2 threads", "#1f6feb"), 1: ("1 thread", "#9ec5fe")}
GROUP = BAR * len(THREAD_STYLES) + GAP
TARGET = Line("target", "#d9480f", "none")


def bar(start: float, end: float, top: float, colour: str) -> str:
    place = f'x="{min(start, end):.1f}" y="{top}" width="{abs(end - start):.1f}"'
    return f'<rect {place} height="{BAR - 1}" fill="{colour}"/>'


def target_mark(x: float, top: float) -> str:
    return f'<g stroke-width="2.5">{TARGET.through([(x, top - 1), (x, top + BAR)])}</g>'


def legend(top: float) -> Iterator[str]:
    left = LEFT
    for name, colour in THREAD_STYLES.values():
        yield bar(left, left + 24, top, colour)
        yield text(left + 30, top + 10, name)
        left += 110
    yield target_mark(left, top)
    yield text(left + 8, top + 10, TARGET.name)


def grid(axis: Axis, bottom: float) -> Iterator[str]:
    for value in (tick * step for tick in axis.ticks() for step in (1, 2, 5)):
        if value <= axis.ticks()[-1]:
            yield GRID.through([(axis.place(value), TOP - GAP / 2), (axis.place(value), bottom)])
            yield text(axis.place(value), bottom + 15, f"{value:g}x", "middle")


def bars(workload: str, ratios: dict[int, float], axis: Axis, top: float) -> Iterator[str]:
    """They start at 1x, so one that points left is a loss."""
    yield text(LEFT - 8, top + BAR + 3, workload, "end")
    for threads, (_, colour) in THREAD_STYLES.items():
        end, target = axis.place(ratios[threads]), axis.place(target_of(workload, threads))
        yield bar(axis.place(1), end, top, colour)
        yield target_mark(target, top)
        yield text(max(end, target) + 5, top + 10, f"{digits(ratios[threads])}x")
        top += BAR


def ratio_chart(timings: Timings, workloads: Sequence[str]) -> str:
    def ratio(workload: str, threads: int) -> float:
        ours, theirs = timings[workload, threads]
        return usual_ratio(theirs, ours)

    ratios = {name: {count: ratio(name, count) for count in THREAD_STYLES} for name in workloads}
    shown = [value for name in workloads for value in (*ratios[name].values(), target_of(name, 2))]
    axis = Axis([1, *shown], 10, LEFT, WIDTH - RIGHT)
    height = TOP + GROUP * len(workloads) + BOTTOM
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        f' height="{height}" font-family="sans-serif" font-size="11">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        '<g font-size="15">' + text(LEFT, 22, "libtorch's time over Reel's") + "</g>",
        *legend(34),
        *grid(axis, height - BOTTOM),
    ]
    for index, name in enumerate(workloads):
        parts += bars(name, ratios[name], axis, TOP + GROUP * index)
    return "\n".join([*parts, "</svg>\n"])
