"""Augmented thumbnails for the Data pane."""

import threading

import numpy as np

from imgtui.engine.data.dataset import Dataset
from imgtui.engine.data.images import TRAIN, Array, stratified_sample
from imgtui.engine.helper import Helper
from imgtui.engine.runs.plan import Augmentation, Plan


class Previewer:
    """Augmentation needs torch, so a helper does it. It is kept, since torch takes seconds to import."""

    def __init__(self) -> None:
        self._helper: Helper | None = None
        self._turn = threading.Lock()
        self._allowed: dict[str, Augmentation] = {}

    def augmented(self, dataset: Dataset, plan: Plan, pixels: Array) -> Array:
        with self._turn:
            self._helper = self._helper or Helper()
            if (key := plan.summary()) not in self._allowed:
                training = dataset.images.only(TRAIN)
                sample = training.take(stratified_sample(training.labels, 1000))
                self._allowed[key] = self._helper.call(
                    "imgtui.engine.learn.preview:allowed_augmentation", dataset.root, sample, plan
                )
            return np.asarray(self._helper.call("imgtui.engine.learn.preview:augmented", pixels, self._allowed[key]))

    def close(self) -> None:
        if self._helper:
            self._helper.close()
