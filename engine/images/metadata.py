"""What one reading tells of a file: its signature, its facts, and the mean and variance of its pixels.

The same reading can describe the picture and resize it, which spares those a decode of their own.
"""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from imgtui.engine.arrays import Array
from imgtui.engine.images.decode import Picture, Shape, bits_per_sample, resize, tiff_pages
from imgtui.engine.images.decoded_file import DecodedFile
from imgtui.engine.images.file_facts import FACTS, FactsRow, read_facts
from imgtui.engine.images.related.description import MAX_UNDESCRIBED_AREA, MIN_DECODED_SIDE
from imgtui.engine.images.signatures import SIGNATURE, content_hash
from imgtui.engine.images.thumbnails import MAX_RADIUS, SIDE
from imgtui.engine.images.tiny_png import decode_tiny_png, tiny_png_shape

# Pictures of up to this many pixels are trained on at their own size, so the scan's decode is kept.
SMALL_AREA = 64 * 64
# A JPEG is decoded at the smallest scale that keeps each side this long.
QUICK_SIDE = 64
DEPTHS = (None, "integer", "float")
COMMONEST_LEVELS = 8
LFS_POINTER = "a Git LFS pointer: run `git lfs pull`"
_LFS_START = b"version https://git-lfs.github.com/spec/"
# The bits of a TIFF's NewSubfileType that mark a smaller copy of a page, or its transparency.
_NO_PAGE_OF_ITS_OWN = 0b101
# What a file holds and its picture lacks.
UNUSED = np.dtype(
    [
        # A TIFF's bands, and how many of them are read. Both are 0 if all are.
        ("bands", "<u2"),
        ("bands_read", "u1"),
        # A band that looks like a measurement is read as transparency.
        ("band_as_alpha", "?"),
        ("later_pages", "?"),
        ("low_bits", "?"),
    ]
)
_UnusedRow = tuple[int, int, bool, bool, bool]
METADATA = np.dtype(
    [
        # The file's size and its two times of change.
        ("stamp", "<i8", 3),
        ("signature", SIGNATURE),
        ("facts", FACTS),
        # The pixel hash is of a reduced-scale decode.
        ("reduced", "?"),
        # A position in DEPTHS.
        ("depth", "u1"),
        # The darkest and lightest values of a picture deeper than 8 bits.
        ("range", "<f4", 2),
        # Per channel, in 0..1 for 8-bit pictures and in the file's own units for deeper ones.
        ("mean", "<f4", 3),
        ("variance", "<f4", 3),
        # The share of the pixels that have one of the COMMONEST_LEVELS, in the channel where it is least.
        ("flat_share", "<f4"),
        ("unused", UNUSED),
    ]
)


@dataclass
class Scan:
    # One METADATA row for each file.
    metadata: Array
    # Why a file cannot be used, by its position.
    errors: dict[int, str]
    # The pixels of the readable files, in the shape that was asked for. Without one, if all are small and alike.
    pixels: Array | None = None
    # The descriptions of the pictures that are large enough for one, by position.
    descriptions: dict[int, Array] = field(default_factory=dict)


class _Reading(NamedTuple):
    """One file, before the arithmetic."""

    file_hash: int
    pixel_hash: int
    facts: FactsRow
    reduced: bool
    depth: int
    # The thumbnail, or a tiny picture's pixels, of which it is quicker to shrink many at once.
    thumbnail: bytes | Array
    # The histogram of an 8-bit picture, or the range, mean, variance and flat share of a deeper one.
    levels: Any
    unused: _UnusedRow | None
    pixels: Array | None
    description: Array | None


def read_metadata(
    sources: Sequence[str | Image.Image],
    at_least: int | None = QUICK_SIDE,
    describe: bool = False,
    shape: Shape | None = None,
) -> Scan:
    readings, errors = [], {}
    with warnings.catch_warnings(action="ignore"):
        for position, source in enumerate(sources):
            try:
                readings.append(_read_one(source, at_least, describe, shape))
            except Exception as error:  # Pillow's plugins raise every kind.
                errors[position] = why_unreadable(error)
    metadata = np.zeros(len(sources), METADATA)
    readable = np.delete(np.arange(len(sources)), list(errors))
    if readings:
        metadata[readable] = _tabulate(readings)
    kept = [reading.pixels for reading in readings if reading.pixels is not None]
    are_alike = len(kept) == len(readings) and len({pixels.shape for pixels in kept}) == 1
    described = zip(readable.tolist(), readings, strict=True)
    descriptions = {row: reading.description for row, reading in described if reading.description is not None}
    return Scan(metadata, errors, np.array(kept) if are_alike else None, descriptions)


