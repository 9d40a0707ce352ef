"""Reading folders: copies PHOTOS... | speed PHOTOS... | large PHOTOS | scale | table"""

import os
import shutil
import sys
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from harness import FASHION_CLASSES, cold, fashion, fresh_home, imgtui, middle, peer, ratio, run_parts, timed
from PIL import Image, ImageEnhance

from imgtui import engine
from imgtui.engine.images.decode import Shape, decode

PLANTS = {
    "half.jpg": lambda image, path: image.resize((image.width // 2, image.height // 2)).save(path),
    "quality40.jpg": lambda image, path: image.save(path, quality=40),
    "copy.webp": lambda image, path: image.save(path),
    "brighter.jpg": lambda image, path: ImageEnhance.Brightness(image).enhance(1.1).save(path),
    "darker.jpg": lambda image, path: ImageEnhance.Brightness(image).enhance(0.9).save(path),
}
COPY_EVERY = 20
WALK = "import os, sys; [os.stat(f'{folder}/{name}') for folder, _, names in os.walk(sys.argv[1]) for name in names]"


def pooled(data: Path, target: Path) -> list[Path]:
    """All of a dataset's splits as plain class folders, so that every family stays in use and can be seen."""
    for split in filter(Path.is_dir, data.iterdir()):
        for file in split.glob("*/*"):
            (target / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target / file.parent.name / f"{split.name}-{file.name}")
    return sorted(target.glob("*/*"))


def copies(*folders: Path) -> None:
    for data in (*folders, fashion()):
        with fresh_home() as scratch:
            files = pooled(data, scratch / "data")
            problems = engine.inspect(scratch / "data").problems
            flagged = [
                path for problem in problems if problem.kind in ("near_copy", "near_conflict") for path in problem.paths
            ]
            print(f"{data.name}: {len(flagged)} of {len(files):,} called near-copies ({len(flagged) / len(files):.2%})")
            if data not in folders:
                continue
            # One copy of each picture, so that none is found by way of another.
            kinds = dict(zip(files, np.random.default_rng(0).choice(list(PLANTS), len(files)), strict=True))
            for file, kind in kinds.items():
                PLANTS[kind](Image.open(file), f"{file}.{kind}")
            images = engine.inspect(scratch / "data").manifest
            family = {
                scratch.resolve() / "data" / path: group
                for path, group in zip(images.paths, images.groups, strict=True)
            }
            found = {
                kind: [
                    family[file] == family.get(Path(f"{file}.{kind}"))
                    for file in files
                    if kinds[file] == kind and file in family
                ]
                for kind in PLANTS
            }
            print("  found:", ", ".join(f"{kind} {np.mean(hits):.1%}" for kind, hits in found.items()), end="")
            print(f"; all {np.mean(np.concatenate(list(found.values()))):.2%}", flush=True)


def speed(*folders: Path) -> None:
    for data in (*folders, fashion() / "test", fashion()):
        ours, theirs = middle(
            1 if data == fashion() else 3,
            partial(cold, "inspect", data, "--copies", "exact"),
            partial(peer, "cleanvision_search", data),
        )
        ratio(f"{data.name}, cleanvision", theirs.seconds, ours.seconds)
    with fresh_home():
        imgtui("inspect", fashion())
        ours, walk = middle(
            5, partial(imgtui, "inspect", fashion()), partial(timed, sys.executable, "-c", WALK, fashion())
        )
        ratio("70,000 files, a bare walk, against a warm inspect", walk.seconds, ours.seconds)


def large(photos: Path) -> None:
    """12-megapixel JPEGs, tiled from real photos so that they hold as much detail per pixel."""
    sources, shape = sorted(photos.rglob("*.jpg")), Shape(168, 168, 3)
    with fresh_home() as scratch:
        for number in range(10):
            mosaic = Image.new("RGB", (4000, 3000))
            for tile in range(48):
                mosaic.paste(
                    Image.open(sources[48 * number + tile]).resize((500, 500)), (tile % 8 * 500, tile // 8 * 500)
                )
            mosaic.save(scratch / f"{number}.jpg", quality=90)
        files, seconds = sorted(scratch.glob("*.jpg")), []
        for read in (lambda file: Image.open(file).convert("RGB").resize((168, 168)), lambda file: decode(file, shape)):
            began = time.perf_counter()
            for file in files * 5:
                read(file)
            seconds.append(time.perf_counter() - began)
        ratio(f"50 files of {files[0].stat().st_size / 1e6:.1f} MB, a full decode and resize", *seconds)


def scale() -> None:
    """100,000 and a million small files. Making them takes some minutes, and 4 GB of disk."""
    pictures, results = fashion_by_class(), []
    with fresh_home() as scratch:
        for start, end in ((0, 100_000), (100_000, 1_000_000)):
            write_blends(scratch / "data", pictures, range(start, end))
            drop_from_memory(scratch / "data")
            with fresh_home():
                first, again = (imgtui("inspect", scratch / "data") for _ in range(2))
                images = engine.inspect(scratch / "data").manifest
            family = {int(Path(path).stem): group for path, group in zip(images.paths, images.groups, strict=True)}
            found = np.mean([family.get(number) == family.get(number - 1) for number in range(1, end, COPY_EVERY)])
            print(
                f"{end:,} images: cold {first.seconds:.1f} s and {first.peak_bytes / 1e6:.0f} MB, warm "
                f"{again.seconds:.1f} s and {again.peak_bytes / 1e6:.0f} MB; {found:.2%} of the copies found",
                flush=True,
            )
            results.append(first)
    print(f"ten times the images: {results[1].seconds / results[0].seconds:.1f}× the time")


def drop_from_memory(root: Path) -> None:
    """The kernel may keep all of a few files in memory and not of many. This way both are read from the disk."""
    os.sync()
    for path in root.glob("*/*"):
        with path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def fashion_by_class() -> dict[str, np.ndarray]:
    return {
        name: np.stack([Image.open(file) for file in sorted(fashion().glob(f"*/{name}/*.png"))])
        for name in FASHION_CLASSES
    }


def write_blends(root: Path, pictures: dict[str, np.ndarray], numbers: range) -> None:
    """Each file blends three shifted garments of one class. A few are the file before, mirrored and darker."""
    random = np.random.default_rng(numbers.start)
    for name in pictures:
        (root / name).mkdir(parents=True, exist_ok=True)
    for start in numbers[::COPY_EVERY]:
        name = FASHION_CLASSES[start // COPY_EVERY % len(FASHION_CLASSES)]
        layers = pictures[name][random.integers(len(pictures[name]), size=(3, COPY_EVERY))]
        blends = np.mean([np.roll(layer, random.integers(-2, 3, 2), (1, 2)) for layer in layers], axis=0)
        blends[1] = 0.9 * blends[0, :, ::-1]
        for number, pixels in enumerate(blends.astype(np.uint8), start):
            cv2.imwrite(f"{root}/{name}/{number}.png", pixels)


def table() -> None:
    """The same 200,000 pictures in class folders, and in one folder beside a table. Both are read warm."""
    random = np.random.default_rng(0)
    with fresh_home() as scratch:
        rows = ["image,label,camera,batch"]
        (scratch / "table/images").mkdir(parents=True)
        for number in range(200_000):
            (folder := scratch / f"folders/class{number % 10}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 256, (16, 16), np.uint8)).save(folder / f"img_{number}.png")
            (scratch / f"table/images/img_{number}.png").hardlink_to(folder / f"img_{number}.png")
            rows.append(f"img_{number}.png,class{number % 10},camera{number % 3},{number // 1000}")
        (scratch / "table/labels.csv").write_text("\n".join(rows))
        measures = [partial(imgtui, "inspect", scratch / layout) for layout in ("folders", "table")]
        first = [measure() for measure in measures]
        warm = middle(3, *measures)
        for name, (folders, with_table) in (("first", first), ("warm", warm)):
            print(f"{name}: folders {folders.seconds:.2f} s, a table {with_table.seconds:.2f} s", flush=True)


if __name__ == "__main__":
    run_parts({"copies": copies, "speed": speed, "large": large, "scale": scale, "table": table})
