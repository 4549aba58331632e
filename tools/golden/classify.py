"""Writes a tiny ResNet from torchvision's blocks, two classes of images, and its scores on them."""

import json
from collections import OrderedDict

import numpy as np
import torch
from golden_file import GOLDEN
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torchvision import transforms
from torchvision.models.resnet import BasicBlock

FOLDER = GOLDEN / "classify"
CLASSES = {"blue": (0, 30, 120), "red": (120, 30, 0)}
SIZE = 40


def resnet() -> nn.Module:
    """As torchvision's, whose stem cannot be narrower than 64 channels."""
    parts = OrderedDict[str, nn.Module](
        conv1=nn.Conv2d(3, 2, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(2),
        relu=nn.ReLU(),
        maxpool=nn.MaxPool2d(3, 2, 1),
        layer1=nn.Sequential(BasicBlock(2, 2), BasicBlock(2, 2)),
    )
    for stage, width in ((2, 4), (3, 8), (4, 16)):
        shortcut = nn.Conv2d(width // 2, width, 1, 2, bias=False), nn.BatchNorm2d(width)
        parts[f"layer{stage}"] = nn.Sequential(
            BasicBlock(width // 2, width, 2, nn.Sequential(*shortcut))
        )
    parts.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(16, 2))
    return nn.Sequential(parts)


def main() -> None:
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    prepare = transforms.Compose(
        [
            transforms.Resize(int(SIZE / 0.95), transforms.InterpolationMode.BICUBIC),
            transforms.CenterCrop(SIZE),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    images = []
    for name, tint in CLASSES.items():
        (FOLDER / "images" / name).mkdir(parents=True, exist_ok=True)
        for i in range(5):
            image = Image.fromarray((random.integers(0, 128, (4, 6, 3)) + tint).astype(np.uint8))
            image.save(FOLDER / "images" / name / f"{i}.png")
            images.append(prepare(image))

    model = resnet()
    with torch.no_grad():
        for _ in range(50):  # Settles the running statistics.
            model(torch.stack(images))
        model.half().float().eval()
        logits = model(torch.stack(images))
    (FOLDER / "model").mkdir(exist_ok=True)
    save_file(model.half().state_dict(), FOLDER / "model/model.safetensors")
    (FOLDER / "model/config.json").write_text(json.dumps({"label_names": list(CLASSES)}) + "\n")
    # Which image of each class is held out is the program's choice, so this has every pair's.
    losses = nn.functional.cross_entropy(logits, torch.arange(10) // 5, reduction="none").tolist()
    pairs = [f"{(blue + red) / 2:.4f}\n" for blue in losses[:5] for red in losses[5:]]
    (FOLDER / "losses.txt").write_text("".join(pairs))


if __name__ == "__main__":
    main()
