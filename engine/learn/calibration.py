"""Confidence that means something, and knowing when to say "unsure". Both are fitted on validation."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from imgtui.engine.arrays import Array, stratified_sample
from imgtui.engine.images.decode import Shape
from imgtui.engine.learn import tensors
from imgtui.engine.learn.cpu_layers import linear
from imgtui.engine.learn.examples import Examples
from imgtui.engine.learn.inference import infer
from imgtui.engine.learn.loader import Loader
from imgtui.engine.learn.networks import Classifier, InputKind
from imgtui.engine.learn.tensors import Tensors
from imgtui.engine.metrics.result import MAX_PROBABILITIES, Predictions
from imgtui.engine.progress import Progress

# Training images whose features are kept, to tell how far a new picture is from them.
REFERENCES = 1000
# The reference network on large pictures has features by the hundred thousand.
MAX_REFERENCE_VALUES = 2**23
MAX_IMAGES_FOR_FITTING = 5000
# The shares of validation images that may be called unsure, for each of the two reasons.
LEAST_CONFIDENT_SHARE, FARTHEST_SHARE = 0.05, 0.04
ALWAYS_CONFIDENT = 0.9
STAGE = "calibrating"


class Calibrator(nn.Module):
    """From logits and features to probabilities, the cosine distance to the nearest training image, and `unsure`."""

    temperature: Tensor
    min_confidence: Tensor
    max_distance: Tensor
    references: Tensor

    def __init__(self, temperature: float, min_confidence: float, max_distance: float, references: Tensor) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.tensor(temperature))
        self.register_buffer("min_confidence", torch.tensor(min_confidence))
        self.register_buffer("max_distance", torch.tensor(max_distance))
        self.register_buffer("references", references.float())

    def forward(self, logits: Tensor, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        distance = _distance_to_nearest(features, self.references)
        probabilities, unsure = self.answers(logits, distance)
        return probabilities, distance, unsure

    def answers(self, logits: Tensor, distance: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = (logits / self.temperature).softmax(dim=1)
        is_doubtful = probabilities.amax(dim=1) < self.min_confidence
        is_far = distance > self.max_distance
        # A sum, because OpenCV 4 cannot load an exported `or`.
        return probabilities, is_doubtful.float() + is_far.float() > 0

    def to_tensors(self, references_dtype: torch.dtype) -> Tensors:
        return {
            "temperature": self.temperature,
            "least_confidence": self.min_confidence,
            "most_distance": self.max_distance,
            "references": self.references.to(references_dtype),
        }

    @classmethod
    def from_tensors(cls, stored: Tensors) -> "Calibrator":
        return cls(
            temperature=float(stored["temperature"]),
            min_confidence=float(stored["least_confidence"]),
            max_distance=float(stored["most_distance"]),
            references=stored["references"],
        )


class CalibratedModel(nn.Module):
    """The whole model, as it is measured, used and exported."""

    def __init__(self, classifier: Classifier, calibrator: Calibrator) -> None:
        super().__init__()
        self.classifier = classifier
        self.calibrator = calibrator.to(classifier.mean.device)
        self.eval()

    def forward(self, inputs: Tensor, kind: InputKind = "pixels") -> tuple[Tensor, Tensor, Tensor]:
        features = self.classifier.features(inputs, kind)
        return self.calibrator(self.classifier.head(features), features)  # type: ignore[no-any-return]

    def predict(
        self, loader: Loader, rows: Array, batch_size: int, progress: Progress, stage: str, kind: InputKind = "pixels"
    ) -> Predictions:
        keeps_probabilities = len(rows) * self.classifier.linear.out_features <= MAX_PROBABILITIES

        def predict_batch(inputs: Tensor) -> list[Tensor]:
            probabilities, _, unsure = self(inputs, kind)
            confidence, predicted = probabilities.max(dim=1)
            return [predicted.int(), confidence, unsure, *([probabilities] if keeps_probabilities else [])]

        columns = infer(predict_batch, loader, rows, batch_size, progress, stage)
        return Predictions(*(column.numpy() for column in columns))

    def to_tensors(self) -> Tensors:
        """All the weights, a backbone's too."""
        classifier = tensors.add_prefix("classifier.", self.classifier.state_dict())
        return classifier | tensors.add_prefix("judge.", self.calibrator.to_tensors(torch.float32))

    @classmethod
    def from_tensors(cls, classifier: Classifier, stored: Tensors) -> "CalibratedModel":
        classifier.load_state_dict(tensors.under_prefix("classifier.", stored))
        return cls(classifier, Calibrator.from_tensors(tensors.under_prefix("judge.", stored)))


