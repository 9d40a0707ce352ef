"""Related pictures: leaks TILES PHOTOS | scores DATA... | cost PHOTOS... | scale PHOTOS..."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from choosing import reading
from harness import cold, fresh_home, imgtui, run_parts
from PIL import Image
from planted import blend, crops_of, leaking_share, plant, versions_of

from imgtui import engine

SOURCES = 200
WITH_AND_WITHOUT = ("near", "exact")


def tiles_by_object(tiles: Path) -> Iterator[tuple[str, list[Path]]]:
    """A file is expE_num_N.jpg. In order of N, a new tile starts where E does not rise, or N jumps by over 200."""
    for folder in sorted(filter(Path.is_dir, tiles.iterdir())):
        files = sorted(folder.rglob("*.jpg"), key=lambda file: int(file.stem.split("_")[-1]))
        exposures, shots = np.array([re.findall(r"\d+", file.name) for file in files], np.int64).T
        starts = np.flatnonzero((np.diff(exposures) <= 0) | (np.diff(shots) > 200)) + 1
        for rows in np.split(np.arange(len(files)), starts):
            yield folder.name, [files[row] for row in rows]


def leaks(tiles: Path, photos: Path) -> None:
    """Planted photos get their class by chance, so anything above 50 % on them comes from a leak."""
    random = np.random.default_rng(7)
    files = sorted(photos.rglob("*.jpg"))
    sources = [Image.open(files[row]).convert("RGB") for row in random.permutation(len(files))[:SOURCES]]
    names = ["heads", "tails"] * (SOURCES // 2)
    cases = {
        "tiles": list(tiles_by_object(tiles)),
        "augmented": [(name, versions_of(image, 6, random)) for name, image in zip(names, sources, strict=True)],
        "overlapping crops": [(name, crops_of(image)) for name, image in zip(names[:80], sources, strict=False)],
    }
    for case, families in cases.items():
        for copies in WITH_AND_WITHOUT:
            with fresh_home() as scratch:
                truth = plant(scratch / "data", families)
                share = leaking_share(engine.inspect(scratch / "data", copies=copies).manifest, truth)
                print(f"{case}, --copies {copies}: {share:.1%} leak; {_scores(scratch / 'data', copies)}", flush=True)


def scores(*folders: Path) -> None:
    for data in folders:
        for copies in WITH_AND_WITHOUT:
            with fresh_home():
                print(f"{data.name}, --copies {copies}: {_scores(data, copies)}", flush=True)


def _scores(data: Path, copies: str) -> str:
    run = imgtui(*reading(data), "--headless", "--evaluate-test", "--copies", copies).json
    parts = []
    for split in ("validation", "test"):
        score, (low, high) = run[split], run[split]["interval"]
        parts.append(
            f"{split} {score['accuracy']:.1%} ({low:.1%}–{high:.1%}) of {score['n']}, "
            f"balanced {score['balanced_accuracy']:.1%}"
        )
    return f"{'; '.join(parts)}; caveats: {[caveat['kind'] for caveat in run['test']['caveats']]}"


def cost(*folders: Path) -> None:
    for data in folders:
        seconds = {}
        for copies in WITH_AND_WITHOUT:
            run = cold("inspect", data, "--files", "--copies", copies)
            seconds[copies] = run.seconds
            if copies == "near":
                families = np.array([file["family"] for file in run.json["files"]])
        print(
            f"{data.name}: a cold inspect takes {seconds['near']:.1f} s, "
            f"and {seconds['exact']:.1f} s without the search; "
            f"{(np.bincount(families)[families] == 1).mean():.1%} are a family of one",
            flush=True,
        )


def scale(*folders: Path) -> None:
    """Blends of photos, which are unrelated to each other, at 10,000 and at 100,000."""
    random = np.random.default_rng(0)
    photos = [np.asarray(Image.open(file).convert("L")) for data in folders for file in sorted(data.rglob("*.jpg"))]
    results = []
    with fresh_home() as scratch:
        for start, end in ((0, 10_000), (10_000, 100_000)):
            plant(
                scratch / "data", ((str(number % 10), [blend(photos, random)]) for number in range(start, end)), start
            )
            results.append(run := cold("inspect", scratch / "data"))
            print(f"{end:,} pictures: {run.seconds:.1f} s, {run.peak_bytes / 1e6:.0f} MB", flush=True)
    print(f"ten times the pictures: {results[1].seconds / results[0].seconds:.1f}× the time")


if __name__ == "__main__":
    run_parts({"leaks": leaks, "scores": scores, "cost": cost, "scale": scale})
