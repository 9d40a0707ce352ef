"""Trying further candidates, once a run has its first model. The run always holds the best so far."""

import gc
import time
from dataclasses import replace

from imgtui.engine.errors import ImgtuiError, Stopped, UnavailableError, explain, is_out_of_memory
from imgtui.engine.holdout.usage import record_trial
from imgtui.engine.jobs.active_run import RunLogger
from imgtui.engine.jobs.budget import Budget, OutOfTime
from imgtui.engine.jobs.ranking import rank, winner_among
from imgtui.engine.jobs.stored_model import save_backbone, save_calibration
from imgtui.engine.jobs.trial_folder import TrialLogger, TrialObserver, all_evidence, load_challengers, save_evidence
from imgtui.engine.learn.choose import complete_recipe, draft, load_candidate
from imgtui.engine.learn.costs import Cost, estimate_cost
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.features import Embedder
from imgtui.engine.learn.fit import Fitted, fit
from imgtui.engine.learn.judge import Judge
from imgtui.engine.learn.networks import Classifier
from imgtui.engine.learn.race import named
from imgtui.engine.recipes.candidates import has_lists
from imgtui.engine.recipes.catalog import members_of
from imgtui.engine.recipes.recipe import Recipe
from imgtui.engine.recipes.settings import Settings
from imgtui.engine.recipes.trials import Outcome, Standings, Trial, describe
from imgtui.engine.runs.events import RecipeChosen
from imgtui.engine.runs.state import RunState

# A frozen backbone that would take longer than this is first tried on a sample, and dropped if it is so far behind.
SECONDS_WORTH_A_SAMPLE, LEAD_TO_DROP = 20, -2.0


