"""Prints the MovieLens ratings of R's dslabs package as CSV, without R.

    python3 movielens.py < dslabs/data/Rdata.rdb > movielens.csv

That file is a run of objects in R's XDR serialization, each deflated after four bytes of length.
"""

import csv
import io
import struct
import sys
import zlib
from typing import Any

SYMBOL, PAIR, TEXT, INTEGERS, REALS, TEXTS, LIST, NIL, REFERENCE = 1, 2, 9, 13, 14, 16, 19, 254, 255
HAS_ATTRIBUTES = 1 << 9
COLUMNS = ("userId", "movieId", "rating", "timestamp", "genres")


class Reader:
    """Reads the kinds of object that a data frame is made of."""

    def __init__(self, serialized: bytes) -> None:
        self.stream = io.BytesIO(serialized)
        self.symbols: list[str] = []
        self.stream.read(2)  # The mark of XDR.
        version, _, _ = self.numbers("i", 3)
        if version == 3:
            self.stream.read(self.integer())  # The name of an encoding.

    def numbers(self, code: str, count: int) -> list[Any]:
        layout = struct.Struct(f">{count}{code}")
        return list(layout.unpack(self.stream.read(layout.size)))

    def integer(self) -> int:
        return int(self.numbers("i", 1)[0])

    def read(self) -> Any:  # noqa: ANN401 (the stream says which type comes next)
        flags = self.integer()
        kind = flags & 0xFF
        if kind == NIL:
            return {}
        if kind == PAIR:
            name, value = self.read(), self.read()
            return {name: value, **self.read()}
        if kind == SYMBOL:
            self.symbols.append(self.read())
            return self.symbols[-1]
        if kind == REFERENCE:
            return self.symbols[(flags >> 8) - 1]
        if kind == TEXT:  # A missing one has the length -1.
            return self.stream.read(max(0, self.integer())).decode(errors="replace")
        if kind in (INTEGERS, REALS):
            values = self.numbers("i" if kind == INTEGERS else "d", self.integer())
        elif kind in (TEXTS, LIST):
            values = [self.read() for _ in range(self.integer())]
        else:
            sys.exit(f"movielens.py: the ratings hold an R object of the unknown type {kind}")
        attributes = self.read() if flags & HAS_ATTRIBUTES else {}
        if "levels" in attributes:
            return [attributes["levels"][level - 1] for level in values]
        if "names" in attributes:
            return dict(zip(attributes["names"], values, strict=True))
        return values


def find_ratings(database: bytes) -> bytes:
    while database:
        inflater = zlib.decompressobj()
        serialized = inflater.decompress(database[4:])
        if all(column.encode() in serialized for column in COLUMNS):
            return serialized
        database = inflater.unused_data
    sys.exit("movielens.py: this version of dslabs has no MovieLens ratings")


def main() -> None:
    frame = Reader(find_ratings(sys.stdin.buffer.read())).read()
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows(zip(*(frame[column] for column in COLUMNS), strict=True))


if __name__ == "__main__":
    main()
