"""Confidence that means something, and knowing when to say "unsure". Both are fitted on validation."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from imgtui.engine.data.images import stratified_sample
from imgtui.engine.learn.feed import Examples, infer
from imgtui.engine.learn.networks import Classifier
from imgtui.engine.learn.tensors import Tensors

MOST_REFERENCES, MOST_FOR_FITTING = 1000, 5000
# The reference network on large pictures has features by the hundred thousand.
MOST_REFERENCE_VALUES = 2**23
# The shares of validation images that may be called unsure, for each of the two reasons.
LEAST_CONFIDENT, FARTHEST = 0.05, 0.04
ALWAYS_CONFIDENT = 0.9


class Judge(nn.Module):
    """From logits and features to probabilities, the cosine distance to the nearest training image, and `unsure`."""

    temperature: Tensor
    least_confidence: Tensor
    most_distance: Tensor
    references: Tensor

    def __init__(self, state: Tensors) -> None:
        super().__init__()
        for name in ("temperature", "least_confidence", "most_distance", "references"):
            self.register_buffer(name, state[name].float())

    def stored(self) -> Tensors:
        return self.state_dict() | {"references": self.references.half()}

    def forward(self, logits: Tensor, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        shares = (logits / self.temperature).softmax(dim=1)
        distance = 1 - (nn.functional.normalize(features, dim=1) @ self.references.T).amax(dim=1)
        return shares, distance, (shares.amax(dim=1) < self.least_confidence) | (distance > self.most_distance)


class Judged(nn.Module):
    """The whole model, as it is measured, used and exported."""

    def __init__(self, classifier: Classifier, judge: Judge) -> None:
        super().__init__()
        self.classifier, self.judge = classifier, judge

    def forward(self, inputs: Tensor, start: str = "pixels") -> tuple[Tensor, Tensor, Tensor]:
        features = self.classifier.features(inputs, start)
        return self.judge(self.classifier.head(features), features)  # type: ignore[no-any-return]

    def answers(self, inputs: Tensor, start: str = "pixels") -> list[Tensor]:
        """Called, confidence and unsure."""
        shares, _, unsure = self(inputs, start)
        confidence, called = shares.max(dim=1)
        return [called.int(), confidence, unsure]


def fit_judge(model: Classifier, examples: Examples, batch: int, progress: Callable[[int, int], None]) -> Judged:
    model.eval()
    labels, feed = examples.labels, examples.feed
    references = min(
        max(MOST_REFERENCES, 2 * model.linear.out_features), 1 + MOST_REFERENCE_VALUES // model.body.features
    )
    train = examples.train[stratified_sample(labels[examples.train], references)]
    val = examples.val[stratified_sample(labels[examples.val], MOST_FOR_FITTING)]
    (known,) = infer(lambda inputs: [model.features(inputs, examples.start)], feed, train, batch, progress)
    # Half precision halves a run on disk. The limits are fitted to the rounded values, so nothing shifts later.
    state = {"references": nn.functional.normalize(known, dim=1).half()}
    judge = Judge(state | {name: torch.tensor(1.0) for name in ("temperature", "least_confidence", "most_distance")})
    judge.to(feed.machine.device)

    def look(inputs: Tensor) -> list[Tensor]:
        logits = model.head(features := model.features(inputs, examples.start))
        return [logits, judge(logits, features)[1]]

    logits, distances = infer(look, feed, val, batch, progress)
    temperature = _temperature(logits, torch.from_numpy(labels[val]).long())
    confidences = (logits / temperature).softmax(dim=1).amax(dim=1)
    judge.temperature.fill_(temperature)
    # Each limit lies between two validation images, so that no rounding elsewhere moves one across it.
    judge.least_confidence.fill_(min(-_limit(-confidences, LEAST_CONFIDENT), ALWAYS_CONFIDENT))
    judge.most_distance.fill_(_limit(distances, FARTHEST))
    return Judged(model, judge)


def _limit(values: Tensor, share: float) -> float:
    """A value that at most this share of them exceed."""
    ordered, beyond = np.sort(values.numpy()), int(share * len(values))
    return float(ordered[-beyond - 1 :][:2].mean() if beyond else ordered[-1] + 0.05 * abs(ordered[-1])) + 1e-5


def _temperature(logits: Tensor, truth: Tensor) -> float:
    # As Platt does: without one doubtful image in n + 2, a faultless validation set would call for certainty.
    doubt = 1 / (len(truth) + 2)
    low, high = math.log(1e-3), math.log(1e3)
    for _ in range(30):  # The loss is convex in the inverse temperature.
        thirds = [low + (high - low) * third / 3 for third in (1, 2)]
        first, second = (
            nn.functional.cross_entropy(logits / math.exp(at), truth, label_smoothing=doubt) for at in thirds
        )
        low, high = (low, thirds[1]) if first < second else (thirds[0], high)
    return math.exp((low + high) / 2)
