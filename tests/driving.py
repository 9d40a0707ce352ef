"""Ways to run imgtui from a test."""

import json
import subprocess
import sys
import time
from pathlib import Path

from imgtui import engine
from imgtui.engine.data.images import SPLITS
from imgtui.engine.runs import control
from imgtui.engine.runs.duty import Duty, outcome_of
from imgtui.engine.runs.settings import Settings

IMGTUI = str(Path(sys.executable).with_name("imgtui"))


def command(*words, status=0, **options):
    done = subprocess.run(
        [IMGTUI, *map(str, words)], capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=120, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def document(*words, **options):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(command(*words, "--json", **options).stdout, parse_constant=refuse)


def carry_out(run, duty=Duty, machine=None):
    """What a worker does, in this process, which has imported torch already."""
    from imgtui.engine.learn.devices import Machine
    from imgtui.engine.learn.training import train as train_run

    duty = duty(run)
    duty.end(outcome_of(lambda: train_run(duty, machine or Machine.best()), duty.run))
    duty.release()
    return engine.report(duty.run)


def stage(data, **settings):
    asked = Settings.of(settings)
    return control.prepare(engine.inspect(data, **asked.split_options()), asked)


def train(data, **settings):
    report = carry_out(stage(data, **settings))
    assert report.state.status == "finished", report.state.error
    return report


def quick(data, **settings):
    return train(data, **{"model": "cnn", "epochs": 2} | settings)


def sides(dataset):
    return {path: SPLITS[split] for path, split in zip(dataset.images.paths, dataset.images.splits, strict=True)}


def on_side(dataset, side):
    return [path for path, split in sides(dataset).items() if split == side]


def problems(dataset):
    return {problem.kind: problem for problem in dataset.problems}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result
