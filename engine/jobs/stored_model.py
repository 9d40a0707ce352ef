"""A trained model on disk, in a run's folder or in an export: saving its parts, and loading it ready to predict."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from imgtui.engine import storage
from imgtui.engine.dataset.manifest import TRAIN, VAL, Manifest
from imgtui.engine.errors import DamagedError, InputError
from imgtui.engine.learn import tensors
from imgtui.engine.learn.calibration import CalibratedModel, Calibrator, calibrate
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.examples import load_examples
from imgtui.engine.learn.inference import inference_batch_size
from imgtui.engine.learn.loader import Loader
from imgtui.engine.learn.models import build_model
from imgtui.engine.learn.networks import Classifier
from imgtui.engine.metrics.operating_point import OperatingPoint
from imgtui.engine.metrics.result import Predictions
from imgtui.engine.progress import Progress
from imgtui.engine.recipes.catalog import short_name
from imgtui.engine.recipes.recipe import Recipe
from imgtui.engine.runs.destinations import EXPORT_DESCRIPTION, EXPORT_WEIGHTS
from imgtui.engine.runs.history import with_current_paths
from imgtui.engine.runs.lock import is_held_by_another, still_training
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.store import backbones_folder


@dataclass(frozen=True)
class StoredModel:
    model: CalibratedModel
    recipe: Recipe
    classes: list[str]
    device: Device
    run_id: str
    lineage: str
    weights_hash: str
    operating_point: OperatingPoint | None

    @classmethod
    def from_run(cls, run: Run, device: Device, progress: Progress) -> "StoredModel":
        if is_held_by_another(run):
            raise InputError(still_training(run))
        recipe = stored_recipe(run)
        progress("loading the model", 0, 0)
        classifier = build_model(recipe, len(run.record.classes), device, run.backbone_file)
        weights = weights_hash(run)
        # A model that has learned from every fold has no images left to be calibrated on again.
        if _calibrated_weights(run) != weights and not run.cross_validation_file.exists():
            _calibrate_now(run, recipe, classifier, device, progress)
        _load_weights(classifier, run)
        _, calibration = tensors.load(run.calibration_file)
        model = CalibratedModel(classifier, Calibrator.from_tensors(calibration))
        return cls(
            model, recipe, run.record.classes, device, run.id, run.record.lineage, weights, run.operating_point()
        )

    @classmethod
    def from_export(cls, folder: Path, device: Device) -> "StoredModel":
        stored = storage.read_document(folder / EXPORT_DESCRIPTION)
        _, weights = tensors.load(folder / EXPORT_WEIGHTS)
        with storage.reading(folder / EXPORT_DESCRIPTION):
            recipe, classes = Recipe.from_json(stored["plan"]), stored["classes"]
            model = CalibratedModel.from_tensors(build_model(recipe, len(classes), device), weights)
            point = OperatingPoint.from_json(stored["operating_point"]) if stored.get("operating_point") else None
            return cls(model, recipe, classes, device, stored["run"], stored["lineage"], stored["weights"], point)

    def predict(self, images: Manifest, root: Path, progress: Progress, stage: str) -> Predictions:
        shape = self.recipe.shape
        loader = Loader(images.pixels(root, shape, progress), self.device, reused=False)
        batch_size = inference_batch_size(shape, self.device)
        return self.model.predict(loader, np.arange(len(images)), batch_size, progress, stage)

    def save_export(self, folder: Path) -> None:
        recipe, calibrator = self.recipe, self.model.calibrator
        description: dict[str, Any] = {
            "classes": self.classes,
            "preprocessing": {
                "shape": recipe.shape.to_json(),
                "steps": (
                    "decode.py: upright by EXIF, opaque, the whole picture stretched to the shape (bicubic), as bytes"
                ),
                "inside_the_model": {"divide_by": 255, "mean": recipe.mean, "std": recipe.std},
            },
            "calibration": {
                "temperature": float(calibrator.temperature),
                "least_confidence": float(calibrator.min_confidence),
                "most_distance": float(calibrator.max_distance),
            },
            "operating_point": self.operating_point.to_json() if self.operating_point else None,
            "run": self.run_id,
            "lineage": self.lineage,
            "weights": self.weights_hash,
            # A weights file's path would tell of this machine.
            "plan": recipe.to_json() | {"model": short_name(recipe.model)},
        }
        storage.write_document(folder / EXPORT_DESCRIPTION, description)
        tensors.save(folder / EXPORT_WEIGHTS, self.model.to_tensors())


def stored_recipe(run: Run) -> Recipe:
    recipe = RunState(run, epochs=False).recipe
    if not recipe or not run.weights_file.exists():
        raise InputError(f"Run {run.label} has no model: it has not finished an epoch. Resume it, or wait for it.")
    return recipe


def weights_hash(run: Run) -> str:
    with storage.reading(run.weights_file):
        return storage.file_hash(run.weights_file)


def load_train_data(run: Run) -> tuple[TrainData, list[str]]:
    """The run's training and validation images wherever they lie now, and the paths of those that are gone."""
    manifest, missing = with_current_paths(run.manifest.only(TRAIN, VAL), run)
    return TrainData.of(run.data_folder(), manifest, run.statistics), missing


