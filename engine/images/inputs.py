"""Pictures to predict on: finding them, and decoding them as evaluation does."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile

from imgtui.engine.arrays import Array
from imgtui.engine.errors import InputError
from imgtui.engine.images.archives import is_archive, unpack
from imgtui.engine.images.decode import Shape
from imgtui.engine.images.metadata import read_metadata
from imgtui.engine.images.related.description import DESCRIPTION
from imgtui.engine.images.walk import Skipped, walk
from imgtui.engine.progress import no_progress

Input = str | Path | Image.Image


@dataclass(frozen=True)
class Decoded:
    pixels: Array
    signatures: Array
    facts: Array
    # A DESCRIPTION for each picture if they were asked for, and otherwise none.
    descriptions: Array
    # Why a picture cannot be used, by its position.
    errors: dict[int, str]


def expand_inputs(inputs: Iterable[Input]) -> Iterator[str | Image.Image]:
    """Files as they are, and for a folder or an archive every picture under it."""
    for item in inputs:
        if isinstance(item, Image.Image):
            # One that was only opened is read from its file, at the scale at which evaluation reads it.
            yield file_of_unloaded(item) or item
            continue
        # Making a Path again would cost half as much as decoding a tiny file.
        path = (item if isinstance(item, Path) else Path(item)).expanduser()
        if path.is_dir():
            yield from _files_under(path)
        elif is_archive(path) and path.is_file():
            yield from _files_under(unpack(path.resolve(), no_progress))
        else:
            yield str(path)


def file_of_unloaded(image: Image.Image) -> str | None:
    """Pillow has no public way to ask whether an image is loaded. Its `tile` lists what is yet to be read."""
    if isinstance(image, ImageFile.ImageFile) and image.tile and image.tell() == 0 and image.filename:
        return str(image.filename)
    return None


def decode_inputs(sources: list[str | Image.Image], shape: Shape, describe: bool) -> Decoded:
    scan = read_metadata(sources, describe=describe, shape=shape)
    pixels = np.zeros((len(sources), shape.height, shape.width, shape.channels), np.uint8)
    if scan.pixels is not None:
        pixels[np.delete(np.arange(len(sources)), list(scan.errors))] = scan.pixels
    descriptions = np.zeros(len(sources) if describe else 0, DESCRIPTION)
    for row, description in scan.descriptions.items():
        descriptions[row] = description
    return Decoded(pixels, scan.metadata["signature"].copy(), scan.metadata["facts"].copy(), descriptions, scan.errors)


def _files_under(folder: Path) -> list[str]:
    skipped = Skipped()
    pictures = [file.path for file in walk(folder, skipped).all_files()]
    names = [*pictures, *skipped.unreadable, *skipped.unsupported]
    if not names:
        raise InputError(f"imgtui finds no images in {folder}. Give picture files, or folders that hold some.")
    return [f"{folder}/{name}" for name in names]
