"""The dashboard in a real terminal: start | cost | many"""

import os
import shutil
import statistics
import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np
from harness import IMGTUI, Terminal, fresh_home, imgtui, middle, ratio, run_parts, timed

from imgtui import engine
from imgtui.engine import storage
from imgtui.engine.dataset.manifest import VAL
from imgtui.engine.metrics.result import Predictions
from imgtui.engine.runs import control, store
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.state import RunState
from imgtui.tui.standin import standin_folder

EMPTY_APP = "from textual.app import App; from textual.widgets import Static\n"
EMPTY_APP += "class Empty(App):\n def compose(self): yield Static('first frame')\nEmpty().run()"


def start() -> None:
    (shown,) = middle(9, partial(timed, IMGTUI, "--help"))
    print(f"--help: {shown.seconds:.2f} s")
    rounds = []
    for _ in range(9):
        with Terminal(sys.executable, "-c", EMPTY_APP) as terminal:
            empty = terminal.until("first frame")
        with fresh_home(), Terminal(IMGTUI, standin_folder()) as terminal:
            rounds.append((empty, terminal.until("opening"), terminal.until("0.3125")))
    empty, first, figures = np.median(rounds, axis=0)
    ratio("the first frame of an empty Textual app", empty, first)
    print(f"the stand-in's statistics, cold: {figures:.2f} s")


def cost() -> None:
    with fresh_home():
        run = store.find_run(imgtui("--detach", "--epochs", 100_000).json["run"])

        def epochs_during(wait) -> float:
            before = len(RunState(run).epochs)
            wait(15)
            return statistics.mean(epoch.seconds for epoch in RunState(run).epochs[before:])

        time.sleep(6)
        alone, watched, traffic = [], [], []
        for _ in range(4):
            alone.append(epochs_during(time.sleep))
            with Terminal(IMGTUI, "attach", run.id) as terminal:
                terminal.read_for(3)
                watched.append(epochs_during(lambda seconds: traffic.append(terminal.read_for(seconds)[0] / seconds)))
        print(
            f"an attached dashboard costs {1 - sum(alone) / sum(watched):.1%} of the speed, "
            f"and writes {max(traffic) / 1e3:.1f} kB/s"
        )
        control.ask_to_stop(run)
        with Terminal(IMGTUI, "attach", run.id) as terminal:
            terminal.read_for(4)
            print(f"idle, it uses {terminal.read_for(10)[1]:.2%} of a core")


def many() -> None:
    with fresh_home():
        long = engine.train(standin_folder(), model="cnn", size=8, epochs=1000, batch_size=640).run
        with Terminal(IMGTUI, "attach", long.id) as terminal:
            print(f"attaching to 1,000 epochs: {terminal.until('row 1,000 of 1,000'):.2f} s")
        run = engine.train(standin_folder(), model="cnn").run
        for number in range(498):
            shutil.copytree(run.folder, run.folder.with_name(f"copy-{number}"), copy_function=os.link)
        print(f"listing 500 runs: {timed(IMGTUI, 'runs').seconds:.2f} s", end="")
        with Terminal(IMGTUI) as terminal:
            print(f", and on the home screen {terminal.until('row 1 of 500'):.2f} s")

        _widen(run, classes=1000, images=50_000)
        with Terminal(IMGTUI, "attach", run.id) as terminal:
            terminal.until("Finished")
            terminal.read_for(2)
            keys = {
                "3": "3",
                "down": "\x1b[B",
                "right": "\x1b[C",
                "page down": "\x1b[6~",
                "end": "\x1b[F",
                "%": "%",
                "tab": "\t",
            }
            keys |= {
                "enter": "\r",
                "next": "\x1b[C",
                "large": "\r",
                "small": "q",
                "back": "q",
                "help": "?",
                "close": "?",
            }
            keys |= {"4": "4", "5": "5", "sort": "s", "1": "1", "2": "2", "3 again": "3"}
            answers = {name: terminal.answer(key) for name, key in keys.items()}
        print(
            "1,000 classes, 50,000 images:",
            ", ".join(f"{name} {1000 * taken:.0f} ms" for name, taken in answers.items()),
        )


def _widen(run: Run, classes: int, images: int) -> None:
    """Give a run the validation result of a far larger problem: random, and a quarter wrong."""
    random, own = np.random.default_rng(0), run.manifest.only(VAL)
    rows, names, labels = (
        np.arange(images) % len(own),
        [f"class {number}" for number in range(classes)],
        np.arange(images) % classes,
    )
    manifest = replace(own.take(rows), classes=names, labels=labels, groups=np.arange(images))
    predicted = np.where(random.random(images) < 0.75, labels, random.integers(0, classes, images))
    storage.write_table(run.manifest_file, {}, manifest.to_columns())
    storage.write_document(run.record_file, replace(run.record, classes=names).to_json())
    run.save_validation(Predictions(predicted, random.random(images), random.random(images) < 0.1))


if __name__ == "__main__":
    run_parts({"start": start, "cost": cost, "many": many})
