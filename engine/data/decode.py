"""From an image file to pixels: the one way for inspection, training, testing and prediction.

Every export carries a copy of this file, so it needs only NumPy and Pillow (and pillow-heif, for HEIC).
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False)

MAX_PIXELS = 250_000_000
# Pillow's own limit is below what cameras make.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS

FULL_RANGE = {"integer": (0.0, 65535.0), "float": (0.0, 1.0)}
# Opening EPS would run Ghostscript on the file, so formats go by a list.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000", "TGA", "PCX", "QOI", "ICO")
FORMATS += ("HEIF",) * ("HEIF" in Image.OPEN)  # type: ignore[assignment]

Source = str | Path | IO[bytes] | Image.Image


@dataclass(frozen=True)
class Shape:
    """What every picture is turned into. `ranges` has the black and white points of pixels deeper than 8 bits."""

    width: int
    height: int
    channels: int
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.width}×{self.height} {'gray' if self.channels == 1 else 'colour'}"


@dataclass(frozen=True)
class Picture:
    """An upright, opaque image in mode L or RGB, or in F with the file's own values if it has a `depth`."""

    image: Image.Image
    full_size: tuple[int, int]
    depth: str | None


def decode(source: Source, shape: Shape) -> NDArray[np.uint8]:
    """The whole picture, stretched to the shape, as (height, width, channels)."""
    # Twice the size leaves the last step to a proper filter.
    return fit(read(source, at_least=2 * max(shape.width, shape.height)), shape)


def fit(picture: Picture, shape: Shape) -> NDArray[np.uint8]:
    image = picture.image
    if picture.depth:
        black, white = shape.ranges.get(picture.depth, FULL_RANGE[picture.depth])
        levels = (np.asarray(image) - np.float32(black)) * np.float32(255 / (white - black))
        image = Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))
    image = image.resize((shape.width, shape.height), Image.Resampling.BICUBIC, reducing_gap=3)
    pixels = np.asarray(image.convert("L" if shape.channels == 1 else "RGB"))
    return pixels.reshape(shape.height, shape.width, shape.channels)


def read(source: Source, at_least: int | None = None) -> Picture:
    """Decode a file's first frame. A JPEG is decoded at a reduced scale that keeps each side `at_least` this long."""
    if isinstance(source, Image.Image):
        return _plain(ImageOps.exif_transpose(source), None)
    with identify(source) as file:
        image: Image.Image = file
        full_size = file.size
        draft = file.draft(None, (at_least, at_least)) if at_least and file.format in ("JPEG", "MPO") else None
        file.load()
        if draft and draft[1][2:] != file.size:
            # The last row and column of a reduced JPEG are partly padding.
            image = file.resize(file.size, Image.Resampling.BILINEAR, draft[1])
        reduced = image.size
        ImageOps.exif_transpose(image, in_place=True)
        if not draft:
            return _plain(image, None)
        return _plain(image, full_size if image.size == reduced else (full_size[1], full_size[0]))


def identify(source: str | Path | IO[bytes]) -> Image.Image:
    """Read no more than the header."""
    too_large = f"it has more than {MAX_PIXELS // 1_000_000} megapixels"
    try:
        image = Image.open(source, formats=FORMATS)
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise ValueError(too_large)
    return image


def _plain(image: Image.Image, full_size: tuple[int, int] | None) -> Picture:
    full_size = full_size or image.size
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.nan_to_num(np.asarray(image).astype(np.float32), posinf=0, neginf=0)
        return Picture(Image.fromarray(values), full_size, "float" if image.mode == "F" else "integer")
    if image.has_transparency_data:
        image = _on_backdrop(image.convert("RGBA"))
    if image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    return Picture(image, full_size, None)


def _on_backdrop(image: Image.Image) -> Image.Image:
    """On white, unless that would hide what is drawn: then on black or gray, whichever hides least."""
    alpha = image.getchannel("A")
    levels = np.array(image.convert("L").histogram(mask=alpha))
    hidden = {level: levels[max(level - 40, 0) : level + 41].sum() for level in (255, 0, 128)}
    level = 255 if hidden[255] <= 0.2 * levels.sum() else min(hidden, key=hidden.__getitem__)
    backdrop = Image.new("RGB", image.size, (level, level, level))
    backdrop.paste(image, mask=alpha)
    return backdrop
