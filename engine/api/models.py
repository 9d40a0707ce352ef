"""Work that needs a run's model, and so torch. The dashboard passes these functions to a `ModelProcess`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from imgtui.engine.api.runs import RunLike, as_run, report, run_or_export
from imgtui.engine.errors import InputError, LockedError
from imgtui.engine.helper import Helper
from imgtui.engine.holdout.looks import Look
from imgtui.engine.holdout.request import NO_TEST_SET, TestRequest
from imgtui.engine.metrics.answers import Prediction, Suspect
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.recipes.settings import Settings
from imgtui.engine.runs.destinations import export_folder
from imgtui.engine.runs.holdout_request import request_test
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.state import RunState

if TYPE_CHECKING:
    from imgtui.engine.jobs.fetch import Fetched
    from imgtui.engine.jobs.predict import Model

__all__ = [
    "NO_TEST_SET",
    "ModelProcess",
    "Prediction",
    "Suspect",
    "TestRequest",
    "evaluate_confirmed",
    "evaluate_test",
    "export",
    "fetch",
    "load_model",
    "predict_folder",
    "request_test",
    "suspects",
]


class ModelProcess(Helper):
    """A helper process for these functions. It starts at once to import what the run's model needs."""

    def __init__(self, run: Run) -> None:
        modules = ["imgtui.engine.jobs.stored_model"]
        recipe = RunState(run, epochs=False).recipe
        if recipe and recipe.needs_timm:
            modules.append("imgtui.engine.learn.timm_backbones")
        super().__init__(*modules)


def evaluate_test(
    run: RunLike,
    *,
    confirm: bool | Callable[[TestRequest], bool] = False,
    reuse: bool = False,
    test_dir: Path | str | None = None,
    progress: Progress = no_progress,
) -> Look:
    """Score the test images that have never been looked at. A run's own earlier result is shown again for free."""
    run = as_run(run)
    try:
        request = request_test(run, test_dir, progress)
    except (InputError, LockedError):
        # The test images may have been retired since, or the dataset deleted.
        if test_dir or not run.look_files():
            raise
        return report(run, progress).looks[-1]
    if earlier := request.earlier_look(reuse=reuse):
        return run.as_of_today(earlier)
    request.rows_to_score(reuse=reuse)  # Nobody is asked to confirm a test that would be refused.
    confirmed = confirm(request) if callable(confirm) else confirm
    if not confirmed:
        raise LockedError("The test stays locked, since its one evaluation was not confirmed (--yes, or confirm=True).")
    return evaluate_confirmed(request, reuse, progress)


def evaluate_confirmed(request: TestRequest, reuse: bool, progress: Progress = no_progress) -> Look:
    from imgtui.engine.jobs import evaluate

    return evaluate.evaluate_confirmed(request, reuse, progress)


def suspects(run: RunLike, progress: Progress = no_progress) -> list[Suspect]:
    run = as_run(run)
    from imgtui.engine.jobs.suspects import find_suspects

    return find_suspects(run, progress)


def load_model(source: RunLike | Path, device: str | None = None, progress: Progress = no_progress) -> "Model":
    """From a run, or from an exported folder."""
    found = run_or_export(source)
    device = Settings.of({"device": device}).device
    from imgtui.engine.jobs.predict import Model

    return Model(found, device, progress)


def predict_folder(run: Run, folder: Path, progress: Progress = no_progress) -> list[Prediction]:
    return list(load_model(run, progress=progress).stream([folder], progress))


def export(run: RunLike, folder: Path | str, progress: Progress = no_progress) -> int:
    """Returns the number of validation images on which the export was checked."""
    run = as_run(run)
    target = export_folder(run, folder)
    from imgtui.engine.jobs.export import export_run

    return export_run(run, target, progress)


def fetch(
    *models: str, to: Path | str | None = None, source: Path | str | None = None, progress: Progress = no_progress
) -> "list[Fetched]":
    """Download weights into the Hugging Face cache or `to` a folder, or install those of such a folder, `source`.

    With no `models`, it downloads all that `auto` may choose, or installs all that the folder has.
    """
    if to is not None and source is not None:
        raise InputError("--to makes a folder of weights, and --from installs one. Give one of the two.")
    from imgtui.engine.jobs.fetch import fetch_to_cache, fetch_to_folder, install_from_folder

    if source is not None:
        return install_from_folder(models, Path(source).expanduser(), progress)
    if to is not None:
        return fetch_to_folder(models, Path(to).expanduser(), progress)
    return fetch_to_cache(models, progress)
