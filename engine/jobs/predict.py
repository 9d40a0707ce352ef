"""Labels for new pictures, streamed."""

from collections.abc import Iterable, Iterator
from itertools import islice, starmap
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from imgtui.engine.arrays import Array
from imgtui.engine.errors import InputError
from imgtui.engine.helper import in_parallel
from imgtui.engine.holdout.sealed import SealedImages
from imgtui.engine.images.inputs import Decoded, Input, decode_inputs, expand_inputs
from imgtui.engine.jobs.stored_model import StoredModel
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.inference import infer, inference_batch_size
from imgtui.engine.learn.loader import Loader
from imgtui.engine.metrics.answers import Prediction
from imgtui.engine.metrics.operating_point import OperatingPoint
from imgtui.engine.metrics.suggestions import Pool, likeness_of
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.runs.run import Run

RUNNERS_UP = 2
# NumPy's threads spin for a while after each search for sealed images, in torch's way, so searches are few.
CHUNKS_PER_SEARCH = 8
SEALED = "a sealed test image, or related to one: no prediction until this run has been tested"


def reasons_to_withhold(decoded: Decoded, is_sealed: Array) -> dict[int, str]:
    """By position."""
    unreadable = {row: f"cannot be read: {why}" for row, why in decoded.errors.items()}
    return dict.fromkeys(np.flatnonzero(is_sealed).tolist(), SEALED) | unreadable


def sealed_for(stored: StoredModel, source: Run | Path) -> SealedImages:
    at_training = source.manifest if isinstance(source, Run) else None
    return SealedImages(stored.run_id, stored.lineage, stored.classes, at_training)


class Model:
    def __init__(self, source: Run | Path, device: str | None = None, progress: Progress = no_progress) -> None:
        if isinstance(source, Run):
            self._stored = StoredModel.from_run(source, Device.best(device), progress)
        else:
            self._stored = StoredModel.from_export(source, Device.best(device))
        self._sealed = sealed_for(self._stored, source)
        self._batch_size = inference_batch_size(self._stored.recipe.shape, self._stored.device)

    @property
    def classes(self) -> list[str]:
        return self._stored.classes

    @property
    def operating_point(self) -> OperatingPoint | None:
        """As it was when the model was loaded."""
        return self._stored.operating_point

    def predict(self, *inputs: Input) -> list[Prediction]:
        """One prediction for each file or PIL image, and for each picture under a folder."""
        return list(self.stream(inputs))

    def stream(self, inputs: Iterable[Input], progress: Progress = no_progress) -> Iterator[Prediction]:
        """`predict`, holding only a few batches of pixels at a time."""
        for sources, decoded, is_sealed in self._chunks(inputs, progress):
            yield from self._predict_chunk(sources, decoded, is_sealed)

    def describe(self, files: list[str], progress: Progress = no_progress) -> Pool:
        """For labelling: the answers for the files that may be shown, and how alike each two of them are."""
        model, shown, file_hashes, parts = self._stored.model, [], [], []

        def outputs(pictures: Tensor) -> list[Tensor]:
            features = model.classifier.features(pictures)
            probabilities, _, unsure = model.calibrator(model.classifier.head(features), features)
            return [probabilities, unsure, features]

        for sources, decoded, is_sealed in self._chunks(files, progress):
            allowed = np.setdiff1d(np.flatnonzero(~is_sealed), list(decoded.errors))
            if len(allowed):
                loader = Loader(decoded.pixels, self._stored.device, reused=False)
                parts.append(infer(outputs, loader, allowed, self._batch_size))
                shown += [str(sources[row]) for row in allowed]
                file_hashes += decoded.signatures["file"][allowed].tolist()
        if not shown:
            raise InputError("None of these pictures can be labelled: each is sealed, or cannot be read.")
        probabilities, unsure, features = (torch.cat(column).numpy() for column in zip(*parts, strict=True))
        withheld = len(files) - len(shown)
        return Pool(self.classes, shown, file_hashes, probabilities, unsure, likeness_of(features), withheld)

    def _chunks(
        self, inputs: Iterable[Input], progress: Progress
    ) -> Iterator[tuple[list[str | Image.Image], Decoded, Array]]:
        """Some sources at a time, decoded, with which of them are sealed."""
        sources = list(expand_inputs(inputs))
        seal = self._sealed.current()
        decoded_chunks = self._decode(sources, describe=seal.needs_descriptions)
        done = 0
        while chunks := list(islice(decoded_chunks, CHUNKS_PER_SEARCH)):
            is_sealed = ~seal.admit(chunks)
            for chunk in chunks:
                size = len(chunk.pixels)
                progress("predicting", done, len(sources))
                yield sources[done : done + size], chunk, is_sealed[:size]
                is_sealed = is_sealed[size:]
                done += size

    def _decode(self, sources: list[str | Image.Image], *, describe: bool) -> Iterator[Decoded]:
        shape = self._stored.recipe.shape
        most = min(384, 2**21 // (shape.width * shape.height))
        chunk_size = self._batch_size * max(1, most // self._batch_size)
        jobs = [(sources[start : start + chunk_size], shape, describe) for start in range(0, len(sources), chunk_size)]
        # Images in memory are decoded already, and sending them to a helper would cost more than it saves.
        if any(isinstance(source, Image.Image) for source in sources):
            return starmap(decode_inputs, jobs)
        return in_parallel(decode_inputs, jobs, in_turns=self._stored.device.is_cpu)

    def _predict_chunk(
        self, sources: list[str | Image.Image], decoded: Decoded, is_sealed: Array
    ) -> Iterator[Prediction]:
        why_withheld = reasons_to_withhold(decoded, is_sealed)
        allowed = np.delete(np.arange(len(sources)), list(why_withheld))
        loader = Loader(decoded.pixels, self._stored.device, reused=False)
        columns = infer(self._top_classes, loader, allowed, self._batch_size)
        answers = zip(*(column.tolist() for column in columns), strict=True)
        point = self.operating_point
        for row, source in enumerate(sources):
            path = source if isinstance(source, str) else None
            if row in why_withheld:
                yield Prediction(path, None, None, True, why_withheld[row], [])
                continue
            labels, probabilities, unsure, is_far = next(answers)
            ranking = [(self.classes[label], p) for label, p in zip(labels, probabilities, strict=True)]
            (label, confidence), *runners_up = ranking
            note = None
            if unsure:
                note = "unlike the training images" if is_far else "low confidence"
            positive = label in point.positive if point else None
            yield Prediction(path, label, confidence, unsure, note, runners_up, positive)

    def _top_classes(self, pictures: Tensor) -> list[Tensor]:
        model = self._stored.model
        probabilities, distance, unsure = model(pictures)
        merits = probabilities
        if point := self.operating_point:
            decided = torch.from_numpy(point.decide(self.classes, probabilities.cpu().numpy()))
            merits = probabilities.scatter(1, self._stored.device.put(decided)[:, None], torch.inf)
        # A stable sort breaks ties as argmax does, and so as evaluation does.
        labels = torch.sort(merits, dim=1, descending=True, stable=True).indices[:, : RUNNERS_UP + 1]
        return [labels, probabilities.gather(1, labels), unsure, distance > model.calibrator.max_distance]
