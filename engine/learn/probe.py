"""A second opinion on every label: what ridge regression on all the other families says of an image.

`ridge.cross_validate` solves for each image, and so takes a sample. This solves for each feature, and takes them all.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from imgtui.engine.arrays import Array, families_by_size, in_batches
from imgtui.engine.images.row_cache import Rows
from imgtui.engine.learn.devices import full_precision
from imgtui.engine.learn.ridge import cross_validate, penalised_factor, ridge_inputs, standardisation
from imgtui.engine.learn.threads import share_cores
from imgtui.engine.progress import Progress

BATCH_SIZE = 2048


@dataclass(frozen=True)
class Opinions:
    """For each image, what a probe that never saw its family says."""

    predicted: Array
    confidence: Array
    confidence_in_label: Array
    disputes_label: Array


@full_precision()
def second_opinions(features: Rows, labels: Array, groups: Array, sample: Array, progress: Progress) -> Opinions:
    """The probe's settings are chosen on the images at `sample`."""
    progress("choosing a probe", 0, 0)
    share_cores()
    sampled, widths = features[sample], [features.shape[1]]
    best = cross_validate(sampled, widths, labels[sample], groups[sample], balance=False)
    probe = _Probe(features, labels, standardisation(torch.from_numpy(sampled), widths), best.penalty, progress)
    counts = np.maximum(np.bincount(labels), 0.5)
    prior = best.prior_weight * torch.from_numpy(np.log(counts)).float()

    predicted = np.empty(len(labels), np.int64)
    confidence, in_label = np.empty((2, len(labels)), np.float32)
    done = 0
    for families in _families_in_batches(groups):
        progress("checking labels", done, len(labels))
        rows = families.ravel()
        probabilities = (best.sharpness * probe.left_out(families) + prior).softmax(dim=1).numpy()
        predicted[rows], confidence[rows] = probabilities.argmax(axis=1), probabilities.max(axis=1)
        in_label[rows] = probabilities[np.arange(len(rows)), labels[rows]]
        done += len(rows)
    # A class that is likelier only because it is commoner says nothing against a rare label.
    is_likelier_if_even = confidence / counts[predicted] > in_label / counts[labels]
    return Opinions(predicted, confidence, in_label, (predicted != labels) & is_likelier_if_even)


class _Probe:
    """The regression on all images. It works on whitened inputs, whose products say how far each moves another."""

    def __init__(
        self, features: Rows, labels: Array, standardisation: tuple[Tensor, Tensor], penalty: float, progress: Progress
    ) -> None:
        self._features, self.standardisation = features, standardisation
        self._labels = torch.from_numpy(labels).long()
        size = features.shape[1] + 1
        gram, class_sums = torch.zeros(size, size), torch.zeros(int(labels.max()) + 1, size)
        for batch in in_batches(np.arange(len(labels)), BATCH_SIZE):
            progress("fitting the probe", int(batch[0]), len(labels))
            inputs = self.ridge_inputs(batch)
            gram.addmm_(inputs.T, inputs)
            class_sums.index_add_(0, self._labels[batch], inputs)
        self.penalised_factor = penalised_factor(gram, penalty)
        self._weights = self._whitened(class_sums).T

    def left_out(self, families: Array) -> Tensor:
        """From positions (families, members) to outputs (images, classes), each family's from all the others."""
        rows = families.ravel()
        inputs = self._whitened(self.ridge_inputs(rows)).unflatten(0, families.shape)
        targets = torch.zeros(len(rows), self._weights.shape[1]).scatter_(1, self._labels[rows, None], 1)
        residuals = targets.unflatten(0, families.shape) - inputs @ self._weights
        _, members, size = inputs.shape
        # The two forms are equal, and the smaller matrix is solved.
        if members <= size:
            residuals = torch.linalg.solve(torch.eye(members) - inputs @ inputs.mT, residuals)
        else:
            residuals += inputs @ torch.linalg.solve(torch.eye(size) - inputs.mT @ inputs, inputs.mT @ residuals)
        outputs: Tensor = targets - residuals.flatten(0, 1)
        return outputs

    def ridge_inputs(self, rows: Array) -> Tensor:
        share_cores()
        return ridge_inputs(torch.from_numpy(self._features[rows]), *self.standardisation)

    def _whitened(self, inputs: Tensor) -> Tensor:
        whitened: Tensor = torch.linalg.solve_triangular(self.penalised_factor, inputs.T, upper=False)
        return whitened.T


def _families_in_batches(groups: Array) -> Iterator[Array]:
    """Positions as (families, members), with families of one size in each batch."""
    for members in families_by_size(groups):
        yield from in_batches(members, max(1, BATCH_SIZE // members.shape[1]))
