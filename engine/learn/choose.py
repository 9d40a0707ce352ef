"""Completing a draft of the recipe with the choices that take a model to make. No test image has a say."""

from dataclasses import replace

from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.features import Embedder
from imgtui.engine.learn.invariance import allowed_by_features, allowed_by_pixels
from imgtui.engine.learn.models import build_model, prepare_model
from imgtui.engine.learn.networks import Classifier
from imgtui.engine.learn.pretrained import load_backbone
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.recipes.defaults import draft_recipe
from imgtui.engine.recipes.recipe import Recipe
from imgtui.engine.recipes.settings import Settings


def choose_recipe(
    data: TrainData, settings: Settings, device: Device, progress: Progress = no_progress
) -> tuple[Recipe, Classifier]:
    """The recipe, and the untrained model that was built on the way, which `fit` can start from."""
    recipe, model = load_candidate(data, settings, device, progress)
    return complete_recipe(data, recipe, model, device, progress), model


def load_candidate(
    data: TrainData, settings: Settings, device: Device, progress: Progress
) -> tuple[Recipe, Classifier]:
    """As far as one can get without looking at a picture."""
    recipe, backbone = draft(data, settings, device), None
    if recipe.is_pretrained:
        recipe, backbone = load_backbone(recipe, progress)
    if not recipe.normalize:
        recipe = replace(recipe, mean=[0.0] * len(recipe.mean), std=[1.0] * len(recipe.std))
    return recipe, build_model(recipe, data.class_count, device, backbone)


def complete_recipe(data: TrainData, recipe: Recipe, model: Classifier, device: Device, progress: Progress) -> Recipe:
    """It also makes the model ready for its first step."""
    prepare_model(model, data, recipe, device, progress)
    augmentation = recipe.augmentation
    if augmentation and recipe.is_pretrained:
        augmentation = allowed_by_features(augmentation, Embedder(model, recipe, data, device, progress))
    elif augmentation and not recipe.is_reference:
        pixels = data.pixels(recipe.shape, progress)
        augmentation = allowed_by_pixels(augmentation, pixels, data.labels, data.train_rows)
    return replace(recipe, augmentation=augmentation, parameters=model.parameter_count())


def embed_together(data: TrainData, settings: Settings, device: Device, progress: Progress) -> None:
    """Every rank embeds its share of the images, so that the leader finds them cached when it chooses the recipe."""
    if draft(data, settings, device).is_pretrained:
        with device.group.leader_first():
            recipe, model = load_candidate(data, settings, device, progress)
        Embedder(model, recipe, data, device, progress, device.group).features()


def draft(data: TrainData, settings: Settings, device: Device) -> Recipe:
    return draft_recipe(settings, data.statistics, data.train_counts(), gpu=device.is_cuda)
