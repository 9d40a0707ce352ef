"""Asking the training images whether their labels survive a flip or a colour shift. Without evidence, they do not."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from imgtui.engine.data.images import Array, stratified_sample
from imgtui.engine.data.rows import Rows
from imgtui.engine.learn.features import Embedder
from imgtui.engine.learn.feed import pieces
from imgtui.engine.learn.networks import to_float
from imgtui.engine.runs.plan import Augmentation

AFFORDABLE_LOSS = 0.03


def allowed_by_pixels(how: Augmentation, pixels: Rows, labels: Array, train: Array) -> Augmentation:
    sample = train[stratified_sample(labels[train], 1000)]
    size = (min(pixels.shape[1], 32), min(pixels.shape[2], 32))
    blocks = (to_float(torch.from_numpy(pixels[block])) for block in pieces(sample, 64))
    plain = torch.cat([torch.nn.functional.interpolate(block, size, mode="area") for block in blocks])
    return replace(how, flip=_survive(plain, [plain, plain.flip(3)], labels[sample]))


def allowed_by_features(
    how: Augmentation, embedder: Embedder, features: Rows, labels: Array, train: Array
) -> Augmentation:
    sample = train[stratified_sample(labels[train], 240)]
    plain, everything = torch.from_numpy(features[sample]), np.arange(len(sample))

    def views(change: Augmentation) -> list[Tensor]:
        return [torch.from_numpy(embedder.view(sample, change, number)[everything]) for number in range(2)]

    flip, colour = (
        _survive(plain, views(change), labels[sample])
        for change in (Augmentation(flip=True), Augmentation(colour=True))
    )
    return replace(how, flip=flip, colour=colour)


def _survive(plain: Tensor, changed: list[Tensor], labels: Array) -> bool:
    """Whether a changed image's nearest changed neighbour still tells its label, for every pair of classes."""
    before = _nearest_labels([plain], labels)
    after, truth = _nearest_labels(changed, labels), np.tile(labels, len(changed))
    if (after == truth).mean() < (before == labels).mean() - AFFORDABLE_LOSS:
        return False
    cells = Counter(zip(truth.tolist(), after.tolist(), strict=True))
    for one, other in cells:
        right, wrong = cells[one, one] + cells[other, other], cells[one, other] + cells[other, one]
        # Two classes that it cannot tell apart may differ in just what the change destroys.
        if one != other and right - wrong < 3 * math.sqrt((right + wrong) * len(changed)):
            return False
    return True


def _nearest_labels(views: list[Tensor], labels: Array) -> Array:
    points = torch.cat(views).flatten(1)
    owner = torch.arange(len(labels)).repeat(len(views))
    distances = torch.cdist(points, points).masked_fill_(owner[:, None] == owner, math.inf)
    return np.asarray(labels[owner[distances.argmin(dim=1)].numpy()])
