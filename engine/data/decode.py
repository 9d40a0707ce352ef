"""From an image file to pixels: the one way for inspection, training, testing and prediction.

Every export carries a copy of this file, so it needs only NumPy and Pillow (and pillow-heif, for HEIC).
"""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin

with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False)

MAX_PIXELS = 250_000_000
# Pillow's own limit is below what cameras make.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
# An editor's history may be this long.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
GDAL_NO_DATA = 42113

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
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
    """An upright, opaque image in mode L or RGB."""

    image: Image.Image
    full_size: tuple[int, int]
    # A picture deeper than 8 bits has the file's own `values`, (height, width, channels). `image` is their gray, in F.
    depth: str | None = None
    values: NDArray[np.float32] | None = None


def decode(source: Source, shape: Shape) -> NDArray[np.uint8]:
    """The whole picture, stretched to the shape, as (height, width, channels)."""
    # Twice the size leaves the last step to a proper filter.
    return fit(read(source, at_least=2 * max(shape.width, shape.height)), shape)


def fit(picture: Picture, shape: Shape) -> NDArray[np.uint8]:
    image = picture.image
    if picture.depth and picture.values is not None:
        black, white = shape.ranges.get(picture.depth, FULL_RANGE[picture.depth])
        levels = (picture.values - np.float32(black)) * np.float32(255 / (white - black))
        scaled = levels.clip(0, 255).round().astype(np.uint8)
        image = Image.fromarray(scaled[..., 0] if scaled.shape[2] == 1 else scaled)
    image = image.resize((shape.width, shape.height), Image.Resampling.BICUBIC, reducing_gap=3)
    pixels = np.asarray(image.convert("L" if shape.channels == 1 else "RGB"))
    return pixels.reshape(shape.height, shape.width, shape.channels)


def read(source: Source, at_least: int | None = None) -> Picture:
    """Decode a file's first frame. A JPEG is decoded at a reduced scale that keeps each side `at_least` this long."""
    if isinstance(source, Image.Image):
        source.load()  # That turns a TIFF upright, and a copy would lose its tags.
        return _plain(source if source.format == "TIFF" else _upright(source.copy()), None)
    with identify(source) as file:
        image: Image.Image = file
        full_size, low_bytes = file.size, _low_bytes(file)
        draft = file.draft(None, (at_least, at_least)) if at_least and file.format in ("JPEG", "MPO") else None
        file.load()
        if draft and draft[1][2:] != file.size:
            # The last row and column of a reduced JPEG are partly padding.
            image = file.resize(file.size, Image.Resampling.BILINEAR, draft[1])
        reduced = image.size
        _upright(image)
        # Whatever has transparency is drawn, not measured, and so spans the full range.
        if low_bytes and np.asarray(image.convert("RGBA"))[..., 3].min() == 255:
            return _deep(_sixteen_bits(source, image, low_bytes), "integer")
        if not draft:
            return _plain(image, None)
        return _plain(image, full_size if image.size == reduced else (full_size[1], full_size[0]))


def identify(source: str | Path | IO[bytes]) -> ImageFile.ImageFile:
    """Read no more than the header."""
    too_large = f"it has more than {MAX_PIXELS // 1_000_000} megapixels"
    try:
        image = Image.open(source, formats=FORMATS)
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise ValueError(too_large)
    # Given a name, Pillow maps an uncompressed TIFF into memory, and scrambles it if it lies on its side.
    image.filename = ""
    return image


def _upright(image: Image.Image) -> Image.Image:
    """In place. Broken EXIF spoils no picture, and where only rewriting it fails, the turn has been made."""
    with contextlib.suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _low_bytes(file: ImageFile.ImageFile) -> list[Any]:
    """Pillow keeps only the high byte of 16-bit colour. Told the other byte order, it reads the low one."""
    tiles = []
    for tile in file.tile if file.mode in ("RGB", "RGBA") and file.format in ("PNG", "TIFF") else []:
        layout, *rest = (tile.args,) if isinstance(tile.args, str) else tile.args or ("",)
        if layout == "R" and np.max(file.getexif()[ExifTags.Base.BitsPerSample]) > 8:  # Pillow would read it as noise.
            raise ValueError("its 16-bit colour lies in separate planes; save it with interleaved channels")
        if not (sixteen := re.fullmatch(r"(RGB[AX]?|LA);16([BLN])", layout)):
            return []
        other = "RGBA" if sixteen[1] == "LA" else f"{sixteen[1]};16{'L' if sixteen[2] == 'B' else 'B'}"
        tiles.append(tile._replace(args=(other, *rest) if rest else other))
    return tiles


def _sixteen_bits(source: str | Path | IO[bytes], high: Image.Image, low_bytes: list[Any]) -> NDArray[np.float32]:
    with identify(source) as file:
        file.tile = low_bytes
        file.load()
        low = np.asarray(_upright(file))
    # Gray with alpha has no second byte order, so its four bytes are read as they lie.
    low = low[..., 1:2] if low_bytes[0].args == "RGBA" else low[..., :3]
    values = np.asarray(high)[..., :3] * np.float32(256) + low
    return np.asarray(values[..., :1] if (values == values[..., :1]).all() else values)


def _measurements(image: Image.Image) -> NDArray[np.float32]:
    """Deep gray values as a TIFF's tags say to read them. A missing one becomes the darkest, and so sets no scale."""
    tags, raw = getattr(image, "tag_v2", {}), np.asarray(image)
    if raw.dtype == np.int32 and tags.get(ExifTags.Base.BitsPerSample) == (32,):
        raw = raw if tags.get(ExifTags.Base.SampleFormat) == (2,) else raw.view(np.uint32)
    values = raw.astype(np.float32)
    present = np.abs(values) < 1e30
    with contextlib.suppress(ValueError):
        present &= values != np.float32(tags.get(GDAL_NO_DATA, ""))
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0 and raw.itemsize == 2:  # Zero is white.
        values = 65535 - values
    return values if present.all() else np.where(present, values, values[present].min() if present.any() else 0)


def _deep(values: NDArray[np.float32], depth: str) -> Picture:
    gray = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values @ LUMA)
    return Picture(gray, gray.size, depth, values)


def _plain(image: Image.Image, full_size: tuple[int, int] | None) -> Picture:
    full_size = full_size or image.size
    if image.mode == "F" or image.mode.startswith("I"):
        return _deep(_measurements(image)[..., None], "float" if image.mode == "F" else "integer")
    if image.has_transparency_data:
        image = _on_backdrop(image.convert("RGBA"))
    if image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    return Picture(image, full_size)


def _on_backdrop(image: Image.Image) -> Image.Image:
    """On white, unless that would hide what is drawn: then on black or gray, whichever hides least."""
    alpha = image.getchannel("A")
    levels = np.array(image.convert("L").histogram(mask=alpha))
    hidden = {level: levels[max(level - 40, 0) : level + 41].sum() for level in (255, 0, 128)}
    level = 255 if hidden[255] <= 0.2 * levels.sum() else min(hidden, key=hidden.__getitem__)
    backdrop = Image.new("RGB", image.size, (level, level, level))
    backdrop.paste(image, mask=alpha)
    return backdrop
