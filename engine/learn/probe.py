"""Many linear classifiers on cached features at once: to choose a head's regularisation, and to predict out of fold."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from imgtui.engine.data.images import Array, stratified_sample
from imgtui.engine.learn.feed import Feed, pieces
from imgtui.engine.learn.fit import epoch_order
from imgtui.engine.learn.optimiser import Group, Optimiser, one_cycle

STRENGTHS = (0.1, 1.0, 10.0, 100.0)
STEPS, RATE = 400, 1e-3


@dataclass(frozen=True)
class Probes:
    centre: Tensor
    scale: Tensor
    # (probes, classes, features) and (probes, classes).
    weights: Tensor
    biases: Tensor

    def logits(self, features: Tensor) -> Tensor:
        """(images, probes, classes)"""
        standard = (features - self.centre) * self.scale
        logits = torch.nn.functional.linear(standard, self.weights.flatten(0, 1), self.biases.flatten())
        return logits.view(len(features), *self.biases.shape)

    def log_shares(self, feed: Feed, positions: Array) -> Iterator[tuple[Array, Tensor]]:
        blocks = pieces(positions, 1024)
        for block, features in zip(blocks, feed.stream(blocks), strict=True):
            yield block, self.logits(features).detach().log_softmax(dim=2).cpu()


@dataclass(frozen=True)
class BestProbe:
    fitted: Probes
    l2: float
    # Its answers on the images that chose it.
    called: Array


def _standardisation(feed: Feed, train: Array, labels: Array) -> tuple[Tensor, Tensor]:
    """Scaled by the number of features, so that one learning rate suits every backbone."""
    features = next(feed.stream([train[stratified_sample(labels[train], 4096)]]))
    spread = features.std(dim=0, correction=0)
    return features.mean(dim=0), 1500 / len(spread) / (spread + 0.1 * spread.mean() + 1e-6)


def fit_probes(
    feed: Feed, labels: Array, classes: int, train: Array, l2: list[float], member: Array, *, balance: bool
) -> Probes:
    """One probe for each `l2`. `member` is (train, probes), and says which images each may learn from."""
    device, random = feed.machine.device, np.random.default_rng(0)
    weights = torch.zeros(len(l2), classes, feed.row_size, device=device, requires_grad=True)
    biases = torch.zeros(len(l2), classes, device=device, requires_grad=True)
    probes = Probes(*_standardisation(feed, train, labels), weights, biases)
    optimiser = Optimiser([Group([weights, biases])])
    batch = int(np.clip(len(train) // 40, 16, 512))
    passes = int(np.clip(STEPS * batch // len(train), 1, 20))
    order = np.concatenate([epoch_order(labels[train], random, balance=balance) for _ in range(passes)])
    batches, decay = pieces(order, batch), torch.tensor(l2, device=device)[:, None, None]
    for step, (chosen, features) in enumerate(
        zip(batches, feed.stream([train[each] for each in batches]), strict=True)
    ):
        truth = torch.from_numpy(labels[train[chosen]]).long().to(device)[:, None].expand(-1, len(l2))
        losses = torch.nn.functional.cross_entropy(probes.logits(features).transpose(1, 2), truth, reduction="none")
        optimiser.clear()
        ((losses * torch.from_numpy(member[chosen]).to(device)).sum() / batch).backward()
        weights.grad.addcmul_(weights.data, decay)  # type: ignore[union-attr]
        optimiser.step(RATE * one_cycle(step, len(batches)))
    return probes


def best_probe(feed: Feed, labels: Array, classes: int, train: Array, val: Array, *, balance: bool) -> BestProbe:
    """The probe whose regularisation does best on `val`."""
    l2 = [strength / feed.row_size for strength in STRENGTHS]
    probes = fit_probes(feed, labels, classes, train, l2, np.ones((len(train), len(l2)), bool), balance=balance)
    errors, called = torch.zeros(len(l2)), []
    for block, logs in probes.log_shares(feed, val):
        # Brier's score, since a few wrong labels would rule the log loss.
        truth = torch.nn.functional.one_hot(torch.from_numpy(labels[block]).long(), classes)[:, None]
        errors += (logs.exp() - truth).square().sum(dim=(0, 2))
        called.append(logs.argmax(dim=2))
    best = int(errors.argmin())
    chosen = Probes(probes.centre, probes.scale, probes.weights[best : best + 1], probes.biases[best : best + 1])
    return BestProbe(chosen, l2[best], torch.cat(called)[:, best].numpy())
