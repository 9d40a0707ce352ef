"""Heat maps as PNG files for the user."""

import itertools
import os
from pathlib import Path

import numpy as np
from PIL import Image

from imgtui.engine import storage
from imgtui.engine.arrays import Array
from imgtui.engine.errors import ImgtuiError, InputError
from imgtui.engine.images.overlay import with_heat

# A picture's longer side. A smaller one is enlarged by a whole factor.
MIN_SIDE, MAX_SIDE = 256, 768
# File systems allow 255, and a number and the suffix follow.
MAX_NAME_BYTES = 200


def names_for(files: list[str]) -> list[str]:
    """Each file's stem, after the last two folders in which the files differ: `cat-001` and `dog-001`."""
    paths = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100 (resolving a link would rename it)
    shared = os.path.commonpath([path.parent for path in paths])
    names = ["-".join([*path.parent.relative_to(shared).parts[-2:], path.stem]) for path in paths]
    return [os.fsencode(name)[-MAX_NAME_BYTES:].decode(errors="ignore").lstrip(".") or "picture" for name in names]


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Give another place.") from None


def save_overlay(pixels: Array, heat: Array, folder: Path, name: str) -> Path:
    """As NAME.png or, if that is taken, as NAME-2.png and so on."""
    factor = -(-MIN_SIDE // max(pixels.shape[:2]))
    overlay = Image.fromarray(with_heat(np.repeat(np.repeat(pixels, factor, axis=0), factor, axis=1), heat))
    for number in itertools.count(1):
        path = folder / (f"{name}.png" if number == 1 else f"{name}-{number}.png")
        try:
            with storage.written_beside(path, overwrite=False) as partial:
                overlay.save(partial, "PNG", compress_level=3)
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise ImgtuiError(f"Cannot write {path}: {error.strerror}. Give another place for the heat maps.") from None
    return path
