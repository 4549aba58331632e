"""Writes small JPEGs and PNGs of every kind, with what Pillow and torchvision make of them."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from golden_file import GOLDEN
from numpy.typing import NDArray
from PIL import Image, ImageOps
from safetensors.torch import save_file
from torchvision.transforms import InterpolationMode, RandomResizedCrop
from torchvision.transforms import functional as tv

FOLDER = GOLDEN / "images"
BACKGROUND = (250, 120, 10)
ORIENTATION = 0x112
RANDOM = np.random.default_rng(0)


def noise(height: int, width: int, channels: int) -> NDArray[np.uint8]:
    return RANDOM.integers(0, 256, (height, width, channels), dtype=np.uint8)


def saved(image: Image.Image, kind: str, **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def interlaced_png(pixels: NDArray[Any], colour_type: int, last_chunks: bytes = b"") -> bytes:
    """Pillow reads, but does not write, interlacing, 16-bit colour and EXIF after the pixels."""
    height, width, _ = pixels.shape
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4)]
    passes += [(2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
    rows = [row for top, down, left, across in passes for row in pixels[top::down, left::across]]
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, colour_type, 0, 0, 1)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", data) + last_chunks + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def exif(orientation: int) -> bytes:
    tags = Image.Exif()
    tags.endian = "<>"[orientation % 2]
    tags.update({0x10F: "maker", ORIENTATION: orientation})
    return bytes(tags.tobytes())


def files() -> Iterator[tuple[str, bytes]]:
    rgba = Image.fromarray(noise(9, 13, 4))
    rgb = rgba.convert("RGB")
    yield "rgb.jpg", saved(Image.fromarray(noise(19, 37, 3)), "JPEG")
    yield "progressive.jpg", saved(rgb, "JPEG", progressive=True, subsampling="4:4:4")
    yield "grey.jpg", saved(rgb.convert("L"), "JPEG")
    yield "cmyk.jpg", saved(Image.frombytes("CMYK", rgba.size, rgba.tobytes()), "JPEG")
    for turn in range(2, 9):
        small = rgb.crop((0, 0, 5, 3))
        yield f"turned_{turn}.jpg", saved(small, "JPEG", exif=exif(turn), optimize=True)
    yield "turned_6.png", saved(rgb, "PNG", exif=exif(6))
    yield "rgb.png", saved(Image.fromarray(noise(35, 50, 3)), "PNG")
    yield "rgba.png", saved(rgba, "PNG")
    yield "grey_alpha.png", saved(rgba.convert("LA"), "PNG")
    yield "grey_1_bit.png", saved(rgb.convert("1"), "PNG")
    yield "grey_16_bits.png", saved(Image.frombytes("I;16", rgb.size, noise(9, 13, 2).data), "PNG")
    yield "palette.png", saved(rgb.quantize(16), "PNG", bits=4, transparency=bytes([0, 100, 200]))
    yield "rgba_16_bits.png", interlaced_png(noise(9, 13, 8).view(">u2"), 6)
    yield "turned_7_at_the_end.png", interlaced_png(noise(9, 13, 3), 2, chunk(b"eXIf", exif(7)[6:]))


def upright(name: str) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(FOLDER / name))
    if image.mode == "I;16":  # Pillow's own conversion would clip it at 255.
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image


def pixels(name: str) -> Iterator[tuple[str, Image.Image]]:
    rgba = upright(name).convert("RGBA")
    yield f"read/{name}", rgba.convert("RGB")
    if name.endswith(".png") and name != "rgb.png":
        backed = Image.new("RGB", rgba.size, BACKGROUND)
        backed.paste(rgba, mask=rgba)
        yield f"backed/{name}", backed


def resized(image: Image.Image, size: list[int], mode: InterpolationMode) -> Image.Image:
    """The width first. Where the height shrinks far more, Pillow 13 takes that first instead."""
    result: Image.Image = tv.resize(tv.resize(image, [image.height, size[1]], mode), size, mode)
    at_once = np.asarray(tv.resize(image, size, mode), dtype=int)
    assert mode == InterpolationMode.BICUBIC or abs(at_once - np.asarray(result)).max() <= 1
    return result


def middle_crop(image: Image.Image, ratios: list[float]) -> Image.Image:
    """No draw fits, with an area of 1 and ratios that are not the image's."""
    box = RandomResizedCrop.get_params(image, [1, 1], ratios)
    return resized(tv.crop(image, *box), [6, 5], InterpolationMode.BILINEAR)


def transformed(image: Image.Image) -> Iterator[tuple[str, Image.Image]]:
    for mode in (InterpolationMode.BILINEAR, InterpolationMode.BICUBIC):
        for size in ([11, 17], [1, 1], [35, 9], [4, 67], [70, 3]):
            yield f"{mode.value}/{size[0]}x{size[1]}", resized(image, size, mode)
    yield "shorter_side", tv.resize(image, 12)
    for size in ([8, 9], [10, 7], [38, 4], [2, 55]):
        yield f"center_crop/{size[0]}x{size[1]}", tv.center_crop(image, size)
    yield "flip", tv.hflip(image)
    yield "tall_crop", middle_crop(image, [0.25, 0.5])
    yield "wide_crop", middle_crop(image, [4, 5])


def crop_statistics() -> torch.Tensor:
    """The mean and deviation of the top, left, height and width of crops of 48 x 64 pixels."""
    torch.manual_seed(0)
    image, usual = torch.zeros(1, 48, 64), RandomResizedCrop(1)
    boxes = torch.tensor([usual.get_params(image, usual.scale, usual.ratio) for _ in range(20000)])
    return torch.stack([boxes.double().mean(0), boxes.double().std(0)])


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    images: dict[str, Image.Image] = {}
    for name, data in files():
        (FOLDER / name).write_bytes(data)
        images.update(pixels(name))
    images.update(transformed(upright("rgb.png")))
    tensors = {name: tv.pil_to_tensor(image).contiguous() for name, image in images.items()}
    floats = tv.to_tensor(upright("rgba.png").convert("RGB"))
    tensors["normalize"] = tv.normalize(floats, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    tensors["crop_statistics"] = crop_statistics()
    save_file(tensors, FOLDER / "pillow.safetensors")
    for kind in ("AVIF", "BMP", "GIF", "JPEG2000", "PPM", "TIFF", "WEBP"):
        (FOLDER / f"other.{kind.lower()}").write_bytes(saved(Image.new("RGB", (2, 2)), kind))


if __name__ == "__main__":
    main()
