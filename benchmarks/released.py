"""Whole cold commands beside version 0.1.0: photos OLDER DATA... | dinov2 OLDER DATA... | first_figure DATA...

`photos` leaves the choice of model to each version, and `dinov2` names it. OLDER is a checkout of that version.
Both get a copy of DATA under today's split. To go without bfloat16, set ONEDNN_MAX_CPU_ISA=AVX2.
"""

import os
import statistics
from functools import partial
from pathlib import Path

from choosing import reading, with_its_split
from harness import IMGTUI, Terminal, Timed, fresh_home, imgtui, ratio, run_parts


def whole_job(data: Path, checkout: Path | None, flags: tuple[str, ...]) -> dict[str, Timed]:
    with fresh_home():
        if checkout:
            os.environ["PYTHONPATH"] = str(checkout / ".typing")
        return {
            "the run": imgtui(data, *flags),
            "test": imgtui("test", "last", "--yes"),
            "predict": imgtui("predict", "last", data / "test"),
            "predict, one picture": imgtui("predict", "last", min((data / "val").glob("*/*"))),
        }


def figures(run: dict) -> str:
    scores = (
        f"{name} {run[name]['accuracy']:.1%} (balanced {run[name]['balanced_accuracy']:.1%}) of {run[name]['n']}"
        for name in ("validation", "test")
    )
    return f"{run['model']['name']}, {', '.join(scores)}"


def photos(older: Path, *folders: Path, flags: tuple[str, ...] = ()) -> None:
    gains = []
    for folder in folders:
        with with_its_split(folder) as data:
            before, now = whole_job(data, older, flags), whole_job(data, None, flags)
        old, new = (job["test"].json for job in (before, now))
        gains.append(100 * (new["validation"]["accuracy"] - old["validation"]["accuracy"]))
        print(f"\n{folder.name}: {figures(new)}\nbefore: {figures(old)}")
        for command in now:
            ratio(command, before[command].seconds, now[command].seconds)
    print(f"On average, validation changes by {statistics.mean(gains):+.1f} points")


def first_figure(*folders: Path) -> None:
    for folder in folders:
        with fresh_home(), Terminal(IMGTUI, *reading(folder)) as terminal:
            terminal.until("Ready to train")
            terminal.process.send("\r")
            pressed = terminal.until("Press Enter to train")
            terminal.process.send("\r")
            figure, end = terminal.until("Provisional"), terminal.until("Finished in")
        print(
            f"{folder.name}: the first figure comes {figure - pressed:.1f} s into a run of {end - pressed:.1f} s. "
            f"With the reading of the folder, that is {figure:.1f} s of {end:.1f} s.",
            flush=True,
        )


if __name__ == "__main__":
    run_parts({"photos": photos, "dinov2": partial(photos, flags=("--model", "dinov2")), "first_figure": first_figure})
