"""One backbone through timm, by its name or from a file of weights."""

import difflib
import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import timm
import torch

from imgtui.engine import storage
from imgtui.engine.errors import InputError, is_out_of_memory
from imgtui.engine.images.decode import Shape
from imgtui.engine.learn import hub, tensors
from imgtui.engine.learn.backbones import Backbone, PooledTransformer, Transformer, as_body
from imgtui.engine.progress import Progress
from imgtui.engine.recipes.catalog import MODELS, PRETRAINED, is_weights_file
from imgtui.engine.recipes.recipe import Recipe, on_the_patch_grid


def architecture_of(model: str) -> str:
    return _architecture_of_file(Path(model)) if is_weights_file(model) else timm_name(model)


def load(recipe: Recipe, progress: Progress) -> tuple[Recipe, Backbone]:
    depth = recipe.tune or "head"
    is_local = is_weights_file(recipe.model)
    architecture = architecture_of(recipe.model)
    config: Any = timm.models.get_pretrained_cfg(architecture)
    source, digest = (Path(recipe.model), None) if is_local else hub.download(architecture, config, progress)
    mean, std = _mean_and_std(source, config) if is_local else (list(config.mean), list(config.std))
    progress("loading the backbone", 0, 0)
    shape = on_the_patch_grid(architecture, recipe.shape)
    net = None
    try:
        net = _create_from_file(architecture, shape, source)
        body = as_body(net, shape, depth, recipe.readout if recipe.backbone_id else None, recipe.pooling)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        _, height, width = config.input_size
        if net is not None or _loads_at(architecture, replace(shape, width=width, height=height), source):
            raise InputError(
                f"{recipe.model} cannot take pictures of {shape} ({cause}). Try --size {width}."
            ) from error
        remedy = "Check the file." if is_local else f"Delete {source.resolve()} to download it anew, or upgrade timm."
        raise InputError(f"Cannot load {source} as {architecture} ({cause}). {remedy}") from error
    with torch.no_grad():
        if not isinstance(body, Transformer) and net(torch.zeros(1, 3, shape.height, shape.width)).ndim != 2:
            raise InputError(f"{recipe.model} gives features for each patch, not each picture. Choose another --model.")
    identity = [digest or storage.file_hash(source), architecture, shape.width, shape.height]
    if isinstance(body, PooledTransformer):  # The cache may hold this network's features as `Transformer` reads them.
        identity.append(body.readout)
    elif isinstance(body, Transformer) and body.pools_max:
        identity.append("max")
    completed = replace(
        recipe,
        shape=shape,
        mean=mean,
        std=std,
        architecture=architecture,
        backbone_id=storage.name_for(*identity),
        readout=body.readout,
        licence="that of the weights file" if is_local else config.license or "see the model's page on the hub",
    )
    return completed, body


def rebuild(recipe: Recipe, weights: tensors.Tensors | None) -> Backbone:
    assert recipe.tune
    # A stored recipe may come from someone else, and timm would follow an `hf-hub:` name to the network.
    net = _create(timm_name(recipe.architecture), recipe.shape, None)
    if weights is not None:
        net.load_state_dict(weights)
    return as_body(net, recipe.shape, recipe.tune, recipe.readout, recipe.pooling)


def timm_name(model: str) -> str:
    """The architecture and tag that a short name or a timm name stands for."""
    if model in PRETRAINED:
        return PRETRAINED[model].timm_name
    name = model.removeprefix("hf-hub:").removeprefix("timm/")
    try:
        if timm.is_model(name) and (config := timm.models.get_pretrained_cfg(name)):
            return f"{config.architecture}.{config.tag}" if config.tag else name
    except RuntimeError:  # A known architecture with an unknown tag.
        pass
    close = difflib.get_close_matches(name, {*MODELS, *timm.list_pretrained(), *timm.list_models()}, 3)
    hint = f"Did you mean {' or '.join(close)}? " if close else ""
    raise InputError(
        f"There is no model called {model}. {hint}Give {', '.join(MODELS)}, a timm name or a weights file."
    )


