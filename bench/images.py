"""Times loading and augmenting JPEGs in Reel and in both of torchvision's ways, on the same cores.

Each side decodes, takes a random resized crop of 224 pixels, flips, normalizes and makes batches.
The sides take turns, and each keeps its best epoch. It exits with 1 if Reel is the slower.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from tables import Table, digits
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

# Width, height and count: ImageNet's usual size, and a phone's.
GENERATED = [(500, 375, 256), (4000, 3000, 8)]
Epoch = Callable[[], float]


def generate(folder: Path, width: int, height: int, count: int) -> None:
    """Noise at several scales, which takes about as many bytes as a photograph."""
    random = np.random.default_rng(0)
    image = Image.new("RGB", (width, height), "grey")
    for grain in (64, 16, 4, 1):
        noise = random.integers(0, 256, (height // grain, width // grain, 3), dtype=np.uint8)
        image = Image.blend(image, Image.fromarray(noise).resize(image.size), 0.1 * grain**0.4)
    (folder / "class").mkdir(parents=True)
    image.save(folder / "class/0.jpg", quality=90)
    for i in range(1, count):
        os.link(folder / "class/0.jpg", folder / f"class/{i}.jpg")


def decoded(path: str) -> torch.Tensor:
    image: torch.Tensor = decode_image(path, ImageReadMode.RGB)
    return image


def torchvision_epoch(folder: Path, workers: int, with_pillow: bool) -> Epoch:
    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    steps += [v2.PILToTensor()] if with_pillow else []
    steps += [v2.ToDtype(torch.float32, scale=True)]
    steps += [v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], inplace=True)]
    images = ImageFolder(folder, v2.Compose(steps), **({} if with_pillow else {"loader": decoded}))
    # A worker makes whole batches, so a small folder needs small ones to keep all busy.
    size = max(1, min(16, len(images) // max(1, workers)))
    loader = DataLoader(images, size, True, num_workers=workers, persistent_workers=workers > 0)
    clock = time.perf_counter if workers else time.process_time

    def epoch() -> float:
        start = clock()
        for _ in loader:
            pass
        return clock() - start

    return epoch


def compare(program: str, folder: Path, workers: int, rounds: int) -> list[float]:
    """Images per second: Reel's, Pillow's and the tensors'."""
    reel = subprocess.Popen(
        [program, folder, str(workers)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )

    def reel_epoch() -> float:
        assert reel.stdin and reel.stdout
        print(file=reel.stdin, flush=True)
        elapsed, busy = map(float, reel.stdout.readline().split())
        return elapsed if workers else busy

    sides = [reel_epoch, *(torchvision_epoch(folder, workers, way) for way in (True, False))]
    try:
        seconds = [[side() for side in sides] for _ in range(1 + rounds)][1:]
    finally:
        reel.kill()
        reel.wait()
    count = len(ImageFolder(folder))
    return [count / min(times) for times in zip(*seconds, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", required=True, help="the built bench_images")
    parser.add_argument("--images", type=Path, help="a folder of classes to use instead")
    parser.add_argument(
        "--workers",
        type=int,
        nargs="+",
        default=[0, len(os.sched_getaffinity(0))],
        help="0 compares processor time on one thread, and others elapsed time",
    )
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    torch.set_num_threads(1)

    rows, ratios = [], []
    with tempfile.TemporaryDirectory() as scratch:
        folders = [flags.images] if flags.images else []
        for width, height, count in [] if flags.images else GENERATED:
            folders.append(Path(scratch, f"{width} x {height}"))
            generate(folders[-1], width, height, count)
        for folder in folders:
            for workers in flags.workers:
                rates = compare(flags.program, folder, workers, flags.rounds)
                ratios.append(rates[0] / max(rates[1:]))
                rows.append([folder.name, str(workers), *map(digits, [*rates, ratios[-1]])])
    heading = ["Images per second", "Workers", "Reel", "With Pillow", "With tensors", "Ratio"]
    print(Table(heading, rows).text(), end="")
    return int(min(ratios) < 1)


if __name__ == "__main__":
    sys.exit(main())
