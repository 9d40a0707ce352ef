"""Starting, following and stopping runs. `jobs/train.py` is what their worker then does."""

from pathlib import Path
from typing import Any

from imgtui.engine.api.datasets import open_for_training
from imgtui.engine.api.runs import report
from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.errors import ImgtuiError, InputError
from imgtui.engine.gpus import gpus, has_gpu
from imgtui.engine.jobs.ranks import launched_by_torchrun, train_under_torchrun
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.recipes.candidates import budget_seconds, listed
from imgtui.engine.recipes.defaults import draft_recipe
from imgtui.engine.recipes.recipe import Recipe
from imgtui.engine.recipes.settings import Settings
from imgtui.engine.runs import control
from imgtui.engine.runs.report import Report
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.standby import Standby
from imgtui.engine.runs.state import RunState

__all__ = [
    "Recipe",
    "Standby",
    "budget_seconds",
    "control",
    "draft_recipe",
    "gpus",
    "has_gpu",
    "launched_by_torchrun",
    "listed",
    "start",
    "train",
    "train_under_torchrun",
]


def start(
    data: Path | str, settings: Settings, confirmed_test: str | None = None, progress: Progress = no_progress
) -> tuple[Dataset, Run]:
    """Start a run in a detached worker, and return at once."""
    standby = Standby()
    try:
        dataset = open_for_training(data, settings, progress)
        return dataset, control.start(dataset, settings, confirmed_test, standby)
    finally:
        standby.dismiss()


def train(data: Path | str, progress: Progress = no_progress, **settings: Any) -> Report:
    """Train and wait. The settings are the flags, as in `epochs=10`. The test stays locked."""
    _, run = start(data, Settings.of(settings), progress=progress)
    state = RunState(run)
    try:
        for state in control.follow_series(run):
            progress(state.progress.stage, state.progress.done, state.progress.total)
    except BaseException:
        control.ask_to_stop(state.run)
        raise
    if state.error and state.exit_status == InputError.exit_status:
        raise InputError(state.error)
    if state.error:
        raise ImgtuiError(state.error)
    return report(run)
