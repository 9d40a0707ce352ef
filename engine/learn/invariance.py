"""Asking the training images whether a flip or a colour shift keeps their labels. Without evidence, it does not."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from imgtui.engine.arrays import Array, in_batches, stratified_sample
from imgtui.engine.images.row_cache import Rows
from imgtui.engine.learn.features import Embedder, View
from imgtui.engine.learn.networks import to_float
from imgtui.engine.recipes.recipe import Augmentation

# How much nearest-neighbour accuracy a change may cost.
AFFORDABLE_LOSS = 0.03


def allowed_by_pixels(augmentation: Augmentation, pixels: Rows, labels: Array, train: Array) -> Augmentation:
    sample = train[stratified_sample(labels[train], 1000)]
    size = (min(pixels.shape[1], 32), min(pixels.shape[2], 32))
    batches = (to_float(torch.from_numpy(pixels[batch])) for batch in in_batches(sample, 64))
    plain = torch.cat([torch.nn.functional.interpolate(batch, size, mode="area") for batch in batches])
    return replace(augmentation, flip=_keeps_labels(plain, [plain, plain.flip(3)], labels[sample]))


def allowed_by_features(augmentation: Augmentation, embedder: Embedder) -> Augmentation:
    sample = embedder.data.sample_of_train(240)
    plain = torch.from_numpy(embedder.features()[sample])

    def keeps_labels(change: Augmentation) -> bool:
        views = [embedder.view_features(sample, View(change, number)) for number in range(2)]
        changed = [torch.from_numpy(view[np.arange(len(sample))]) for view in views]
        return _keeps_labels(plain, changed, embedder.data.labels[sample])

    flip, colour = keeps_labels(Augmentation(flip=True)), keeps_labels(Augmentation(colour=True))
    return replace(augmentation, flip=flip, colour=colour)


def _keeps_labels(plain: Tensor, changed: list[Tensor], labels: Array) -> bool:
    """Whether a changed image's nearest changed neighbour still tells its label, for every pair of classes."""
    before = _nearest_labels([plain], labels)
    after = _nearest_labels(changed, labels)
    targets = np.tile(labels, len(changed))
    if (after == targets).mean() < (before == labels).mean() - AFFORDABLE_LOSS:
        return False
    cells = Counter(zip(targets.tolist(), after.tolist(), strict=True))
    for one, other in cells:
        right = cells[one, one] + cells[other, other]
        wrong = cells[one, other] + cells[other, one]
        # Two classes that it cannot tell apart may differ in just what the change destroys.
        if one != other and right - wrong < 3 * math.sqrt((right + wrong) * len(changed)):
            return False
    return True


def _nearest_labels(views: list[Tensor], labels: Array) -> Array:
    """For each view of each image, the label of the nearest view of another image."""
    points = torch.cat(views).flatten(1)
    owner = torch.arange(len(labels)).repeat(len(views))
    distances = torch.cdist(points, points).masked_fill_(owner[:, None] == owner, math.inf)
    return np.asarray(labels[owner[distances.argmin(dim=1)].numpy()])
