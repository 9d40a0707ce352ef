"""From what the user asked for, the training images and the device, to every choice that a run needs."""

import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from imgtui.engine.data.decode import Shape
from imgtui.engine.data.facts import SMALL
from imgtui.engine.data.images import Array
from imgtui.engine.data.statistics import Statistics
from imgtui.engine.errors import InputError
from imgtui.engine.runs.catalog import FROM_SCRATCH
from imgtui.engine.runs.settings import SETTINGS, Settings, is_weights_file

# Twelve patches a side. On validation, features from several blocks at this size match the last block's at 224.
CPU_PHOTO_SIZE = 168
PHOTO_SIZE = 224
UNEVEN_ENOUGH_TO_BALANCE = 10
ENOUGH_TO_FINE_TUNE = 500
# A shorter run has no time to overfit, and augmentation only slows its learning.
EPOCHS_WORTH_AUGMENTING = 10
# Each step's activations grow with the pixels in its batch.
BATCH_PIXELS = 2**21


@dataclass(frozen=True)
class Augmentation:
    flip: bool = False
    colour: bool = False
    # Up to this many degrees, this share of each side, and this share smaller.
    rotate: float = 0.0
    shift: float = 0.0
    shrink: float = 0.0
    # Whole pixels, with no blur from resampling, which tiny pictures cannot spare.
    nudge: int = 0

    def __str__(self) -> str:
        parts = {
            "flips": self.flip,
            "colour shifts": self.colour,
            f"±{self.rotate:g}°": self.rotate,
            f"±{self.shift:.0%} shifts": self.shift,
            "zooming out": self.shrink,
            f"±{self.nudge} px shifts": self.nudge,
        }
        return ", ".join(words for words, used in parts.items() if used) or "none"


@dataclass(frozen=True)
class Plan:
    model: str
    # None for a model that is trained from scratch.
    tune: str | None
    shape: Shape
    epochs: int
    batch_size: int
    lr: float
    dropout: float
    balance: bool
    normalize: bool
    seed: int
    augmentation: Augmentation | None
    why: str
    mean: list[float]
    std: list[float]
    # Stop after this many epochs without a better one.
    patience: int | None = None
    # The fitted head is kept unless fine-tuning beats it on validation.
    head_competes: bool = False
    widths: list[int] = field(default_factory=list)
    # What the worker adds, once it has built the model.
    architecture: str = ""
    backbone: str = ""
    licence: str = ""
    parameters: int = 0
    l2: float = 0.0

    @property
    def size(self) -> int:
        return round(math.sqrt(self.shape.width * self.shape.height))

    @property
    def normalisation(self) -> str:
        """Whose mean and std are in use."""
        if not self.normalize:
            return "not normalised"
        return "the backbone's own mean and std" if self.tune else "the training images' mean and std"

    def settings(self) -> dict[str, Any]:
        chosen = {name: getattr(self, name) for name in SETTINGS if hasattr(self, name)}
        return chosen | {"augment": self.augmentation is not None}

    def summary(self) -> str:
        model = Path(self.model).name + (f" ({self.tune} tuned)" if self.tune else "")
        choices = [f"{model} at {self.shape}", f"{self.epochs:,} epoch{'s' * (self.epochs > 1)}"]
        choices += ["balanced"] * self.balance + [f"augmented ({self.augmentation})"] * bool(self.augmentation)
        return ", ".join(choices) + (f": {self.why}" if self.why else "")

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Plan":
        augmentation = stored["augmentation"] and Augmentation(**stored["augmentation"])
        return replace(cls(**stored), shape=Shape(**stored["shape"]), augmentation=augmentation)


