"""A run from its first epoch to its calibrated model: measuring, keeping the best, checkpoints, stopping, resuming."""

import importlib.metadata
import math
import platform
import time
from dataclasses import asdict, dataclass

import torch

from imgtui.engine.errors import DamagedError, ImgtuiError
from imgtui.engine.learn import tensors
from imgtui.engine.learn.calibration import fit_judge
from imgtui.engine.learn.devices import Machine
from imgtui.engine.learn.feed import Examples, infer
from imgtui.engine.learn.fit import Fitter, Measurement
from imgtui.engine.learn.models import build, load_kept
from imgtui.engine.learn.networks import Classifier
from imgtui.engine.learn.setup import Setup
from imgtui.engine.progress import Progress, quietly
from imgtui.engine.runs.duty import Reporter, Stopped
from imgtui.engine.runs.events import Epoch, Kept, Note, Placed, Planned, Trained, merit
from imgtui.engine.runs.plan import Plan
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.store import Run
from imgtui.engine.scoring.result import Result

# No working model is this wrong: it is what e^-1000 for the true class would cost.
DIVERGED = 1000


@dataclass
class Position:
    epochs_done: int = 0
    # Into the next epoch.
    steps_done: int = 0
    best_epoch: int | None = None
    best_merit: tuple[float, float] = (-1.0, 0.0)
    # The last epoch's figures, in case a kill comes between the checkpoint and the log.
    last: dict[str, float] | None = None


def train(reporter: Reporter, machine: Machine) -> None:
    run, crew = reporter.run, machine.crew
    state = RunState(run)
    if crew.from_the_leader(lambda: state.trained):
        return
    _log_placement(reporter, machine)
    prepared: list[tuple[Setup, Classifier, Examples]] = []

    def prepare(plan: Plan | None) -> Plan:
        progress = reporter.progress if crew.leads else quietly
        setup = Setup(run, machine, progress, fresh=state.placed is None and not run.record.earlier)
        if missing := setup.missing_files():
            reporter.log(Note(f"{missing} The cache stands in for them if it can."))
        if plan:
            model = build(plan, setup.classes, machine, run.backbone_file)
        else:
            plan, model = setup.decide()
            reporter.log(Planned(plan.to_json()))
            if run.asked.size and plan.size != run.asked.size:
                reporter.log(Note(f"--size {run.asked.size} is {plan.shape} here, to fit the pictures and the model."))
        setup.initialise(plan, model)
        prepared.append((setup, model, setup.examples(plan, model)))
        return plan

    # The first rank fills the caches and makes the choices. The others find both ready.
    plan = crew.from_the_leader(lambda: prepare(state.plan))
    if not crew.leads:
        prepare(plan)
    setup, model, examples = prepared[0]
    fitter = Fitter(model, plan, examples, lambda text: reporter.log(Note(text)))
    _Epochs(reporter, setup, fitter, logged=len(state.epochs)).run()
    if crew.leads:
        calibrate(setup, plan, model, examples, reporter.progress)
        reporter.log(Trained())
        run.checkpoint_file.unlink(missing_ok=True)


