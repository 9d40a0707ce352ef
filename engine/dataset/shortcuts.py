"""The shortcut audit: can a fact of the files, such as their size, tell a class from the rest?"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.fact_rules import MEASURES, Column, Rule, one_of_each, whole_percent
from imgtui.engine.text import some

LEAST_ACCURACY = 0.75
# At most this share of the datasets that have no shortcut are told of one.
FALSE_ALARMS = 0.01
MOST_SHORTCUTS = 5
FOLDS = 5
# Two rules that agree on this share of the images have one cause.
SAME_CAUSE = 0.9
# A measure has to beat the plainer one before it by this much accuracy.
PRICE_OF_A_PLACE = 0.002

FACT_WORDS = {
    "size": "picture size",
    "proportions": "picture shape",
    "format": "file format",
    "quality": "JPEG quality",
    "colour": "gray or colour",
    "camera": "the camera",
    "date": "the date",
}
_MIX_SOURCES = "Add pictures so that every class comes from the same sources."
_REMEDIES = {
    "proportions": "Crop every class in the same way, or add pictures so that every class has the same shapes.",
    "colour": "Make all the pictures gray, or add pictures so that every class has both kinds.",
    "camera": "Add pictures so that every class comes from the same cameras.",
    "date": "Add pictures so that all the classes are photographed in the same sessions.",
}
# Facts that follow from one another.
_TWINS = ({"size", "proportions"}, {"format", "quality"})


@dataclass(frozen=True)
class Shortcut:
    # A key of FACT_WORDS.
    fact: str
    class_name: str
    # Balanced and cross-validated, with each family counted once.
    accuracy: float
    rule: Rule
    # The shares of the class's images, and of all the others, for which the rule holds.
    share_of_class: float
    share_of_rest: float
    # The classes that this fact tells about as well, and the facts that part the images in the same way.
    other_classes: tuple[str, ...] = ()
    other_facts: tuple[str, ...] = ()
    # The name of the rest, where that is one class.
    rest_name: str | None = None

    @property
    def fact_in_words(self) -> str:
        return FACT_WORDS[self.fact]

    def points_to_class(self, facts: Array) -> Array:
        """For each FACTS row, whether the shortcut would answer this class."""
        holds = self.rule.holds(facts)
        return holds if self.share_of_class > self.share_of_rest else ~holds

    def message(self) -> str:
        fact = self.fact_in_words
        rest = "the rest" if self.rest_name is None else f'"{self.rest_name}"'
        sentences = [
            f'{fact[0].upper()}{fact[1:]} alone tells "{self.class_name}" from the rest, '
            f"{whole_percent(self.accuracy)} of the time: {whole_percent(self.share_of_class)} of its images "
            f"{self.rule.in_words()}, against {whole_percent(self.share_of_rest)} of {rest}."
        ]
        if self.other_classes:
            names = some([f'"{name}"' for name in self.other_classes], 3)
            sentences.append(f"It also tells {names}.")
        if self.other_facts:
            sentences.append(f"The same images also differ in {' and '.join(FACT_WORDS[f] for f in self.other_facts)}.")
        return " ".join([*sentences, "A model may learn that instead.", _REMEDIES.get(self.fact, _MIX_SOURCES)])

    def to_json(self) -> dict[str, Any]:
        return {
            "fact": self.fact,
            "class": self.class_name,
            "accuracy": self.accuracy,
            "rule": {"measure": self.rule.measure, "values": list(self.rule.values)},
            "share_of_class": self.share_of_class,
            "share_of_rest": self.share_of_rest,
            "other_classes": list(self.other_classes),
            "other_facts": list(self.other_facts),
            "rest": self.rest_name,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Shortcut":
        return cls(
            fact=stored["fact"],
            class_name=stored["class"],
            accuracy=stored["accuracy"],
            rule=Rule(stored["rule"]["measure"], tuple(stored["rule"]["values"])),
            share_of_class=stored["share_of_class"],
            share_of_rest=stored["share_of_rest"],
            other_classes=tuple(stored["other_classes"]),
            other_facts=tuple(stored["other_facts"]),
            rest_name=stored["rest"],
        )


def find_shortcuts(facts: Array, labels: Array, groups: Array, classes: list[str]) -> list[Shortcut]:
    """The strongest first, each cause once. `facts` has FACTS rows, and `groups` numbers each image's family."""
    if _all_alike(facts):
        return []
    labels = labels.astype(np.int64)
    families = np.unique(groups, return_inverse=True)[1]
    sample = one_of_each(families * len(classes) + labels)
    sample_facts, sample_labels = facts[sample], labels[sample]
    folds = np.random.RandomState(0).permutation(families.max() + 1)[families[sample]] % FOLDS
    present = np.flatnonzero(np.bincount(labels))
    if len(present) < 2:
        return []
    least_evidence = np.log(len(MEASURES) * len(present) / FALSE_ALARMS)

    found = []
    for key, measure in MEASURES.items():
        column = Column(measure.read(sample_facts), measure.ordered)
        told = _classes_told(column, sample_labels, len(classes), least_evidence)
        if not told:
            continue
        label, *others = told
        in_sample, in_class = sample_labels == label, labels == label
        accuracy = _cross_validate(column, key, in_sample, folds)
        if accuracy < LEAST_ACCURACY:
            continue
        rule = column.fit(key, in_sample, ~in_sample)
        holds = rule.holds(facts)
        shares = float(holds[in_class].mean()), float(holds[~in_class].mean())
        shortcut = Shortcut(measure.fact, classes[label], accuracy, rule, *shares)
        if len(present) == 2:
            found.append(replace(shortcut, rest_name=classes[present[present != label][0]]))
        else:
            found.append(replace(shortcut, other_classes=tuple(classes[other] for other in others)))
    return _each_cause_once(found, sample_facts, sample_labels, classes)


