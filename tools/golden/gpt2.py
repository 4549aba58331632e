"""Records what `transformers` makes of a GPT-2 model, for examples/gpt2/check.cpp.

Without arguments it writes a tiny model and its record to tests/golden/gpt2/. Given a model's
folder and that program, it runs the whole comparison, and loads what the program saved.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from golden_file import GOLDEN
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel, GPT2Tokenizer

AWKWARD = (
    "It's the tape's order; they'll've DON'T   three spaces,\ttabs\r\n\r\n  and trailing  \n"
    "naïve café, Ελληνικά, русский, 日本語, ٣٤ ½ 1234567.89, e\u0301, 🙂👩‍🔬, "
    "a\u00a0b\u2003c\u180ed\u0085e\u001cf <|endoftext|>after <|endof "
    f"{'a' * 41} {'=' * 70}{' ' * 33}the end of the text, and the end of the tape. "
)
STEPS = 10


def loss_of(model: GPT2LMHeadModel, windows: Tensor) -> Tensor:
    logits = model(windows[:, :-1]).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def record(
    folder: Path, text: str, batch: tuple[int, int], lr: float
) -> tuple[dict[str, Tensor], float]:
    """Also returns the first batch's loss after the last step."""
    ids = torch.tensor(AutoTokenizer.from_pretrained(folder)(text, verbose=False)["input_ids"])
    rows, length = batch
    batches = ids[: STEPS * rows * (length + 1)].reshape(STEPS, rows, length + 1).clone()
    model = GPT2LMHeadModel.from_pretrained(folder).eval()
    logits = model(batches[0, :, :-1]).logits.detach()
    optimizer = torch.optim.AdamW(model.parameters())
    losses = []
    for step, windows in enumerate(batches):
        optimizer.param_groups[0]["lr"] = lr * (STEPS - step) / STEPS
        optimizer.zero_grad()
        losses.append(loss_of(model, windows))
        losses[-1].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    return {
        "text": torch.tensor(list(text.encode()), dtype=torch.uint8),
        "ids": ids,
        "batches": batches,
        "logits": logits,
        "lr": torch.tensor(lr, dtype=torch.float64),
        "losses": torch.stack(losses).detach(),
    }, loss_of(model, batches[0]).item()


def write_tiny_model(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    tokenizer = GPT2Tokenizer().train_new_from_iterator([AWKWARD], 320)
    tokenizer.backend_tokenizer.model.save(str(folder))
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    sizes = {
        "n_embd": 12,
        "n_head": 3,
        "n_layer": 2,
        "n_positions": 16,
        "vocab_size": len(tokenizer),
    }
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    for values in model.parameters():
        values.data += torch.randn_like(values) / 4
    model.save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    save_file(record(folder, AWKWARD, (2, 7), 0.01)[0], folder / "recorded.safetensors")


def compare(folder: Path, program: Path) -> None:
    pages = sorted((GOLDEN.parents[1] / "docs").glob("*.md"))
    text = AWKWARD + "".join(page.read_text(encoding="utf-8") for page in pages)
    recorded, last_loss = record(folder, text, (4, 64), 1e-4)
    with tempfile.TemporaryDirectory() as scratch:
        path, saved = Path(scratch, "recorded.safetensors"), Path(scratch, "saved")
        save_file(recorded, path)
        if subprocess.run([program, folder, path, saved], check=False).returncode != 0:
            sys.exit("Reel and transformers differ.")
        model, report = GPT2LMHeadModel.from_pretrained(saved, output_loading_info=True)
        ids = AutoTokenizer.from_pretrained(saved)(text, verbose=False)["input_ids"]
        if ids != recorded["ids"].tolist():
            sys.exit("The saved tokenizer gives other ids.")
        apart = abs(loss_of(model.eval(), recorded["batches"][0]).item() - last_loss)
    print(f"the saved model, in transformers: its loss is {apart:.1e} apart (allowed: 0.001)")
    if any(report.values()) or not apart <= 1e-3:
        sys.exit(f"The saved model is not the trained one: {report}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compare", nargs=2, type=Path, metavar=("FOLDER", "PROGRAM"))
    arguments = parser.parse_args()
    torch.manual_seed(0)
    if arguments.compare:
        compare(*arguments.compare)
    else:
        write_tiny_model(GOLDEN / "gpt2")
