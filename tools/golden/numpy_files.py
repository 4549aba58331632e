"""Writes, with NumPy, the files that Reel must read and those whose bytes it must match."""

import gzip
import zipfile
from typing import Any
from unittest import mock

import numpy as np
from golden_file import GOLDEN

FOLDER = GOLDEN / "numpy"
OWN_TYPES = {
    "boolean": "b1",
    "f16": "f2",
    "f32": "f4",
    "f64": "f8",
    "i16": "i2",
    "i32": "i4",
    "i64": "i8",
    "i8": "i1",
    "u8": "u1",
}
COUNTING = np.arange(24).reshape(2, 3, 4)


def write_what_reel_reads() -> None:
    """Each name is a dtype and an order, as in '>f4 F'."""
    arrays: dict[str, Any] = {
        f"{end}{code} {order}": np.array(COUNTING, dtype=end + code, order=order)
        for code in [*OWN_TYPES.values(), "u2", "u4", "u8"]
        for end in "<>"
        for order in ("C", "F")
    }
    np.savez_compressed(FOLDER / "every_layout.npz", **arrays)
    np.savez(
        FOLDER / "mixed.npz",
        extremes=np.array([0, 2**32 - 1], dtype=">u4"),
        huge=np.array([2**63], dtype="u8"),
        objects=np.array([{}, None], dtype=object),
        words=np.array(["cat"]),
        waves=np.array([1j]),
        days=np.array(["2020-01-01"], dtype="M8[D]"),
        records=np.zeros(1, dtype=[("x", "f4")]),
    )
    np.save(FOLDER / "objects.npy", np.array([{}, None], dtype=object))
    with gzip.GzipFile(FOLDER / "version_3.npy.gz", "wb", mtime=0) as file:
        np.lib.format.write_array(file, np.asfortranarray(COUNTING, dtype=">f8"), version=(3, 0))


def write_what_reel_matches() -> None:
    np.save(FOLDER / "counting.npy", COUNTING.astype("f4"))
    arrays: dict[str, Any] = {name: COUNTING[0].astype(code) for name, code in OWN_TYPES.items()}
    arrays |= {"scalar": np.float32(-1.5), "empty": np.zeros((0, 4), "f4"), "é": np.ones(1, "f4")}
    # The records that NumPy keeps for archives past 2 GiB, which Reel always writes.
    with mock.patch.object(zipfile, "ZIP64_LIMIT", -1):
        np.savez(FOLDER / "zip64.npz", **dict(sorted(arrays.items())))
    with np.load(FOLDER / "zip64.npz") as opened:
        for name, array in arrays.items():
            np.testing.assert_array_equal(opened[name], array, strict=True)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write_what_reel_reads()
    write_what_reel_matches()
