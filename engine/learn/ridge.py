"""A linear head by ridge regression on frozen features.

With fewer images than features it beats logistic regression. It also has a closed form for what it would have said of
a family that it had not seen, so cross-validation costs one matrix inverse.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from imgtui.engine.arrays import Array, families_by_size, in_batches, stratified_sample
from imgtui.engine.images.row_cache import Rows
from imgtui.engine.learn.cpu_layers import linear
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device, full_precision
from imgtui.engine.learn.networks import Classifier
from imgtui.engine.metrics.evidence import class_weights

# For features whose squares add up to about 1.
PENALTIES = (0.01, 0.05, 0.25, 1.2)
# What the outputs are multiplied by to give logits, and how much of the log of each class's share is added to those.
SHARPNESSES = tuple(1.5**power for power in range(11))
PRIOR_WEIGHTS = (0.0, -0.25, 0.25, -0.5, 0.5, -0.75, 0.75, 1.0)
FINER_STEPS = (0.0, -0.25, 0.25, -0.5, 0.5)
# The cost of cross-validation grows with the cube of its images, and it needs several of each class.
MAX_IMAGES, MAX_CLASSES = 1500, 150


@dataclass(frozen=True)
class Head:
    """logits = ((features - centre) * scale) @ weight.T + bias"""

    centre: Tensor
    scale: Tensor
    weight: Tensor
    bias: Tensor

    def logits(self, features: Array) -> Tensor:
        return ((torch.from_numpy(features) - self.centre) * self.scale) @ self.weight.T + self.bias

    def load_into(self, model: Classifier) -> None:
        tensors = {"centre": self.centre, "scale": self.scale, "linear.weight": self.weight, "linear.bias": self.bias}
        model.load_state_dict(tensors, strict=False)


@dataclass(frozen=True)
class CrossValidation:
    """The best settings, and what they say of each image when its family is left out."""

    penalty: float
    sharpness: float
    prior_weight: float
    # Classes are numbered here among those that the images have.
    labels: Array
    probabilities: Array


def sample_to_cross_validate(data: TrainData, rows: Array, most: int = MAX_IMAGES) -> Array:
    classes = np.random.default_rng(0).permutation(data.class_count)[:MAX_CLASSES]
    rows = rows[np.isin(data.labels[rows], classes)]
    return np.asarray(rows[stratified_sample(data.labels[rows], most)])


def has_families_enough(data: TrainData, rows: Array) -> bool:
    """With fewer than two to a class, leaving a family out would mostly leave its class out."""
    return len(np.unique(data.manifest.groups[rows])) >= 2 * len(np.unique(data.labels[rows]))


@full_precision()
def cross_validate(
    features: Array, widths: list[int], labels: Array, groups: Array, *, balance: bool
) -> CrossValidation:
    """`widths` has the number of features from each backbone."""
    _, labels = np.unique(labels, return_inverse=True)
    values = torch.from_numpy(features)
    inputs = ridge_inputs(values, *standardisation(values, widths))
    targets = torch.nn.functional.one_hot(torch.from_numpy(labels)).float()
    log_shares = targets.mean(dim=0).log()
    weights = torch.from_numpy(class_weights(labels)[labels] if balance else np.ones(len(labels)))
    kernel = linear(inputs, inputs)
    left_out = {penalty: _left_out(kernel, targets, groups, penalty) for penalty in PENALTIES}

    def probabilities(penalty: float, sharpness: float, prior_weight: float) -> Tensor:
        return (sharpness * left_out[penalty] + prior_weight * log_shares).softmax(dim=1)

    def error(settings: tuple[float, float, float]) -> float:
        # Brier's score, since a few wrong labels would rule the log loss.
        return float(((probabilities(*settings) - targets).square().sum(dim=1) * weights).sum())

    penalty, _, _ = min(((penalty, each, 0.0) for penalty in PENALTIES for each in SHARPNESSES), key=error)
    best = min(((penalty, each, prior) for prior in PRIOR_WEIGHTS for each in SHARPNESSES), key=error)
    # A threshold is carried over from the folds' heads to the final one, so their scales must not jump by a whole step.
    _, sharpness, prior = best
    nearby = [(penalty, sharpness * 1.5**one, prior + other / 4) for one in FINER_STEPS for other in FINER_STEPS]
    best = min(nearby, key=error)
    return CrossValidation(*best, labels, probabilities(*best).numpy())


@full_precision()
def fit_head(
    features: Rows,
    widths: list[int],
    data: TrainData,
    device: Device,
    *,
    balance: bool,
    images_for_settings: int = MAX_IMAGES,
) -> Head:
    """From the training images alone."""
    rows, labels = data.train_rows, data.labels
    sample = sample_to_cross_validate(data, rows, images_for_settings)
    # Only the head's own settings rest on this, so without families enough it may go by single images.
    groups = data.manifest.groups[sample] if has_families_enough(data, sample) else sample
    best = cross_validate(features[sample], widths, labels[sample], groups, balance=balance)
    centre, scale = standardisation(torch.from_numpy(features[data.sample_of_train(4096)]), widths)

    def inputs_and_targets(batch: Array) -> tuple[Tensor, Tensor]:
        targets = torch.nn.functional.one_hot(torch.from_numpy(labels[batch]).long(), data.class_count)
        return ridge_inputs(torch.from_numpy(features[batch]), centre, scale), targets.float()

    # The two forms have one solution. The first solves for each image, and the second for each feature.
    if len(rows) <= sum(widths):
        inputs, targets = inputs_and_targets(rows)
        solution = inputs.T @ torch.cholesky_solve(targets, penalised_factor(linear(inputs, inputs), best.penalty))
    else:
        size = sum(widths) + 1
        gram = torch.zeros(size, size, device=device.torch_device)
        products = torch.zeros(size, data.class_count, device=device.torch_device)
        for batch in in_batches(rows, 2048):
            inputs, targets = map(device.put, inputs_and_targets(batch))
            gram.addmm_(inputs.T, inputs)
            products.addmm_(inputs.T, targets)
        solution = torch.cholesky_solve(products.cpu(), penalised_factor(gram.cpu(), best.penalty))

    log_shares = torch.from_numpy(np.log(np.maximum(data.train_counts(), 0.5) / len(rows))).float()
    bias = best.sharpness * solution[-1] + best.prior_weight * (log_shares - log_shares.mean())
    # At this scale, one learning rate suits every number of features.
    stretch = 1500 / math.sqrt(sum(widths))
    return Head(centre, scale * stretch, best.sharpness * solution[:-1].T / stretch, bias)


def standardisation(features: Tensor, widths: list[int]) -> tuple[Tensor, Tensor]:
    """A centre and a scale that give each backbone an equal say."""
    scales = []
    for spread in features.std(dim=0, correction=0).split(widths):
        scales.append(1 / (spread + 0.1 * spread.mean() + 1e-6) / math.sqrt(len(spread) * len(widths)))
    return features.mean(dim=0), torch.cat(scales)


def ridge_inputs(features: Tensor, centre: Tensor, scale: Tensor) -> Tensor:
    """The last column is for the bias."""
    return torch.nn.functional.pad((features - centre) * scale, (0, 1), value=1.0)


def penalised_factor(products: Tensor, penalty: float) -> Tensor:
    penalised = products.clone()
    # With very many images, float32's rounding would outweigh the penalty.
    penalised.diagonal().add_(max(penalty, 1e-6 * float(products.trace())))
    return torch.linalg.cholesky(penalised)  # type: ignore[no-any-return]


def _left_out(kernel: Tensor, targets: Tensor, groups: Array, penalty: float) -> Tensor:
    """The outputs for each image, of the regression on all the other families."""
    inverse = torch.cholesky_inverse(penalised_factor(kernel, penalty))
    coefficients = inverse @ targets
    outputs = targets.clone()
    for members in map(torch.from_numpy, families_by_size(groups)):
        blocks = inverse[members[:, :, None], members[:, None, :]]
        outputs[members] -= torch.cholesky_solve(coefficients[members], torch.linalg.cholesky(blocks))
    return outputs
