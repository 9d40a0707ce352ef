"""A trained model, from a run or from an exported folder, ready to answer."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from imgtui.engine import storage
from imgtui.engine.errors import DamagedError, InputError
from imgtui.engine.learn import tensors
from imgtui.engine.learn.calibration import Judge, Judged
from imgtui.engine.learn.devices import Machine
from imgtui.engine.learn.models import build, load_kept, stored_plan
from imgtui.engine.learn.training import calibrate_later
from imgtui.engine.progress import Progress
from imgtui.engine.runs.plan import Plan
from imgtui.engine.runs.pulse import is_held_by_another, still_training
from imgtui.engine.runs.store import Run

DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"


@dataclass(frozen=True)
class Trained:
    judged: Judged
    plan: Plan
    classes: list[str]
    machine: Machine
    run: str
    lineage: str
    weights: str

    @classmethod
    def of_run(cls, run: Run, machine: Machine, progress: Progress) -> "Trained":
        if is_held_by_another(run):
            raise InputError(still_training(run))
        plan = stored_plan(run)
        progress("loading the model", 0, 0)
        model = build(plan, len(run.record.classes), machine, run.backbone_file)
        calibrated = None
        with contextlib.suppress(DamagedError):
            calibrated = tensors.load(run.calibration_file)[0]["weights"]
        with storage.reading(run.weights_file):
            stale = calibrated != storage.file_hash(run.weights_file)
        if stale:
            calibrate_later(run, plan, model, machine, progress)
        weights, judge = load_kept(model, run), Judge(tensors.load(run.calibration_file)[1]).to(machine.device)
        return cls(Judged(model, judge).eval(), plan, run.record.classes, machine, run.id, run.record.lineage, weights)

    @classmethod
    def of_export(cls, folder: Path, machine: Machine) -> "Trained":
        told = storage.read_document(folder / DESCRIPTION)
        state = tensors.load(folder / WEIGHTS)[1]
        with storage.reading(folder / DESCRIPTION):
            plan = Plan.from_json(told["plan"])
            judged = Judged(build(plan, len(told["classes"]), machine), Judge(tensors.under("judge.", state)))
            judged.to(machine.device).eval().load_state_dict(state)
            return cls(judged, plan, told["classes"], machine, told["run"], told["lineage"], told["weights"])
