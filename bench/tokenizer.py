"""Times data::Tokenizer against Hugging Face's `tokenizers` on one thread, and checks the ids.

Each side encodes the text in one call, and then line by line. Python uses `encode_batch_fast`,
which leaves out offsets, and hands over all the lines at once. Times are the least CPU time of the
rounds, each of which loads the tokenizer anew.
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]


def read_start(path: Path, size: int) -> str:
    with gzip.open(path) if path.suffix in (".gz", ".dz") else path.open("rb") as file:
        return file.read(size).decode(errors="ignore")


def time_python(file: str, texts: list[str]) -> tuple[list[float], list[int]]:
    """The seconds to load and to encode, and the ids."""
    start = time.process_time()
    tokenizer = Tokenizer.from_file(file)
    loaded = time.process_time()
    encodings = tokenizer.encode_batch_fast(texts)
    seconds = [loaded - start, time.process_time() - loaded]
    return seconds, [number for encoding in encodings for number in encoding.ids]


def time_reel(program: Path, file: str, text: str, calls: str) -> tuple[list[float], list[int]]:
    with tempfile.TemporaryDirectory() as scratch:
        text_path, ids_path = Path(scratch, "text"), Path(scratch, "ids")
        text_path.write_bytes(text.encode())
        printed = subprocess.check_output([program, file, text_path, ids_path, calls])
        return [float(word) for word in printed.split()], np.fromfile(ids_path, np.int64).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help="bench_tokenizer")
    parser.add_argument("--text", type=Path, default=Path("/usr/share/dictd/gcide.dict.dz"))
    parser.add_argument("--megabytes", type=float, default=2, help="of the text's start")
    parser.add_argument("--models", nargs="+", default=MODELS, help="hub names or tokenizer.json")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    text = read_start(arguments.text, int(arguments.megabytes * 1e6))
    megabytes = len(text.encode()) / 1e6
    *ended, last = text.split("\n")
    lines = [line + "\n" for line in ended] + ([last] if last else [])

    print("| Tokenizer | Calls | Reel, MB/s | tokenizers, MB/s | Ratio | Loading, ms |")
    print("|---|---|---|---|---|---|")
    is_slower = False
    for name in arguments.models:
        file = name if Path(name).is_file() else hf_hub_download(name, "tokenizer.json")
        for calls, texts in [("whole", [text]), ("lines", lines)]:
            rounds = []
            for _ in range(arguments.rounds):
                ours, our_ids = time_reel(arguments.program, file, text, calls)
                theirs, their_ids = time_python(file, texts)
                if our_ids != their_ids:
                    sys.exit(f"The ids of {name} differ.")
                rounds.append(ours + theirs)
            our_load, our_time, their_load, their_time = map(min, zip(*rounds, strict=True))
            print(
                f"| {name} | {calls} | {megabytes / our_time:.1f} | {megabytes / their_time:.1f} "
                f"| {their_time / our_time:.1f}x | {our_load * 1e3:.0f} / {their_load * 1e3:.0f} |"
            )
            is_slower |= our_time > their_time
    if is_slower:
        sys.exit("Reel is slower than tokenizers.")


if __name__ == "__main__":
    main()
