"""From a run's manifest to a model and its examples, and the choices that take a model to make."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from imgtui.engine.data.decode import Shape
from imgtui.engine.data.images import TRAIN, VAL, Array, stratified_sample
from imgtui.engine.data.pixels import pixels_of
from imgtui.engine.data.rows import Rows
from imgtui.engine.learn.devices import Machine
from imgtui.engine.learn.features import Embedder, joined
from imgtui.engine.learn.feed import Examples, Feed
from imgtui.engine.learn.fit import Fitter
from imgtui.engine.learn.models import build
from imgtui.engine.learn.networks import Classifier, Scratch, to_float
from imgtui.engine.learn.probe import BestProbe, best_probe
from imgtui.engine.learn.survival import allowed_by_features, allowed_by_pixels
from imgtui.engine.progress import Progress
from imgtui.engine.runs.history import relocated
from imgtui.engine.runs.plan import Plan, draft_plan
from imgtui.engine.runs.settings import Settings
from imgtui.engine.runs.store import Run
from imgtui.engine.scoring.score import Score
from imgtui.engine.text import count, some

AUGMENTED_VIEWS = 2
# The fewest and the most training images to measure on.
SAMPLE = (200, 1000)
TRIAL_IMAGES, TRIAL_STEPS = 1000, 250


class Setup:
    """It holds the training and validation images alone."""

    def __init__(self, run: Run, machine: Machine, progress: Progress, *, fresh: bool = False) -> None:
        """A `fresh` run's files were seen a moment ago."""
        self.run, self.machine, self.progress = run, machine, progress
        used = run.manifest.only(TRAIN, VAL)
        self.images, self._missing = (used, []) if fresh else relocated(used, run)
        self.labels, self.classes = self.images.labels, len(self.images.classes)
        self.train, self.val = (np.flatnonzero(self.images.splits == split) for split in (TRAIN, VAL))
        self._pixels: dict[str, Rows] = {}
        self._best_probe: BestProbe | None = None

    def missing_files(self) -> str | None:
        if not self._missing:
            return None
        return f"{count(len(self._missing), 'file')} of this run, gone from the folder: {some(self._missing, 20)}."

    def pixels(self, shape: Shape) -> Rows:
        if str(shape) not in self._pixels:
            self._pixels[str(shape)] = pixels_of(self.run.data_folder(), self.images, shape, self.progress)
        return self._pixels[str(shape)]

    def decide(self) -> tuple[Plan, Classifier]:
        """Settle every choice, on training and validation images only."""
        asked = self.run.asked
        plan, backbone = self._draft(asked), None
        if plan.tune:
            from imgtui.engine.learn.pretrained import fetch_backbone

            plan, backbone = fetch_backbone(plan, self.run, self.progress)
        plan = _with_normalisation(plan)
        model = build(plan, self.classes, self.machine, backbone)
        if plan.tune:
            probe = self._probe(plan, model)
            plan, score = replace(plan, l2=probe.l2), self._score(probe.called, self.val)
            if asked.model is None and asked.tune is None and (rival := self._better_from_scratch(score)):
                self.run.backbone_file.unlink()
                plan, model = rival, build(rival, self.classes, self.machine)
        return replace(self._with_safe_augmentation(plan, model), parameters=model.parameter_count()), model

    def initialise(self, plan: Plan, model: Classifier) -> None:
        """What a model takes from the training images before its first step."""
        if isinstance(model.body, Scratch):
            most = max(1, 2**19 // (plan.shape.width * plan.shape.height))
            sample = self.pixels(plan.shape)[self.train[stratified_sample(self.labels[self.train], most)]]
            model.body.learn_whitening(model.normalised(to_float(torch.from_numpy(sample).to(self.machine.device))))
        elif plan.tune:
            probe = self._probe(plan, model).fitted
            model.centre, model.scale = probe.centre, probe.scale
            if plan.tune != "head":
                model.linear.load_state_dict({"weight": probe.weights[0], "bias": probe.biases[0]})

    def examples(self, plan: Plan, model: Classifier, *, views: bool = True) -> Examples:
        """As far into the model as its frozen part and the augmentation allow."""
        start, parts = "pixels", []
        if plan.tune == "head":
            start, parts = "features", [self.features(plan, model)]
            if plan.augmentation and views:
                embedder = self.embedder(plan, model)
                parts += [embedder.view(self.train, plan.augmentation, number) for number in range(AUGMENTED_VIEWS)]
        elif _caches_early(plan, model):
            start, parts = "early", [self.embedder(plan, model).early()]
        feed = Feed(joined(parts or [self.pixels(plan.shape)]), self.machine)
        return Examples(feed, start, self.labels, self.train, self.val, max(len(parts) - 1, 0))

    def features(self, plan: Plan, model: Classifier) -> Rows:
        embedder = self.embedder(plan, model)
        if _caches_early(plan, model):
            return embedder.features_from(embedder.early())
        return embedder.features(np.union1d(self.sample(plan), self.val))

    def sample(self, plan: Plan) -> Array:
        """The training images that each epoch's training figures are measured on."""
        # Float32 doubles a backbone's work, so there the figure is only as precise as validation's.
        most = int(np.clip(len(self.val), *SAMPLE)) if plan.tune else SAMPLE[1]
        return self.train[stratified_sample(self.labels[self.train], most, self.images.prints["file"][self.train])]

    def embedder(self, plan: Plan, model: Classifier) -> Embedder:
        pixels = partial(self.pixels, plan.shape)
        return Embedder(model, plan, self.machine, self.images.prints["file"], pixels, self.progress)

    def _draft(self, asked: Settings) -> Plan:
        return draft_plan(asked, self.run.statistics, self.images.counts(TRAIN), gpu=self.machine.is_cuda)

    def _score(self, called: Array, positions: Array) -> Score:
        return Score(self.images.classes, self.labels[positions], called, self.images.groups[positions])

    def _probe(self, plan: Plan, model: Classifier) -> BestProbe:
        if not self._best_probe:
            feed = Feed(self.features(plan, model), self.machine)
            self.progress("choosing the head's regularisation", 0, 0)
            self._best_probe = best_probe(feed, self.labels, self.classes, self.train, self.val, balance=plan.balance)
        return self._best_probe

    def _with_safe_augmentation(self, plan: Plan, model: Classifier) -> Plan:
        if not (how := plan.augmentation) or plan.model == "cnn":
            return plan
        if plan.tune:
            embedder, features = self.embedder(plan, model), self.features(plan, model)
            return replace(plan, augmentation=allowed_by_features(how, embedder, features, self.labels, self.train))
        return replace(plan, augmentation=allowed_by_pixels(how, self.pixels(plan.shape), self.labels, self.train))

    def _better_from_scratch(self, frozen: Score) -> Plan | None:
        """A backbone can be blind to just what tells two classes apart, such as left from right. Then try without."""
        cells = frozen.cells
        blind = [
            (one, other)
            for one, other, wrong in frozen.confusions
            if (mixed := wrong + cells.get((other, one), 0)) >= 3
            and mixed >= 0.2 * (mixed + cells.get((one, one), 0) + cells.get((other, other), 0))
        ]
        # With many classes some pair is always hard, and a few hundred steps from scratch would settle nothing.
        if not blind or self.classes > 12:
            return None
        plan = _with_normalisation(self._draft(replace(self.run.asked, model="scratch")))
        train = self.train[stratified_sample(self.labels[self.train], TRIAL_IMAGES)]
        batch = min(32, plan.batch_size)
        trial = replace(plan, batch_size=batch, epochs=min(30, -(-TRIAL_STEPS * batch // len(train))), lr=3e-3)
        model, alone = build(trial, self.classes, self.machine), Machine(self.machine.device)
        self.initialise(trial, model)
        examples = Examples(Feed(self.pixels(plan.shape), alone), "pixels", self.labels, train, self.val)
        fitter = Fitter(model, trial, examples, lambda _: None)
        for epoch in range(1, trial.epochs + 1):
            for _ in fitter.epoch(epoch):
                self.progress("trying a network from scratch", epoch - 1, trial.epochs)
        rival = self._score(fitter.measure(self.val).called, self.val)
        if rival.balanced_accuracy <= frozen.balanced_accuracy + 0.05:
            return None
        one, other = (frozen.classes[label] for label in blind[0])
        figures = f"{rival.balanced_accuracy:.0%} against {frozen.balanced_accuracy:.0%}"
        return replace(
            plan, why=f"dinov2 mixes up {one} and {other}, and a trial from scratch scored {figures} on validation"
        )


def _with_normalisation(plan: Plan) -> Plan:
    return plan if plan.normalize else replace(plan, mean=[0.0] * len(plan.mean), std=[1.0] * len(plan.std))


def _caches_early(plan: Plan, model: Classifier) -> bool:
    return plan.tune == "last" and not plan.augmentation and bool(model.body.caches_early)