def save_backbone(run: Run, recipe: Recipe, untrained: Classifier) -> None:
    """Once in the home, and as a hard link in the run, which then needs no network and outlives the weights file."""
    shared = backbones_folder() / f"{recipe.backbone_id}.safetensors"
    with storage.locked(shared.with_name("lock")):
        try:
            tensors.load(shared)
        except DamagedError:
            tensors.save(shared, tensors.under_prefix("net.", untrained.body.state_dict()))
        run.backbone_file.unlink(missing_ok=True)
        try:
            os.link(shared, run.backbone_file)
        except OSError:  # Not every file system has hard links.
            shutil.copy(shared, run.backbone_file)


def save_weights(run: Run, recipe: Recipe, weights: tensors.Tensors, *, epoch: int) -> None:
    tensors.save(run.weights_file, weights, epoch=epoch, backbone=recipe.backbone_id)


def save_calibration(run: Run, calibrator: Calibrator, validation: Predictions) -> None:
    run.save_validation(validation)
    save_calibrator(run, calibrator)


def save_calibrator(run: Run, calibrator: Calibrator) -> None:
    tensors.save(run.calibration_file, calibrator.to_tensors(torch.float16), weights=weights_hash(run))


def add_probabilities(run: Run, progress: Progress) -> None:
    """To a validation result that lacks them. Its answers stay as they are."""
    stored = StoredModel.from_run(run, Device.preferring(run.settings.device), progress)
    validation = run.validation()
    if validation and validation.predictions.probabilities is None:  # Loading a stopped run has just added them.
        images, _ = with_current_paths(validation.manifest, run)
        probabilities = stored.predict(images, run.data_folder(), progress, "measuring").probabilities
        run.save_validation(replace(validation.predictions, probabilities=probabilities))


def _calibrated_weights(run: Run) -> str | None:
    """The hash of the weights that the stored calibration was fitted to."""
    try:
        header, _ = tensors.load(run.calibration_file)
    except DamagedError:
        return None
    return str(header["weights"])


def _calibrate_now(run: Run, recipe: Recipe, untrained: Classifier, device: Device, progress: Progress) -> None:
    """For a run that was stopped, or that failed, before it got there."""
    data, _ = load_train_data(run)
    # Cached features must come from the backbone as it was, so the weights are loaded after them.
    examples = load_examples(data, recipe, untrained, device, progress, augmented=False)
    _load_weights(untrained, run)
    calibrated, validation = calibrate(untrained, examples, recipe.shape, progress)
    save_calibration(run, calibrated.calibrator, validation)


def _load_weights(classifier: Classifier, run: Run) -> None:
    with storage.reading(run.weights_file):
        _, weights = tensors.load(run.weights_file)
        classifier.load_own_state(weights)
