"""Every choice that training needs."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from imgtui.engine.images.decode import Shape
from imgtui.engine.recipes.catalog import DINOV2, PRETRAINED, is_weights_file, short_name
from imgtui.engine.text import count

# Stored models depend on what this means.
FROZEN_DINOV2_READOUT = "class token alone at the end"


@dataclass(frozen=True)
class Augmentation:
    flip: bool = False
    colour: bool = False
    # Up to this many degrees, this share of each side, and this share smaller.
    rotate: float = 0.0
    shift: float = 0.0
    shrink: float = 0.0
    # A shift by whole pixels has no blur from resampling, which tiny pictures cannot spare.
    pixel_shift: int = 0

    def __str__(self) -> str:
        parts = {
            "flips": self.flip,
            "colour shifts": self.colour,
            f"±{self.rotate:g}°": self.rotate,
            f"±{self.shift:.0%} shifts": self.shift,
            "zooming out": self.shrink,
            f"±{self.pixel_shift} px shifts": self.pixel_shift,
        }
        return ", ".join(words for words, used in parts.items() if used) or "none"

    def to_json(self) -> dict[str, Any]:
        return {
            "flip": self.flip,
            "colour": self.colour,
            "rotate": self.rotate,
            "shift": self.shift,
            "shrink": self.shrink,
            "nudge": self.pixel_shift,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Augmentation":
        return cls(
            flip=stored["flip"],
            colour=stored["colour"],
            rotate=stored["rotate"],
            shift=stored["shift"],
            shrink=stored["shrink"],
            pixel_shift=stored["nudge"],
        )


@dataclass(frozen=True)
class Recipe:
    model: str
    # head, last or all. It is None for a model that is trained from scratch.
    tune: str | None
    shape: Shape
    epochs: int
    batch_size: int
    lr: float
    mean: list[float]
    std: list[float]
    dropout: float = 0.0
    balance: bool = False
    normalize: bool = True
    seed: int = 0
    augmentation: Augmentation | None = None
    # The reason for the automatic choices, in words.
    why: str = ""
    # Stop after this many epochs without a better one.
    patience: int | None = None
    # `max` adds the strongest patch to what is read from a transformer.
    pooling: str = "mean"
    # For fine-tuning. Each sixth of the backbone learns at `layer_decay` times the rate of the next.
    weight_decay: float = 0.0
    layer_decay: float = 1.0
    # Whether the model that is measured and kept is a moving average of the weights.
    averages_weights: bool = False
    # The channels of each stage of the `scratch` network.
    widths: list[int] = field(default_factory=list)
    # What `learn` adds, once it has built the model. For joined backbones, the next three are joined by a plus too.
    architecture: str = ""
    backbone_id: str = ""
    # How features are read from the backbone: see `learn/backbones.py`. It is empty in a recipe that predates it.
    readout: str = ""
    licence: str = ""
    parameters: int = 0
    # A penalty on a frozen backbone's head while it trains. Only runs of format 1 have one.
    l2: float = 0.0

    @property
    def is_pretrained(self) -> bool:
        return self.tune is not None

    @property
    def is_frozen_dinov2(self) -> bool:
        """Whether its backbone is the one in `learn/frozen_dinov2.py`."""
        if self.backbone_id:  # A completed recipe says how its features are read.
            return self.readout == FROZEN_DINOV2_READOUT
        is_dinov2 = self.model in PRETRAINED and PRETRAINED[self.model].timm_name == DINOV2
        return is_dinov2 and self.tune == "head" and self.pooling == "mean"

    @property
    def needs_timm(self) -> bool:
        return self.is_pretrained and not self.is_frozen_dinov2

    @property
    def is_reference(self) -> bool:
        """The small network whose figures anyone can reproduce with torch's own defaults."""
        return self.model == "cnn"

    @property
    def optimiser(self) -> Literal["adam", "muon"]:
        return "muon" if self.model == "scratch" else "adam"

    @property
    def schedule(self) -> Literal["constant", "one_cycle"]:
        return "constant" if self.is_reference else "one_cycle"

    @property
    def label_smoothing(self) -> float:
        return 0.1 if self.model == "scratch" else 0.0

    @property
    def size(self) -> int:
        return round(math.sqrt(self.shape.width * self.shape.height))

    @property
    def normalisation(self) -> str:
        """Whose mean and std are in use."""
        if not self.normalize:
            return "not normalised"
        if is_weights_file(self.model):
            # Without a config.json they are timm's for the architecture, which need not be the file's own.
            mean, std = ("/".join(f"{value:.3g}" for value in values) for values in (self.mean, self.std))
            return f"mean {mean} and std {std}"
        return "the backbone's own mean and std" if self.tune else "the training images' mean and std"

    def members(self) -> list["Recipe"]:
        """A completed recipe for each of the joined backbones, or for the only one."""
        columns = (each.split("+") for each in (self.architecture, self.backbone_id, self.readout))
        return [
            replace(self, architecture=architecture, backbone_id=backbone_id, readout=readout)
            for architecture, backbone_id, readout in zip(*columns, strict=True)
        ]

    def settings(self) -> dict[str, Any]:
        """The value that each training setting has here."""
        return {
            "model": self.model,
            "tune": self.tune,
            "size": self.size,
            "pooling": self.pooling if self.is_pretrained else None,
            "epochs": self.epochs,
            "batch_size": self.batch_size,
            "lr": self.lr,
            "dropout": self.dropout,
            "balance": self.balance,
            "normalize": self.normalize,
            "seed": self.seed,
            "augment": self.augmentation is not None,
        }

    def summary(self) -> str:
        tuned = f" ({self.tune} tuned)" if self.tune else ""
        choices = [f"{short_name(self.model)}{tuned} at {self.shape}", count(self.epochs, "epoch")]
        if self.pooling == "max":
            choices.append("max pooling")
        if self.balance:
            choices.append("balanced")
        if self.augmentation:
            choices.append(f"augmented ({self.augmentation})")
        return ", ".join(choices) + (f": {self.why}" if self.why else "")

    def to_json(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "tune": self.tune,
            "shape": self.shape.to_json(),
            "epochs": self.epochs,
            "batch_size": self.batch_size,
            "lr": self.lr,
            "dropout": self.dropout,
            "balance": self.balance,
            "normalize": self.normalize,
            "seed": self.seed,
            "augmentation": self.augmentation.to_json() if self.augmentation else None,
            "why": self.why,
            "mean": self.mean,
            "std": self.std,
            "patience": self.patience,
            "pooling": self.pooling,
            "weight_decay": self.weight_decay,
            "layer_decay": self.layer_decay,
            "averages_weights": self.averages_weights,
            "widths": self.widths,
            "architecture": self.architecture,
            "backbone": self.backbone_id,
            "readout": self.readout,
            "licence": self.licence,
            "parameters": self.parameters,
            "l2": self.l2,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Recipe":
        return cls(
            model=stored["model"],
            tune=stored["tune"],
            shape=Shape.from_json(stored["shape"]),
            epochs=stored["epochs"],
            batch_size=stored["batch_size"],
            lr=stored["lr"],
            dropout=stored["dropout"],
            balance=stored["balance"],
            normalize=stored["normalize"],
            seed=stored["seed"],
            augmentation=Augmentation.from_json(stored["augmentation"]) if stored["augmentation"] else None,
            why=stored["why"],
            mean=stored["mean"],
            std=stored["std"],
            patience=stored["patience"],
            pooling=stored.get("pooling", "mean"),
            weight_decay=stored.get("weight_decay", 0.0),
            layer_decay=stored.get("layer_decay", 1.0),
            averages_weights=stored.get("averages_weights", False),
            widths=stored["widths"],
            architecture=stored["architecture"],
            backbone_id=stored["backbone"],
            readout=stored.get("readout", ""),
            licence=stored["licence"],
            parameters=stored["parameters"],
            l2=stored["l2"],
        )


def on_the_patch_grid(architecture: str, shape: Shape) -> Shape:
    """A transformer would drop the pixels that do not fill a patch."""
    in_the_name = re.search(r"_patch(\d+)($|[_.])", architecture)
    patch = int(in_the_name[1]) if in_the_name else 1
    width, height = (max(1, round(side / patch)) * patch for side in (shape.width, shape.height))
    return replace(shape, width=width, height=height)
