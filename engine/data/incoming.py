"""Pictures to predict on: finding them, and decoding them as evaluation does."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from imgtui.engine.data.decode import Shape, decode
from imgtui.engine.data.facts import fault_in_words, survey_files
from imgtui.engine.data.images import Array
from imgtui.engine.data.walk import Skipped, walk
from imgtui.engine.errors import InputError

Input = str | Path | Image.Image


@dataclass(frozen=True)
class Decoded:
    pixels: Array
    prints: Array
    faults: dict[int, str]


def expand(inputs: Iterable[Input]) -> Iterator[str | Image.Image]:
    """Files as they are, and for a folder every picture under it."""
    for item in inputs:
        if isinstance(item, Image.Image):
            # One that was only opened is read from its file, at the scale at which evaluation reads it.
            untouched = getattr(item, "tile", None) and not item.tell() and getattr(item, "filename", None)
            yield str(untouched) if untouched else item
        elif (path := Path(item).expanduser()).is_dir():
            skipped = Skipped()
            names = [file.path for file in walk(path, skipped).all_files()] + [
                *skipped.unreadable,
                *skipped.unsupported,
            ]
            if not names:
                raise InputError(f"imgtui finds no images in {path}. Give picture files, or folders that hold some.")
            yield from (f"{path}/{name}" for name in names)
        else:
            yield str(path)


def decode_incoming(sources: list[str | Image.Image], shape: Shape) -> Decoded:
    found, native = survey_files(sources)
    pixels = np.zeros((len(sources), shape.height, shape.width, shape.channels), np.uint8)
    readable = np.delete(np.arange(len(sources)), list(found.faults))
    if native is not None and native.shape[1:] == pixels.shape[1:]:
        pixels[readable] = native
        return Decoded(pixels, found.facts["print"].copy(), found.faults)
    with warnings.catch_warnings(action="ignore"):
        for row in readable.tolist():
            try:
                pixels[row] = decode(sources[row], shape)
            except Exception as error:
                found.faults[row] = fault_in_words(error)
    return Decoded(pixels, found.facts["print"].copy(), found.faults)
