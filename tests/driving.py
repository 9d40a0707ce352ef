"""Ways to run imgtui from a test."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from imgtui import engine
from imgtui.engine.dataset.manifest import SPLITS
from imgtui.engine.jobs.active_run import ActiveRun, outcome_of
from imgtui.engine.recipes.settings import Settings
from imgtui.engine.runs import control

IMGTUI = str(Path(sys.executable).with_name("imgtui"))
# How `command` starts it. Most tests get a warm start in its place.
START = [IMGTUI]
COMMAND_SECONDS = 120


def command(*words, status=0, cold=False, **options):
    """Run the command line, and check its exit status. A `cold` one is never forked."""
    start = [IMGTUI] if cold or "preexec_fn" in options else START
    done = subprocess.run(
        [*start, *map(str, words)],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        timeout=COMMAND_SECONDS,
        **options,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def command_json(*words, **options):
    """What a command prints with --json. NaN and Infinity are refused, as other parsers refuse them."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(command(*words, "--json", **options).stdout, parse_constant=refuse)


def finish(*processes, seconds=COMMAND_SECONDS):
    """Wait for processes that run at the same time. None is left running if one of them overruns."""
    finished = []
    try:
        for process in processes:
            stdout, stderr = process.communicate(timeout=seconds)
            finished.append(subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr))
    finally:
        for process in processes:
            process.kill()
    return finished


def run_worker(run, active_run=ActiveRun):
    """What a worker does, in this process, which has imported torch already."""
    from imgtui.engine.jobs.train import train_run
    from imgtui.engine.learn.devices import Device

    active = active_run(run)
    ended, _ = outcome_of(lambda: train_run(active, Device.best()), active.run)
    active.end(ended)
    active.release()
    return engine.report(active.run)


def stage(data, **settings):
    """A run that is ready for `run_worker`."""
    parsed = Settings.of(settings)
    dataset = engine.inspect(data, **parsed.split_options())
    return control.prepare(dataset, parsed)


def train(data, **settings):
    report = run_worker(stage(data, **settings))
    assert report.state.status == "finished", report.state.error
    return report


def train_small(data, **settings):
    """Train the smallest network for two epochs."""
    defaults = {"model": "cnn", "epochs": 2}
    return train(data, **(defaults | settings))


def stopping_after(steps):
    """For `run_worker`: the run is asked to stop once it has reported training progress so many times."""

    class Stopping(ActiveRun):
        steps_left = steps

        def show_progress(self, stage, done, total):
            if getattr(stage, "is_training", False):
                self.steps_left -= 1

        def wants_stop(self):
            return self.steps_left == 0

    return Stopping


def losses(report):
    return [(epoch.train_loss, epoch.val_loss) for epoch in report.state.epochs]


def splits_by_path(dataset):
    """The name of each path's split."""
    return {path: SPLITS[split] for path, split in zip(dataset.manifest.paths, dataset.manifest.splits, strict=True)}


def paths_in(dataset, wanted):
    """The paths in one split."""
    return [path for path, split in splits_by_path(dataset).items() if split == wanted]


def problems(dataset):
    return {problem.kind: problem for problem in dataset.problems}


def all_pixels(dataset):
    """Bytes of shape (images, height, width, channels)."""
    pixels = dataset.manifest.pixels(dataset.root, dataset.statistics.shape)
    return pixels[np.arange(len(dataset.manifest))]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result
