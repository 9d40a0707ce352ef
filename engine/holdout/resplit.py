"""Changing a stored split: which images lose their place, and what a new split cannot give."""

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum, auto
from typing import Any

import numpy as np

from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.manifest import TEST, UNSPLIT, Manifest
from imgtui.engine.dataset.problems import Problem
from imgtui.engine.errors import InputError
from imgtui.engine.holdout.claims import is_claimed
from imgtui.engine.holdout.stored_split import StoredSplit
from imgtui.engine.metrics.score import TOO_FEW_TO_JUDGE
from imgtui.engine.text import as_flag, count, flag

# A test set with less than this share of the images that were asked for is worth a word.
SMALL_TEST = 0.75
FEWEST_MISSING = 3
WAYS_OUT = (
    "Add new pictures, or split every picture anew with `imgtui split DATA --restart`. Earlier runs can then be tested "
    "only on what they did not learn from."
)


class Resplit(Enum):
    # --redeal: only images that no run has used may be sealed.
    UNUSED = auto()
    # --restart: any image may be sealed, unless a test has scored it.
    EVERYTHING = auto()


class UselessResplit(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"The split is unchanged. {cause} {WAYS_OUT}")
        self.cause = cause


def apply_options(
    stored: StoredSplit, given: Mapping[str, Any], found: Mapping[str, Any], resplit: Resplit | None
) -> None:
    """`given` has the options that the user set, and `found` those that reading the folder has settled."""
    options = stored.options.updated(given)
    # A table may have been given its patients since the split was made.
    options = replace(options, group_column=found.get("group_column", options.group_column))
    if resplit:
        stored.entries["split"] = UNSPLIT
        stored.seed += 1
    elif not options.places_like(stored.options):
        if not is_in_use(stored):
            stored.entries["split"] = UNSPLIT
        elif changed := stored.options.needing_a_resplit(given):
            raise InputError(_why_it_stays(stored, changed))
    stored.options = replace(options, **found)


def is_in_use(stored: StoredSplit) -> bool:
    return stored.runs > 0 or is_claimed(stored.root)


def _why_it_stays(stored: StoredSplit, changed: list[str]) -> str:
    flags = " and ".join(map(flag, changed))
    if not stored.runs:
        return (
            f"A run is about to train on this split, and another {flags} would move its images. `imgtui queue` shows "
            "it: stop it, or keep the split as it is."
        )
    old = stored.options.to_json()
    was = " and ".join(as_flag(name, "none" if old[name] is None else old[name]) for name in changed)
    return (
        f"Runs have used this split, which was made with {was}. To change it, run `imgtui split DATA --redeal` "
        f"with the new {flags}: no image that a run has used will be sealed."
    )


def refuse_useless_resplit(before: StoredSplit, after: Dataset) -> None:
    """For a new split that gives no more test images where more were asked for, or that loses most of them."""
    if "test" in after.own_splits or not before.runs:
        return
    had = int(((before.entries["split"] == TEST) & before.entries["present"]).sum())
    has, wanted = _test_size(after.manifest, after.options.test_fraction)
    did_not_grow = after.options.test_fraction > before.options.test_fraction and has <= had < wanted
    if did_not_grow or has < min(had, wanted) / 2:
        raise UselessResplit(f"A new split would have {_shortfall(has, wanted)}")


def small_test_problems(manifest: Manifest, stored: StoredSplit) -> list[Problem]:
    has, wanted = _test_size(manifest, stored.options.test_fraction)
    if stored.runs and has < SMALL_TEST * wanted and wanted - has >= FEWEST_MISSING:
        return [Problem("small_test", f"The split has {_shortfall(has, wanted)} {WAYS_OUT}")]
    if (groups := len(np.unique(manifest.groups[manifest.splits == TEST]))) < TOO_FEW_TO_JUDGE <= has:
        message = (
            f"The {has:,} test images are of only {count(groups, 'group')}, and a figure to quote needs "
            f"{TOO_FEW_TO_JUDGE}. Add pictures of other groups, or raise --test-fraction."
        )
        return [Problem("small_test", message)]
    return []


def _test_size(manifest: Manifest, fraction: float) -> tuple[int, int]:
    """What it has, and what was asked for."""
    return int(manifest.counts(TEST).sum()), round(fraction * len(manifest))


def _shortfall(has: int, wanted: int) -> str:
    return (
        f"{count(has, 'test image')}, and not the {wanted:,} that --test-fraction asks for: a picture cannot be sealed "
        "once a run has used it or its group, or has predicted it."
    )