def _create(architecture: str, shape: Shape, weights: tensors.Tensors | None) -> Any:
    options: dict[str, Any] = {"num_classes": 0}
    if timm.models.get_pretrained_cfg(architecture).fixed_input_size:  # type: ignore[union-attr]
        options["img_size"] = (shape.height, shape.width)
    if weights is not None:
        # As a state dict, since timm hands some architectures' files to a loader for another format.
        overlay = {"state_dict": dict(weights), "custom_load": False}
        options |= {"pretrained": True, "pretrained_cfg_overlay": overlay}
    return timm.create_model(architecture, **options)


def _create_from_file(architecture: str, shape: Shape, source: Path) -> Any:
    """Without a classifier timm loads leniently: what the file lacks stays random, in silence."""
    weights = timm.models.load_state_dict(str(source))
    if not weights:  # timm would take that for no weights given, and go to the network.
        raise ValueError("it holds no tensors")
    net = _create(architecture, shape, weights)
    if any(name not in weights for name, _ in net.named_parameters()):
        # timm renames the tensors of some files, so a name proves nothing. A second network shows what is random.
        twin = _create(architecture, shape, timm.models.load_state_dict(str(source)))
        for (name, ours), theirs in zip(net.named_parameters(), twin.parameters(), strict=True):
            if not torch.equal(ours, theirs):
                raise ValueError(f"it has no weights for {name}")
    return net


def _loads_at(architecture: str, shape: Shape, source: Path) -> bool:
    """Some networks refuse a size as they are built, and the file is not to blame for that."""
    try:
        _create_from_file(architecture, shape, source)
    except Exception:
        return False
    return True


def _config_beside(file: Path) -> dict[str, Any]:
    """The `pretrained_cfg` of a timm config.json, with its `architecture`. It is empty if there is no such file."""
    config_file = file.with_name("config.json")
    try:
        config = json.loads(config_file.read_bytes())
        if not isinstance(config, dict) or not isinstance(config.get("architecture"), str):
            return {}
        # Older timms wrote it all at the top level.
        return {**config.get("pretrained_cfg", config), "architecture": config["architecture"]}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"{config_file} cannot be read ({error}). Mend it, or move it away from the weights."
        ) from error


def _mean_and_std(file: Path, timm_config: Any) -> tuple[list[float], list[float]]:
    """From the config.json beside a weights file, or else timm's for the architecture."""
    config = _config_beside(file)
    # In a folder of several weights files, it may describe another.
    is_for_this_file = config and config["architecture"].partition(".")[0] == timm_config.architecture
    given = config if is_for_this_file else {}

    def for_each_channel(key: str, above: float) -> list[float]:
        if key not in given:
            return list(getattr(timm_config, key))
        values = given[key]
        is_valid = (
            isinstance(values, list)
            and len(values) in (1, 3)
            and all(isinstance(value, int | float) and above < value < math.inf for value in values)
        )
        if not is_valid:
            raise InputError(
                f"{file.with_name('config.json')} gives {values} as the {key}. "
                "Give three numbers, for red, green and blue. Those of the std must be above 0."
            )
        return [float(value) for value in values] * (3 // len(values))

    return for_each_channel("mean", -math.inf), for_each_channel("std", 0)


def _architecture_of_file(file: Path) -> str:
    """By the file's name, by a timm config.json beside it, or by the names and shapes of its tensors."""
    if timm.is_model(file.stem):
        return timm_name(file.stem)
    if config := _config_beside(file):
        tagged = f"{config['architecture']}.{config.get('tag')}"
        # Whoever fine-tuned it may have given it a tag of their own.
        return timm_name(tagged if tagged in timm.list_pretrained() else config["architecture"])
    try:
        shapes = {name: tensor.shape for name, tensor in timm.models.load_state_dict(str(file)).items()}
    except Exception as error:
        raise InputError(
            f"{file} is not a file of weights ({type(error).__name__}). Give safetensors or a state dict."
        ) from error
    for known in PRETRAINED.values():
        with torch.device("meta"):
            expected = dict(timm.create_model(known.timm_name, num_classes=0).named_parameters())
        has_them_all = all(shapes.get(name) == parameter.shape for name, parameter in expected.items())
        if has_them_all and len(shapes) < 3 * len(expected):
            return known.timm_name
    raise InputError(
        f"imgtui cannot tell which architecture {file} is for. "
        f"Name it after its timm model, such as resnet34{file.suffix}."
    )
