"""The classifier, and the two networks that are trained from scratch."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from imgtui.engine.arrays import Array
from imgtui.engine.images.decode import Shape
from imgtui.engine.learn.cpu_layers import Convolution, Pool, dropout
from imgtui.engine.learn.tensors import Tensors
from imgtui.engine.recipes.recipe import Recipe

# What a classifier is given: pictures, the outputs of its body's `early` part, or features already.
InputKind = Literal["pixels", "early", "features"]
PIXELS_IN_CACHE = 40_000


def to_float(pixels: Tensor) -> Tensor:
    """From bytes as decoded, (n, height, width, channels), to (n, channels, height, width) in 0..1."""
    return pixels.permute(0, 3, 1, 2).to(torch.float32) / 255


def as_input(rows: Tensor) -> Tensor:
    return to_float(rows) if rows.dtype == torch.uint8 else rows


class Body(nn.Module):
    """From normalised pictures to features, in two parts, so that what a frozen `early` gives can be cached."""

    features: int
    # Its learning rate, as a multiple of the head's.
    lr_scale = 1.0
    # Whether `early` is the whole of the part that stays frozen under `--tune last`.
    caches_early = False
    # Whether it has `in_int8`.
    takes_int8 = False

    @property
    def widths(self) -> list[int]:
        """The number of features from each of its backbones."""
        return [self.features]

    def in_bfloat16(self) -> Callable[[Tensor], Tensor]:
        """Both parts at half the precision, for a body that no longer changes."""

        def features(pictures: Tensor) -> Tensor:
            with torch.autocast(pictures.device.type, torch.bfloat16):
                return self.late(self.early(pictures)).float()

        return features

    def in_int8(self) -> Callable[[Tensor], Tensor]:
        """The same, for a CPU that has no bfloat16."""
        raise NotImplementedError

    def adapt_to_cpu_bfloat16(self) -> None:
        """The same function, by whatever way is quicker there."""

    def early(self, pictures: Tensor) -> Tensor:
        return pictures

    def late(self, activations: Tensor) -> Tensor:
        raise NotImplementedError


class Reference(Body):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        # Pooling before the ReLU is the same function for a quarter of the ReLUs.
        self.layers = nn.Sequential(
            nn.Conv2d(shape.channels, 16, 3, padding=1),
            Pool(2),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, padding=1),
            Pool(2),
            nn.ReLU(),
        )
        self.features = 32 * (shape.height // 4) * (shape.width // 4)

    def late(self, activations: Tensor) -> Tensor:
        if not activations.is_cpu or torch.compiler.is_exporting():
            return _flat(self.layers(activations))
        # So small a network waits for memory, unless its activations stay in the cores' caches.
        parts = activations.chunk(math.ceil(activations[:, 0].numel() / PIXELS_IN_CACHE))
        return torch.cat([self._with_late_biases(part) for part in parts])

    def _with_late_biases(self, activations: Tensor) -> Tensor:
        """Adding a bias after pooling is the same function too, and its gradient is a quarter of the work."""
        layers: list[Any] = list(self.layers)
        for convolution, pool, _relu in (layers[:3], layers[3:]):
            pooled = pool(nn.functional.conv2d(activations, convolution.weight, padding=1))
            activations = (pooled + convolution.bias[:, None, None]).relu_()
        return _flat(activations)


class Scratch(Body):
    """After cifar10-airbench: a fixed whitening layer, then convolutions that start as the identity."""

    PATCH = 3

    def __init__(self, shape: Shape, widths: list[int]) -> None:
        super().__init__()
        channels = 16 if shape.channels == 1 else 32
        self.whiten = nn.Conv2d(shape.channels, channels, self.PATCH, padding=1, bias=False)
        self.whiten.requires_grad_(False)
        sides = [shape.height, shape.width]
        # Larger pictures get narrow stages in front, until they are as small as the recipe expects.
        extra = max(0, math.ceil(math.log2(math.sqrt(sides[0] * sides[1]) / 40)))
        # Each stage's width, and whether it pools.
        stages = [(32, True)] * extra + [(width, number != 2) for number, width in enumerate(widths)]
        layers: list[nn.Module] = [nn.ReLU(inplace=True)]
        for width, pools in stages:
            convolution = Convolution(channels, width)
            nn.init.dirac_(convolution.weight.data[:channels])
            norm = nn.BatchNorm2d(width, momentum=0.2)
            norm.weight.requires_grad_(False)
            # A side of two stays, so that BatchNorm has several values even from one image.
            window = [2 if pools and side > 2 else 1 for side in sides]
            layers.append(convolution)
            if max(window) > 1:
                layers.append(Pool((window[0], window[1]), ceil_mode=True))
            layers += [norm, nn.ReLU(inplace=True)]
            channels = width
            sides = [math.ceil(side / step) for side, step in zip(sides, window, strict=True)]
        # Four quadrants, not one average: where a thing is may be its label.
        window = [math.ceil(side / 2) for side in sides]
        stride = [side - step for side, step in zip(sides, window, strict=True)]
        self.layers = nn.Sequential(*layers, nn.AvgPool2d((window[0], window[1]), (stride[0], stride[1])))
        self.features = 4 * channels

    def late(self, activations: Tensor) -> Tensor:
        return _flat(self.layers(self.whiten(activations)))

    @torch.no_grad()
    def learn_whitening(self, pictures: Tensor) -> None:
        """The principal directions of training patches, each scaled to unit variance, and their negatives."""
        patches = nn.functional.unfold(pictures, self.PATCH).transpose(1, 2).flatten(0, 1)
        variances, directions = torch.linalg.eigh((patches.T @ patches / len(patches)).cpu())
        filters = (directions / (variances.clamp(min=0) + 5e-4).sqrt()).T.flip(0)[: len(self.whiten.weight) // 2]
        self.whiten.weight.copy_(torch.cat([filters, -filters]).reshape(self.whiten.weight.shape))


def _flat(activations: Tensor) -> Tensor:
    # In the order in which channels-last memory lies, which spares a copy.
    return activations.permute(0, 2, 3, 1).flatten(1)


class Classifier(nn.Module):
    """From pictures in 0..1 to logits. As in any torch module, its attributes name the tensors that are stored."""

    mean: Tensor
    std: Tensor
    centre: Tensor
    scale: Tensor

    def __init__(self, body: Body, recipe: Recipe, classes: int) -> None:
        super().__init__()
        self.body = body
        self.pretrained = recipe.is_pretrained
        self.dropout = recipe.dropout
        self.channels_last = True
        self.linear = nn.Linear(body.features, classes)
        if not recipe.is_reference:
            nn.init.zeros_(self.linear.weight)
            nn.init.zeros_(self.linear.bias)
        # A gray picture meets a backbone's three means by broadcasting.
        self.register_buffer("mean", torch.tensor(recipe.mean).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(recipe.std).view(1, -1, 1, 1))
        if self.pretrained:
            self.register_buffer("centre", torch.zeros(body.features))
            self.register_buffer("scale", torch.ones(body.features))

    def normalised(self, pictures: Tensor) -> Tensor:
        pictures = (pictures - self.mean) / self.std
        return pictures if self.channels_last else pictures.clone(memory_format=torch.contiguous_format)

    def early(self, pictures: Tensor) -> Tensor:
        return self.body.early(self.normalised(pictures))

    def features(self, inputs: Tensor, kind: InputKind = "pixels") -> Tensor:
        if kind == "features":
            return inputs
        return self.body.late(self.early(inputs) if kind == "pixels" else inputs)

    def standardised(self, features: Tensor) -> Tensor:
        return (features.float() - self.centre) * self.scale if self.pretrained else features

    def head(self, features: Tensor) -> Tensor:
        features = self.standardised(features)
        if self.training and self.dropout:
            features = dropout(features, self.dropout)
        return nn.functional.linear(features, self.linear.weight, self.linear.bias)

    def forward(self, inputs: Tensor, kind: InputKind = "pixels") -> Tensor:
        return self.head(self.features(inputs, kind))

    @torch.no_grad()
    def predict_from_features(self, features: Array) -> Array:
        return np.asarray(self.head(torch.from_numpy(features).to(self.mean.device)).argmax(dim=1).cpu().numpy())

    def train(self, mode: bool = True) -> "Classifier":
        # A backbone's BatchNorm statistics never move: small batches would only blur them.
        self.training = mode
        self.body.train(mode and not self.pretrained)
        return self

    def own_state(self) -> Tensors:
        """All but a backbone's frozen tensors, which are stored once, apart."""
        state = dict(self.state_dict())
        if not self.pretrained:
            return state
        trained = {name for name, parameter in self.named_parameters() if parameter.requires_grad}
        return {name: tensor for name, tensor in state.items() if name in trained or not name.startswith("body.")}

    def load_own_state(self, state: Tensors) -> None:
        if state.keys() != self.own_state().keys():
            raise ValueError("its tensors are not this model's")
        self.load_state_dict(state, strict=False)

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())
