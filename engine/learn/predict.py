"""Labels for new pictures, streamed."""

from collections.abc import Iterable, Iterator
from itertools import islice, starmap
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from imgtui.engine.data.images import Array
from imgtui.engine.data.incoming import Decoded, Input, decode_incoming, expand
from imgtui.engine.helper import in_parallel
from imgtui.engine.learn.devices import Machine
from imgtui.engine.learn.feed import Feed, infer, measuring_batch
from imgtui.engine.learn.trained import Trained
from imgtui.engine.progress import Progress, quietly
from imgtui.engine.runs.sealed import Sealed
from imgtui.engine.runs.store import Run
from imgtui.engine.scoring.answers import Prediction

RUNNERS_UP = 2
JOBS_AT_ONCE = 8
SEALED = "a sealed test image: no prediction until this run has been tested"


class Model:
    def __init__(self, source: Run | Path, device: str | None = None, progress: Progress = quietly) -> None:
        machine = Machine.best(device)
        self._trained = (
            Trained.of_run(source, machine, progress) if isinstance(source, Run) else Trained.of_export(source, machine)
        )

        self._sealed = Sealed(self._trained.run, self._trained.lineage)

    @property
    def classes(self) -> list[str]:
        return self._trained.classes

    def predict(self, *inputs: Input) -> list[Prediction]:
        """One prediction for each file or PIL image, and for each picture under a folder."""
        return list(self.stream(inputs))

    def stream(self, inputs: Iterable[Input], progress: Progress = quietly) -> Iterator[Prediction]:
        """`predict`, holding only a few batches of pixels at a time."""
        sources, shape = list(expand(inputs)), self._trained.plan.shape
        batch = measuring_batch(shape, self._trained.machine)
        at_once = batch * max(1, min(384, 2**21 // (shape.width * shape.height)) // batch)
        jobs = [(sources[start : start + at_once], shape) for start in range(0, len(sources), at_once)]
        # Images in memory are decoded already, and sending them to a helper would cost more than it saves.
        in_memory = any(isinstance(source, Image.Image) for source in sources)
        on_cpu = self._trained.machine.device.type == "cpu"
        results = starmap(decode_incoming, jobs) if in_memory else in_parallel(decode_incoming, jobs, in_turns=on_cpu)
        withheld = self._sealed.now()
        # NumPy's threads spin for a while after each search for sealed images, in torch's way, so searches are few.
        for first in range(0, len(jobs), JOBS_AT_ONCE):
            decoded = list(islice(results, JOBS_AT_ONCE))
            sealed = withheld.match(np.concatenate([each.prints for each in decoded])) >= 0
            for number, each in enumerate(decoded):
                progress("predicting", (first + number) * at_once, len(sources))
                yield from self._answer(jobs[first + number][0], each, sealed[number * at_once :][:at_once], batch)

    def _answer(
        self, sources: list[str | Image.Image], decoded: Decoded, sealed: Array, batch: int
    ) -> Iterator[Prediction]:
        trained = self._trained
        notes = dict.fromkeys(np.flatnonzero(sealed).tolist(), SEALED)
        notes |= {row: f"cannot be read: {why}" for row, why in decoded.faults.items()}

        def best_few(pictures: Tensor) -> list[Tensor]:
            shares, distance, unsure = trained.judged(pictures)
            # A stable sort breaks ties as argmax does, and so as evaluation does.
            ranked = torch.sort(shares, dim=1, descending=True, stable=True)
            far = distance > trained.judged.judge.most_distance
            return [ranked.indices[:, : RUNNERS_UP + 1], ranked.values[:, : RUNNERS_UP + 1], unsure, far]

        allowed = np.delete(np.arange(len(sources)), list(notes))
        columns = infer(best_few, Feed(decoded.pixels, trained.machine, reused=False), allowed, batch)
        answers = zip(*(column.tolist() for column in columns), strict=True)
        for row, source in enumerate(sources):
            path = source if isinstance(source, str) else None
            if row in notes:
                yield Prediction(path, None, None, True, notes[row], [])
                continue
            labels, shares, unsure, far = next(answers)
            note = "unlike the training images" if far else "low confidence" if unsure else None
            others = [(trained.classes[label], share) for label, share in zip(labels[1:], shares[1:], strict=True)]
            yield Prediction(path, trained.classes[labels[0]], shares[0], unsure, note, others)


def predict_folder(run: Run, folder: Path, progress: Progress = quietly) -> list[Prediction]:
    """What the dashboard asks a helper for."""
    return list(Model(run, progress=progress).stream([folder], progress))
