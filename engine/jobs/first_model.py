"""Settling what a run trains first, and which candidates may follow."""

from dataclasses import replace

from imgtui.engine.errors import Stopped, UnavailableError
from imgtui.engine.holdout.usage import record_trial, record_use
from imgtui.engine.jobs.active_run import RunLogger
from imgtui.engine.jobs.stored_model import save_backbone, save_calibration, save_weights
from imgtui.engine.jobs.trial_folder import save_challengers
from imgtui.engine.learn.choose import draft
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.early_figure import EarlyFigure, PartialModel
from imgtui.engine.learn.networks import Classifier
from imgtui.engine.learn.race import Choice, choose_model
from imgtui.engine.metrics.estimate import Estimate
from imgtui.engine.recipes.candidates import budget_seconds, has_lists, ladder, listed
from imgtui.engine.recipes.catalog import MODELS, is_weights_file, members_of
from imgtui.engine.recipes.recipe import Recipe
from imgtui.engine.recipes.settings import Settings
from imgtui.engine.recipes.trials import Standings
from imgtui.engine.runs.control import refuse_sealed_since
from imgtui.engine.runs.events import RecipeChosen, StoppedPartway
from imgtui.engine.runs.run import Run


def choose_first_model(logger: RunLogger, data: TrainData, device: Device) -> tuple[Recipe, Classifier]:
    """It logs the choice, and returns the model ready for its first step."""
    run = logger.run
    own, early = run.settings.for_one_model(), EarlyFigure(logger.log)
    try:
        if has_lists(own):
            choice, rest = _first_listed(logger, data, device, early)
        else:
            choice, rest = choose_model(data, own, device, logger.progress_or_stop, logger.note, early), []
    except Stopped:
        if partial := early.model_so_far(data, logger.show_progress):
            _keep_partial_model(logger, data, partial)
        raise
    recipe, settings = choice.recipe, choice.settings
    _remove_partial_model(run)
    if recipe.is_pretrained:
        save_backbone(run, recipe, choice.model)
    # Only now is it certain that the run has a model to learn with. Further seeds use the same images.
    if run.record.earlier_seeds:
        refuse_sealed_since(run)
    else:
        record_use(run.data_folder(), run.manifest, run.record.split_options)
        for _ in choice.losers:
            record_trial(run.data_folder())

    budget = budget_seconds(run.settings, gpu=device.is_cuda and not choice.is_sure)
    if budget and not has_lists(own):
        rest = _rungs_after(settings, own, data, device)
    if rest:
        save_challengers(run, rest)
    logger.log(Standings(choice.losers, current=settings, candidates=1 + len(rest), budget_seconds=budget))
    logger.log(RecipeChosen(recipe))
    if settings.size and recipe.size != settings.size:
        logger.note(f"--size {settings.size} is {recipe.shape} here, to fit the pictures and the model.")
    return recipe, choice.model


def _keep_partial_model(logger: RunLogger, data: TrainData, partial: PartialModel) -> None:
    run, classifier = logger.run, partial.model.classifier
    record_use(run.data_folder(), run.manifest, run.record.split_options)
    _remove_partial_model(run)
    save_backbone(run, partial.recipe, classifier)
    save_weights(run, partial.recipe, classifier.own_state(), epoch=0)
    save_calibration(run, partial.model.calibrator, partial.validation)
    headline = data.validation_score(partial.validation.predicted).headline
    logger.log(StoppedPartway(partial.recipe, Estimate(partial.learned, headline)))


def _remove_partial_model(run: Run) -> None:
    """An earlier stop may have left one, and a kill must not mix its files with the next model's."""
    for file in (run.validation_file, run.weights_file, run.calibration_file, run.backbone_file):
        file.unlink(missing_ok=True)


def _first_listed(
    logger: RunLogger, data: TrainData, device: Device, early: EarlyFigure
) -> tuple[Choice, list[Settings]]:
    """The first of the user's candidates that can be had, and those after it."""
    candidates = listed(logger.run.settings.for_one_model())
    _refuse_unknown_models(candidates)
    # With its model named, none of them races against another.
    candidates = [replace(each, model=draft(data, each, device).model) for each in candidates]
    while True:
        first, *candidates = candidates
        try:
            return choose_model(data, first, device, logger.progress_or_stop, logger.note, early), candidates
        except UnavailableError as error:
            if not candidates:
                raise
            logger.note(f"Could not try {error.model}. {error}")


def _rungs_after(first: Settings, own: Settings, data: TrainData, device: Device) -> list[Settings]:
    def recipe_of(candidate: Settings) -> Recipe:
        return replace(draft(data, candidate, device), why="")

    # From scratch, the same network may be tried again for longer.
    goes_again = not recipe_of(first).is_pretrained and not own.epochs
    return [rung for rung in ladder(own, data.statistics.shape) if goes_again or recipe_of(rung) != recipe_of(first)]


def _refuse_unknown_models(candidates: list[Settings]) -> None:
    """A typing mistake must not wait for its turn."""
    for member in {member for each in candidates for member in members_of(each.model or "scratch")}:
        if member not in MODELS and not is_weights_file(member):
            from imgtui.engine.learn.timm_backbones import timm_name

            timm_name(member)