class Search:
    def __init__(self, logger: RunLogger, data: TrainData, device: Device) -> None:
        self._logger, self._data, self._device = logger, data, device
        self._judge = Judge(data)
        state = RunState(logger.run, epochs=False)
        self._standings = state.standings
        self._budget = Budget(state.standings.budget_seconds, state.seconds, logger.run.settings.folds)
        self._unavailable: list[str] = []

    def record_first(self, fitted: Fitted, recipe: Recipe) -> None:
        """The model that the run has trained as any other run would."""
        if not self._standings.current:  # The run began in format 1.
            return
        seconds = self._budget.seconds_used - sum(trial.seconds for trial in self._standings.trials)
        if self._standings.candidates > 1:
            standings = self._with_trial(self._standings.current, recipe, fitted, seconds)
        else:
            score = self._data.validation_score(fitted.validation.predicted)
            trial = Trial(self._standings.current, Outcome.KEPT, seconds, score.accuracy, score.balanced_accuracy)
            standings = replace(self._standings, trials=(*self._standings.trials, trial))
        self._update(replace(standings, current=None, passed=1))

    def run(self) -> None:
        if self._standings.candidates == 1:
            return
        challengers = load_challengers(self._logger.run)
        for number in range(self._standings.passed, self._standings.candidates):
            trial_logger = TrialLogger(self._logger, self._budget.check)
            if not self._standings.current:
                trial_logger.discard()  # A kill may have left the last one's checkpoint.
            candidate = self._standings.current or challengers[number - 1]
            self._update(replace(self._standings, current=candidate))
            try:
                self._try(candidate, trial_logger, is_last=number == len(challengers))
            except OutOfTime:
                if has_lists(self._logger.run.settings):
                    self._logger.note(f"The budget left no time for {describe(candidate)}.")
            except UnavailableError as error:
                self._unavailable.append(error.model)
                self._logger.note(f"Could not try {error.model}. {error}")
            except Exception as error:
                if not isinstance(error, ImgtuiError) and not is_out_of_memory(error):
                    raise
                self._logger.note(f"Could not try {describe(candidate)}. {explain(error)}")
            trial_logger.discard()
            self._update(replace(self._standings, current=None, passed=number + 1))
            gc.collect()  # The next model needs this one's memory.

    def _try(self, candidate: Settings, logger: TrialLogger, *, is_last: bool) -> None:
        data, device, progress, began = self._data, self._device, logger.progress_or_stop, time.monotonic()
        if self._logger.wants_stop():
            raise Stopped
        if set(members_of(str(candidate.model))) & set(self._unavailable):
            return
        if candidate.tune == "head" and self._frozen_backbones_have_lost():
            return
        is_resumed = logger.run.checkpoint_file.exists()
        if not is_resumed and not self._budget.may_fit(draft(data, candidate, device), len(data.manifest)):
            raise OutOfTime
        recipe, model = load_candidate(data, candidate, device, progress)
        cost = estimate_cost(data, recipe, model, device)
        self._budget.learn_pace(recipe, cost)
        if not is_resumed:
            if not (affordable := self._within_budget(named(candidate, recipe), recipe, cost, is_last=is_last)):
                raise OutOfTime
            if affordable.epochs != candidate.epochs:
                recipe, model = load_candidate(data, affordable, device, progress)
            candidate = affordable
            self._update(replace(self._standings, current=candidate))
            if self._drops_out_on_a_sample(candidate, Embedder(model, recipe, data, device, progress), cost):
                return

        recipe = complete_recipe(data, recipe, model, device, progress)
        if not is_resumed:
            logger.discard()
            logger.log(RecipeChosen(recipe))
            record_trial(self._logger.run.data_folder())
        observer = TrialObserver(logger, data, recipe, self._budget, cost, self._standings.trials[self._kept])
        fitted = fit(data, recipe, device, observer, model)
        standings = self._with_trial(candidate, recipe, fitted, time.monotonic() - began)
        standings = replace(standings, current=None, passed=standings.passed + 1)
        if standings.trials[-1].outcome is Outcome.KEPT:
            self._promote(logger, candidate, recipe, fitted, standings)
        else:
            self._update(standings)

    def _promote(
        self, logger: TrialLogger, candidate: Settings, recipe: Recipe, fitted: Fitted, standings: Standings
    ) -> None:
        if recipe.is_pretrained:
            untrained: Classifier = fitted.model.classifier
            if recipe.tune != "head":
                _, untrained = load_candidate(self._data, candidate, self._device, self._logger.show_progress)
            save_backbone(logger.run, recipe, untrained)
        save_calibration(logger.run, fitted.model.calibrator, fitted.validation)
        logger.log(standings)
        logger.promote()
        self._standings = standings

    def _frozen_backbones_have_lost(self) -> bool:
        """If two are clearly worse than a network that has trained, the time is better spent on training."""
        frozen = [trial.outcome for trial in self._standings.trials if trial.settings.tune == "head"]
        all_behind = Outcome.KEPT not in frozen and Outcome.TIE not in frozen
        return all_behind and frozen.count(Outcome.WORSE) >= 2 and not has_lists(self._logger.run.settings)

    def _within_budget(self, candidate: Settings, recipe: Recipe, cost: Cost, *, is_last: bool) -> Settings | None:
        """The candidate, with its epochs if those are ours to choose."""
        if recipe.tune == "head" or candidate.epochs or has_lists(self._logger.run.settings):
            fits = cost.total(recipe.epochs) <= self._budget.seconds_for(recipe, self._standings.trials)
            return candidate if fits else None
        epochs = self._budget.epochs_for(recipe, cost, self._standings.trials, is_last=is_last)
        return replace(candidate, epochs=epochs) if epochs else None

    def _drops_out_on_a_sample(self, candidate: Settings, embedder: Embedder, cost: Cost) -> bool:
        best, began = all_evidence(self._logger.run, self._standings)[self._kept], time.monotonic()
        is_a_small_part = 0 < 2 * len(best.sample) < len(self._data.manifest)
        if embedder.recipe.tune != "head" or cost.before < SECONDS_WORTH_A_SAMPLE or not is_a_small_part:
            return False
        errors, score = self._judge.on_the_sample(embedder)
        if self._judge.lead_on_the_sample(errors, best) > LEAD_TO_DROP:
            return False
        trial = Trial(candidate, Outcome.DROPPED, time.monotonic() - began, score.accuracy, score.balanced_accuracy)
        record_trial(self._logger.run.data_folder())
        standings = self._standings
        self._update(replace(standings, trials=(*standings.trials, trial), current=None, passed=standings.passed + 1))
        return True

    def _with_trial(self, candidate: Settings, recipe: Recipe, fitted: Fitted, seconds: float) -> Standings:
        """The standings once this candidate is judged."""
        data, judge, trials = self._data, self._judge, list(self._standings.trials)
        embedder = Embedder(fitted.model.classifier, recipe, data, self._device, self._logger.show_progress)
        new, folds = judge.evidence(fitted, embedder)
        score = data.validation_score(fitted.validation.predicted)
        new = replace(new, beats_chance=(folds or score).beats_chance)
        evidence = all_evidence(self._logger.run, self._standings) | {len(trials): new}
        save_evidence(self._logger.run, len(trials), new)
        in_folds = folds.balanced_accuracy if folds else None
        trials.append(Trial(candidate, Outcome.TIE, seconds, score.accuracy, score.balanced_accuracy, in_folds))
        ranked, why = rank(trials, evidence, winner_among(evidence, judge), judge)
        return replace(self._standings, trials=ranked, why=why)

    @property
    def _kept(self) -> int:
        return [trial.outcome for trial in self._standings.trials].index(Outcome.KEPT)

    def _update(self, standings: Standings) -> None:
        if standings != self._standings:
            self._standings = standings
            self._logger.log(standings)
