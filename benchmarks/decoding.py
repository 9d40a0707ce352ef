"""A cold run on 12-megapixel JPEGs, against one bare decode of each: whole OLDER PHOTOS | reading OLDER PHOTOS

OLDER is a checkout to compare with. LARGE_PHOTOS says how many JPEGs are made from PHOTOS, and ROUNDS how often each
thing is timed. `whole` takes the imports and the network off the whole command. `reading` times all that comes before
the network, up to the last pixel, at the sizes of a CPU and of a GPU.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import fresh_home, imgtui, peer, run_parts, timed

from imgtui.engine.learn.data import MEASURED_IF_FROZEN

LARGE_PHOTOS = int(os.environ.get("LARGE_PHOTOS", "1000"))
ROUNDS = int(os.environ.get("ROUNDS", "3"))
SIZE = (4000, 3000)
# The fewest training images that d5dadaf embeds in float32.
OLDER_MEASURED = 200
THIS_CHECKOUT = Path(__file__).resolve().parents[1]


def large_photos(photos: Path) -> Path:
    """Made once, and then read into the page cache. Each is one photo enlarged, with a sensor's grain."""
    import cv2

    root = Path(tempfile.gettempdir()) / f"imgtui-large-{photos.name}-{LARGE_PHOTOS}-{os.getuid()}"
    if not (root / ".whole").exists():
        random = np.random.default_rng(0)
        grain = random.integers(0, 9, (SIZE[1], SIZE[0], 1), np.uint8).repeat(3, axis=2)
        for number, file in enumerate(random.permutation(sorted(photos.rglob("*.jpg")))[:LARGE_PHOTOS]):
            (root / file.parent.name).mkdir(parents=True, exist_ok=True)
            large = cv2.add(cv2.resize(cv2.imread(str(file)), SIZE), grain)
            cv2.imwrite(str(root / file.parent.name / f"{number}.jpg"), large, [cv2.IMWRITE_JPEG_QUALITY, 90])
        (root / ".whole").touch()
    sizes = [len(file.read_bytes()) for file in root.rglob("*.jpg")]
    print(f"{len(sizes):,} JPEGs of {statistics.mean(sizes) / 1e6:.1f} MB", flush=True)
    return root


def environment(checkout: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(checkout / ".typing")}


def compare(data: Path, measures: dict) -> None:
    """They take turns, so that a slow minute hits all alike."""
    measures = {"one bare decode": lambda: peer("bare_decode", data).json["seconds"], **measures}
    rounds = [[measure() for measure in measures.values()] for _ in range(ROUNDS)]
    medians = np.median(rounds, axis=0)
    for name, seconds in zip(measures, medians, strict=True):
        print(f"{name}: {seconds:.2f} s, {seconds / medians[0]:.2f}×", flush=True)


def outside_the_network(checkout: Path, data: Path, modules: str, measured: int) -> float:
    """`measured` is how many training images go through the network in float32."""
    with fresh_home():
        run = imgtui(data, "--evaluate-test", "--device", "cpu", env=environment(checkout))
        counts = run.json["counts"]
        rough = max(0, counts["train"] - measured)
        exact = sum(counts.values()) - rough
        bare_forward = checkout / "benchmarks/peers/bare_forward.py"
        network = timed(sys.executable, bare_forward, "last", exact, rough, env=environment(checkout)).json["seconds"]
        imports = timed(sys.executable, "-c", f"import os, {modules}; os._exit(0)").seconds
    print(f"  {checkout.name}: the whole run {run.seconds:.2f} s, imports {imports:.2f} s, network {network:.2f} s")
    return run.seconds - imports - network


def whole(older: Path, photos: Path) -> None:
    data = large_photos(photos)
    measures = {
        "all but the imports and the network": lambda: outside_the_network(
            THIS_CHECKOUT, data, "torch", MEASURED_IF_FROZEN
        ),
        "the same in the older checkout": lambda: outside_the_network(older, data, "torch, timm", OLDER_MEASURED),
    }
    compare(data, measures)


def up_to_the_pixels(data: Path, device: str) -> float:
    from imgtui.engine.api.datasets import TRAIN, open_for_training
    from imgtui.engine.api.settings import Settings
    from imgtui.engine.api.training import draft_recipe
    from imgtui.engine.progress import no_progress

    with fresh_home():
        began, settings = time.perf_counter(), Settings.of({"device": device})
        dataset = open_for_training(data, settings, no_progress)
        recipe = draft_recipe(settings, dataset.statistics, dataset.manifest.counts(TRAIN), gpu=device == "cuda")
        dataset.manifest.pixels(data, recipe.shape)
        return time.perf_counter() - began


OLDER_READING = """
import sys, time
from imgtui.engine.data.dataset import open_dataset
from imgtui.engine.data.decode import Shape
from imgtui.engine.data.pixels import pixels_of

began = time.perf_counter()
dataset = open_dataset(sys.argv[1])
pixels_of(dataset.root, dataset.images, Shape(168, 168, 3))
print(time.perf_counter() - began)
"""


def reading(older: Path, photos: Path) -> None:
    def in_the_older() -> float:
        with fresh_home():
            return timed(sys.executable, "-P", "-c", OLDER_READING, data, env=environment(older)).json

    data = large_photos(photos)
    measures = {
        "up to the pixels for a CPU": lambda: up_to_the_pixels(data, "cpu"),
        "up to the pixels for a GPU": lambda: up_to_the_pixels(data, "cuda"),
        "for a CPU in the older checkout, which looks for no relatives": in_the_older,
    }
    compare(data, measures)


if __name__ == "__main__":
    run_parts({"whole": whole, "reading": reading})
