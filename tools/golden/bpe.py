"""Records the ids that Hugging Face's `tokenizers` gives, for tests/data/tokenizer_test.cpp.

Without arguments it trains a small tokenizer of each kind, and writes them and their ids to
tests/golden/tokenizer/. With --program, which is bench_tokenizer, it compares the hub's tokenizers
on whole files, and also the first one's vocabulary under the steps of Qwen and of Llama 3.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
from golden_file import GOLDEN
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split
from tokenizers.trainers import BpeTrainer

HUB_MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
KINDS = ["gpt2", "smollm2", "qwen", "llama3", "others"]
PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BY_CASE = r" ?\p{Lu}*[\p{Ll}\p{Lo}\p{M}]+| ?\p{Lu}+|\p{N}+|[!-/:-@\[\\\]]+|\s"

TEXTS = [
    "",
    " ",
    "It's the tape's order; they'll've said DON'T, and I'M sure we'd agree.  Twice.\n\nThe end. ",
    "for (int i = 0; i < 1024; ++i) {\r\n\tsum += x[i] * 3.14159e-10;  // a\\b\r\n}\r\n\r\n",
    "def meanOf(rows):\n    if not rows:\n        return None  \n \n    return sum(rows) / 12345\n",
    "🙂 👩‍🔬👨‍👩‍👧 🇯🇵 ❤️ 👍🏽!! 1️⃣",
    "naïve café, Straße, Ελληνικά, русский язык, 日本語のテキスト、中文。 한국어 ภาษาไทย",
    "مرحبا بالعالم ٣٤٥٦, שָׁלוֹם, नमस्ते दुनिया १२३४, Tiếng Việt, ½ Ⅷ x²",
    "cafe\u0301 \u212b \u0958 a\u0301\u0323 \u1112\u1161\u11ab \uac00\u11a7 \ufb01 <\u0338 \u1f82",
    "a\u00a0b\u2003c \u180ed\u0085e\x1cf\u2028g\u3000 \ufeff\x00\x04th\x04e\x7f x'ſ \U0010ffff",
    "<|im_start|>user\nHi<|im_end|>\n<|endoftext|><|endoftext|> <|endof <|im_end|>\u0338",
    "<tool><tool>s <tool_call> <<tool> мой мои\u0306 <|im_<tool> <|end<tool>|> wholeword",
    f"{'a' * 131} {'=' * 70}{' ' * 67}the the the end{chr(10) * 9}",
]
FRAGMENTS = [
    *" \t\r\n'.-_/aAsé1٣½語🙂\u00a0\u180e\u0301\u0323\u1161\u1100",
    *["  ", "'s", "'LL", "the", "123", "<|im_end|>", "<tool>", "<", "мой"],
]


def jumbles(count: int) -> list[str]:
    draw = random.Random(0)
    return ["".join(draw.choices(FRAGMENTS, k=draw.randint(1, 24))) for _ in range(count)]


def set_steps(tokenizer: Tokenizer, kind: str) -> None:
    words = ByteLevel(add_prefix_space=False)
    only_bytes = ByteLevel(add_prefix_space=False, use_regex=False)
    steps = {
        "gpt2": [words],
        "smollm2": [Digits(individual_digits=True), words],
        "qwen": [Split(Regex(PATTERN.replace("DIGITS", r"\p{N}")), "isolated"), only_bytes],
        "llama3": [Split(Regex(PATTERN.replace("DIGITS", r"\p{N}{1,3}")), "isolated"), only_bytes],
        "others": [Digits(), Split(Regex(BY_CASE), "removed", invert=True), only_bytes],
    }[kind]
    tokenizer.pre_tokenizer = steps[0] if len(steps) == 1 else Sequence(steps)
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC()] if kind == "qwen" else [])
    tokenizer.model.ignore_merges = kind == "llama3"
    tokenizer.decoder = decoders.ByteLevel()


def trained(kind: str, texts: list[str]) -> str:
    """Its merges cross the ends of words, so that a wrong cut gives other ids."""
    specials = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|end<tool>|>"]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = BpeTrainer(
        vocab_size=560,
        initial_alphabet=[] if kind == "smollm2" else ByteLevel.alphabet(),
        special_tokens=specials if kind == "smollm2" else [],
        max_token_length=8,
        show_progress=False,
    )
    tokenizer.train_from_iterator([text.replace("\x04", "") for text in texts], trainer)
    file = json.loads(tokenizer.to_str())
    file["model"]["vocab"]["Ġwholeword"] = len(file["model"]["vocab"])  # No merge leads to it.
    tokenizer = Tokenizer.from_str(json.dumps(file))

    set_steps(tokenizer, kind)
    tokenizer.add_special_tokens([AddedToken(text, normalized=kind == "gpt2") for text in specials])
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ["<tool>", "<tool>s"]])
    tokenizer.add_tokens([AddedToken("мои\u0306", normalized=True)])
    template = {"llama3": "<|im_start|> $A", "others": "<|im_start|> $A <|im_end|> <|endoftext|>"}
    if kind in template:
        ids = [(text, tokenizer.token_to_id(text)) for text in specials]
        around = processors.TemplateProcessing(single=template[kind], special_tokens=ids)
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), around])

    file = json.loads(tokenizer.to_str())
    if kind != "others":  # That one keeps its empty Sequence.
        file["normalizer"] = {"type": "NFC"} if kind == "qwen" else None
    if kind in ("gpt2", "smollm2"):  # As earlier versions wrote it.
        file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    if kind == "gpt2":
        del file["model"]["type"], file["pre_tokenizer"]["use_regex"]
    return json.dumps(file, ensure_ascii=False, separators=(",", ":")) + "\n"


def write_golden(folder: Path) -> None:
    """In the record, the byte 255 ends each text, and -1 each list of ids."""
    folder.mkdir(exist_ok=True)
    texts = TEXTS + jumbles(40)

    def joined(items: list[str]) -> np.ndarray:
        return np.frombuffer(b"".join(item.encode() + b"\xff" for item in items), np.uint8)

    def ended(lists: list[list[int]]) -> np.ndarray:
        return np.array([number for ids in lists for number in [*ids, -1]], np.int32)

    record = {"texts": joined(texts)}
    for kind in KINDS:
        file = trained(kind, texts)
        (folder / f"{kind}.json").write_text(file, encoding="utf-8")
        tokenizer = Tokenizer.from_str(file)
        lists = [tokenizer.encode(text).ids for text in texts]
        record[f"{kind}.size"] = ended([[tokenizer.get_vocab_size()]])
        record[f"{kind}.ids"] = ended(lists)
        record[f"{kind}.decoded"] = joined(tokenizer.decode_batch(lists, skip_special_tokens=False))
        tokenizer.encode_special_tokens = True
        record[f"{kind}.plain_ids"] = ended(
            [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
        )
    save_file(record, folder / "recorded.safetensors")


def every_character() -> str:
    """Those of Unicode 3.2, which the tables of every library have, in several settings."""
    known = [c for c in map(chr, range(0x30000)) if unicodedata.ucd_3_2_0.category(c)[0] != "C"]
    return "".join(f"a{c}'s {c}1{unicodedata.normalize('NFD', c)}\n" for c in known)


def compare(program: Path, names: list[str], paths: list[Path]) -> bool:
    texts = {path.name: path.read_bytes().decode() for path in paths}
    texts["awkward texts"] = "".join(TEXTS + jumbles(5000))
    texts["every character"] = every_character()
    is_equal = True
    with tempfile.TemporaryDirectory() as scratch:
        changed, text_path, ids_path = (Path(scratch, name) for name in ["json", "text", "ids"])
        for name in names:
            original = hf_hub_download(name, "tokenizer.json")
            for kind in ["its own", "qwen", "llama3"] if name == names[0] else ["its own"]:
                tokenizer = Tokenizer.from_file(original)
                if kind != "its own":
                    set_steps(tokenizer, kind)
                    tokenizer.save(str(changed))
                for title, text in texts.items():
                    text_path.write_bytes(text.encode())
                    file = original if kind == "its own" else changed
                    command = [program, file, text_path, ids_path, "whole"]
                    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
                    theirs = tokenizer.encode_batch_fast([text])[0].ids
                    agrees = np.array_equal(np.fromfile(ids_path, np.int64), theirs)
                    verdict = "equal" if agrees else "DIFFERENT"
                    print(f"{name}, {kind} steps, {title}: {len(theirs)} ids, {verdict}")
                    is_equal &= agrees
    return is_equal


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path)
    parser.add_argument("--models", nargs="+", default=HUB_MODELS, metavar="NAME")
    parser.add_argument("--texts", nargs="+", default=[], type=Path, metavar="FILE")
    arguments = parser.parse_args()
    if not arguments.program:
        write_golden(GOLDEN / "tokenizer")
    elif not compare(arguments.program, arguments.models, arguments.texts):
        sys.exit("Reel and tokenizers differ.")
