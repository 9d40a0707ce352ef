"""From a model's name or file to a loaded backbone, which is kept with the run."""

import difflib
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import timm
import torch

from imgtui.engine import storage
from imgtui.engine.data.decode import Shape
from imgtui.engine.errors import InputError, is_out_of_memory
from imgtui.engine.learn import hub, tensors
from imgtui.engine.learn.backbones import Backbone, Transformer, as_body
from imgtui.engine.progress import Progress
from imgtui.engine.runs.catalog import MODELS, PRETRAINED
from imgtui.engine.runs.plan import Plan
from imgtui.engine.runs.settings import is_weights_file
from imgtui.engine.runs.store import Run, backbones_folder


def fetch_backbone(plan: Plan, run: Run, progress: Progress) -> tuple[Plan, Backbone]:
    """The plan, completed with what the backbone dictates, and the backbone, which is now stored in the run."""
    depth = plan.tune or "head"
    is_local = is_weights_file(plan.model)
    architecture = _architecture_of(Path(plan.model)) if is_local else _timm_name(plan.model)
    config: Any = timm.models.get_pretrained_cfg(architecture)
    source, digest = (Path(plan.model), None) if is_local else hub.download(architecture, config, progress)
    progress("loading the backbone", 0, 0)
    shape = _on_the_patch_grid(architecture, plan.shape)
    net = None
    try:
        net = _loaded(architecture, shape, source)
        body = as_body(net, shape, depth)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        _, height, width = config.input_size
        if net is not None or _loads_at(architecture, replace(shape, width=width, height=height), source):
            raise InputError(f"{plan.model} cannot take pictures of {shape} ({cause}). Try --size {width}.") from error
        remedy = "Check the file." if is_local else f"Delete {source.resolve()} to download it anew, or upgrade timm."
        raise InputError(f"Cannot load {source} as {architecture} ({cause}). {remedy}") from error
    with torch.no_grad():
        if not isinstance(body, Transformer) and net(torch.zeros(1, 3, shape.height, shape.width)).ndim != 2:
            raise InputError(f"{plan.model} gives features for each patch, not each picture. Choose another --model.")
    identity = storage.name_for(digest or storage.file_hash(source), architecture, shape.width, shape.height)
    _keep(net, backbones_folder() / f"{identity}.safetensors", run.backbone_file)
    licence = "that of the weights file" if is_local else config.license or "see the model's page on the hub"
    plan = replace(plan, shape=shape, architecture=architecture, backbone=identity, licence=licence)
    return replace(plan, mean=list(config.mean), std=list(config.std)), body


def rebuild_backbone(plan: Plan, stored: Path | None) -> Backbone:
    """From a run's own file, or with weights yet to be loaded. It needs no network."""
    assert plan.tune
    # A stored plan may come from someone else, and timm would follow an `hf-hub:` name to the network.
    net = _create(_timm_name(plan.architecture), plan.shape, None)
    if stored:
        with storage.reading(stored):
            net.load_state_dict(tensors.load(stored)[1])
    return as_body(net, plan.shape, plan.tune)


def _timm_name(model: str) -> str:
    if model in PRETRAINED and "." not in model:
        return PRETRAINED[model].timm_name
    name = model.removeprefix("hf-hub:").removeprefix("timm/")
    try:
        if config := timm.is_model(name) and timm.models.get_pretrained_cfg(name):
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


def _loaded(architecture: str, shape: Shape, source: Path) -> Any:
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
        _loaded(architecture, shape, source)
    except Exception:
        return False
    return True


def _on_the_patch_grid(architecture: str, shape: Shape) -> Shape:
    """A transformer would drop the pixels that do not fill a patch."""
    _, found, rest = architecture.partition("_patch")
    digits = rest.partition("_")[0].partition(".")[0]
    patch = int(digits) if found and digits.isdigit() else 1
    width, height = (max(1, round(side / patch)) * patch for side in (shape.width, shape.height))
    return replace(shape, width=width, height=height)


def _architecture_of(file: Path) -> str:
    """By the file's name, by a timm config.json beside it, or by the names and shapes of its tensors."""
    if timm.is_model(file.stem):
        return _timm_name(file.stem)
    try:
        if (config := file.with_name("config.json")).exists() and "architecture" in (
            told := json.loads(config.read_bytes())
        ):
            tag = told.get("pretrained_cfg", {}).get("tag")
            return _timm_name(f"{told['architecture']}.{tag}" if tag else told["architecture"])
        shapes = {name: tensor.shape for name, tensor in timm.models.load_state_dict(str(file)).items()}
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{file} is not a file of weights ({type(error).__name__}). Give safetensors or a state dict."
        ) from error
    for known in PRETRAINED.values():
        with torch.device("meta"):
            expected = dict(timm.create_model(known.timm_name, num_classes=0).named_parameters())
        if all(shapes.get(name) == parameter.shape for name, parameter in expected.items()) and len(shapes) < 3 * len(
            expected
        ):
            return known.timm_name
    raise InputError(
        f"imgtui cannot tell which architecture {file} is for. "
        f"Name it after its timm model, such as resnet34{file.suffix}."
    )


def _keep(net: Any, shared: Path, own: Path) -> None:
    with storage.locked(shared.with_name("lock")):
        try:
            tensors.load(shared)
        except InputError:
            tensors.save(shared, net.state_dict())
        own.unlink(missing_ok=True)
        try:
            os.link(shared, own)
        except OSError:  # Not every file system has hard links.
            shutil.copy(shared, own)
