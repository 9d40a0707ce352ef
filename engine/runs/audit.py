"""What is known against a run's figures from its data alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.manifest import VAL
from imgtui.engine.dataset.shortcuts import Shortcut
from imgtui.engine.metrics import verdict
from imgtui.engine.metrics.caveats import NOT_SEARCHED, Caveat, caveats_from_json, caveats_to_json


@dataclass(frozen=True)
class Audit:
    shortcuts: list[Shortcut]
    validation_caveats: list[Caveat]
    # For the looks that were stored without their caveats, by the look's time.
    look_caveats: dict[float, list[Caveat]] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: Dataset) -> "Audit":
        validation = dataset.manifest.only(VAL)
        caveats = verdict.leaking(dataset.leaking_validation, len(validation), "validation")
        caveats += verdict.one_recording(validation, "validation")
        caveats += verdict.ungrouped(
            validation, dataset.options, "validation", set_aside_by_user="val" in dataset.own_splits
        )
        if not dataset.options.finds_relatives:
            caveats.append(NOT_SEARCHED)
        return cls(dataset.shortcuts, caveats)

    def to_json(self) -> dict[str, Any]:
        return {
            "shortcuts": [shortcut.to_json() for shortcut in self.shortcuts],
            "validation": caveats_to_json(self.validation_caveats),
            "looks": [{"time": time, "caveats": caveats_to_json(each)} for time, each in self.look_caveats.items()],
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Audit":
        return cls(
            shortcuts=[Shortcut.from_json(shortcut) for shortcut in stored["shortcuts"]],
            validation_caveats=caveats_from_json(stored["validation"]),
            look_caveats={look["time"]: caveats_from_json(look["caveats"]) for look in stored["looks"]},
        )
