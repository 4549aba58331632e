"""Line charts as SVG pictures: their parts, and a grid of them on shared logarithmic axes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape

WIDTH, HEIGHT, LEFT, TOP, RIGHT, BOTTOM, HEADING = 290, 180, 42, 26, 22, 26, 76


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    dashes: str

    def through(self, points: list[tuple[float, float]]) -> str:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        style = f'fill="none" stroke="{self.colour}"'
        if len(points) == 1:
            return f'<circle cx="{points[0][0]:.1f}" cy="{points[0][1]:.1f}" r="3" {style}/>'
        return f'<polyline points="{path}" {style} stroke-dasharray="{self.dashes}"/>'


@dataclass
class Chart:
    title: str
    lines: dict[Line, list[tuple[float, float]]] = field(default_factory=dict)


class Axis:
    """Whole powers of a base, between two places in a chart."""

    def __init__(self, values: list[float], base: int, start: float, end: float) -> None:
        self.base, self.start, self.end = base, start, end
        lowest = math.floor(math.log(min(values), base) + 1e-9)
        highest = max(lowest + 1, math.ceil(math.log(max(values), base) - 1e-9))
        self.powers = range(lowest, highest + 1)

    def place(self, value: float) -> float:
        share = (math.log(value, self.base) - self.powers[0]) / (len(self.powers) - 1)
        return self.start + share * (self.end - self.start)

    def ticks(self) -> list[float]:
        return [float(self.base) ** power for power in self.powers]


class LinearAxis:
    """Up to eight round steps that span the values, between two places in a chart."""

    def __init__(self, values: list[float], start: float, end: float) -> None:
        self.start, self.end = start, end
        least = (max(values) - min(values)) / 7 or 1
        power = 10.0 ** math.floor(math.log10(least))
        self.step = next(power * size for size in (1, 2, 5, 10) if power * size >= least)
        lowest = math.floor(min(values) / self.step)
        self.multiples = range(lowest, max(lowest + 1, math.ceil(max(values) / self.step)) + 1)

    def place(self, value: float) -> float:
        share = (value / self.step - self.multiples[0]) / (len(self.multiples) - 1)
        return self.start + share * (self.end - self.start)

    def ticks(self) -> list[float]:
        return [self.step * multiple for multiple in self.multiples]


GRID = Line("", "#e3e3e3", "none")


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    # XML has no way to write most control characters.
    shown = "".join(letter if letter.isprintable() else " " for letter in words)
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(shown)}</text>'


def short(count: float) -> str:
    for unit, size in (("Mi", 2**20), ("Ki", 2**10)):
        if count >= size:
            return f"{count / size:g} {unit}"
    return f"{count:g}"


def draw(chart: Chart, x: Axis, y: Axis, level: float, mark: Line) -> Iterator[str]:
    def across(line: Line, value: float) -> str:
        return line.through([(x.start, y.place(value)), (x.end, y.place(value))])

    yield text(LEFT, TOP - 9, chart.title)
    for value in y.ticks():
        yield across(GRID, value)
        yield text(LEFT - 5, y.place(value) + 4, f"{value:g}", "end")
    for value in x.ticks():
        yield text(x.place(value), y.start + 15, short(value), "middle")
    yield across(mark, level)
    for line, points in chart.lines.items():
        yield line.through([(x.place(a), y.place(b)) for a, b in points])


def grid_of_charts(rows: list[list[Chart]], heading: str, level: float, level_name: str) -> str:
    """Each chart also shows `level` as a horizontal line."""
    charts = [chart for row in rows for chart in row]
    points = [point for chart in charts for line in chart.lines.values() for point in line]
    x = Axis([a for a, _ in points], 16, LEFT, WIDTH - RIGHT)
    y = Axis([level, *(b for _, b in points)], 10, HEIGHT - BOTTOM, TOP)
    mark = Line(level_name, "#555", "none")
    width, height = WIDTH * max(3, *map(len, rows)), HEADING + HEIGHT * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        f' height="{height}" font-family="sans-serif" font-size="11" stroke-width="1.4">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<g font-size="15">{text(LEFT, 22, heading)}</g>',
    ]
    for index, line in enumerate([*dict.fromkeys(key for c in charts for key in c.lines), mark]):
        left, top = LEFT + 150 * (index // 2), 44 + 18 * (index % 2)
        parts += [
            line.through([(left, top), (left + 26, top)]),
            text(left + 32, top + 4, line.name),
        ]
    for down, row in enumerate(rows):
        for along, chart in enumerate(row):
            corner = f"translate({WIDTH * along},{HEADING + HEIGHT * down})"
            parts += [f'<g transform="{corner}">', *draw(chart, x, y, level, mark), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
