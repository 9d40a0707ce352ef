"""A search's clock, and what fits into the time that is left."""

import math
import time
from collections.abc import Sequence

from imgtui.engine.learn.costs import Cost
from imgtui.engine.recipes.candidates import multiply_adds
from imgtui.engine.recipes.catalog import members_of
from imgtui.engine.recipes.recipe import Recipe
from imgtui.engine.recipes.trials import Outcome, Trial

MIN_EPOCHS, MAX_TUNING_EPOCHS, SPARE_EPOCHS = 3, 20, 10
# From scratch, as a multiple of the usual number.
MAX_SCRATCH_EPOCHS = 4
# Loading a model, timing it, fitting a head and judging it.
SECONDS_OF_OVERHEAD = 5
# Estimates err. Work that is still going on at this share of the budget is dropped.
HARD_LIMIT = 1.06


class OutOfTime(BaseException):
    """It is no `Exception`, so that no library swallows it."""


class Budget:
    def __init__(self, seconds: float | None, seconds_used: float, folds: int | None) -> None:
        self._seconds = seconds
        # After the search, the winner is trained again for each fold, and once on all of them.
        self._retrainings = folds + 1 if folds else 0
        self._began = time.monotonic() - seconds_used
        # The seconds for a billion multiply-adds, as last measured.
        self._pace = 0.0

    @property
    def seconds_used(self) -> float:
        return time.monotonic() - self._began

    @property
    def seconds_left(self) -> float:
        return (self._seconds or math.inf) - self.seconds_used

    def check(self) -> None:
        if self._seconds and self.seconds_used > HARD_LIMIT * self._seconds:
            raise OutOfTime

    def learn_pace(self, recipe: Recipe, cost: Cost) -> None:
        if recipe.is_pretrained:
            self._pace = cost.picture / multiply_adds(recipe.model, recipe.size)

    def may_fit(self, draft: Recipe, images: int) -> bool:
        """Timing a model may take a download, so what is surely too dear is known by its arithmetic."""
        if self.seconds_left < SECONDS_OF_OVERHEAD:
            return False
        if not draft.is_pretrained or len(members_of(draft.model)) > 1:
            return True
        passes = 0.3 if draft.tune == "head" else MIN_EPOCHS
        return passes * images * self._pace * multiply_adds(draft.model, draft.size) < self.seconds_left

    def seconds_for(self, recipe: Recipe, trials: Sequence[Trial]) -> float:
        """What a trial may take, so that the folds still fit, whoever wins. Those of a frozen backbone cost little."""
        kept = next(trial for trial in trials if trial.outcome is Outcome.KEPT)
        if_it_loses = self.seconds_left - (0 if kept.settings.tune == "head" else self._retrainings * kept.seconds)
        if_it_wins = self.seconds_left / (1 if recipe.tune == "head" else 1 + self._retrainings)
        return min(if_it_loses, if_it_wins) - SECONDS_OF_OVERHEAD

    def epochs_for(self, recipe: Recipe, cost: Cost, trials: Sequence[Trial], *, is_last: bool) -> int | None:
        """As many as its share of the time allows. None if that is too few to be worth a trial."""
        possible = int((self.seconds_for(recipe, trials) - cost.total(0)) / cost.epoch)
        earlier = [trial.outcome for trial in trials if trial.settings.model == recipe.model]
        fewest = MIN_EPOCHS
        if recipe.is_pretrained:
            leaves_time_for_another = not is_last and possible >= MAX_TUNING_EPOCHS + SPARE_EPOCHS
            most = MAX_TUNING_EPOCHS if leaves_time_for_another else MAX_TUNING_EPOCHS + SPARE_EPOCHS
        elif Outcome.KEPT in earlier:  # The same network again is worth it only for longer, and only while it leads.
            fewest, most = recipe.epochs + 1, MAX_SCRATCH_EPOCHS * recipe.epochs
        elif Outcome.TIE in earlier or Outcome.WORSE in earlier:
            return None
        else:
            most = min(recipe.epochs, possible // 3)  # A long shot, which must leave time for fine-tuning.
        epochs = min(possible, most)
        return epochs if epochs >= fewest else None