class _Epochs:
    def __init__(self, reporter: Reporter, setup: Setup, fitter: Fitter, logged: int) -> None:
        self._reporter, self._setup, self._fitter = reporter, setup, fitter
        self._run, self._plan = setup.run, fitter.plan
        self._crew, self._val_images = setup.machine.crew, setup.images.take(setup.val)
        self._sample = setup.sample(fitter.plan)
        self._at = self._resume(logged)

    def run(self) -> None:
        plan, at = self._plan, self._at
        self._refuse_divergence()
        if plan.head_competes and at.best_epoch is None and not at.steps_done:
            val = self._fitter.measure(self._setup.val)
            self._judge(0, result := self._result(val), val.loss)
            self._checkpoint()
            self._keep(result)
        while at.epochs_done < plan.epochs:
            if plan.patience and at.epochs_done - (at.best_epoch or 0) >= plan.patience:
                self._reporter.log(Note(f"Stopped early: {plan.patience} epochs in a row brought no improvement."))
                break
            self._epoch(at.epochs_done + 1)
        if at.best_epoch == 0:
            self._reporter.log(Note("Fine-tuning did not beat the frozen backbone on validation, so that is kept."))

    def _epoch(self, epoch: int) -> None:
        began, fitter, at = time.perf_counter(), self._fitter, self._at
        for steps_done in fitter.epoch(epoch, at.steps_done):
            at.steps_done = steps_done
            done = (epoch - 1) * fitter.images + fitter.images * at.steps_done // fitter.steps
            self._reporter.report("training", done, self._plan.epochs * fitter.images)
            if self._crew.any(self._reporter.wants_stop()):
                self._checkpoint()
                raise Stopped
        train, val = fitter.measure(self._sample), fitter.measure(self._setup.val)
        result = self._result(val)
        score = result.score
        at.epochs_done, at.steps_done = epoch, 0
        at.last = {
            "train_loss": train.loss,
            "train_accuracy": float((train.called == self._setup.labels[self._sample]).mean()),
            "val_loss": val.loss,
            "val_accuracy": score.accuracy,
            "val_balanced_accuracy": score.balanced_accuracy,
            "seconds": time.perf_counter() - began,
        }
        if math.isfinite(val.loss):
            self._judge(epoch, result, val.loss)
        self._checkpoint()
        if at.best_epoch == epoch:
            self._keep(result)
        self._reporter.log(Epoch(epoch, **at.last | {"seconds": time.perf_counter() - began}))
        self._refuse_divergence()

    def _refuse_divergence(self) -> None:
        at = self._at
        # A loss that is no number is stored as None.
        losses = [(at.last or {}).get(name, 0.0) for name in ("train_loss", "val_loss")]
        loss, val_loss = (math.nan if each is None else each for each in losses)
        if not (loss < DIVERGED and math.isfinite(val_loss)):
            kept = "No epoch was usable." if at.best_epoch is None else f"Epoch {at.best_epoch}, the best, is kept."
            raise ImgtuiError(
                f"Training diverged in epoch {at.epochs_done} (loss {loss:.3g}). {kept} "
                f"Start a run with a lower --lr than {self._plan.lr:g}."
            )

    def _result(self, val: Measurement) -> Result:
        return Result(self._run.data_folder(), self._val_images, val.called, val.confidence, None)

    def _judge(self, epoch: int, result: Result, loss: float) -> None:
        if (reached := merit(result.score.balanced_accuracy, loss)) > self._at.best_merit:
            self._at.best_epoch, self._at.best_merit = epoch, reached

    def _keep(self, result: Result) -> None:
        if self._crew.leads:
            assert self._at.best_epoch is not None
            state = self._fitter.model.own_state()
            tensors.save(self._run.weights_file, state, epoch=self._at.best_epoch, backbone=self._plan.backbone)
            self._run.save_validation(result)
            self._reporter.log(Kept(self._at.best_epoch, result.score.headline.to_json()))

    def _checkpoint(self) -> None:
        if self._crew.leads:
            header, state = self._fitter.state()
            tensors.save(self._run.checkpoint_file, state, position=asdict(self._at), **header)

    def _resume(self, logged: int) -> Position:
        if not self._run.checkpoint_file.exists():
            return Position()
        try:
            header, state = tensors.load(self._run.checkpoint_file)
            stored = header["position"]
            at = self._at = Position(**stored | {"best_merit": tuple(stored["best_merit"])})
            # The checkpoint is written before the weights, so a kill may have come between them.
            unkept = at.best_epoch == at.epochs_done and not at.steps_done
            if at.best_epoch is not None and not unkept:
                tensors.load(self._run.weights_file)
        except DamagedError as error:
            self._reporter.log(Note(f"{str(error).partition('. ')[0]}, so training starts again from the first epoch."))
            return Position()
        self._fitter.restore(header, state)
        if unkept:
            self._keep(self._result(self._fitter.measure(self._setup.val)))
        if at.last and logged < at.epochs_done:
            self._reporter.log(Epoch(at.epochs_done, **at.last))
        return at


def calibrate(setup: Setup, plan: Plan, model: Classifier, examples: Examples, progress: Progress) -> None:
    """Fit the judge of the kept weights, and store their validation result with it."""
    run, batch = setup.run, examples.measuring_batch(plan.shape)
    weights = load_kept(model, run)

    def report(done: int, total: int) -> None:
        progress("calibrating", done, total)

    judged = fit_judge(model, examples, batch, report)
    answers = infer(lambda inputs: judged.answers(inputs, examples.start), examples.feed, setup.val, batch, report)
    run.save_validation(Result(run.data_folder(), setup.images.take(setup.val), *(each.numpy() for each in answers)))
    tensors.save(run.calibration_file, judged.judge.stored(), weights=weights)


def calibrate_later(run: Run, plan: Plan, model: Classifier, machine: Machine, progress: Progress) -> None:
    """For a run that was stopped, or that failed, before it got there. `model` is as built."""
    setup = Setup(run, machine, progress)
    calibrate(setup, plan, model, setup.examples(plan, model, views=False), progress)


def _log_placement(reporter: Reporter, machine: Machine) -> None:
    places = machine.crew.gather((str(machine.device), machine.uuid))
    versions = {name: importlib.metadata.version(name) for name in ("imgtui", "torch", "timm", "pillow", "numpy")}
    versions |= {"python": platform.python_version(), "threads": str(torch.get_num_threads())}
    reporter.log(Placed(",".join(name for name, _ in places), [uuid for _, uuid in places if uuid], versions))
