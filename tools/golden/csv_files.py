"""Has pandas write a table in several dialects, and notes what it reads back from them."""

import csv
import sys
from typing import Any

import numpy as np
import pandas as pd
from golden_file import GOLDEN, line, write

NUMBERS = ["size, m²", "rate", "count"]
TEXTS = ["Zürich", "a;b", 'say "hi"', "two\nlines", "x,y", "tab\there", "東京", "NA", "Ålborg"]
DIALECTS: dict[str, dict[str, Any]] = {
    "plain.csv": {},
    "quoted.csv": {"quoting": csv.QUOTE_ALL, "encoding": "utf-8-sig"},
    "semicolons.csv": {"sep": ";", "decimal": ","},
    "tabs.tsv": {"sep": "\t"},
}


def main() -> None:
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            NUMBERS[0]: random.normal(0, 1000, 12),
            "place": TEXTS + TEXTS[:3],
            NUMBERS[1]: 10 ** random.uniform(-30, 30, 12),
            NUMBERS[2]: random.integers(-1000, 1000, 12),
        }
    )
    table.loc[3, "rate"] = np.nan
    (GOLDEN / "csv").mkdir(exist_ok=True)
    lines = []
    for name, dialect in DIALECTS.items():
        path = GOLDEN / "csv" / name
        table.to_csv(path, index=False, **dialect)
        read = pd.read_csv(path, keep_default_na=False, na_values=[""], **dialect)
        if not read.equals(table):
            sys.exit(f"pandas does not read back its own {name}")
        codes = read["place"].astype("category").cat.codes.to_numpy()
        lines += [f"case {name}", line("numbers", read[NUMBERS].to_numpy()), line("codes", codes)]
    write("csv.txt", f"pandas {pd.__version__}", lines)


if __name__ == "__main__":
    main()