def draft_plan(asked: Settings, statistics: Statistics, counts: Array, *, gpu: bool) -> Plan:
    """All that can be settled without a model. `counts` has the training images of each class."""
    typical, images = statistics.shape, int(counts.sum())
    model, why = asked.model or "auto", ""
    if model == "auto":
        small = min(typical.width, typical.height) <= 64 and typical.width * typical.height <= 4 * SMALL
        model = "scratch" if small and not asked.tune else "dinov2"
        why = (
            "small pictures need no download"
            if model == "scratch"
            else "pretrained features learn most from few photos"
        )
    if model in FROM_SCRATCH and asked.tune:
        raise InputError(f"--tune is for pretrained models, and {model} is trained from scratch. Drop one of the two.")
    if is_weights_file(model) and not Path(model).is_file():
        raise InputError(f"The weights file {model} does not exist. Check its path.")

    uneven = bool(counts.max() >= UNEVEN_ENOUGH_TO_BALANCE * counts[counts > 0].min()) and model != "cnn"
    recipe = {"cnn": _reference, "scratch": _scratch}.get(model, _pretrained)(asked, typical, images, gpu)
    if asked.model is None and recipe["tune"] and not asked.tune:
        why += "; a GPU can afford fine-tuning" if recipe["tune"] != "head" else ""
    if uneven and asked.balance is None:
        why = f"{why}; the classes are uneven".removeprefix("; ")
    common: dict[str, Any] = {
        "model": model,
        "why": why,
        "balance": uneven,
        "normalize": True,
        "seed": 0,
        "dropout": 0.0,
    }
    common |= {"mean": statistics.mean, "std": np.maximum(statistics.std, 1e-3).tolist()}
    given = {name: value for name, value in asked.given().items() if name in Plan.__dataclass_fields__}
    return Plan(**common | recipe | given)


def _fitted(typical: Shape, size: int | None, most: int) -> Shape:
    """The typical picture's proportions, at the area of size×size, or at its own size up to `most` pixels."""
    area = typical.width * typical.height
    scale = math.sqrt((size**2 if size else min(area, most)) / area)
    return replace(typical, width=max(4, round(typical.width * scale)), height=max(4, round(typical.height * scale)))


def _reference(asked: Settings, typical: Shape, images: int, gpu: bool) -> dict[str, Any]:
    augmentation = Augmentation(flip=True, rotate=10, shift=0.1) if asked.augment else None
    recipe = {"tune": None, "epochs": 30, "batch_size": 32, "lr": 1e-3, "dropout": 0.3, "augmentation": augmentation}
    return recipe | {"shape": _fitted(typical, asked.size, SMALL)}


def _scratch(asked: Settings, typical: Shape, images: int, gpu: bool) -> dict[str, Any]:
    shape = _fitted(typical, asked.size, 4 * SMALL if min(typical.width, typical.height) <= 64 or gpu else SMALL)
    pixels = shape.width * shape.height
    batch_size = int(np.clip(2 ** round(math.log2(max(images / 20, 1))), 8, 512 if gpu else 256))
    budget = 1_500_000 if gpu else 250_000 * 28**2 / max(pixels, 28**2)
    epochs = int(np.clip(round(budget / images), 20 if gpu else 5, 50 if gpu or images < 200 else 20))
    augment = asked.augment if asked.augment is not None else (asked.epochs or epochs) >= EPOCHS_WORTH_AUGMENTING
    return {
        "tune": None,
        "shape": shape,
        "epochs": epochs,
        "batch_size": min(batch_size, max(2, BATCH_PIXELS // pixels)),
        "lr": 3e-3,
        "augmentation": Augmentation(nudge=max(1, min(shape.width, shape.height) // 24)) if augment else None,
        "widths": [96, 192, 256, 384] if gpu else [32, 64, 96, 128],
    }


def _pretrained(asked: Settings, typical: Shape, images: int, gpu: bool) -> dict[str, Any]:
    automatic = gpu and asked.model is None and asked.tune is None and images >= ENOUGH_TO_FINE_TUNE
    tune = asked.tune or ("last" if automatic else "head")
    size = asked.size or (CPU_PHOTO_SIZE if not gpu and asked.model in (None, "dinov2") else PHOTO_SIZE)
    if max(typical.width, typical.height) <= 64 and not asked.size:
        size = PHOTO_SIZE // 2
    # Backbones know square pictures best, and stretching to a square keeps the whole picture in view.
    squarish = max(typical.width, typical.height) <= 2 * min(typical.width, typical.height)
    shape = replace(typical, width=size, height=size) if squarish else _fitted(typical, size, 0)
    augment = asked.augment if asked.augment is not None else automatic or tune == "all"
    recipe = {"tune": tune, "shape": shape, "augmentation": Augmentation(rotate=5, shrink=0.15) if augment else None}
    if tune == "head":
        return recipe | {"epochs": 20, "batch_size": int(np.clip(images // 48, 4, 256)), "lr": 1e-3}
    batch_size = min(int(np.clip(images // 8, 4, 64 if gpu else 16)), max(2, 2 * BATCH_PIXELS // size**2))
    recipe |= {"epochs": 10 if gpu else 4, "batch_size": batch_size, "lr": 3e-4, "head_competes": automatic}
    return recipe | {"patience": None if asked.epochs else 4 if gpu else 2}
