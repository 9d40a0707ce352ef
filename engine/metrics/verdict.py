"""Judging a result: each function finds the caveats of one kind. `split` is the word "validation" or "test"."""

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.differences import ImageSet, describe_differences
from imgtui.engine.dataset.manifest import RECORDED, TOO_ALIKE, Manifest
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.relatives import Relatives
from imgtui.engine.dataset.shortcuts import Shortcut
from imgtui.engine.metrics.caveats import Caveat, serious_first
from imgtui.engine.metrics.result import Result
from imgtui.engine.metrics.score import TOO_FEW_TO_JUDGE, Score
from imgtui.engine.text import count, percent, some, span

# A model that does about as well where a shortcut points the wrong way, within this much, has not learned it.
HARMLESS_DROP = 0.1
# A test is far below validation from this gap on, if that is also more than the error.
FAR_BELOW = 0.05
# The share of the test images that would have to change class to give validation's mix.
OTHER_MIX = 0.2
# Up to these shares, probable relatives (or frames of a recording) and images that could not be compared matter little.
MAX_PROBABLE, MAX_UNCHECKED = 0.05, 0.1
# The accuracy may be too high by about the share of the pictures that a review has kept out of the test.
MAX_PASSED_OVER = 0.02


def judge_test(
    test: Result, look_number: int, validation: Result | None, shortcuts: list[Shortcut], known: list[Caveat]
) -> list[Caveat]:
    """`known` has the caveats that were found before the images were scored."""
    caveats = [*known, *missing_classes(test.manifest), *one_recording(test.manifest, "test")]
    if look_number > 1:
        message = f"This is look {look_number} at these test images. Choices made since the first look may fit them."
        caveats.append(Caveat("reused", message))
    caveats += judge_score(test, shortcuts, "test")
    if validation:
        caveats += _other_class_mix(test.score, validation.score) + _far_below(test, validation)
    return serious_first(caveats)


def judge_score(result: Result, shortcuts: list[Shortcut], split: str) -> list[Caveat]:
    known_classes = [shortcut for shortcut in shortcuts if shortcut.class_name in result.manifest.classes]
    return [
        *(_shortcut(result, each, split) for each in known_classes),
        *_chance(result.score),
        *_too_few(result.score),
    ]


def missing_classes(test: Manifest) -> list[Caveat]:
    sizes = np.bincount(test.labels, minlength=len(test.classes))
    missing = [test.classes[label] for label in np.flatnonzero(sizes == 0)]
    if not missing:
        return []
    covered = f"{len(sizes) - len(missing):,} of {len(sizes):,} classes"
    return [Caveat("missing_classes", f"This test covers {covered}: it has no image of {some(missing)}.")]


def one_recording(images: Manifest, split: str) -> list[Caveat]:
    recorded = images.likeness == RECORDED
    names = [images.classes[label] for label in np.unique(images.labels[recorded])]
    if not names:
        return []
    message = (
        f"The {split} images of {some(names)} come from one recording or source for each class, so the figure holds "
        "for this recording only."
    )
    return [Caveat("one_recording", message, serious=bool(recorded.mean() > MAX_PROBABLE))]


def ungrouped(images: Manifest, options: SplitOptions, split: str, *, set_aside_by_user: bool = False) -> list[Caveat]:
    """For images of which nothing tells whether the model learned from their patient or object."""
    if column := options.group_by_column:
        unnamed = images.columns.get(column, [""] * len(images)).count("")
        message = (
            f'{unnamed:,} of the {len(images):,} {split} images have no "{column}", so the model may have learned '
            "from the same one."
        )
        is_serious = unnamed > MAX_PROBABLE * len(images) and not set_aside_by_user
        return [Caveat("ungrouped", message, serious=is_serious)] if unnamed else []
    alike = int((images.likeness == TOO_ALIKE).sum())
    if options.group_by or set_aside_by_user or alike <= MAX_PROBABLE * len(images):
        return []
    message = (
        f"{alike:,} of the {len(images):,} {split} images look too much alike to tell which show one object. The "
        "figure holds only if no object was shot twice."
    )
    return [Caveat("ungrouped", message, serious=False)]


def leaking(related: int, total: int, split: str) -> list[Caveat]:
    if not related:
        return []
    message = (
        f"{related:,} of the {total:,} {split} images are related to pictures that the model learned from, so the "
        "figure is likely too high."
    )
    return [Caveat("related", message)]


