"""Heat maps and similar training pictures, for the pictures that may be predicted."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from imgtui.engine.arrays import Array
from imgtui.engine.holdout.sealed import Seal
from imgtui.engine.images.decode import Shape
from imgtui.engine.images.inputs import Decoded, decode_inputs
from imgtui.engine.images.overlay import peak_of
from imgtui.engine.jobs.predict import reasons_to_withhold, sealed_for
from imgtui.engine.jobs.similar import TrainingPictures
from imgtui.engine.jobs.stored_model import StoredModel
from imgtui.engine.learn.devices import Device, full_precision
from imgtui.engine.learn.heat import TracedPass
from imgtui.engine.learn.networks import to_float
from imgtui.engine.metrics.insight import Insight
from imgtui.engine.progress import Progress
from imgtui.engine.runs.run import Run

FILES_PER_CHUNK = 32


class Explainer:
    def __init__(self, source: Run | Path, progress: Progress) -> None:
        self._run = source if isinstance(source, Run) else None
        if isinstance(source, Run):
            # Features are cached for the kind of device that made them.
            stored = StoredModel.from_run(source, Device.preferring(source.settings.device), progress)
        else:
            stored = StoredModel.from_export(source, Device.best())
        self._stored = stored
        self._sealed = sealed_for(stored, source)

    @property
    def shape(self) -> Shape:
        return self._stored.recipe.shape

    def stream(self, files: list[str], similar: int, progress: Progress) -> Iterator[Insight | str]:
        """For each file its insight, or why it has none. An export knows no training pictures."""
        seal = self._sealed.current()
        training = TrainingPictures(self._run, self._stored, progress) if self._run and similar > 0 else None

        @cache
        def may_show(file: str, file_hash: int) -> bool:
            decoded, why_withheld = self._admit([file], seal)
            return not why_withheld and int(decoded.signatures["file"][0]) == file_hash

        for start in range(0, len(files), FILES_PER_CHUNK):
            chunk = files[start : start + FILES_PER_CHUNK]
            decoded, why_withheld = self._admit(chunk, seal)
            allowed = [row for row in range(len(chunk)) if row not in why_withheld]
            found, features = {}, {}
            for row in allowed:
                progress("explaining", start + row, len(files))
                found[row], features[row] = self._explain(decoded.pixels[row], int(decoded.signatures["file"][row]))
            if training and allowed:
                lists = training.most_like(
                    torch.cat([*features.values()]), decoded.signatures[allowed], similar, may_show
                )
                found = {row: replace(found[row], similar=each) for row, each in zip(allowed, lists, strict=True)}
            yield from (found.get(row) or why_withheld[row] for row in range(len(chunk)))

    def _admit(self, files: list[str], seal: Seal) -> tuple[Decoded, dict[int, str]]:
        """The pictures, and why some are withheld, by position. The others are recorded as predicted."""
        decoded = decode_inputs([*files], self.shape, seal.needs_descriptions)
        return decoded, reasons_to_withhold(decoded, ~seal.admit([decoded]))

    def _explain(self, pixels: Array, file_hash: int) -> tuple[Insight, Tensor]:
        """With the picture's features."""
        model = self._stored.model
        traced = TracedPass(model.classifier, to_float(self._stored.device.put(torch.from_numpy(pixels[None]))))
        with full_precision():
            probabilities = model.calibrator(traced.logits, traced.features)[0].cpu().numpy()
        point = self._stored.operating_point
        label = int(point.decide(self._stored.classes, probabilities)[0] if point else probabilities.argmax())
        heat = traced.heat(label)
        confidence = float(probabilities[0, label])
        return Insight(self._stored.classes[label], confidence, heat, peak_of(heat), [], file_hash), traced.features


_kept: dict[object, Explainer] = {}


def kept_explainer(run: Run, progress: Progress) -> Explainer:
    """The last one is kept for as long as nothing in its run's folder changes."""
    state = (run.folder, *_file_states(run.folder))
    if state not in _kept:
        _kept.clear()
        _kept[state] = Explainer(run, progress)
    return _kept[state]


def _file_states(folder: Path) -> Iterator[tuple[str, int, int, int]]:
    for file in sorted(folder.glob("*")):
        with contextlib.suppress(FileNotFoundError):  # A live run replaces its files while we look.
            status = file.stat()
            yield file.name, status.st_ino, status.st_size, status.st_mtime_ns
