"""The main path: what a worker does with a run, from its manifest to its one test."""

import contextlib
import importlib.metadata
import platform
import time

import torch

from imgtui.engine.errors import UnavailableError
from imgtui.engine.jobs.active_run import RunLogger
from imgtui.engine.jobs.cross_validation import CrossValidator
from imgtui.engine.jobs.evaluate import evaluate_confirmed
from imgtui.engine.jobs.first_model import choose_first_model
from imgtui.engine.jobs.run_observer import RunObserver
from imgtui.engine.jobs.search import Search
from imgtui.engine.jobs.stored_model import load_train_data, save_calibration
from imgtui.engine.jobs.trial_folder import finish_promotion
from imgtui.engine.learn.choose import embed_together
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.fit import fit, train_epochs
from imgtui.engine.learn.models import head_predictions, new_model
from imgtui.engine.runs.events import DeviceChosen, Trained
from imgtui.engine.runs.holdout_request import request_test_after_training
from imgtui.engine.runs.state import RunState
from imgtui.engine.text import count, some

# A run that has waited in the queue for longer looks for its files again.
SECONDS_FILES_ARE_FRESH = 10


def train_and_test(logger: RunLogger, device: Device) -> None:
    """The test follows only if the user confirmed it along with the run."""
    train_run(logger, device)
    run = logger.run
    if run.record.confirmed_test and device.group.is_leader:
        request = request_test_after_training(run, None, logger.progress_or_stop)
        evaluate_confirmed(request, run.record.confirmed_test == "reuse", logger.progress_or_stop, device.alone())


def train_run(logger: RunLogger, device: Device) -> None:
    """Start a run, or go on with one. With several devices, every rank calls this."""
    run, group = logger.run, device.group
    if group.is_leader:
        finish_promotion(logger)
    with group.leader_first():
        state = RunState(run)
    if group.broadcast(state.trained):
        return
    files_just_seen = state.hardware is None and time.time() - run.record.created < SECONDS_FILES_ARE_FRESH
    _log_hardware(logger, device)
    with group.leader_first():
        data = _load_data(logger, files_just_seen=files_just_seen and not run.record.earlier_seeds)

    if not group.broadcast(state.standings.passed):
        _train_first_model(logger, state, data, device)
    if group.is_leader:
        Search(logger, data, device.alone()).run()
        if run.settings.folds:
            CrossValidator(logger, data, device.alone(), run.settings.folds).run()
        logger.log(Trained())
        run.checkpoint_file.unlink(missing_ok=True)


def _train_first_model(logger: RunLogger, state: RunState, data: TrainData, device: Device) -> None:
    run, group, progress = logger.run, device.group, logger.progress_or_stop
    recipe, model = None if state.learned_partway else state.recipe, None
    if group.size > 1 and not group.broadcast(recipe is not None):
        with contextlib.suppress(UnavailableError):  # The leader meets it again, and may have another candidate.
            embed_together(data, run.settings, device, progress)
    with group.leader_first():
        if group.is_leader and not recipe:
            recipe, model = choose_first_model(logger, data, device.alone())
    recipe = group.broadcast(recipe)
    with group.leader_first():
        model = model or new_model(data, recipe, device, progress, run.backbone_file)

    observer = RunObserver(logger, data, recipe, writes=group.is_leader, epochs_logged=len(state.epochs))
    if not group.is_leader:
        train_epochs(data, recipe, device, observer, model)
        return
    if recipe.is_pretrained and not run.weights_file.exists():
        # The first epoch of fine-tuning may take minutes, and a stop within it keeps this.
        observer.save_best(0, model.own_state(), head_predictions(data, recipe, model, device.alone()))
    fitted = fit(data, recipe, device, observer, model)
    save_calibration(run, fitted.model.calibrator, fitted.validation)
    Search(logger, data, device.alone()).record_first(fitted, recipe)


def _load_data(logger: RunLogger, *, files_just_seen: bool) -> TrainData:
    run = logger.run
    if files_just_seen:
        return TrainData.of(run.data_folder(), run.manifest, run.statistics)
    data, missing = load_train_data(run)
    if missing:
        logger.note(
            f"{count(len(missing), 'file')} of this run, gone from the folder: {some(missing, 20)}. "
            "The cache stands in for them if it can."
        )
    return data


def _log_hardware(logger: RunLogger, device: Device) -> None:
    names = device.group.gather(str(device.torch_device))
    uuids = [uuid for uuid in device.group.gather(device.uuid) if uuid]
    versions = {name: importlib.metadata.version(name) for name in ("imgtui", "torch", "timm", "pillow", "numpy")}
    versions |= {"python": platform.python_version(), "threads": str(torch.get_num_threads())}
    logger.log(DeviceChosen(",".join(names), uuids, versions))
