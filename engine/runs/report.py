"""All that is known of a run, gathered once for the screens, the printed report, the page and the JSON."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from imgtui.engine.holdout.looks import Look
from imgtui.engine.holdout.usage import TestImages, count_test_images, sealed_today
from imgtui.engine.metrics.caveats import FIRST_MODEL, Caveat, caveats_to_json, serious_first
from imgtui.engine.metrics.result import Result
from imgtui.engine.metrics.slices import find_way
from imgtui.engine.metrics.verdict import judge_score
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.runs.history import repeats_of
from imgtui.engine.runs.late_audit import audit_of
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.store import runs_compared


@dataclass
class Report:
    state: RunState
    # For the audit of a format 1 run, which compares its pictures.
    progress: Progress = no_progress

    @property
    def run(self) -> Run:
        return self.state.run

    @cached_property
    def validation(self) -> Result | None:
        return _without_sealed(self.run.validation())

    @cached_property
    def cross_validation(self) -> Result | None:
        return _without_sealed(self.run.cross_validation())

    @property
    def held_out(self) -> Result | None:
        """The result to decide by."""
        return self.cross_validation or self.validation

    @property
    def held_out_name(self) -> str:
        return "cross-validation" if self.cross_validation else "validation"

    @cached_property
    def looks(self) -> list[Look]:
        audit_of(self.run, self.progress)
        return self.run.looks()

    @cached_property
    def held_out_caveats(self) -> list[Caveat]:
        return self._caveats(self.held_out, self.held_out_name) if self.held_out else []

    def _caveats(self, result: Result, split: str) -> list[Caveat]:
        audit = audit_of(self.run, self.progress)
        return serious_first(audit.validation_caveats + judge_score(result, audit.shortcuts, split))

    @cached_property
    def test_images(self) -> TestImages:
        """How many the dataset has, and how many of those any run has been scored on."""
        return count_test_images(self.run.data_folder(), self.run.manifest)

    @property
    def test(self) -> Look | None:
        """None while the test is locked. Reading a report never evaluates it."""
        return self.looks[-1] if self.looks else None

    @cached_property
    def runs_compared(self) -> int:
        return runs_compared(self.run)

    @cached_property
    def repeats(self) -> dict[str, Any] | None:
        return repeats_of(self.run)

    def way_to_slice(self, typed: str | None) -> str | None:
        """The column, or the subfolder, that the user means."""
        return find_way(typed, self.run.manifest) if typed is not None else None

    def load(self) -> None:
        """Do the slow parts now, for a caller who must not wait later."""
        _ = self.runs_compared, self.repeats, self.held_out_caveats
        if not self.looks:
            _ = self.test_images
        for result in (self.held_out, *(look.result for look in self.looks)):
            if result:
                _ = (
                    result.score.per_class,
                    result.score.confusions,
                    result.score.beats_chance,
                    result.answered,
                    result.rates,
                )

    def to_json(self, *, mistakes: bool = False, predictions: bool = False, by: str | None = None) -> dict[str, Any]:
        state, record, curve = self.state, self.run.record, self.run.learning_curve()
        extras: dict[str, Any] = {"mistakes": mistakes, "predictions": predictions, "by": self.way_to_slice(by)}
        return summary_json(state) | {
            "settings": state.settings(),
            "model": self._model_json(),
            "classes": record.classes,
            "counts": record.counts,
            "left_out": record.left_out,
            "epochs": [epoch.to_json() for epoch in state.epochs],
            "trials": [trial.to_json() for trial in state.standings.trials],
            "why": state.standings.why or (state.recipe.why if state.recipe else ""),
            "best_epoch": state.best_epoch,
            "learned_partway": state.learned_partway,
            "validation": self._validation_json(extras),
            "cross_validation": self._held_out_json(extras) if self.cross_validation else None,
            "learning_curve": curve.to_json() if curve else None,
            "test": self.test.to_json(**extras) if self.test else None,
            "earlier_tests": [look.to_json() for look in self.looks[:-1]],
            "runs_compared": self.runs_compared,
            "relabelled": {
                "validation": record.relabelled.total,
                "as_advised": record.relabelled.as_suggested,
                "left_out": record.relabelled.left_out,
            },
            "repeats": self.repeats,
            "notes": state.notes,
            "fingerprint": record.fingerprint,
            "versions": state.hardware.versions if state.hardware else None,
            "command": state.command(),
            "folder": str(self.run.folder),
        }

    def _held_out_json(self, extras: dict[str, Any]) -> dict[str, Any] | None:
        if not self.held_out:
            return None
        return self.held_out.to_json(**extras) | {"caveats": caveats_to_json(self.held_out_caveats)}

    def _validation_json(self, extras: dict[str, Any]) -> dict[str, Any] | None:
        if not self.validation:
            return None
        if not self.cross_validation:
            return self._held_out_json(extras)
        caveats = [*self._caveats(self.validation, "validation"), FIRST_MODEL]
        return self.validation.to_json(**extras) | {"caveats": caveats_to_json(caveats)}

    def _model_json(self) -> dict[str, Any]:
        recipe = self.state.recipe
        if not recipe:
            return {"name": self.run.settings.model or "auto", "parameters": None}
        return {
            "name": recipe.model,
            "parameters": recipe.parameters,
            "architecture": recipe.architecture,
            "summary": recipe.summary(),
            "shape": [recipe.shape.channels, recipe.shape.height, recipe.shape.width],
            "mean": recipe.mean,
            "std": recipe.std,
            "augmentation": recipe.augmentation.to_json() if recipe.augmentation else None,
        }


def _without_sealed(result: Result | None) -> Result | None:
    return replace(result, hidden=sealed_today(result.root, result.manifest.signatures)) if result else None


def summary_json(state: RunState) -> dict[str, Any]:
    """What a list of runs has of each."""
    record, look = state.run.record, state.latest_look()
    return {
        "run": state.run.id,
        "name": record.name,
        "state": state.status,
        "place": state.place,
        "pid": state.pid,
        "host": state.started.host if state.started else None,
        "error": state.error,
        "data": record.data,
        "created": record.created,
        "seconds": state.seconds,
        "model": {"name": state.recipe.model, "parameters": state.recipe.parameters} if state.recipe else None,
        "validation": state.validation.to_json() | {"doubts": state.validation_doubts()} if state.validation else None,
        "cross_validation": state.cross_validation.to_json() if state.cross_validation else None,
        "test": look.to_json() if look else None,
    }
