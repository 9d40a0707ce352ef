"""From an image file to pixels: the one way for inspection, training, testing and prediction.

Every export carries a copy of this file, so it imports nothing from imgtui. It needs NumPy and Pillow, and also
pillow-heif for HEIC files and imagecodecs for 16-bit colour and TIFFs of many bands.
"""

import contextlib
import io
import logging
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

# Opening EPS would run Ghostscript on the file, so formats go by a list.
FORMATS = ["PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000", "TGA", "PCX", "QOI", "ICO"]

with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False)
    FORMATS.append("HEIF")

MAX_PIXELS = 250_000_000
REDUCIBLE_FORMATS = ("JPEG", "MPO")

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
FULL_RANGE = {"integer": (0.0, 65535.0), "float": (0.0, 1.0)}
# Where a PNG file's header has its bits per sample.
PNG_BIT_DEPTH_OFFSET = 24
# A JPEG 2000 codestream starts with these bytes, and has its first component's sign and depth this far on.
JPEG2000_START, JPEG2000_DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42
# The kind, width, height and maximum of a colour PPM, between which there may be comments.
PPM_HEADER = re.compile(rb"P([36])" + rb"(?:\s|#[^\r\n]*+)++(\d+)" * 3 + rb"\s")
OPAQUE_IN_16_BITS = 255 * 256
GDAL_NO_DATA_TAG = 42113
# Values of TIFF's SampleFormat, PhotometricInterpretation and PlanarConfiguration tags.
TIFF_SIGNED, TIFF_SEPARATE_PLANES = 2, 2
TIFF_WHITE_IS_ZERO, TIFF_BLACK_IS_ZERO, TIFF_RGB = 0, 1, 2
BIG_TIFF_VERSION = 43

Source = str | Path | bytes | Image.Image


@dataclass(frozen=True)
class Shape:
    """What every picture is turned into. `ranges` has the black and white points of pixels deeper than 8 bits."""

    width: int
    height: int
    channels: int
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    # A JPEG is decoded at no less than this many times the size, which leaves the last step to a proper filter.
    # At 1.5, an eighth of a 12-megapixel photo is enough for 224 pixels.
    oversampling: float = 1.5

    @property
    def aspect(self) -> float:
        return self.width / self.height

    @property
    def decoded_side(self) -> int:
        return round(self.oversampling * max(self.width, self.height))

    def __str__(self) -> str:
        return f"{self.width}×{self.height} {'gray' if self.channels == 1 else 'colour'}"

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"ranges": dict(self.ranges)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Shape":
        # A model that was stored without an oversampling was measured at 2.
        return cls(**{"oversampling": 2, **stored})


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


class _PillowLimits(contextlib.ContextDecorator):
    """Pillow's limits are global, so ours hold only while some thread of ours reads a picture."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._readers = 0
        # Pillow logs an error for each TIFF of many bands, which is then read without it.
        self._log = logging.getLogger("PIL.TiffImagePlugin")

    def __enter__(self) -> None:
        with self._lock:
            self._readers += 1
            if self._readers == 1:
                self._before = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, self._log.disabled
                Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own is below what cameras make.
                PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # An editor's history may be this long.
                self._log.disabled = True

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._readers -= 1
            if not self._readers:
                Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, self._log.disabled = self._before


_with_our_limits = _PillowLimits()


def decode(source: Source, shape: Shape) -> NDArray[np.uint8]:
    """The whole picture, stretched to the shape, as (height, width, channels)."""
    return resize(read(source, shape.decoded_side), shape)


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


@_with_our_limits
def read(source: Source, at_least: int | None = None) -> Picture:
    """Decode a file's first frame. A JPEG is decoded at a reduced scale that keeps each side `at_least` this long."""
    if isinstance(source, Image.Image):
        source.load()  # That turns a TIFF upright, and a copy would lose its tags.
        image = source if source.format == "TIFF" else _turn_upright(source.copy())
        return _to_picture(image, image.size)
    # Given a name, Pillow maps an uncompressed TIFF into memory, and scrambles it if it lies on its side.
    content = source if isinstance(source, bytes) else Path(source).read_bytes()
    try:
        with open_header(io.BytesIO(content)) as file:
            picture = _read_file(file, content, at_least)
            return Picture(picture.image, picture.full_size, picture.depth, picture.values, file)
    except UnidentifiedImageError:
        tags = next(tiff_pages(content), None)
        if tags is None or not _has_bands(tags):
            raise
    return _read_bands(content, tags)


