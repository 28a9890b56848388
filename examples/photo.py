"""Turns a photo into the input of an ImageNet classifier."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

SAMPLE = Path(__file__).with_name("cat.jpg")
"""Chelsea the cat, by Stefan van der Walt (CC0), from scikit-image's sample data."""

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def read_photo(path: Path) -> Image.Image:
    """The photo as a viewer shows it: upright, in 8-bit RGB, and white where it is transparent."""
    with Image.open(path) as stored:
        photo = ImageOps.exif_transpose(stored)
    if photo.mode.startswith("I"):  # 16-bit grey, which Pillow would clip rather than scale
        photo = Image.fromarray(np.rint(np.asarray(photo) / 257).clip(0, 255).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA")).convert("RGB")


def as_input(photo: Image.Image, crop: float, size: int = 224) -> NDArray[np.float32]:
    """The normalised central square, as timm prepares it, in shape (1, 3, size, size)."""
    shorter_side = int(size / crop)
    width, height = (side * shorter_side // min(photo.size) for side in photo.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    square = photo.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + size, top + size))
    pixels = (np.asarray(square, np.float32) / 255 - _MEAN) / _DEVIATION
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)
