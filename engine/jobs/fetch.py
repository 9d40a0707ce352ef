"""Getting pretrained weights ahead of a run, and carrying them in a folder to a machine with no network."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm

from imgtui.engine import storage
from imgtui.engine.errors import InputError
from imgtui.engine.learn import hub
from imgtui.engine.learn.timm_backbones import timm_name
from imgtui.engine.progress import Progress
from imgtui.engine.recipes.catalog import AUTO_MODELS, FROM_SCRATCH, MODELS, PRETRAINED, is_weights_file
from imgtui.engine.text import some

LIST_FILE = "imgtui-weights.json"
COPY_AGAIN = "Copy the whole folder again, or make it anew with `imgtui fetch --to DIR`."


@dataclass(frozen=True)
class Fetched:
    # The short name, if there is one.
    model: str
    architecture: str
    path: Path
    size: int
    sha256: str

    def to_json(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "architecture": self.architecture,
            "path": str(self.path),
            "bytes": self.size,
            "sha256": self.sha256,
        }


@dataclass(frozen=True)
class _Carried:
    """One file in the folder, with its name and commit on the hub."""

    architecture: str
    name: str
    commit: str
    size: int
    sha256: str

    @property
    def file_name(self) -> str:
        """`--model` takes a file of this name too."""
        return self.architecture + Path(self.name).suffix

    def to_json(self) -> dict[str, Any]:
        return {
            "architecture": self.architecture,
            "name": self.name,
            "commit": self.commit,
            "bytes": self.size,
            "sha256": self.sha256,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "_Carried":
        # These become parts of paths.
        patterns = {"architecture": r"\w[\w.-]*", "name": r".+", "commit": r"[0-9a-f]{40}", "sha256": r"[0-9a-f]{64}"}
        for key, pattern in patterns.items():
            if not re.fullmatch(pattern, stored[key]):
                raise ValueError(f"{stored[key]} is no {key}")
        return cls(stored["architecture"], stored["name"], stored["commit"], int(stored["bytes"]), stored["sha256"])


def fetch_to_cache(models: Sequence[str], progress: Progress) -> list[Fetched]:
    return [
        _fetched(architecture, *hub.download(architecture, _config(architecture), progress))
        for architecture in _architectures(models or AUTO_MODELS)
    ]


def fetch_to_folder(models: Sequence[str], folder: Path, progress: Progress) -> list[Fetched]:
    """By way of the cache. Weights that the folder has already stay in it."""
    architectures = _architectures(models or AUTO_MODELS)
    try:
        listed = _read_list(folder)
    except InputError:  # There is none yet, or this is the remedy for a damaged one.
        listed = {}
    fetched = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for architecture in architectures:
            config = _config(architecture)
            cached, digest = hub.download(architecture, config, progress)
            name, commit = hub.name_and_commit(config, cached)
            carried = _Carried(architecture, name, commit, cached.stat().st_size, digest)
            hub.copy_checked(cached, folder / carried.file_name, digest, progress)
            listed[architecture] = carried
            _write_list(folder, listed)
            fetched.append(_fetched(architecture, folder / carried.file_name, digest))
    except hub.ChecksumError as error:
        raise InputError("The weights in the Hugging Face cache changed while they were copied. Try again.") from error
    except OSError as error:
        raise InputError(
            f"Cannot write the weights to {folder} ({error.strerror}). Give --to a writable folder with room to spare."
        ) from error
    return fetched


def install_from_folder(models: Sequence[str], folder: Path, progress: Progress) -> list[Fetched]:
    """With no `models`, all that the folder lists. It needs no network."""
    listed = _read_list(folder)
    wanted = _architectures(models) if models else list(listed)
    if lacking := [_short_name(architecture) for architecture in wanted if architecture not in listed]:
        raise InputError(
            f"{folder} has no weights for {some(lacking)}. "
            f"Add them with `imgtui fetch {' '.join(lacking)} --to DIR` on a machine with a network."
        )
    for architecture in wanted:
        _check_is_whole(folder, listed[architecture])
    return [_install(folder, listed[architecture], progress) for architecture in wanted]


def _check_is_whole(folder: Path, carried: _Carried) -> None:
    file = folder / carried.file_name
    if not file.is_file():
        raise InputError(f"{file} is missing. {COPY_AGAIN}")
    size = file.stat().st_size
    if size < carried.size:
        raise InputError(f"{file} is only partly copied: it has {size:,} of {carried.size:,} bytes. {COPY_AGAIN}")


def _install(folder: Path, carried: _Carried, progress: Progress) -> Fetched:
    file, config = folder / carried.file_name, _config(carried.architecture)
    if not config or not config.hf_hub_id or carried.name not in hub.file_names(config):
        raise InputError(
            f"timm {timm.__version__} does not know the weights in {file}. "
            "Install the same timm here as on the machine that fetched them."
        )
    try:
        path = hub.install(config, file, carried.name, carried.commit, carried.sha256, progress)
    except hub.ChecksumError as error:
        raise InputError(f"{file} is damaged: its SHA-256 is not the one in {LIST_FILE}. {COPY_AGAIN}") from error
    except OSError as error:
        raise InputError(f"Cannot copy {file} ({error.strerror}). Check that it can be read. {COPY_AGAIN}") from error
    return _fetched(carried.architecture, path, carried.sha256)


def _read_list(folder: Path) -> dict[str, _Carried]:
    file = folder / LIST_FILE
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give --from the folder that `imgtui fetch --to DIR` made.")
    if not file.exists():
        raise InputError(f"{folder} has no {LIST_FILE}, which lists its weights. {COPY_AGAIN}")
    try:
        document = storage.refuse_newer_format(json.loads(file.read_bytes()), file)
        listed = [_Carried.from_json(each) for each in document["weights"]]
        if not listed:
            raise ValueError("it lists no weights")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} cannot be read ({error}). {COPY_AGAIN}") from error
    return {each.architecture: each for each in listed}


def _write_list(folder: Path, listed: dict[str, _Carried]) -> None:
    document = {"format": storage.FORMAT, "weights": [each.to_json() for each in listed.values()]}
    with storage.written_beside(folder / LIST_FILE) as partial:
        partial.write_text(storage.to_json(document, indent=1), encoding="utf-8")


def _architectures(models: Sequence[str]) -> list[str]:
    """Each of them once. A wrong name is found before anything is downloaded."""
    architectures = []
    for given in models:
        model = given.lower() if given.lower() in MODELS else given
        if model in FROM_SCRATCH or is_weights_file(model):
            raise InputError(f"{model} needs no download. Give {', '.join(PRETRAINED)} or a timm name.")
        architectures += [timm_name(each) for each in (AUTO_MODELS if model == "auto" else [model])]
    return list(dict.fromkeys(architectures))


def _config(architecture: str) -> Any:
    try:
        return timm.models.get_pretrained_cfg(architecture)
    except RuntimeError:  # A known architecture with an unknown tag.
        return None


def _short_name(architecture: str) -> str:
    return next((name for name, known in PRETRAINED.items() if known.timm_name == architecture), architecture)


def _fetched(architecture: str, path: Path, digest: str) -> Fetched:
    return Fetched(_short_name(architecture), architecture, path.absolute(), path.stat().st_size, digest)
