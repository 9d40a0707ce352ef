"""All that is known of a run, gathered once for the screens, the printed report, the page and the JSON."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from imgtui.engine.runs.history import repeats_of
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.store import Run, runs_compared
from imgtui.engine.scoring.ledger import Look
from imgtui.engine.scoring.result import Result


@dataclass
class Report:
    state: RunState

    @property
    def run(self) -> Run:
        return self.state.run

    @cached_property
    def validation(self) -> Result | None:
        return self.run.validation()

    @cached_property
    def looks(self) -> list[Look]:
        return self.run.looks()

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

    def load(self) -> None:
        """Do the slow parts now, for a caller who must not wait later."""
        _ = self.runs_compared, self.repeats
        for result in filter(None, [self.validation, *(look.result for look in self.looks)]):
            _ = result.score.per_class, result.score.confusions, result.score.beats_chance, result.answered

    def to_json(self, *, mistakes: bool = False) -> dict[str, Any]:
        state, record, plan = self.state, self.run.record, self.state.plan
        model = {"name": plan.model if plan else record.asked.get("model", "auto"), "parameters": None}
        if plan:
            model |= {"parameters": plan.parameters, "architecture": plan.architecture, "summary": plan.summary()}
            model |= {"shape": [plan.shape.channels, plan.shape.height, plan.shape.width]}
            model |= {"mean": plan.mean, "std": plan.std, "augmentation": plan.augmentation and vars(plan.augmentation)}
        return headline_json(state) | {
            "settings": state.settings(),
            "model": model,
            "classes": record.classes,
            "counts": record.counts,
            "left_out": record.left_out,
            "epochs": [vars(epoch) for epoch in state.epochs],
            "best_epoch": state.best_epoch,
            "validation": self.validation and self.validation.to_json(mistakes=mistakes),
            "test": self.test and self.test.to_json(mistakes=mistakes),
            "earlier_tests": [look.to_json(mistakes=False) for look in self.looks[:-1]],
            "runs_compared": self.runs_compared,
            "relabelled": {"validation": record.relabelled, "as_advised": record.relabelled_as_advised},
            "repeats": self.repeats,
            "notes": state.notes,
            "fingerprint": record.fingerprint,
            "versions": state.placed and state.placed.versions,
            "command": self.run.command(),
            "folder": str(self.run.folder),
        }


def headline_json(state: RunState) -> dict[str, Any]:
    record, test = state.run.record, state.test()
    return {
        "run": state.run.id,
        "name": record.name,
        "state": state.status,
        "pid": state.pid,
        "host": state.started and state.started.host,
        "error": state.error,
        "data": record.data,
        "created": record.created,
        "seconds": state.seconds,
        "model": state.plan and {"name": state.plan.model, "parameters": state.plan.parameters},
        "validation": state.validation and state.validation.to_json(),
        "test": test and test[0].to_json() | {"look": test[1]},
    }
