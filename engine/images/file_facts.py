"""What a file tells besides its content: size, format, JPEG quality, camera and time."""

import functools
import re
from datetime import UTC, datetime
from typing import Any

import numpy as np
from PIL import Image

# Runs store this table, so it never changes.
FACTS = np.dtype(
    [
        # Of the upright picture.
        ("width", "<i4"),
        ("height", "<i4"),
        ("colour", "?"),
        # Pillow's name for it, such as b"JPEG".
        ("format", "S8"),
        # 1 to 100 for a JPEG, and otherwise 0.
        ("quality", "u1"),
        # Make and model in UTF-8, or empty.
        ("camera", "S40"),
        # Seconds since 1970 by the camera's clock, which has no time zone, or 0.
        ("taken", "<f8"),
    ]
)
FactsRow = tuple[int, int, bool, bytes, int, bytes, float]

_MAKE, _MODEL, _EXIF_DIRECTORY, _TIME_TAKEN, _SUBSECONDS = 0x010F, 0x0110, 0x8769, 0x9003, 0x9291
_TIME = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)")
# The example table for brightness in the JPEG standard, which libjpeg scales by the quality.
_STANDARD_TABLE = np.array(
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ]
)


def read_facts(file: Image.Image, size: tuple[int, int], colour: bool) -> FactsRow:
    """One FACTS row. `file` was opened and loaded, and may be closed by now. What is damaged counts as absent."""
    file_format = "JPEG" if file.format == "MPO" else file.format or ""
    quality = _quality(file) if file_format == "JPEG" else 0
    camera, taken = b"", 0.0
    if file_format == "TIFF" or "exif" in file.info or "Raw profile type exif" in file.info:
        camera, taken = _camera_and_time(file)
    return size[0], size[1], colour, file_format.encode(), quality, camera, taken


def _quality(file: Image.Image) -> int:
    tables = getattr(file, "quantization", None)
    return _nearest_quality(sum(tables[min(tables)])) if tables else 0


@functools.cache
def _nearest_quality(table_sum: int) -> int:
    """Exact for a file that libjpeg wrote. For a camera's own table, the quality that is as coarse on average."""
    qualities = np.arange(1, 101)
    percentages = np.where(qualities < 50, 5000 // qualities, 200 - 2 * qualities)
    tables = np.clip((_STANDARD_TABLE.ravel() * percentages[:, None] + 50) // 100, 1, 255)
    return int(qualities[np.abs(tables.sum(axis=1) - table_sum).argmin()])


def _camera_and_time(file: Image.Image) -> tuple[bytes, float]:
    camera = b""
    try:
        exif = file.getexif()
        camera = _camera(_text(exif.get(_MAKE)), _text(exif.get(_MODEL)))
        details = exif.get_ifd(_EXIF_DIRECTORY)
        return camera, _seconds(_text(details.get(_TIME_TAKEN)), _text(details.get(_SUBSECONDS)))
    except Exception:  # Pillow raises every kind on damaged EXIF.
        return camera, 0.0


def _text(value: Any) -> str:
    if isinstance(value, str):
        # Pillow reads EXIF text as Latin-1, and cameras write UTF-8.
        value = value.encode("latin-1", "replace")
    if not isinstance(value, bytes):
        return ""
    return value.partition(b"\0")[0].decode(errors="replace").strip()


def _camera(make: str, model: str) -> bytes:
    # The model often repeats the make: "NIKON CORPORATION", "NIKON D90".
    brand = make.partition(" ")[0]
    name = model if model.lower().startswith(brand.lower()) else f"{make} {model}"
    whole_letters = name.encode()[: FACTS["camera"].itemsize].decode(errors="ignore")
    return whole_letters.strip().encode()


def _seconds(time: str, subseconds: str) -> float:
    match = _TIME.match(time)
    if not match:
        return 0.0
    year, month, day, hour, minute, second = map(int, match.groups())
    try:
        seconds = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
    except ValueError:
        return 0.0
    return seconds + float(f"0.{subseconds}") if subseconds.isdecimal() else seconds
