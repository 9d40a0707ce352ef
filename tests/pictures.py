"""Pictures and folders for the tests to build."""

import os
import zlib

import numpy as np
from PIL import ExifTags, Image


def scene(seed, size=(32, 32), channels=3):
    """Smooth and unlike any other seed's, as photos are."""
    random = np.random.default_rng(zlib.crc32(os.fsencode(str(seed))))
    coarse = random.integers(30, 200, (6, 6, 3), dtype=np.uint8)
    smooth = Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)
    return smooth.convert("L" if channels == 1 else "RGB")


def marked(seed, label, size=(32, 32), channels=3):
    """A scene with a light band whose height says the class."""
    pixels = np.array(scene(seed, size, channels))
    height = size[1]
    top = height * (1 + 3 * (label % 4)) // 13
    pixels[top : top + height // 8] = 230
    return Image.fromarray(pixels)


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    image.save(path, **options)
    return path


def taken_at(minute, second):
    exif = Image.Exif()
    exif[ExifTags.Base.Model] = "phone"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2024:05:01 09:{minute:02}:{second:02}"
    return exif


def make_classes(root, counts, *, start=0, size=(32, 32), channels=3, suffix="png"):
    for label, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(start, start + count):
            image = marked(f"{root.name}/{name}/{number}", label, size, channels)
            save(image, root / name / f"{number:03}.{suffix}")
    return root


def draw_classes(root, painters, count, seed=0):
    """`painters` has, for each class, a function from a generator to pixels."""
    random = np.random.default_rng(seed)
    for name, paint in painters.items():
        for number in range(count):
            save(np.clip(paint(random), 0, 255).astype(np.uint8), root / name / f"{number:03}.png")
    return root


def arrow(random, size):
    """It points right."""
    pixels = random.normal(40, 8, (size, size))
    y, x = np.mgrid[:size, :size] / size
    across, down = random.uniform(0.4, 0.6, 2)
    shaft = (abs(y - down) < 0.05) & (abs(x - across) < 0.25)
    head = (x > across + 0.05) & (abs(y - down) < across + 0.3 - x)
    pixels[shaft | head] = 220
    return pixels


def make_arrows(root, size, count):
    """Two classes that are each other's mirror image."""
    painters = {"left": lambda random: arrow(random, size)[:, ::-1], "right": lambda random: arrow(random, size)}
    return draw_classes(root, painters, count)
