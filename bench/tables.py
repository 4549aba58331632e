"""Tables for a terminal and for Markdown, and the wording of their cells."""

from collections.abc import Sequence
from dataclasses import dataclass

Row = Sequence[str]


@dataclass(frozen=True)
class Table:
    heading: Row
    rows: Sequence[Row]

    def text(self) -> str:
        rows = [self.heading, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)

    def markdown(self) -> str:
        heading, *rows = (f"| {' | '.join(row)} |\n" for row in (self.heading, *self.rows))
        return "".join([heading, "|---" * len(self.heading) + "|\n", *rows])


def digits(value: float) -> str:
    """Three significant ones, without an exponent."""
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def duration(seconds: float) -> str:
    unit, size = ("s", 1.0) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{digits(seconds / size)} {unit}"


def verdict(is_met: bool) -> str:
    return "yes" if is_met else "NO"
