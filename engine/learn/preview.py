"""Training images as augmentation will show them, for the Data screen."""

from pathlib import Path

import numpy as np
import torch

from imgtui.engine.data.images import Array, Images
from imgtui.engine.data.pixels import pixels_of
from imgtui.engine.learn.augment import augment, draw
from imgtui.engine.learn.survival import allowed_by_pixels
from imgtui.engine.runs.plan import Augmentation, Plan


def allowed_augmentation(root: Path, sample: Images, plan: Plan) -> Augmentation | None:
    """With the flips that a run from scratch will allow. A backbone decides its own, once it has seen the images."""
    if plan.model != "scratch" or not plan.augmentation:
        return plan.augmentation
    return allowed_by_pixels(
        plan.augmentation, pixels_of(root, sample, plan.shape), sample.labels, np.arange(len(sample))
    )


def augmented(pixels: Array, how: Augmentation) -> Array:
    pictures = augment(torch.from_numpy(pixels), draw(len(pixels), torch.device("cpu")), how)
    return np.asarray((pictures * 255).round().byte().permute(0, 2, 3, 1).numpy())