def calibrate(
    model: Classifier, examples: Examples, shape: Shape, progress: Progress
) -> tuple[CalibratedModel, Predictions]:
    """The calibrated model, and its predictions on the validation rows."""
    model.eval()
    references = reference_features(model, examples, shape, progress)
    rows = examples.val_rows[stratified_sample(examples.labels[examples.val_rows], MAX_IMAGES_FOR_FITTING)]
    logits, distances = logits_and_distances(model, examples, rows, references, shape, progress)
    calibrated = CalibratedModel(model, fit_calibrator(logits, distances, examples.labels[rows], references))
    loader, batch_size = examples.loader, examples.inference_batch_size(shape)
    return calibrated, calibrated.predict(loader, examples.val_rows, batch_size, progress, STAGE, examples.kind)


def reference_features(model: Classifier, examples: Examples, shape: Shape, progress: Progress) -> Tensor:
    """Of some training images, at unit length and on the device."""
    wanted = min(max(REFERENCES, 2 * model.linear.out_features), 1 + MAX_REFERENCE_VALUES // model.body.features)
    rows = examples.train_rows[stratified_sample(examples.labels[examples.train_rows], wanted)]

    def features_of(inputs: Tensor) -> list[Tensor]:
        return [model.features(inputs, examples.kind)]

    (features,) = infer(features_of, examples.loader, rows, examples.inference_batch_size(shape), progress, STAGE)
    # Half precision halves a run on disk. The limits are fitted to the rounded values, so nothing shifts later.
    return nn.functional.normalize(features, dim=1).half().float().to(examples.loader.device.torch_device)


def logits_and_distances(
    model: Classifier, examples: Examples, rows: Array, references: Tensor, shape: Shape, progress: Progress
) -> list[Tensor]:
    def outputs(inputs: Tensor) -> list[Tensor]:
        features = model.features(inputs, examples.kind)
        return [model.head(features), _distance_to_nearest(features, references)]

    return infer(outputs, examples.loader, rows, examples.inference_batch_size(shape), progress, STAGE)


def fit_calibrator(logits: Tensor, distances: Tensor, labels: Array, references: Tensor) -> Calibrator:
    """From what a model gives for images that it has not learned from."""
    temperature = _fit_temperature(logits, torch.from_numpy(labels).long())
    confidences = (logits / temperature).softmax(dim=1).amax(dim=1)
    min_confidence = min(-_upper_limit(-confidences, LEAST_CONFIDENT_SHARE), ALWAYS_CONFIDENT)
    return Calibrator(temperature, min_confidence, _upper_limit(distances, FARTHEST_SHARE), references)


def _distance_to_nearest(features: Tensor, references: Tensor) -> Tensor:
    # This is torch's `normalize` without its `expand`, which would put the batch size into an exported graph.
    directions: Tensor = features / features.norm(dim=1, keepdim=True).clamp_min(1e-12)
    return 1 - linear(directions, references).amax(dim=1)


def _upper_limit(values: Tensor, share: float) -> float:
    """A value that at most this share of them exceed. It lies between two, so that no rounding moves one across it."""
    ordered = np.sort(values.numpy())
    above = int(share * len(values))
    if not above:
        return float(ordered[-1] + 0.05 * abs(ordered[-1])) + 1e-5
    return float(ordered[[-above - 1, -above]].mean()) + 1e-5


def _fit_temperature(logits: Tensor, targets: Tensor) -> float:
    # As Platt does: without one doubtful image in n + 2, a faultless validation set would call for certainty.
    smoothing = 1 / (len(targets) + 2)

    def loss(log_temperature: float) -> Tensor:
        return nn.functional.cross_entropy(logits / math.exp(log_temperature), targets, label_smoothing=smoothing)

    # A ternary search, since the loss is convex in the inverse temperature.
    low, high = math.log(1e-3), math.log(1e3)
    for _ in range(30):
        lower_third, upper_third = low + (high - low) / 3, low + (high - low) * 2 / 3
        if loss(lower_third) < loss(upper_third):
            high = upper_third
        else:
            low = lower_third
    return math.exp((low + high) / 2)
