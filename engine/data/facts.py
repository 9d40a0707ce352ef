"""What one quick decode tells of a file: its print, its size and its moments."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from imgtui.engine.data.decode import read
from imgtui.engine.data.images import Array
from imgtui.engine.data.prints import PRINT, digest
from imgtui.engine.data.sketches import SIDE, WIDEST_REACH

# Pictures of up to this many pixels are trained on at their own size, so the survey's decode is kept.
SMALL = 64 * 64
DEPTHS = (None, "integer", "float")
FACTS = np.dtype(
    [
        ("stamp", "<i8", 3),
        ("print", PRINT),
        ("size", "<i4", 2),
        ("colour", "?"),
        # The pixel hash is of a reduced-scale decode.
        ("reduced", "?"),
        ("depth", "u1"),
        ("range", "<f4", 2),
        # Per channel, in 0..1 for 8-bit pictures and in the file's own units for deeper ones.
        ("mean", "<f4", 3),
        ("variance", "<f4", 3),
    ]
)


@dataclass
class Survey:
    facts: Array
    # Why a file cannot be used, by its position.
    faults: dict[int, str]


def survey_files(sources: Sequence[str | Image.Image], at_least: int | None = 64) -> tuple[Survey, Array | None]:
    """The facts of each file and, if all are small and of one shape, their pixels."""
    rows, faults, kept = [], {}, []
    with warnings.catch_warnings(action="ignore"):
        for position, source in enumerate(sources):
            try:
                row, pixels = _look(source, at_least)
            except Exception as error:  # Pillow's plugins raise every kind.
                faults[position] = fault_in_words(error)
            else:
                rows.append(row)
                kept.append(pixels)
    facts = np.zeros(len(sources), FACTS)
    if rows:
        facts[np.delete(np.arange(len(sources)), list(faults))] = _tabulate(rows)
    alike = {None if pixels is None else pixels.shape for pixels in kept}
    return Survey(facts, faults), np.stack(kept) if len(alike) == 1 and None not in alike else None  # type: ignore[arg-type]


def fault_in_words(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "not an image"
    if isinstance(error, MemoryError):
        return "too large for the memory at hand"
    return getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__


def _look(source: str | Image.Image, at_least: int | None) -> tuple[tuple[Any, ...], Array | None]:
    if isinstance(source, Image.Image):
        file, picture = 0, read(source)
    else:
        with open(source, "rb", buffering=0) as stream:  # noqa: PTH123 (a Path costs a tenth of a small decode)
            content = stream.read()
        if not content:
            raise ValueError("the file is empty")
        file, picture = digest(content), read(content, at_least)
    image = picture.image
    if image.mode == "RGB" and _is_gray(image):
        image = image.getchannel(0)
    raw = image.tobytes() if picture.values is None else picture.values.tobytes()
    reduced = image.size != picture.full_size
    identity = digest(f"{picture.full_size} {image.mode} {digest(raw)}".encode())
    pixels = None
    if (values := picture.values) is not None:
        # A few hot or dead pixels must not set the scale.
        spare = values.size // 10_000
        ends = np.partition(values, [spare, -1 - spare], axis=None)[[spare, -1 - spare]]
        levels: Any = (ends, values.mean(axis=(0, 1), dtype=np.float64), values.var(axis=(0, 1), dtype=np.float64))
    else:
        levels = image.histogram()
        if image.width * image.height <= SMALL and not reduced:
            pixels = np.frombuffer(raw, np.uint8).reshape(image.height, image.width, -1)
    if image.width * image.height > 1024**2:
        image = image.resize((512, 512), Image.Resampling.BOX)
    sketch = image.convert("F").resize((SIDE, SIDE), Image.Resampling.BILINEAR).tobytes()
    colour = image.mode == "RGB" if values is None else values.shape[2] == 3
    return (file, identity, picture.full_size, colour, reduced, DEPTHS.index(picture.depth), sketch, levels), pixels


def _is_gray(image: Image.Image) -> bool:
    centre: Any = image.getpixel((image.width // 2, image.height // 2))
    return len(set(centre)) == 1 and len({channel.tobytes() for channel in image.split()}) == 1


def _tabulate(rows: list[tuple[Any, ...]]) -> Array:
    """The arithmetic is done for many files at once, since a NumPy call costs as much as a small decode."""
    facts = np.zeros(len(rows), FACTS)
    prints = facts["print"]
    files, identities, facts["size"], facts["colour"], facts["reduced"], facts["depth"], sketches, levels = zip(
        *rows, strict=True
    )
    prints["file"], prints["pixels"], prints["reach"] = files, identities, WIDEST_REACH
    prints["origin"] = files
    sketch = np.frombuffer(b"".join(sketches), np.float32).reshape(len(rows), -1)
    low, spread = sketch.min(axis=1, keepdims=True), np.ptp(sketch, axis=1, keepdims=True)
    flat = spread <= 1e-5 * np.abs(low)
    prints["sketch"] = np.rint((sketch - low) * np.where(flat, 0, 255 / np.where(flat, 1, spread)))

    deep = facts["depth"] > 0
    scale = np.arange(256) / 255
    for chosen in (np.flatnonzero(facts["colour"] & ~deep), np.flatnonzero(~facts["colour"] & ~deep)):
        if len(chosen):
            shares = np.array([levels[row] for row in chosen], np.float64).reshape(len(chosen), -1, 256)
            shares /= shares.sum(axis=2, keepdims=True)
            facts["mean"][chosen] = mean = shares @ scale
            facts["variance"][chosen] = np.maximum(shares @ scale**2 - mean**2, 0)
    for row in np.flatnonzero(deep):
        facts["range"][row], facts["mean"][row], facts["variance"][row] = levels[row]
    # Deep gray may be in any unit. Deep colour has 16 bits, and must match its 8-bit copies.
    deep_tint = np.where(facts["colour"][:, None], facts["mean"] / 257, 128)
    prints["tint"] = np.rint(np.where(deep[:, None], deep_tint, facts["mean"] * 255))
    return facts
