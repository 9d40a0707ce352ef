"""What to tell the user about a split, with nothing sealed among the pictures that illustrate it."""

import numpy as np

from imgtui.engine.arrays import Array, connected_components
from imgtui.engine.dataset.manifest import TEST
from imgtui.engine.dataset.problems import Problem, problem_with_examples
from imgtui.engine.dataset.selection import Selection
from imgtui.engine.holdout.placement import Placement
from imgtui.engine.text import count

UNRELATED_PER_EXAMPLE = 8


def split_problems(selection: Selection, placement: Placement, group_by: str | None, sealed: Array) -> list[Problem]:
    """The selection's problems and those of its placement. `sealed` has the signatures that are sealed on record."""
    copies, size = selection.copies, len(selection.paths)
    problems = list(selection.problems)

    def report(kind: str, chosen: Array, words: str, sets: Array | None = None, *, left_out: bool = False) -> None:
        """The chosen images are shown with the others that have their number in `sets`."""
        number = int(chosen.sum())
        if not number:
            return
        if sets is None:
            rows = np.flatnonzero(chosen)
            sets = np.arange(number) // UNRELATED_PER_EXAMPLE
        else:
            rows = np.flatnonzero(np.isin(sets, sets[chosen]))
            sets = sets[rows]
        message = f"{count(number, 'image')} {words}"
        problems.append(
            problem_with_examples(kind, message, selection.paths, rows, sets, left_out=number if left_out else 0)
        )

    linked = connected_components(size, selection.related_pairs())
    relative = "near-copy or group-mate" if group_by else "near-copy"
    words = f"with a {relative} in a higher split (train < val < test): left out of the lower."
    report("leak", placement.leaks, words, linked, left_out=True)
    words = f"new, with a {relative} in each of two splits: left out."
    report("bridge", placement.bridges, words, linked, left_out=True)
    words = "sealed before you brought test images: kept unseen. `imgtui split DATA --redeal` returns them."
    report("sealed_before", placement.sealed_before, words, left_out=True)

    family = connected_components(size, copies.pairs)
    family_sizes = np.bincount(family[placement.in_use], minlength=size)
    words = "in families of near-copies: each family is kept on one side of the split."
    report("near_copy", placement.in_use & (family_sizes[family] > 1), words, family)
    in_conflict = np.isin(np.arange(size), copies.conflicts)
    words = "with a near-copy under another label: all kept. Check the labels."
    report("near_conflict", in_conflict, words, connected_components(size, copies.conflicts))
    words = (
        "so like much of their class (a fixed camera?) that near-copies cannot be told: all kept, and split one by "
        "one. If several show one object or video, use --group-by."
    )
    report("similar", copies.crowded, words)

    metadata = selection.metadata
    blank = (metadata["variance"].max(axis=1) < 1e-6) & (np.ptp(metadata["range"], axis=1) == 0)
    if blank.mean() < 1 / 3:  # More than that are the nature of the data.
        report("blank", blank, "of one flat colour: kept. Remove them if they are failed captures.")
    if group_by:
        unmatched = np.array([key is None for key in selection.group_keys])
        report("ungrouped", unmatched, "that --group-by does not match: each stands alone.")
        if len(set(selection.group_keys) - {None}) == size:
            message = "--group-by captures other text for each file, so it groups nothing. Check it."
            problems.append(Problem("ungrouped", message))
    _hide_sealed(problems, selection, placement, sealed)
    return problems


def _hide_sealed(problems: list[Problem], selection: Selection, placement: Placement, on_record: Array) -> None:
    if not any(problem.examples for problem in problems):
        return
    pixel_hashes, copies = selection.signatures["pixels"], selection.copies
    look_alike = connected_components(len(pixel_hashes), np.concatenate([copies.pairs, copies.conflicts]))
    in_test = (placement.splits == TEST) | (selection.folder_splits == TEST)
    like_a_test_image = np.isin(look_alike, look_alike[in_test])
    hidden = set(
        np.concatenate([pixel_hashes[like_a_test_image], selection.test_folder_hashes, on_record["pixels"]]).tolist()
    )
    hash_of = dict(zip(selection.paths, pixel_hashes.tolist(), strict=True)) | selection.example_hashes
    for problem in problems:
        shown = [[path for path in example if hash_of[path] not in hidden] for example in problem.examples]
        problem.examples = [example for example in shown if example]
