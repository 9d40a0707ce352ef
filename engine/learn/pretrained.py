"""Finding a backbone's weights, on the hub or in a file, and keeping them with the run."""

import difflib
import io
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
import torch
from huggingface_hub.errors import RemoteEntryNotFoundError
from tqdm import tqdm

from imgtui.engine import storage
from imgtui.engine.data.decode import Shape
from imgtui.engine.errors import InputError
from imgtui.engine.learn import tensors
from imgtui.engine.learn.backbones import Backbone, as_body
from imgtui.engine.progress import Progress
from imgtui.engine.runs.catalog import MODELS, PRETRAINED
from imgtui.engine.runs.plan import Plan
from imgtui.engine.runs.settings import is_weights_file
from imgtui.engine.runs.store import Run, backbones_folder
from imgtui.engine.text import size_in_words


def fetch_backbone(plan: Plan, run: Run, progress: Progress) -> tuple[Plan, Backbone]:
    """The plan, completed with what the backbone dictates, and the backbone, which is now stored in the run."""
    depth = plan.tune or "head"
    is_local = is_weights_file(plan.model)
    architecture = _architecture_of(Path(plan.model)) if is_local else _timm_name(plan.model)
    config: Any = timm.models.get_pretrained_cfg(architecture)
    source = Path(plan.model) if is_local else _download(architecture, config, progress)
    progress("loading the backbone", 0, 0)
    shape = _on_the_patch_grid(architecture, plan.shape)
    try:
        net = _create(architecture, shape, source)
    except MemoryError:
        raise
    except Exception as error:
        remedy = "Check the file." if is_local else f"If the download is damaged, delete {source.resolve()}."
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"Cannot load {source} as {architecture} at {shape} ({cause}). {remedy}") from error
    identity = storage.name_for(storage.file_hash(source), architecture, shape.width, shape.height)
    _keep(net, backbones_folder() / f"{identity}.safetensors", run.backbone_file)
    licence = "that of the weights file" if is_local else config.license or "see the model's page on the hub"
    plan = replace(plan, shape=shape, architecture=architecture, backbone=identity, licence=licence)
    try:
        return replace(plan, mean=list(config.mean), std=list(config.std)), as_body(net, shape, depth)
    except (RuntimeError, AssertionError, ValueError) as error:
        side = config.input_size[-1]
        raise InputError(f"{plan.model} cannot take pictures of {shape} ({error}). Try --size {side}.") from error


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


def _create(architecture: str, shape: Shape, source: Path | None) -> Any:
    options: dict[str, Any] = {"num_classes": 0}
    if timm.models.get_pretrained_cfg(architecture).fixed_input_size:  # type: ignore[union-attr]
        options["img_size"] = (shape.height, shape.width)
    if source:
        # As a state dict, since timm hands some architectures' files to a loader for another format.
        overlay = {"state_dict": timm.models.load_state_dict(str(source)), "custom_load": False}
        options |= {"pretrained": True, "pretrained_cfg_overlay": overlay}
    return timm.create_model(architecture, **options)


def _on_the_patch_grid(architecture: str, shape: Shape) -> Shape:
    """A transformer would drop the pixels that do not fill a patch."""
    _, found, rest = architecture.partition("_patch")
    digits = rest.partition("_")[0].partition(".")[0]
    patch = int(digits) if found and digits.isdigit() else 1
    width, height = (max(1, round(side / patch)) * patch for side in (shape.width, shape.height))
    return replace(shape, width=width, height=height)


def _download(architecture: str, config: Any, progress: Progress) -> Path:
    if not config.hf_hub_id:
        raise InputError(f"timm has no weights for {architecture}. Give a weights file, or use --model scratch.")
    names = list(filter(None, ["model.safetensors", config.hf_hub_filename, "pytorch_model.bin"]))
    for name in names:
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(config.hf_hub_id, name), str):
            return Path(cached)

    class Reporting(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            super().__init__(total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO())

        def update(self, n: float | None = 1) -> None:
            self.n += n
            progress(f"downloading {architecture} ({size_in_words(self.total or 0)})", self.n, self.total or 0)

    progress(f"downloading {architecture}", 0, 0)
    failure: Exception | None = None
    for name in names:
        try:
            return Path(huggingface_hub.hf_hub_download(config.hf_hub_id, name, tqdm_class=Reporting))
        except RemoteEntryNotFoundError as error:
            failure = error
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise
            failure = error
            break
    raise InputError(
        f"The weights of {architecture} are not on this machine and cannot be downloaded ({type(failure).__name__}). "
        f"On a machine with a network, fetch https://huggingface.co/{config.hf_hub_id}/resolve/main/{names[0]}, copy "
        f"it here as {architecture}.safetensors, and give that to --model. Or train from scratch, with no download: "
        "--model scratch."
    ) from failure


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