def why_unreadable(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "not an image"
    if isinstance(error, MemoryError):
        return "too large for the memory at hand"
    return getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__


def _read_one(source: str | Image.Image, at_least: int | None, describe: bool, shape: Shape | None) -> _Reading:
    if isinstance(source, Image.Image):
        file_hash, file, unused = 0, DecodedFile(source, None), None
    else:
        content = _read_content(source)
        if reading := _read_tiny_png(content, shape):
            return reading
        file_hash, file = content_hash(content), DecodedFile(content, at_least)
        unused = _find_unused(file.first, content)
    picture = file.first
    image = picture.image
    if image.mode == "RGB" and _is_gray(image):
        image = image.getchannel(0)
    reduced = image.size != picture.full_size
    pixels = None
    levels: Any
    if picture.values is None:
        raw = image.tobytes()
        colour = image.mode == "RGB"
        levels = image.histogram()
        if image.width * image.height <= SMALL_AREA and not reduced:
            pixels = np.frombuffer(raw, np.uint8).reshape(image.height, image.width, -1)
    else:
        raw = picture.values.tobytes()
        colour = picture.values.shape[2] == 3
        levels = _deep_levels(picture.values)
    if shape:
        pixels = resize(file.read(shape.decoded_side), shape)
    pixel_hash = _pixel_hash(picture.full_size, image.mode, raw)
    depth = DEPTHS.index(picture.depth)
    facts = read_facts(picture.opened or picture.image, picture.full_size, colour)
    description = _describe_unless_small(file) if describe else None
    thumbnail = _thumbnail(image)
    return _Reading(file_hash, pixel_hash, facts, reduced, depth, thumbnail, levels, unused, pixels, description)


def _read_content(path: str) -> bytes:
    with open(path, "rb", buffering=0) as stream:  # noqa: PTH123 (a Path costs a tenth of a small decode)
        content = stream.read()
    if not content:
        raise ValueError("the file is empty")
    if content.startswith(_LFS_START):
        raise ValueError(LFS_POINTER)
    return content


def _read_tiny_png(content: bytes, shape: Shape | None) -> _Reading | None:
    """The same reading in a third of the time, for a tiny PNG that is wanted as it is."""
    own_shape = tiny_png_shape(content)
    if not own_shape or (shape and own_shape != (shape.height, shape.width, shape.channels)):
        return None
    as_stored = decode_tiny_png(content, own_shape)
    if as_stored is None:
        return None
    height, width, channels = own_shape
    colour = channels == 3 and as_stored[..., :2].tobytes() != as_stored[..., 1:].tobytes()
    pixels = as_stored if colour else as_stored[..., :1]
    pixel_hash = _pixel_hash((width, height), "RGB" if colour else "L", pixels.tobytes())
    facts = (width, height, colour, b"PNG", 0, b"", 0.0)
    levels = Image.fromarray(pixels).histogram() if colour else np.bincount(pixels.ravel(), minlength=256)
    kept = as_stored if shape else pixels
    return _Reading(content_hash(content), pixel_hash, facts, False, 0, pixels, levels, None, kept, None)


def _pixel_hash(size: tuple[int, int], mode: str, raw: bytes) -> int:
    return content_hash(f"{size} {mode} {content_hash(raw)}".encode())


def _find_unused(picture: Picture, content: bytes) -> _UnusedRow | None:
    file = picture.opened
    low_bits = file is not None and picture.depth is None and bits_per_sample(file, content) > 8
    if file is not None and file.format != "TIFF":
        return (0, 0, False, False, True) if low_bits else None
    pages = tiff_pages(content)
    bands = next(pages, {}).get(ExifTags.Base.SamplesPerPixel, 1)
    bands_read = 3 if bands >= 3 else 1
    if file is not None:
        bands_read = len(file.getbands())
    if bands <= bands_read:
        bands = bands_read = 0
    later_pages = any(not tags.get(ExifTags.Base.NewSubfileType, 0) & _NO_PAGE_OF_ITS_OWN for tags in pages)
    band_as_alpha = file is not None and picture.depth is None and _is_mostly_translucent(file)
    return bands, bands_read, band_as_alpha, later_pages, low_bits


def _is_mostly_translucent(file: Image.Image) -> bool:
    """Many programs mark any fourth band as alpha, be it infrared. True alpha is mostly all or nothing."""
    return file.mode in ("RGBA", "LA") and sum(file.histogram()[-255:-1]) > file.width * file.height / 2


def _describe_unless_small(file: DecodedFile) -> Array | None:
    width, height = file.first.full_size
    if width * height <= MAX_UNDESCRIBED_AREA:
        return None
    from imgtui.engine.images.related.describe import describe

    return describe(file.read(MIN_DECODED_SIDE).image)


def _is_gray(image: Image.Image) -> bool:
    centre: Any = image.getpixel((image.width // 2, image.height // 2))
    return len(set(centre)) == 1 and len({channel.tobytes() for channel in image.split()}) == 1


def _deep_levels(values: Array) -> tuple[Array, Array, Array, float]:
    # A few hot or dead pixels must not set the scale.
    outliers = values.size // 10_000
    ends = [outliers, -1 - outliers]
    value_range = np.partition(values, ends, axis=None)[ends]
    mean, variance = values.mean(axis=(0, 1), dtype=np.float64), values.var(axis=(0, 1), dtype=np.float64)
    # Counting levels takes a sort, so a sample must do.
    step = max(min(values.shape[:2]) // QUICK_SIDE, 1)
    channels = np.moveaxis(values[::step, ::step], 2, 0)
    flat_share = min(float(_flat_share(np.unique_counts(channel).counts)) for channel in channels)
    return value_range, mean, variance, flat_share


def _flat_share(counts: Array) -> Array:
    """The last axis has the number of pixels at each level."""
    return np.asarray(np.sort(counts)[..., -COMMONEST_LEVELS:].sum(axis=-1) / counts.sum(axis=-1))


def _thumbnail(image: Image.Image) -> bytes:
    """SIDE × SIDE gray values, as float32."""
    if image.width * image.height > 1024**2:
        image = image.resize((512, 512), Image.Resampling.BOX)
    return image.convert("F").resize((SIDE, SIDE), Image.Resampling.BILINEAR).tobytes()


def _tiny_thumbnails(pixels: Array) -> Array:
    """`_thumbnail` of each of (pictures, height, width, channels), to the bit. Pillow too shrinks the rows first."""
    count, height, width, channels = pixels.shape
    one_below_another = pixels.reshape(-1, width) if channels == 1 else pixels.reshape(-1, width, channels)
    gray = Image.fromarray(one_below_another).convert("F")
    narrow = np.asarray(gray.resize((SIDE, count * height), Image.Resampling.BILINEAR))
    side_by_side = narrow.reshape(count, height, SIDE).swapaxes(0, 1).reshape(height, -1)
    shrunk = np.asarray(Image.fromarray(side_by_side).resize((count * SIDE, SIDE), Image.Resampling.BILINEAR))
    return shrunk.reshape(SIDE, count, SIDE).swapaxes(0, 1).reshape(count, -1)


def _thumbnails(readings: list[_Reading]) -> Array:
    """float32 (readings, SIDE²)."""
    thumbnails = np.empty((len(readings), SIDE**2), np.float32)
    rows_by_shape = defaultdict(list)
    for row, reading in enumerate(readings):
        if isinstance(reading.thumbnail, bytes):
            thumbnails[row] = np.frombuffer(reading.thumbnail, np.float32)
        else:
            rows_by_shape[reading.thumbnail.shape].append(row)
    for rows in rows_by_shape.values():
        thumbnails[rows] = _tiny_thumbnails(np.array([readings[row].thumbnail for row in rows]))
    return thumbnails


def _tabulate(readings: list[_Reading]) -> Array:
    """The arithmetic is done for many files at once, since a NumPy call costs as much as a small decode."""
    metadata = np.zeros(len(readings), METADATA)
    metadata["facts"] = [reading.facts for reading in readings]
    metadata["reduced"] = [reading.reduced for reading in readings]
    metadata["depth"] = [reading.depth for reading in readings]
    for position, reading in enumerate(readings):
        if reading.unused:
            metadata["unused"][position] = reading.unused

    deep = metadata["depth"] > 0
    for rows in (
        np.flatnonzero(metadata["facts"]["colour"] & ~deep),
        np.flatnonzero(~metadata["facts"]["colour"] & ~deep),
    ):
        if len(rows):
            histograms = np.array([readings[row].levels for row in rows], np.int32).reshape(len(rows), -1, 256)
            metadata["mean"][rows], metadata["variance"][rows] = _moments(histograms)
            metadata["flat_share"][rows] = _flat_share(histograms).min(axis=1)
    for row in np.flatnonzero(deep):
        for name, value in zip(("range", "mean", "variance", "flat_share"), readings[row].levels, strict=True):
            metadata[name][row] = value

    signatures = metadata["signature"]
    signatures["file"] = signatures["origin"] = [reading.file_hash for reading in readings]
    signatures["pixels"] = [reading.pixel_hash for reading in readings]
    signatures["match_radius"] = MAX_RADIUS
    signatures["thumbnail"] = _stretch_contrast(_thumbnails(readings))
    # Deep gray may be in any unit. Deep colour has 16 bits, and must match its 8-bit copies.
    deep_colour = np.where(metadata["facts"]["colour"][:, None], (metadata["mean"] / 257).clip(0, 255), 128)
    signatures["mean_colour"] = np.rint(np.where(deep[:, None], deep_colour, metadata["mean"] * 255))
    return metadata


def _moments(histograms: Array) -> tuple[Array, Array]:
    """The mean and the variance in 0..1, each (pictures, channels)."""
    levels = np.arange(256) / 255
    frequencies = histograms / histograms.sum(axis=2, keepdims=True)
    mean = frequencies @ levels
    return mean, np.maximum(frequencies @ levels**2 - mean**2, 0)


def _stretch_contrast(thumbnails: Array) -> Array:
    """Each row to 0..255. A flat one becomes all zeros."""
    low = thumbnails.min(axis=1, keepdims=True)
    spread = np.ptp(thumbnails, axis=1, keepdims=True)
    flat = spread <= 1e-5 * np.abs(low)
    return np.asarray(np.rint((thumbnails - low) * np.where(flat, 0, 255 / np.where(flat, 1, spread))))
