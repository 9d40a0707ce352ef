"""The models that have short names, and what each costs.

A new backbone that timm has needs only a row in PRETRAINED. `learn/backbones.py` says how features are read from it.
"""

import os
from dataclasses import dataclass
from pathlib import Path

FROM_SCRATCH = {
    "scratch": "a modern network trained from scratch; no download",
    "cnn": "the small reference network, from scratch; no download",
}


@dataclass(frozen=True)
class Pretrained:
    timm_name: str
    megabytes: int
    # Billions of multiply-adds for one picture of 224×224.
    multiply_adds: float
    remark: str

    def __str__(self) -> str:
        work = f"{self.multiply_adds:g} G multiply-adds an image at 224 px"
        return f"{self.remark}; {self.megabytes} MB of weights, {work}"


DINOV2 = "vit_small_patch14_dinov2.lvd142m"
PRETRAINED = {
    "dinov2": Pretrained(DINOV2, 88, 6.1, "the default for photos"),
    "dinov2-base": Pretrained("vit_base_patch14_dinov2.lvd142m", 346, 23.2, "a larger DINOv2"),
    "resnet18": Pretrained("resnet18.tv_in1k", 47, 1.8, "the classic"),
    "resnet50": Pretrained("resnet50.a1_in1k", 102, 4.1, "a deeper ResNet"),
    "mobilenet": Pretrained("mobilenetv3_large_100.ra_in1k", 22, 0.2, "the quickest"),
    "efficientnet": Pretrained("efficientnet_b0.ra_in1k", 21, 0.4, "the smallest"),
    "convnext": Pretrained("convnext_tiny.fb_in22k", 178, 4.5, "a modern convolutional network"),
}
MODELS = ("auto", *FROM_SCRATCH, *PRETRAINED)
# All the backbones that `auto` may choose, on any device.
AUTO_MODELS = ("dinov2", "convnext", "dinov2-base")


def is_weights_file(model: str) -> bool:
    return model.endswith((".safetensors", ".pth", ".pt", ".bin"))


def members_of(model: str) -> list[str]:
    """The backbones of `A+B`. A plus may also be part of a weights file's path."""
    members: list[str] = []
    for part in model.split("+"):
        if members and members[-1].startswith(("/", "~", ".")) and not is_weights_file(members[-1]):
            members[-1] += f"+{part}"
        else:
            members.append(part)
    return [model] if is_weights_file(model) and os.path.isfile(model) else [each.strip() for each in members]  # noqa: PTH113


def short_name(model: str) -> str:
    """Without the folders of any weights file."""
    return "+".join(Path(member).name for member in members_of(model))


def describe_model(model: str) -> str:
    if model == "auto":
        return "imgtui chooses, by a short race where it is in doubt"
    if len(members_of(model)) > 1:
        return "frozen backbones under one head"
    return FROM_SCRATCH.get(model) or str(PRETRAINED.get(model, "a timm model or a weights file"))
