"""The methods paragraph of a paper. Every statement in it comes from the run's own record."""

import numpy as np

from imgtui.engine.dataset.manifest import TEST, TRAIN, VAL
from imgtui.engine.errors import InputError
from imgtui.engine.metrics.result import Result
from imgtui.engine.recipes.recipe import Recipe
from imgtui.engine.runs import figure_words
from imgtui.engine.runs.report import Report
from imgtui.engine.text import count, percent, some, span

MAX_CLASSES_NAMED = 8


def methods_paragraph(report: Report) -> str:
    recipe = report.state.recipe
    if not recipe or not report.held_out or report.state.live:
        raise InputError(f"Run {report.run.label} has no result to describe yet. Let it finish, or resume it.")
    sentences = [
        *_data(report),
        *_model(recipe),
        *_selection(report, recipe),
        *_statistics(report, report.held_out),
        *_results(report, report.held_out),
        _software(report),
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def _data(report: Report) -> list[str]:
    record, images = report.run.record, report.run.manifest
    options, classes = record.split_options, record.classes
    train, val, test = (int((images.splits == split).sum()) for split in (TRAIN, VAL, TEST))
    sentences = [
        f"The data were {count(len(images), 'image')} in {count(len(classes), 'class')} "
        f"({some(classes, MAX_CLASSES_NAMED)}), divided into {train:,} for training, {val:,} for validation and "
        f"{test:,} for testing."
    ]
    if left_out := sum(problem["count"] for problem in record.left_out):
        kinds = ", ".join(problem["kind"].replace("_", " ") for problem in record.left_out)
        sentences.append(f"Before that, {count(left_out, 'file')} had been excluded ({kinds}).")

    if assisted := int((~images.may_be_scored).sum()):
        sentences.append(
            f"Of the training images, {assisted:,} were labelled with a model's prediction in view, and never scored."
        )

    reasons = []
    # A run of format 1 has no audit in its record, and searched for nothing but copies.
    if options.finds_relatives and record.audit:
        reasons.append("showed the same source (as judged from their pixels)")
    if options.group_by:
        reasons.append("shared a group in their file names")
    if options.group_column in images.columns:
        reasons.append(f"shared their {options.group_column}")
    groups = len(np.unique(images.groups))
    if groups < len(images):
        alike = " or that ".join(reasons) or "were copies or shared a group"
        sentences.append(
            f"Images that {alike} were grouped, which gave {count(groups, 'group')}, each within one part of the data."
        )
    return sentences


def _model(recipe: Recipe) -> list[str]:
    size = f"{recipe.shape.width}×{recipe.shape.height} pixels"
    if not recipe.is_pretrained:
        network = f"A convolutional network of {recipe.parameters:,} parameters was trained from scratch"
    else:
        network = f"A pretrained backbone ({recipe.architecture.replace('+', ' joined with ')}) "
        # Format 1 fitted a logistic head, which had this penalty.
        head = "logistic" if recipe.l2 else "ridge"
        if recipe.tune == "head":
            network += f"was kept frozen. A linear classifier was fitted to its features by {head} regression, and then"
            network += " trained"
        else:
            part = "all its layers were" if recipe.tune == "all" else "its last layers were"
            network += f"was given a linear classifier, and {part} fine-tuned"
    optimiser = "Muon and Adam" if recipe.optimiser == "muon" else "Adam"
    schedule = "a constant learning rate" if recipe.schedule == "constant" else "a one-cycle learning rate with a peak"
    details = [f"batch size {recipe.batch_size}", f"{schedule} of {recipe.lr:g}"]
    optional = {
        "weight decay": recipe.weight_decay,
        "dropout": recipe.dropout,
        "label smoothing": recipe.label_smoothing,
    }
    details += [f"{name} {value:g}" for name, value in optional.items() if value]
    if recipe.layer_decay != 1:
        details.append(f"layer-wise decay {recipe.layer_decay:g}")
    if recipe.averages_weights:
        details.append("a moving average of the weights")
    sentences = [
        f"Images were resized to {size}.",
        f"{network} with {optimiser} for up to {count(recipe.epochs, 'epoch')} ({', '.join(details)}; seed "
        f"{recipe.seed}).",
    ]
    if recipe.augmentation:
        sentences.append(f"Training images were augmented ({recipe.augmentation}), and evaluated images were not.")
    if recipe.balance:
        sentences.append("Rare classes were given more weight.")
    return sentences


def _selection(report: Report, recipe: Recipe) -> list[str]:
    state, sentences = report.state, []
    if (trials := len(state.standings.trials)) > 1:
        sentences.append(f"This recipe was chosen among {trials} candidates, without the test images.")
    if folds := report.cross_validation:
        sentences.append(
            f"Performance was estimated by stratified {len(folds.fold_accuracies)}-fold cross-validation over the "
            f"{len(folds.manifest):,} training and validation images, with each group within one fold and the "
            f"predictions pooled. Every fold was trained for all {count(recipe.epochs, 'epoch')}."
        )
        if trials > 1:
            sentences.append("Each fold used the candidate that scored best on the images of the other folds.")
        sentences.append("The final model was then trained in the same way on all the folds.")
    elif state.best_epoch == 0 and not state.trained:
        learned = f", fitted to {count(state.learned_partway, 'training image')}," if state.learned_partway else ""
        sentences.append(f"The run was stopped before its first epoch, and the linear classifier{learned} was kept.")
    else:
        stopped = "" if state.trained else f"Training was stopped after {count(len(state.epochs), 'epoch')}. "
        sentences.append(f"{stopped}The weights of epoch {state.best_epoch} were kept, as the best on validation.")
    if report.runs_compared > 1:
        sentences.append(f"In all, {report.runs_compared:,} runs and trials were compared on the validation images.")
    if changed := report.run.record.relabelled.total:
        sentences.append(f"{count(changed, 'held-out label')} had been changed after a first run.")
    if left_out := report.run.record.relabelled.left_out:
        sentences.append(f"{count(left_out, 'held-out image')} had been removed on review.")
    return sentences


def _statistics(report: Report, held_out: Result) -> list[str]:
    sentences = []
    if held_out.is_calibrated:
        sentences.append(f"Probabilities were calibrated by temperature scaling on {report.held_out_name}.")
    intervals = "Intervals are 95 % Wilson intervals"
    if held_out.score.groups < held_out.score.n:
        intervals += ", at the effective sample size that allows for the groups"
    if held_out.auc:
        mean = "" if len(held_out.manifest.classes) == 2 else "the mean over the classes, each against the rest, and "
        intervals += f". AUC is {mean}given with a Wilson interval at the sample size that matches DeLong's variance"
    sentences.append(f"{intervals}.")
    # A target that was changed after the test must not pass for the one that was tested.
    tested = report.test.result.rates if report.test else None
    if point := tested.point if tested else held_out.operating_point:
        how = "by inspection"
        if point.target:
            how = f"as a one-sided 95 % distribution-free bound for {figure_words.aim(point.target)}"
            if report.cross_validation:
                how += " on the folds' models"
            if not point.target.is_shown:
                how += f", although the sample could assure only {percent(point.target.assured_rate)}"
        positives = figure_words.positives(point, held_out.manifest.classes)
        sentences.append(
            f"A threshold of {figure_words.threshold(point)} on the probability of {positives} was set on "
            f"{report.held_out_name}, {how}."
        )
    return sentences


def _results(report: Report, held_out: Result) -> list[str]:
    where = "In cross-validation" if report.cross_validation else "On validation, which chose the model"
    sentences = [*_figures(held_out, where), figure_words.folds(held_out)]
    look, caveats = report.test, report.held_out_caveats
    if not look:
        sentences.append("The test images have not been evaluated.")
    else:
        times = "for the first time" if look.number == 1 else f"{count(look.number - 1, 'time')} before"
        sentences.append(f"The final model was evaluated on {count(look.result.score.n, 'test image')}, used {times}.")
        if look.left_out:
            reasons = "; ".join(f"{number:,} {why}" for why, number in look.left_out.items())
            sentences.append(f"Others were left out ({reasons}).")
        sentences += _figures(look.result, "On the test")
        if held_out.operating_point and not look.result.rates:
            sentences.append("The threshold was set after the test, and has not been tested.")
        caveats = look.caveats
    if caveats:
        sentences += ["Limitations:", *(caveat.message for caveat in caveats)]
    return sentences


def _figures(result: Result, where: str) -> list[str]:
    score = result.score
    figures = [
        f"accuracy was {percent(score.accuracy)} ({span(score.interval)})",
        f"balanced accuracy {percent(score.balanced_accuracy)} ({span(score.balanced_interval)})",
    ]
    if result.auc:
        figures.append(f"AUC {figure_words.auc(result.auc)}")
    sentences = [f"{where}, {', '.join(figures[:-1])} and {figures[-1]}."]
    if rates := result.rates:
        specificity = rates.false_alarms.complement if rates.false_alarms else None
        sentences.append(
            f"At the threshold, sensitivity was {figure_words.rate(rates.recall)} and specificity "
            f"{figure_words.rate(specificity)}."
        )
    return sentences


def _software(report: Report) -> str:
    versions = report.state.hardware.versions if report.state.hardware else {}
    names = {"imgtui": "imgtui", "torch": "PyTorch", "timm": "timm", "python": "Python"}
    used = [f"{name} {versions[key]}" for key, name in names.items() if key in versions]
    return f"The software was {', '.join(used)}." if used else ""
