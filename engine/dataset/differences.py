"""What differs between the validation and the test images, for a test that scored far lower."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.fact_rules import MEASURES, Column, evidence, one_of_each, whole_percent

MOST_SENTENCES = 3
# At most this share of the pairs of sets that are alike are said to differ.
FALSE_ALARMS = 0.01
# Smaller differences explain little, however certain they are. Levels run from 0 to 255.
LEAST_GAP, LEAST_GAP_OF_A_CLASS, LEAST_LEVELS = 0.2, 0.1, 5
# A difference is stated for all the images if its gap there is this part of its gap in the class where it is widest.
WIDESPREAD = 0.7
# A measure has to beat the plainer one before it by this much of a gap.
PRICE_OF_A_PLACE = 0.005
# Facts that follow from another one share its sentence.
_CAUSES = {"proportions": "size", "quality": "format"}


@dataclass(frozen=True)
class ImageSet:
    classes: list[str]
    # Positions in `classes`.
    labels: Array
    # The number of each image's family.
    groups: Array
    # FACTS rows.
    facts: Array
    # uint8, (images, 3).
    mean_colour: Array


class _Tone(NamedTuple):
    cause: str
    # Of red, green and blue.
    weights: tuple[float, float, float]
    less: str
    more: str


_TONES = (
    _Tone("brightness", (0.299, 0.587, 0.114), "darker", "brighter"),
    _Tone("colour", (1, 0, -1), "bluer", "redder"),
    _Tone("colour", (-0.5, 1, -0.5), "less green", "greener"),
)


class _Difference(NamedTuple):
    gap: float
    cause: str
    sentence: str


class _Scope(NamedTuple):
    """Where a measure differs: in all the images, or in one class."""

    gap: float
    # A mask over the images of both sets.
    images: Array
    # ` of "cat"`, or nothing.
    words: str


def describe_differences(validation: ImageSet, test: ImageSet) -> list[str]:
    """Sentences on the differences that exceed chance, the most telling first."""
    if not len(validation.labels) or not len(test.labels):
        return []
    both = _Comparison(validation, test)
    differences = [*_in_facts(both), *_in_tones(both), *_in_class_mix(both)]
    sentences: dict[str, str] = {}
    for difference in sorted(differences, key=lambda difference: -difference.gap):
        sentences.setdefault(difference.cause, difference.sentence)
    return list(sentences.values())[:MOST_SENTENCES]


class _Comparison:
    """The images of both sets, in one table."""

    def __init__(self, validation: ImageSet, test: ImageSet) -> None:
        self.classes = validation.classes
        self.labels = np.concatenate([validation.labels, test.labels]).astype(np.int64)
        self.facts = np.concatenate([validation.facts, test.facts])
        self.mean_colour = np.concatenate([validation.mean_colour, test.mean_colour])
        self.in_test = np.arange(len(self.labels)) >= len(validation.labels)
        families = (
            2 * np.unique(np.concatenate([validation.groups, test.groups]), return_inverse=True)[1] + self.in_test
        )
        self.one_a_family = one_of_each(families)
        self.one_a_family_and_class = one_of_each(families * len(self.classes) + self.labels)
        questions = (len(MEASURES) + len(_TONES) + 1) * (len(self.classes) + 1)
        self.least_evidence = np.log(questions / FALSE_ALARMS)

    def where_it_differs(self, measured: Array, ordered: bool) -> _Scope | None:
        [overall] = self._gaps(measured, ordered, self.one_a_family, np.zeros_like(self.labels), 1)
        by_class = self._gaps(measured, ordered, self.one_a_family_and_class, self.labels, len(self.classes))
        label = int(by_class.argmax())
        if overall >= max(LEAST_GAP, WIDESPREAD * by_class[label]):
            return _Scope(overall, np.ones_like(self.in_test), "")
        if by_class[label] >= LEAST_GAP:
            return _Scope(by_class[label], self.labels == label, f' of "{self.classes[label]}"')
        return None

    def _gaps(self, measured: Array, ordered: bool, sample: Array, parts: Array, part_count: int) -> Array:
        """How far the best rule parts the two sets within each part, or 0 where that could be chance."""
        column = Column(measured[sample], ordered)
        table = column.tabulate(2 * parts[sample] + self.in_test[sample], 2 * part_count)
        gap, found = column.contrast(table[0::2], table[1::2])
        return np.where(found >= self.least_evidence, np.abs(gap), 0)


def _in_facts(both: _Comparison) -> Iterator[_Difference]:
    for place, (key, measure) in enumerate(MEASURES.items()):
        measured = measure.read(both.facts)
        scope = both.where_it_differs(measured, measure.ordered)
        if scope is None:
            continue
        in_validation, in_test = scope.images & ~both.in_test, scope.images & both.in_test
        rule = Column(measured, measure.ordered).fit(key, in_validation, in_test)
        holds = rule.holds_for(measured)
        validation_share, test_share = holds[in_validation].mean(), holds[in_test].mean()
        gap = min(scope.gap, abs(validation_share - test_share))
        if gap >= LEAST_GAP:
            sentence = (
                f"{whole_percent(validation_share).capitalize()} of the validation images{scope.words} "
                f"{rule.in_words()}, but {whole_percent(test_share)} of {'its' if scope.words else 'the'} test images."
            )
            yield _Difference(gap - PRICE_OF_A_PLACE * place, _CAUSES.get(measure.fact, measure.fact), sentence)


def _in_tones(both: _Comparison) -> Iterator[_Difference]:
    for place, tone in enumerate(_TONES, start=len(MEASURES)):
        levels = both.mean_colour @ np.array(tone.weights)
        # Above 0, which would mean unknown.
        scope = both.where_it_differs(np.rint(levels).astype(np.int64) + 256, ordered=True)
        if scope is None:
            continue
        shift = levels[scope.images & both.in_test].mean() - levels[scope.images & ~both.in_test].mean()
        if abs(shift) >= LEAST_LEVELS:
            sentence = (
                f"The test images{scope.words} are {tone.more if shift > 0 else tone.less} than "
                f"{'its' if scope.words else 'the'} validation images, by {abs(shift):.0f} levels of 255 on average."
            )
            yield _Difference(scope.gap - PRICE_OF_A_PLACE * place, tone.cause, sentence)


def _in_class_mix(both: _Comparison) -> Iterator[_Difference]:
    def count(images: Array) -> Array:
        cells = 2 * both.labels[images] + both.in_test[images]
        return np.bincount(cells, minlength=2 * len(both.classes)).reshape(-1, 2).T

    validation, test = count(both.one_a_family)
    certain = evidence(validation, validation.sum(), test, test.sum()) >= both.least_evidence
    images = count(np.arange(len(both.labels)))
    validation_share, test_share = images / images.sum(axis=1, keepdims=True)
    gaps = np.abs(validation_share - test_share) * certain
    label = gaps.round(6).argmax()
    if gaps[label] >= LEAST_GAP_OF_A_CLASS:
        sentence = (
            f'The mix of classes differs: "{both.classes[label]}" is {whole_percent(validation_share[label])} of the '
            f"validation images, but {whole_percent(test_share[label])} of the test images."
        )
        yield _Difference(gaps[label], "classes", sentence)
