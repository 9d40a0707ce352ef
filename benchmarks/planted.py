"""Sets of pictures whose families are known, to measure the search for related pictures on.

The tests use these too.
"""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageOps

from imgtui.engine.dataset.manifest import TRAIN, Manifest


def textured(seed: int, size: tuple[int, int] = (128, 128)) -> Image.Image:
    """A picture with detail at every scale, and so with keypoints, unlike any other seed's."""
    random = np.random.default_rng(seed)
    layers = [
        Image.fromarray(random.integers(20, 236, (cells, cells, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)
        for cells in (max(size) // 20, max(size) // 9, max(size) // 4)
    ]
    return Image.fromarray(np.mean([np.asarray(layer) for layer in layers], axis=0).astype(np.uint8))


def augmented(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Each change is made by chance, so that some versions have all of them."""
    if random.random() < 0.5:
        image = ImageOps.mirror(image)
    if random.random() < 0.3:
        image = image.rotate(90 * int(random.integers(1, 4)), expand=True)
    if random.random() < 0.6:
        turn = cv2.getRotationMatrix2D((image.width / 2, image.height / 2), random.uniform(-30, 30), 1)
        corners = cv2.BORDER_CONSTANT if random.random() < 0.5 else cv2.BORDER_REFLECT
        image = Image.fromarray(cv2.warpAffine(np.asarray(image), turn, image.size, borderMode=corners))
    if random.random() < 0.6:
        kept = random.uniform(0.7, 1)
        left, top = random.uniform(0, 1 - kept, 2) * image.size
        box = (left, top, left + kept * image.width, top + kept * image.height)
        image = image.resize(image.size, Image.Resampling.BICUBIC, box)
    return ImageEnhance.Brightness(image).enhance(random.uniform(0.75, 1.3))


def versions_of(image: Image.Image, count: int, random: np.random.Generator) -> list[Image.Image]:
    return [image, *(augmented(image, random) for _ in range(count - 1))]


def crops_of(image: Image.Image) -> list[Image.Image]:
    """Nine, which share half their area with their neighbours."""
    across, down = image.width // 4, image.height // 4
    corners = [(column * across, row * down) for row, column in np.ndindex(3, 3)]
    return [image.crop((left, top, left + 2 * across, top + 2 * down)) for left, top in corners]


def plant(root: Path, families: Iterable[tuple[str, Sequence[Image.Image | Path]]], seed: int = 0) -> dict[str, int]:
    """Save each class name's family under names that give nothing away. Returns each path's family."""
    random = np.random.default_rng(seed)
    truth = {}
    for number, (class_name, pictures) in enumerate(families):
        (root / class_name).mkdir(parents=True, exist_ok=True)
        for picture in pictures:
            path = f"{class_name}/{random.bytes(6).hex()}.jpg"
            if isinstance(picture, Path):
                shutil.copy(picture, root / path)
            else:
                picture.save(root / path, quality=int(random.integers(50, 96)))
            truth[path] = number
    return truth


def leaking_share(manifest: Manifest, truth: Mapping[str, int]) -> float:
    """The share of the validation and test pictures that have their source in training."""
    sources = np.array([truth[path] for path in manifest.paths])
    in_training = manifest.splits == TRAIN
    return float(np.isin(sources[~in_training], sources[in_training]).mean())


def blend(photos: Sequence[NDArray[np.uint8]], random: np.random.Generator) -> Image.Image:
    """Three gray photos, each bent in its own way, laid over each other: a picture that is related to no other."""
    layers = []
    for position in random.integers(len(photos), size=3):
        height, width = photos[position].shape
        grid = np.stack(np.meshgrid(np.linspace(0, width, 5), np.linspace(0, height, 5)), axis=-1)
        bent = (grid + random.normal(0, 20, grid.shape)).astype(np.float32)
        places = cv2.resize(bent, (160, 160), interpolation=cv2.INTER_CUBIC)
        across, down = cv2.split(places)
        layers.append(cv2.remap(photos[position], across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))
    return Image.fromarray(np.mean(layers, axis=0).astype(np.uint8))
