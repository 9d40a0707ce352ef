"""From an image file to pixels: the one way for inspection, training, testing and prediction.

Every export carries a copy of this file, so it imports nothing from imgtui. It needs NumPy and Pillow, and also
pillow-heif for HEIC files and imagecodecs for 16-bit colour.
"""

import contextlib
import io
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin

# Opening EPS would run Ghostscript on the file, so formats go by a list.
FORMATS = ["PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000", "TGA", "PCX", "QOI", "ICO"]

with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False)
    FORMATS.append("HEIF")

MAX_PIXELS = 250_000_000
# Pillow's own limit is below what cameras make.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
# An editor's history may be this long.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
FULL_RANGE = {"integer": (0.0, 65535.0), "float": (0.0, 1.0)}
# Where a PNG file's header has its bits per sample.
PNG_BIT_DEPTH_OFFSET = 24
OPAQUE_IN_16_BITS = 255 * 256
GDAL_NO_DATA_TAG = 42113
# Values of TIFF's SampleFormat, PhotometricInterpretation and PlanarConfiguration tags.
TIFF_SIGNED, TIFF_WHITE_IS_ZERO, TIFF_SEPARATE_PLANES = 2, 0, 2

Source = str | Path | bytes | Image.Image


@dataclass(frozen=True)
class Shape:
    """What every picture is turned into. `ranges` has the black and white points of pixels deeper than 8 bits."""

    width: int
    height: int
    channels: int
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.width}×{self.height} {'gray' if self.channels == 1 else 'colour'}"

    def to_json(self) -> dict[str, Any]:
        return {"width": self.width, "height": self.height, "channels": self.channels, "ranges": dict(self.ranges)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Shape":
        return cls(stored["width"], stored["height"], stored["channels"], stored["ranges"])


@dataclass(frozen=True)
class Picture:
    """An upright, opaque image in mode L or RGB."""

    image: Image.Image
    full_size: tuple[int, int]
    # A picture deeper than 8 bits has the file's own `values`, (height, width, channels). `image` is their gray, in F.
    depth: str | None = None
    values: NDArray[np.float32] | None = None
    # The file as Pillow opened it, for its format and its tags.
    opened: Image.Image | None = None


def decode(source: Source, shape: Shape) -> NDArray[np.uint8]:
    """The whole picture, stretched to the shape, as (height, width, channels)."""
    # Twice the size leaves the last step to a proper filter.
    picture = read(source, at_least=2 * max(shape.width, shape.height))
    return resize(picture, shape)


def resize(picture: Picture, shape: Shape) -> NDArray[np.uint8]:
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
        image = source if source.format == "TIFF" else _turn_upright(source.copy())
        return _to_picture(image, image.size)
    # Given a name, Pillow maps an uncompressed TIFF into memory, and scrambles it if it lies on its side.
    content = source if isinstance(source, bytes) else Path(source).read_bytes()
    with open_header(io.BytesIO(content)) as file:
        picture = _read_file(file, content, at_least)
        return Picture(picture.image, picture.full_size, picture.depth, picture.values, file)


def open_header(source: str | Path | IO[bytes]) -> ImageFile.ImageFile:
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


def _read_file(file: ImageFile.ImageFile, content: bytes, at_least: int | None) -> Picture:
    if at_least and file.format in ("JPEG", "MPO"):
        return _read_reduced_jpeg(file, at_least)
    if _is_16_bit_colour(file, content) and (picture := _read_16_bit_colour(file, content)):
        return picture
    file.load()
    return _to_picture(_turn_upright(file), file.size)


def _read_reduced_jpeg(file: ImageFile.ImageFile, at_least: int) -> Picture:
    width, height = file.size
    draft = file.draft(None, (at_least, at_least))
    file.load()
    image: Image.Image = file
    if draft:
        _, box = draft
        if box[2:] != file.size:
            # The last row and column of a reduced JPEG are partly padding.
            image = file.resize(file.size, Image.Resampling.BILINEAR, box)
    size_as_stored = image.size
    _turn_upright(image)
    return _to_picture(image, (width, height) if image.size == size_as_stored else (height, width))


def _turn_upright(image: Image.Image) -> Image.Image:
    """In place. Broken EXIF spoils no picture, and where only rewriting it fails, the turn has been made."""
    with contextlib.suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _is_16_bit_colour(file: ImageFile.ImageFile, content: bytes) -> bool:
    if file.mode not in ("RGB", "RGBA"):
        return False
    if file.format == "PNG":
        return content[PNG_BIT_DEPTH_OFFSET] == 16
    return file.format == "TIFF" and bool(np.max(file.getexif().get(ExifTags.Base.BitsPerSample, 1)) == 16)


def _read_16_bit_colour(file: ImageFile.ImageFile, content: bytes) -> Picture | None:
    """Pillow keeps only the top 8 bits. Those will do for a picture with transparency: it is drawn, not measured."""
    import imagecodecs

    logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # It warns of every interlaced PNG, and reads it well.
    tags = Image.Exif()
    with contextlib.suppress(Exception):  # Broken EXIF spoils no picture.
        tags = file.getexif()
    samples = imagecodecs.png_decode(content) if file.format == "PNG" else imagecodecs.tiff_decode(content)
    in_planes = file.format == "TIFF" and tags.get(ExifTags.Base.PlanarConfiguration) == TIFF_SEPARATE_PLANES
    planes = samples if in_planes else np.moveaxis(samples, 2, 0)
    if file.has_transparency_data and planes[-1].min() < OPAQUE_IN_16_BITS:
        return None
    colours = planes[:1] if len(planes) == 2 else planes[:3]
    if (colours == colours[0]).all():
        colours = colours[:1]

    upright = []
    for plane in colours:
        image = Image.fromarray(plane.astype(np.float32))
        image.getexif()[ExifTags.Base.Orientation] = tags.get(ExifTags.Base.Orientation, 1)
        upright.append(np.asarray(_turn_upright(image)))
    return _deep_picture(np.dstack(upright), "integer")


def _read_deep_gray(image: Image.Image) -> NDArray[np.float32]:
    """Values as a TIFF's tags say to read them. A missing one becomes the darkest, and so sets no scale."""
    tags = getattr(image, "tag_v2", {})
    raw = np.asarray(image)
    has_32_bits = raw.dtype == np.int32 and tags.get(ExifTags.Base.BitsPerSample) == (32,)
    if has_32_bits and tags.get(ExifTags.Base.SampleFormat) != (TIFF_SIGNED,):
        raw = raw.view(np.uint32)
    values = raw.astype(np.float32)
    present = np.abs(values) < 1e30
    with contextlib.suppress(ValueError):
        present &= values != np.float32(tags.get(GDAL_NO_DATA_TAG, ""))
    if tags.get(ExifTags.Base.PhotometricInterpretation) == TIFF_WHITE_IS_ZERO and raw.itemsize == 2:
        values = 65535 - values
    if present.all():
        return values
    darkest = values[present].min() if present.any() else 0
    return np.where(present, values, darkest)


def _deep_picture(values: NDArray[np.float32], depth: str) -> Picture:
    gray = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values @ LUMA)
    return Picture(gray, gray.size, depth, values)


def _to_picture(image: Image.Image, full_size: tuple[int, int]) -> Picture:
    if image.mode == "F" or image.mode.startswith("I"):
        return _deep_picture(_read_deep_gray(image)[..., None], "float" if image.mode == "F" else "integer")
    if image.has_transparency_data:
        image = _on_backdrop(image.convert("RGBA"))
    if image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    return Picture(image, full_size)


def _on_backdrop(image: Image.Image) -> Image.Image:
    """On white, unless that would hide what is drawn: then on black or gray, whichever hides least."""
    alpha = image.getchannel("A")
    histogram = np.array(image.convert("L").histogram(mask=alpha))
    hidden = {level: histogram[max(level - 40, 0) : level + 41].sum() for level in (255, 0, 128)}
    level = 255 if hidden[255] <= 0.2 * histogram.sum() else min(hidden, key=lambda level: hidden[level])
    backdrop = Image.new("RGB", image.size, (level, level, level))
    backdrop.paste(image, mask=alpha)
    return backdrop
