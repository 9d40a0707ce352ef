"""From a recipe to its loaded backbones.

timm and the hub's client are slow to import, so they are imported only where they are needed.
"""

from dataclasses import replace
from pathlib import Path

import safetensors.torch

from imgtui.engine import storage
from imgtui.engine.errors import InputError, UnavailableError
from imgtui.engine.learn import frozen_dinov2, tensors
from imgtui.engine.learn.frozen_dinov2 import FrozenDinov2
from imgtui.engine.learn.joined import Joined
from imgtui.engine.learn.networks import Body
from imgtui.engine.progress import Progress
from imgtui.engine.recipes.catalog import DINOV2, members_of
from imgtui.engine.recipes.recipe import FROZEN_DINOV2_READOUT, Recipe, on_the_patch_grid


def load_backbone(recipe: Recipe, progress: Progress) -> tuple[Recipe, Body]:
    """The recipe, completed with what the backbone dictates, and the backbone."""
    names = members_of(recipe.model)
    if len(names) > 1:
        from imgtui.engine.learn.timm_backbones import architecture_of

        for name in names:
            recipe = replace(recipe, shape=on_the_patch_grid(architecture_of(name), recipe.shape))
    drafts = recipe.members() if recipe.backbone_id else [recipe] * len(names)
    recipes, bodies = [], []
    for name, draft in zip(names, drafts, strict=True):
        try:
            completed, body = _load_one(replace(draft, model=name), progress)
        except UnavailableError as error:
            error.model = name
            raise
        recipes.append(completed)
        bodies.append(body)
    if recipe.pooling == "max" and not any(getattr(body, "pools_max", False) for body in bodies):
        raise InputError(f"--pooling max is for transformers with a class token, and {recipe.model} is none. Drop it.")
    if len(bodies) == 1:
        return recipes[0], bodies[0]
    if any(
        (each.shape, each.mean, each.std) != (recipes[0].shape, recipes[0].mean, recipes[0].std) for each in recipes
    ):
        raise InputError(
            f"{' and '.join(names)} cannot be joined: they want different sizes, means or stds. "
            "Try --size 224, or a comma to try each alone."
        )
    joined = replace(
        recipes[0],
        model=recipe.model,
        architecture="+".join(each.architecture for each in recipes),
        backbone_id="+".join(each.backbone_id for each in recipes),
        readout="+".join(each.readout for each in recipes),
        licence=" and ".join(dict.fromkeys(each.licence for each in recipes)),
    )
    return joined, Joined(list(bodies))


def rebuild_backbone(recipe: Recipe, stored: Path | None) -> Body:
    """From a stored state dict, or with weights yet to be loaded. It needs no network."""
    members = recipe.members()
    if stored is None:
        bodies = [_rebuild_one(member, None) for member in members]
    else:
        prefixes = [f"{number}." for number in range(len(members))] if len(members) > 1 else [""]
        with storage.reading(stored):
            _, weights = tensors.load(stored)
            bodies = [
                _rebuild_one(member, tensors.under_prefix(prefix, weights))
                for member, prefix in zip(members, prefixes, strict=True)
            ]
    return bodies[0] if len(bodies) == 1 else Joined(bodies)


def _load_one(recipe: Recipe, progress: Progress) -> tuple[Recipe, Body]:
    if recipe.is_frozen_dinov2:
        return _load_frozen_dinov2(recipe, progress)
    from imgtui.engine.learn import timm_backbones

    return timm_backbones.load(recipe, progress)


def _rebuild_one(recipe: Recipe, weights: tensors.Tensors | None) -> Body:
    if recipe.is_frozen_dinov2:
        return FrozenDinov2(recipe.shape, weights)
    from imgtui.engine.learn import timm_backbones

    return timm_backbones.rebuild(recipe, weights)


def _load_frozen_dinov2(recipe: Recipe, progress: Progress) -> tuple[Recipe, Body]:
    from imgtui.engine.learn import hub

    architecture, config = DINOV2, frozen_dinov2.CONFIG
    source, digest = hub.download(architecture, config, progress)
    progress("loading the backbone", 0, 0)
    shape = on_the_patch_grid(architecture, recipe.shape)
    try:
        body = FrozenDinov2(shape, frozen_dinov2.for_shape(safetensors.torch.load(source.read_bytes()), shape))
    except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(
            f"Cannot load {source} as {architecture}. Delete {source.resolve()} to download it anew."
        ) from error
    completed = replace(
        recipe,
        shape=shape,
        mean=list(config.mean),
        std=list(config.std),
        architecture=architecture,
        backbone_id=storage.name_for(digest, architecture, shape.width, shape.height, FROZEN_DINOV2_READOUT),
        readout=FROZEN_DINOV2_READOUT,
        licence=config.license,
    )
    return completed, body
