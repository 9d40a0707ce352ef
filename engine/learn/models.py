"""Building the classifier that a recipe describes, and what it takes from the data before its first step."""

from pathlib import Path

import numpy as np
import torch

from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device, full_precision
from imgtui.engine.learn.features import Embedder
from imgtui.engine.learn.layout import is_safe_in_channels_last
from imgtui.engine.learn.networks import Body, Classifier, Reference, Scratch, to_float
from imgtui.engine.learn.pretrained import load_backbone, rebuild_backbone
from imgtui.engine.learn.ridge import fit_head
from imgtui.engine.metrics.result import Predictions
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.recipes.recipe import Recipe


def build_model(recipe: Recipe, classes: int, device: Device, backbone: Body | Path | None = None) -> Classifier:
    """`backbone` is a pretrained body, or the file that holds its weights. Without one, they are random."""
    with torch.random.fork_rng(devices=[]):  # A Python caller's own random numbers go on undisturbed.
        torch.default_generator.manual_seed(recipe.seed)
        model = Classifier(_body(recipe, backbone), recipe, classes).eval()
    if recipe.tune in ("last", "all") and device.is_cpu and device.fast_dtype == torch.bfloat16:
        model.body.adapt_to_cpu_bfloat16()
    model.channels_last = is_safe_in_channels_last(model, recipe, device)
    layout = torch.channels_last if model.channels_last else torch.contiguous_format
    return model.to(device.torch_device, memory_format=layout)  # type: ignore[call-overload, no-any-return]


def _body(recipe: Recipe, backbone: Body | Path | None) -> Body:
    if isinstance(backbone, Body):
        return backbone
    if recipe.is_pretrained:
        return rebuild_backbone(recipe, backbone)
    return Reference(recipe.shape) if recipe.is_reference else Scratch(recipe.shape, recipe.widths)


def new_model(
    data: TrainData, recipe: Recipe, device: Device, progress: Progress, backbone: Body | Path | None = None
) -> Classifier:
    """A model that is ready for its first step. Without a `backbone`, the one that the recipe names is loaded."""
    if recipe.is_pretrained and backbone is None:
        _, backbone = load_backbone(recipe, progress)
    model = build_model(recipe, data.class_count, device, backbone)
    prepare_model(model, data, recipe, device, progress)
    return model


def prepare_model(model: Classifier, data: TrainData, recipe: Recipe, device: Device, progress: Progress) -> None:
    """A backbone gets a fitted head, and a network from scratch its whitening."""
    if recipe.is_pretrained:
        features = Embedder(model, recipe, data, device, progress).features()
        progress("fitting the head", 0, 0)
        fit_head(features, model.body.widths, data, device, balance=recipe.balance).load_into(model)
    elif isinstance(model.body, Scratch):
        rows = data.sample_of_train(max(1, 2**19 // (recipe.shape.width * recipe.shape.height)))
        pixels = torch.from_numpy(data.pixels(recipe.shape, progress)[rows]).to(device.torch_device)
        model.body.learn_whitening(model.normalised(to_float(pixels)))


@full_precision()
def head_predictions(data: TrainData, recipe: Recipe, model: Classifier, device: Device) -> Predictions:
    """On validation, of a backbone that has its fitted head and has not been trained yet."""
    features = Embedder(model, recipe, data, device, no_progress).features(data.val_rows)
    logits = model.head(device.put(torch.from_numpy(features[np.arange(len(data.val_rows))])))
    confidence, predicted = logits.softmax(dim=1).cpu().max(dim=1)
    return Predictions(predicted.int().numpy(), confidence.numpy())