@_with_our_limits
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


def tiff_pages(content: bytes) -> Iterator[Mapping[int, Any]]:
    """The tags of each page, whether or not Pillow can decode it. Any other format has none."""
    header = content[:16] if BIG_TIFF_VERSION in content[2:4] else content[:8]
    stream = io.BytesIO(content)
    seen = {0}
    with contextlib.suppress(Exception):  # A damaged page is the last.
        offset = TiffImagePlugin.ImageFileDirectory_v2(header).next
        while offset not in seen:
            seen.add(offset)
            stream.seek(offset)
            tags = TiffImagePlugin.ImageFileDirectory_v2(header)
            tags.load(stream)
            if ExifTags.Base.ImageWidth not in tags:
                return
            yield tags
            offset = tags.next


def bits_per_sample(file: Image.Image, content: bytes) -> int:
    """As stored, for the formats that may hold few bits in many. Any other counts as 8."""
    if file.format == "PNG":
        return content[PNG_BIT_DEPTH_OFFSET]
    if file.format == "TIFF":
        return int(np.max(getattr(file, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, 1)))
    if file.format == "PPM" and (header := PPM_HEADER.match(content)):
        return int(header[4]).bit_length()
    if file.format == "JPEG2000":
        return (content[content.index(JPEG2000_START) + JPEG2000_DEPTH_OFFSET] & 0x7F) + 1
    return 8


def _read_file(file: ImageFile.ImageFile, content: bytes, at_least: int | None) -> Picture:
    if at_least and file.format in REDUCIBLE_FORMATS:
        return _read_reduced_jpeg(file, at_least)
    if _is_deep_colour(file, content) and (picture := _read_deep_colour(file, content)):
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


def _is_deep_colour(file: ImageFile.ImageFile, content: bytes) -> bool:
    return file.mode in ("RGB", "RGBA", "LA") and bits_per_sample(file, content) > 8


def _read_deep_colour(file: ImageFile.ImageFile, content: bytes) -> Picture | None:
    """Pillow keeps only the top 8 bits. Those will do for a picture with transparency: it is drawn, not measured."""
    import imagecodecs

    logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # It warns of every interlaced PNG, and reads it well.
    tags = Image.Exif()
    if file.format in ("PNG", "TIFF"):
        with contextlib.suppress(Exception):  # Broken EXIF spoils no picture.
            tags = file.getexif()
    if file.format == "TIFF":
        planes = _tiff_planes(content, tags)
    elif file.format == "PNG":
        planes = np.moveaxis(imagecodecs.png_decode(content), 2, 0)
    elif file.format == "PPM":
        planes = _ppm_planes(content)
    else:
        try:
            planes = _jpeg2000_planes(content, bits_per_sample(file, content))
        except (imagecodecs.Jpeg2kError, NotImplementedError):  # Pillow also reads components of unequal size or depth.
            return None
    if file.has_transparency_data and planes[-1].min() < OPAQUE_IN_16_BITS:
        return None
    return _deep_picture(_upright_colours(planes[:3].astype(np.float32), tags), "integer")


def _tiff_planes(content: bytes, tags: Mapping[int, Any]) -> NDArray[Any]:
    """(bands, height, width), as for the other formats."""
    import imagecodecs

    samples: NDArray[Any] = imagecodecs.tiff_decode(content)
    in_planes = tags.get(ExifTags.Base.PlanarConfiguration) == TIFF_SEPARATE_PLANES
    return samples if in_planes else np.moveaxis(samples, 2, 0)


