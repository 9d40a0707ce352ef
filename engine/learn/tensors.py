"""Stored tensors: safetensors, with a format version and a checksum."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy
import torch

from imgtui.engine import storage

Tensors = dict[str, torch.Tensor]


def save(path: Path, tensors: Mapping[str, torch.Tensor], **header: Any) -> None:
    arrays = {name: tensor.detach().contiguous().cpu().numpy() for name, tensor in tensors.items()}
    # One key, because safetensors writes several in random order, and equal weights should be equal files.
    metadata = {"imgtui": storage.to_json({"format": storage.FORMAT, "checksum": _checksum(arrays), **header})}
    with storage.replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, metadata))


def load(path: Path) -> tuple[dict[str, Any], Tensors]:
    with storage.reading(path), safetensors.safe_open(path, "numpy") as file:
        header = storage.refuse_newer_format(json.loads(file.metadata()["imgtui"]), path)
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header.pop("checksum") != _checksum(arrays):
            raise ValueError("its checksum is wrong")
    return header, {name: torch.from_numpy(array) for name, array in arrays.items()}


def add_prefix(prefix: str, tensors: Mapping[str, torch.Tensor]) -> Tensors:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: Mapping[str, torch.Tensor]) -> Tensors:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _checksum(arrays: Mapping[str, Any]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1), checksum)
    return checksum