def with_relatives(relatives: Relatives, scored: Array, split: str) -> list[Caveat]:
    """`scored` is a mask over the held-out images."""
    sure, probable, total = (int(mask[scored].sum()) for mask in (relatives.sure, relatives.probable, scored))
    if sure or probable > MAX_PROBABLE * total:
        return leaking(sure + probable, total, split)
    if relatives.unchecked > MAX_UNCHECKED:
        message = (
            f"{percent(relatives.unchecked)} of the images are gone or have changed, so imgtui cannot check that the "
            f"{split} images are unrelated to what the model learned from."
        )
        return [Caveat("unchecked", message)]
    return []


def drawn_after_a_review(passed_over: float) -> list[Caveat]:
    if not passed_over:
        return []
    message = (
        f"This test was drawn after you had relabelled or removed {percent(passed_over)} of the pictures, and has none "
        f"of those. If they were the hard ones, the figure is about {100 * passed_over:.1f} points too high."
    )
    return [Caveat("reviewed", message, serious=passed_over > MAX_PASSED_OVER)]


def _shortcut(result: Result, shortcut: Shortcut, split: str) -> Caveat:
    images, predicted = result.manifest, result.predictions.predicted
    fact = shortcut.fact_in_words
    finding = f'{fact[0].upper()}{fact[1:]} alone tells "{shortcut.class_name}" from the rest in the training images.'
    if not images.facts["width"].all():  # Format 1 stored no facts.
        return Caveat("shortcut", f"{finding} The model may have learned that.")
    in_class = images.labels == images.classes.index(shortcut.class_name)
    misleads = shortcut.points_to_class(images.facts) != in_class
    if not misleads.any():
        return Caveat(
            "shortcut", f"{finding} It fits every {split} image too, so the model may have learned only that."
        )

    misled = Score(images.classes, images.labels[misleads], predicted[misleads], images.groups[misleads])
    elsewhere = (predicted == images.labels)[~misleads]
    holds_up = not len(elsewhere) or misled.accuracy >= elsewhere.mean() - HARMLESS_DROP
    message = (
        f"{finding} On the {count(misled.n, f'{split} image')} where it points the wrong way, accuracy is "
        f"{percent(misled.accuracy)} ({span(misled.interval)})."
    )
    return Caveat("shortcut", message, serious=misled.groups < TOO_FEW_TO_JUDGE or not holds_up)


def _chance(score: Score) -> list[Caveat]:
    if score.beats_chance:
        return []
    message = (
        "This is no better than chance, as far as these images can show. If the classes differ in small details, "
        "try a larger --size; else more images, or another --model."
    )
    return [Caveat("chance", message)]


def too_few_groups(groups: int, images: int) -> list[Caveat]:
    if groups >= TOO_FEW_TO_JUDGE:
        return []
    found = count(groups, "group") if groups < images else count(images, "image")
    return [Caveat("too_few", f"Too few to judge: only {found}, and a figure to quote needs {TOO_FEW_TO_JUDGE}.")]


def _too_few(score: Score) -> list[Caveat]:
    if caveats := too_few_groups(score.groups, score.n):
        return caveats
    if few := [each.name for each in score.per_class if each.too_few and each.n]:
        return [Caveat("too_few", f"Too few images to judge: {some(few)}.", serious=False)]
    return []


def _other_class_mix(test: Score, validation: Score) -> list[Caveat]:
    """A test with many images of an easy class overstates the accuracy."""
    tested = [(ours, usual.n) for ours, usual in zip(test.per_class, validation.per_class, strict=True) if ours.n]
    sizes = np.array([ours.n for ours, _ in tested])
    usual_mix = np.array([usual for _, usual in tested]) / max(1, sum(usual for _, usual in tested))
    at_usual_mix = float(usual_mix @ (np.array([ours.right for ours, _ in tested]) / sizes))
    if np.abs(sizes / test.n - usual_mix).sum() / 2 < OTHER_MIX or at_usual_mix >= test.interval[0]:
        return []
    message = (
        "The test has more images of the easy classes than the dataset has. At the dataset's mix of classes, accuracy "
        f"would be {percent(at_usual_mix)}."
    )
    return [Caveat("class_mix", message)]


def _far_below(test: Result, validation: Result) -> list[Caveat]:
    gap = validation.score.accuracy - test.score.accuracy
    if gap < FAR_BELOW or not validation.score.headline.differs_from(test.score.headline):
        return []
    differences = describe_differences(_image_set(validation.manifest), _image_set(test.manifest)) or [
        "imgtui finds no difference in their files, colours or mix of classes, so look at the mistakes for the cause."
    ]
    message = " ".join([f"The test is {100 * gap:.1f} points below validation.", *differences])
    return [Caveat("below_validation", message, serious=False)]


def _image_set(images: Manifest) -> ImageSet:
    return ImageSet(images.classes, images.labels, images.groups, images.facts, images.signatures["mean_colour"])
