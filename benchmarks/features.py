"""Every feature through each interface: tiny | photos PHOTOS...

Each makes a dataset of its own, and one that is ten times as large.
"""

import itertools
import shutil
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from harness import IMGTUI, Terminal, fashion, fresh_home, peer, run_parts, timed
from PIL import Image

from imgtui import engine
from imgtui.engine.recipes.settings import Settings

# A person looks at a form or a dialog for this long, and that is not timed.
READING = 3
TINY_PICTURES, CROPS = 1200, 500
Times = dict[str, float]


def by_command(data: Path, settings: dict, scratch: Path) -> Times:
    flags, file = Settings.of(settings).flags().split(), min(data.glob("train/*/*"))
    steps = {
        "read, cold": ("inspect", data),
        "read, warm": ("inspect", data),
        "train": (data, "--headless", "--name", "first", *flags),
        "train again": (data, "--headless", "--seed", 1, *flags),
        "runs": ("runs",),
        "compare": ("compare", "first", "last"),
        "report": ("report", "last"),
        "page": ("report", "last", "--html", scratch / "page.html"),
        "suspects": ("suspects", "last"),
        "threshold": ("threshold", "last", "--positive", file.parent.name, "--recall", "80%"),
        "test": ("test", "last", "--yes"),
        "predict a folder": ("predict", "last", data / "test", "--csv"),
        "predict one file": ("predict", "last", next(data.glob("test/*/*"))),
        "heat map": ("explain", "last", next(data.glob("test/*/*")), "--out", scratch / "maps"),
        "export": ("export", "last", scratch / "export"),
        "folds": (data, "--headless", "--folds", 5, *flags),
        "label": ("label", data, "--exclude", file),
    }
    return {name: timed(IMGTUI, *words).seconds for name, words in steps.items()}


def by_python(data: Path, settings: dict, scratch: Path) -> Times:
    """In a process of its own. The first step that needs torch pays for its import, and `one file` has a model."""
    models, file = [], next(data.glob("test/*/*"))

    def predict() -> None:
        models.append(engine.load_model("last"))
        models[0].predict(data / "test")

    steps: dict[str, Callable[[], object]] = {
        "read, cold": lambda: engine.inspect(data),
        "read, warm": lambda: engine.inspect(data),
        "train": lambda: engine.train(data, name="first", **settings),
        "train again": lambda: engine.train(data, seed=1, **settings),
        "runs": engine.list_runs,
        "compare": lambda: engine.compare("first", "last"),
        "report": lambda: engine.report("last").to_json(mistakes=True),
        "suspects": lambda: engine.suspects("last"),
        "threshold": lambda: engine.threshold("last", positive=file.parent.name, recall=0.8),
        "test": lambda: engine.evaluate_test("last", confirm=True),
        "predict a folder": predict,
        "heat map": lambda: engine.explain("last", file, out=scratch / "maps"),
        "export": lambda: engine.export("last", scratch / "export"),
        "folds": lambda: engine.train(data, folds=5, **settings),
        "label": lambda: engine.label(data, min(data.glob("train/*/*")), None),
    }
    times = {}
    for name, step in steps.items():
        began = time.perf_counter()
        step()
        times[name] = time.perf_counter() - began
    return times | {"predict one file": statistics.median(timeit.repeat(lambda: models[0].predict(file), number=1))}


def by_dashboard(data: Path, settings: dict, scratch: Path) -> Times:
    """From the last key to the result on screen."""
    times, words = {}, (IMGTUI, data, *Settings.of(settings).flags().split())
    for name in ("read, cold", "read, warm"):
        with Terminal(*words) as terminal:
            times[name] = terminal.until("Ready to train")
    down, right = "\x1b[B", "\x1b[C"
    steps = {
        "train": (["2", "\r"], "Finished"),
        "train again": (["a" + down * 12 + right, "\r"], "Finished"),
        "runs": (["5"], "To repeat it"),
        "compare": ([" " + down, "="], "that they share"),
        "report": (["\x1b", "3"], "Balanced accuracy"),
        "page": (["e", "p", "\r"], "Wrote"),
        "suspects": (["s"], "may be wrong"),
        "threshold": (["\x1b", "o"], "Not kept yet"),
        "test": (["\x1b", "4", "t", "y"], "Looked at once"),
        "predict a folder": (["i", "/", f"{data}/test\r", "\r"], "pictures in test"),
        "export": (["\x1b", "e", "m", "\r"], "Exported"),
        "folds": (["\x1b", "3", "F"], "Cross-validated"),
    }
    with Terminal(*words, cwd=scratch) as terminal:
        terminal.until("Ready to train")
        for name, (keys, result) in steps.items():
            for key in keys:
                terminal.read_for(READING)
                began = time.perf_counter()
                terminal.process.send(key)
            terminal.until(result)
            times[name] = time.perf_counter() - began
    return times


def table(data: Path, **settings: object) -> None:
    data, columns = data.resolve(), []
    for interface in (by_dashboard, by_command, by_python):
        with fresh_home() as scratch, ProcessPoolExecutor(1) as process:
            columns.append(process.submit(interface, data, settings, scratch).result())
            if interface is by_python:
                images = engine.list_runs()[1].test.result.score.n
                bare = peer("bare_forward", "last", images).json["seconds"]
    print(f"{data.name} {settings or ''}: dashboard, command, Python")
    for name in columns[1]:
        print(f"  {name:17}", *(f"{times[name]:8.3f}" if name in times else " " * 8 for times in columns))
    print(f"  a bare forward pass over the {images:,} test images: {bare:.2f} s", flush=True)


def tiny() -> None:
    """Fashion-MNIST's last pictures, in all ten classes. Few epochs hide our own work least."""
    for count in (TINY_PICTURES, 10 * TINY_PICTURES):
        with tempfile.TemporaryDirectory() as root:
            for split, share in (("train", 0.8), ("test", 0.2)):
                for source in (fashion() / split).glob("*/"):
                    (folder := Path(root, f"fashion-{count}", split, source.name)).mkdir(parents=True)
                    for file in sorted(source.iterdir())[-round(share * count / 10) :]:
                        shutil.copy(file, folder)
            table(Path(root, f"fashion-{count}"), model="scratch", epochs=3)


def photos(*folders: Path) -> None:
    """Seeded crops of training photos, for their number alone. The quickest backbone hides our own work least."""
    random = np.random.default_rng(0)
    files = random.permutation([file for each in folders for file in sorted(each.glob("train/*/*"))])
    for count in (CROPS, 10 * CROPS):
        with tempfile.TemporaryDirectory() as root:
            for number, file in zip(range(count), itertools.cycle(files)):
                with Image.open(file) as photo:
                    box = (random.uniform(0, 0.25, 4) + np.array([0, 0, 0.75, 0.75])) * (photo.size * 2)
                    folder = Path(root, f"crops-{count}", "test" if number % 5 == 0 else "train", file.parent.name)
                    folder.mkdir(parents=True, exist_ok=True)
                    photo.resize(photo.size, box=tuple(box)).save(folder / f"{number}.jpg", quality=90)
            table(Path(root, f"crops-{count}"), model="mobilenet")


if __name__ == "__main__":
    run_parts({"tiny": tiny, "photos": photos})