def _ppm_planes(content: bytes) -> NDArray[Any]:
    """Scaled to 16 bits, as Pillow scales a gray one."""
    header = PPM_HEADER.match(content)
    assert header
    kind, width, height, maximum = map(int, header.groups())
    body = content[header.end() :]
    size = height * width * 3
    samples: NDArray[Any]
    if kind == 3:
        samples = np.array(re.sub(rb"#[^\r\n]*", b"", body).split()[:size]).astype(np.float32)
    else:
        samples = np.frombuffer(body, ">u2", min(size, len(body) // 2))
    if len(samples) < size:
        raise ValueError("image file is truncated")
    scaled: NDArray[Any] = (samples * np.float32(65535 / maximum)).round().clip(0, 65535)
    return np.moveaxis(scaled.reshape(height, width, 3), 2, 0)


def _jpeg2000_planes(content: bytes, bits: int) -> NDArray[Any]:
    """Unsigned and shifted to 16 bits, as Pillow has a gray one."""
    import imagecodecs

    samples: NDArray[Any] = imagecodecs.jpeg2k_decode(content, planar=False)
    offset = 2 ** (bits - 1) if samples.dtype.kind == "i" else 0
    return np.moveaxis((samples.astype(np.float32) + offset) * 2.0 ** (16 - bits), 2, 0)


def _has_bands(tags: Mapping[int, Any]) -> bool:
    is_plain = tags.get(ExifTags.Base.PhotometricInterpretation) in (TIFF_BLACK_IS_ZERO, TIFF_RGB)
    return is_plain and tags.get(ExifTags.Base.SamplesPerPixel, 1) > 1


def _read_bands(content: bytes, tags: Mapping[int, Any]) -> Picture:
    """A TIFF for which Pillow has no mode, such as a satellite's: its first three bands, or the first of two."""
    area = tags[ExifTags.Base.ImageWidth] * tags.get(ExifTags.Base.ImageLength, 0)
    if area * max(tags[ExifTags.Base.SamplesPerPixel], 3) > 3 * MAX_PIXELS:
        raise ValueError(f"its bands have more than {3 * MAX_PIXELS // 1_000_000} megapixels in all")
    planes = _tiff_planes(content, tags)[:3]
    if planes.dtype == np.int8:
        planes = planes.view(np.uint8) ^ 0x80
    if planes.dtype == np.uint8:
        pixels = _upright_colours(planes, tags)
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        picture = Picture(image, image.size)
    else:
        values = _upright_colours(_fill_missing(planes.astype(np.float32), tags), tags)
        picture = _deep_picture(values, "float" if planes.dtype.kind == "f" else "integer")
    picture.image.format = "TIFF"
    return picture


def _upright_colours(planes: NDArray[Any], tags: Mapping[int, Any]) -> NDArray[Any]:
    """Two or three planes as (height, width, channels). Of two, or of equal ones, the first is the gray picture."""
    if len(planes) == 2 or (planes == planes[0]).all():
        planes = planes[:1]
    upright = []
    for plane in planes:
        image = Image.fromarray(plane)
        image.getexif()[ExifTags.Base.Orientation] = tags.get(ExifTags.Base.Orientation, 1)
        upright.append(np.asarray(_turn_upright(image)))
    return np.dstack(upright)


def _read_deep_gray(image: Image.Image) -> NDArray[np.float32]:
    """Values as a TIFF's tags say to read them."""
    tags = getattr(image, "tag_v2", {})
    raw = np.asarray(image)
    has_32_bits = raw.dtype == np.int32 and tags.get(ExifTags.Base.BitsPerSample) == (32,)
    if has_32_bits and not _is_signed(image):
        raw = raw.view(np.uint32)
    inverted = tags.get(ExifTags.Base.PhotometricInterpretation) == TIFF_WHITE_IS_ZERO and raw.itemsize == 2
    return _fill_missing(raw.astype(np.float32), tags, inverted=inverted)


def _fill_missing(
    values: NDArray[np.float32], tags: Mapping[int, Any], *, inverted: bool = False
) -> NDArray[np.float32]:
    """A missing value becomes the darkest, and so sets no scale."""
    present = np.abs(values) < 1e30
    with contextlib.suppress(ValueError):
        present &= values != np.float32(tags.get(GDAL_NO_DATA_TAG, ""))
    if inverted:
        values = 65535 - values
    if present.all():
        return values
    darkest = values[present].min() if present.any() else 0
    return np.where(present, values, darkest)


def _is_signed(image: Image.Image) -> bool:
    return TIFF_SIGNED in getattr(image, "tag_v2", {}).get(ExifTags.Base.SampleFormat, ())


def _deep_picture(values: NDArray[np.float32], depth: str) -> Picture:
    gray = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values @ LUMA)
    return Picture(gray, gray.size, depth, values)


def _to_picture(image: Image.Image, full_size: tuple[int, int]) -> Picture:
    if image.mode == "F" or image.mode.startswith("I"):
        return _deep_picture(_read_deep_gray(image)[..., None], "float" if image.mode == "F" else "integer")
    if image.mode == "L" and _is_signed(image):
        # Pillow reads the bytes as unsigned, which puts -1 above 127.
        image = Image.fromarray(np.asarray(image) ^ 0x80)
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