def _all_alike(facts: Array) -> bool:
    # Bytes compare many times faster than records do.
    raw = np.ascontiguousarray(facts).view(np.uint8)
    return np.array_equal(raw[facts.itemsize :], raw[: -facts.itemsize])


def _classes_told(column: Column, labels: Array, class_count: int, least_evidence: float) -> list[int]:
    """The class that the measure tells best, beyond chance, and then those within 5 points of it."""
    if len(column.values) < 2:
        return []
    table = column.tabulate(labels, class_count)
    gap, evidence = column.contrast(table, table.sum(axis=0) - table)
    accuracy = np.where(evidence >= least_evidence, (1 + np.abs(gap)) / 2, 0)
    told = np.flatnonzero(accuracy >= max(LEAST_ACCURACY, accuracy.max() - 0.05))
    # Of two sides of one rule, name the class that has the trait, or else the smaller class.
    return [
        int(label) for label in told[np.lexsort((table[told].sum(axis=1), gap[told] < 0, -accuracy[told].round(3)))]
    ]


def _cross_validate(column: Column, measure: str, in_class: Array, folds: Array) -> float:
    predicted = np.zeros(len(in_class), bool)
    for fold in range(FOLDS):
        held_out = folds == fold
        ours, theirs = in_class & ~held_out, ~in_class & ~held_out
        holds = column.fit(measure, ours, theirs).holds_for(column.values)[column.codes]
        typical_of_class = (holds & ours).sum() * theirs.sum() > (holds & theirs).sum() * ours.sum()
        predicted[held_out] = holds[held_out] == typical_of_class
    return _balanced_share(predicted == in_class, in_class)


def _balanced_share(mask: Array, in_class: Array) -> float:
    return float(mask[in_class].mean() + mask[~in_class].mean()) / 2


def _each_cause_once(found: list[Shortcut], facts: Array, labels: Array, classes: list[str]) -> list[Shortcut]:
    def merit(shortcut: Shortcut) -> float:
        return shortcut.accuracy - PRICE_OF_A_PLACE * list(MEASURES).index(shortcut.rule.measure)

    best_of_fact: dict[str, Shortcut] = {}
    for shortcut in sorted(found, key=merit, reverse=True):
        best_of_fact.setdefault(shortcut.fact, shortcut)

    kept: list[Shortcut] = []
    for shortcut in best_of_fact.values():
        holds = shortcut.rule.holds(facts)
        for position, earlier in enumerate(kept):
            agreement = _balanced_share(holds == earlier.rule.holds(facts), labels == classes.index(earlier.class_name))
            same_images = max(agreement, 1 - agreement) >= SAME_CAUSE
            same_class = shortcut.class_name in (earlier.class_name, earlier.rest_name)
            named_facts = (earlier.fact, *earlier.other_facts)
            if (same_images or same_class) and any({shortcut.fact, fact} in _TWINS for fact in named_facts):
                break
            if same_images:
                kept[position] = replace(earlier, other_facts=(*earlier.other_facts, shortcut.fact))
                break
        else:
            kept.append(shortcut)
    return kept[:MOST_SHORTCUTS]
