"""Building the classifier that a plan describes."""

from pathlib import Path

import torch

from imgtui.engine import storage
from imgtui.engine.errors import InputError
from imgtui.engine.learn import tensors
from imgtui.engine.learn.devices import Machine
from imgtui.engine.learn.networks import Body, Classifier, Reference, Scratch
from imgtui.engine.runs.plan import Plan
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.store import Run


def build(plan: Plan, classes: int, machine: Machine, backbone: Body | Path | None = None) -> Classifier:
    """`backbone` is a pretrained body, or the file that holds its weights."""
    torch.default_generator.manual_seed(plan.seed)
    if isinstance(backbone, Body):
        body = backbone
    elif plan.tune:
        # timm and torchvision take over a second to import, which a small run would notice.
        from imgtui.engine.learn.pretrained import rebuild_backbone

        body = rebuild_backbone(plan, backbone)
    else:
        body = Reference(plan.shape) if plan.model == "cnn" else Scratch(plan.shape, plan.widths)
    return Classifier(body, plan, classes).to(machine.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload,no-any-return]


def stored_plan(run: Run) -> Plan:
    if not (plan := RunState(run, epochs=False).plan) or not run.weights_file.exists():
        raise InputError(f"Run {run.label} has no model: it has not finished an epoch. Resume it, or wait for it.")
    return plan


def load_kept(model: Classifier, run: Run) -> str:
    """Load the best epoch's weights, and return their hash."""
    with storage.reading(run.weights_file):
        identity = storage.file_hash(run.weights_file)
        model.load_own_state(tensors.load(run.weights_file)[1])
    return identity
