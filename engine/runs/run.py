"""One stored run: its files, and reading them."""

import contextlib
import shlex
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from imgtui.engine import storage
from imgtui.engine.arrays import Array
from imgtui.engine.dataset.manifest import TEST, VAL, Manifest
from imgtui.engine.dataset.options import FOLDERS, SplitOptions
from imgtui.engine.dataset.places import restored
from imgtui.engine.dataset.statistics import Statistics
from imgtui.engine.errors import DamagedError, InputError
from imgtui.engine.holdout.lineage import known_datasets
from imgtui.engine.holdout.looks import Look, LookSummary, look_files
from imgtui.engine.images.archives import source_of
from imgtui.engine.metrics.learning_curve import LearningCurve
from imgtui.engine.metrics.operating_point import OperatingPoint
from imgtui.engine.metrics.result import Predictions, Result
from imgtui.engine.recipes.settings import Settings
from imgtui.engine.runs.audit import Audit
from imgtui.engine.runs.record import Record

AnyLook = TypeVar("AnyLook", Look, LookSummary)
# The prefix of the final model's columns, among those of the folds.
OWN = "own_"
# Data flags are stored with the split, so a run's command must take back those that have been given since.
UNDOING = {"labels": FOLDERS, "class_depth": "1", "exclude": ("none",), "merge": ("none",), "copies": "near"}


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # A run that waits for its worker has a hidden folder.
        self.id = folder.name.removeprefix(".")
        self.record_file = folder / "run.json"
        self.manifest_file = folder / "manifest.zip"
        self.events_file = folder / "events.jsonl"
        self.events_copy_file = folder / "events-copy.jsonl.gz"
        self.weights_file = folder / "weights.safetensors"
        self.backbone_file = folder / "backbone.safetensors"
        self.checkpoint_file = folder / "checkpoint.safetensors"
        self.calibration_file = folder / "calibration.safetensors"
        self.validation_file = folder / "validation.zip"
        self.cross_validation_file = folder / "cross-validation.zip"
        self.threshold_file = folder / "threshold.json"
        self.learning_curve_file = folder / "learning-curve.json"
        self.audit_file = folder / "audit.json"
        self.log_file = folder / "worker.log"
        self.heartbeat_file = folder / "pulse"
        self.alive_file = folder / "alive"
        self.stop_file = folder / "stop"

    def __reduce__(self) -> tuple[Any, ...]:
        return Run, (self.folder,)

    @cached_property
    def record(self) -> Record:
        with storage.reading(self.record_file):
            return Record.from_json(storage.read_document(self.record_file))

    @cached_property
    def manifest(self) -> Manifest:
        _, columns = storage.read_table(self.manifest_file)
        return Manifest.from_columns(columns)

    @cached_property
    def audit(self) -> Audit | None:
        """None for a format 1 run that has not been reported since. Its audit is then stored beside its record."""
        if not self.record.audit:
            with contextlib.suppress(DamagedError), storage.reading(self.audit_file):
                return Audit.from_json(storage.read_document(self.audit_file))
        return self.record.audit

    @property
    def label(self) -> str:
        return self.record.name or self.id

    @property
    def settings(self) -> Settings:
        return self.record.settings

    @property
    def statistics(self) -> Statistics:
        return self.record.statistics

    @property
    def is_staged(self) -> bool:
        return self.folder.name != self.id

    def data_folder(self) -> Path:
        """Where the dataset is now: where it was, or wherever it has been opened since."""
        recorded = restored(Path(self.record.data))
        if recorded.is_dir():
            return recorded
        return next((known.root for known in known_datasets(self.record.lineage) if known.root.is_dir()), recorded)

    def existing_data_folder(self) -> Path:
        root = self.data_folder()
        if not root.is_dir():
            raise InputError(
                f"The dataset of run {self.label}, {root}, is gone. Put it back or, if it has moved, open it once at "
                "its new place: `imgtui inspect NEW_PLACE`."
            )
        return root

    def command(self, settings: Settings | None = None) -> str:
        """The headless command that trains on the same split, with these settings or with those that were asked for."""
        root, split_options = self.data_folder(), self.record.split_options.not_default()
        today = next((known.options for known in known_datasets() if known.root == root), SplitOptions())
        undone = {name: value for name, value in UNDOING.items() if name in today.not_default()}
        if split_options.get("labels", FOLDERS) != FOLDERS:
            undone.pop("class_depth", None)  # Another source of labels drops it.
        split_options = undone | split_options
        if test_dir := split_options.get("test_dir"):
            split_options["test_dir"] = str(source_of(Path(test_dir)))
        settings = replace((settings or self.settings).for_training(), name=None, repeats=None, **split_options)
        return f"imgtui {shlex.quote(str(source_of(root)))} --headless {settings.flags()}".rstrip()

    def validation(self) -> Result | None:
        if not self.validation_file.exists():
            return None
        _, columns = storage.read_table(self.validation_file)
        # With folds, this is the result of the first model, which the threshold is not for.
        point = None if self.cross_validation_file.exists() else self.operating_point()
        predictions = Predictions.from_columns(columns)
        return Result(self.data_folder(), self._validation_manifest, predictions, operating_point=point)

    def save_validation(self, predictions: Predictions) -> None:
        storage.write_table(self.validation_file, {}, predictions.to_columns())

    def cross_validation(self) -> Result | None:
        if not self.cross_validation_file.exists():
            return None
        _, columns = storage.read_table(self.cross_validation_file)
        images = self.manifest.take((self.manifest.splits != TEST) & self.manifest.may_be_scored)
        predictions, point = Predictions.from_columns(columns), self.operating_point()
        return Result(self.data_folder(), images, predictions, operating_point=point, fold_of=columns["fold"])

    def save_cross_validation(self, predictions: Predictions, fold_of: Array, own_answers: Predictions) -> None:
        own = {f"{OWN}{name}": column for name, column in own_answers.to_columns().items()}
        storage.write_table(self.cross_validation_file, {}, predictions.to_columns() | own | {"fold": fold_of})

    def held_out(self) -> Result | None:
        """The result to decide by."""
        return self.cross_validation() or self.validation()

    def existing_held_out(self) -> Result:
        result = self.held_out()
        if not result:
            raise InputError(f"Run {self.label} ended before its first epoch, so it has no model. Resume it first.")
        return result

    def own_answers(self) -> Predictions:
        """What the run's model says of the validation images. With folds it has learned them, so this is no figure."""
        if not self.cross_validation_file.exists():
            return Predictions.from_columns(storage.read_table(self.validation_file)[1])
        _, columns = storage.read_table(self.cross_validation_file)
        return Predictions.from_columns(
            {name.removeprefix(OWN): columns[name] for name in columns if name.startswith(OWN)}
        )

    def operating_point(self) -> OperatingPoint | None:
        if not self.threshold_file.exists():
            return None
        with storage.reading(self.threshold_file):
            return OperatingPoint.from_json(storage.read_document(self.threshold_file))

    def save_operating_point(self, point: OperatingPoint | None) -> None:
        if point:
            storage.write_document(self.threshold_file, point.to_json())
        else:
            self.threshold_file.unlink(missing_ok=True)

    def learning_curve(self) -> LearningCurve | None:
        with contextlib.suppress(DamagedError), storage.reading(self.learning_curve_file):
            return LearningCurve.from_json(storage.read_document(self.learning_curve_file))
        return None

    def save_learning_curve(self, curve: LearningCurve) -> None:
        storage.write_document(self.learning_curve_file, curve.to_json())

    def look_files(self) -> list[Path]:
        return look_files(self.id, self.folder)

    def looks(self) -> list[Look]:
        return [self.as_of_today(Look.load(path)) for path in self.look_files()]

    def as_of_today(self, look: Look) -> Look:
        return self.with_caveats(look).under(self.operating_point())

    def with_caveats(self, look: AnyLook) -> AnyLook:
        """A format 1 look has its caveats in the audit."""
        if self.audit and look.time in self.audit.look_caveats:
            return replace(look, caveats=self.audit.look_caveats[look.time])
        return look

    def rename(self, name: str) -> None:
        self.record = replace(self.record, name=Settings.of({"name": name}).name)
        storage.write_document(self.record_file, self.record.to_json())

    @cached_property
    def _validation_manifest(self) -> Manifest:
        return self.manifest.only(VAL)
