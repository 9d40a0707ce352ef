"""What to tell the user about a split, with nothing sealed among the pictures that illustrate it."""

import numpy as np

from imgtui.engine.arrays import Array, connected_components
from imgtui.engine.dataset.manifest import RECORDED, TEST, TOO_ALIKE, TRAIN, UNSPLIT
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.problems import Problem, problem_with_examples
from imgtui.engine.dataset.selection import KEEPING_A_BENCHMARK, Selection
from imgtui.engine.holdout.placement import Placement, with_a_relative_below
from imgtui.engine.text import count, some

UNRELATED_PER_EXAMPLE = 8


def split_problems(selection: Selection, placement: Placement, options: SplitOptions, sealed: Array) -> list[Problem]:
    """The selection's problems and those of its placement. `sealed` has the signatures that are sealed on record."""
    families, size, group_by = selection.families, len(selection.paths), options.group_by
    problems = list(selection.problems)

    def report(kind: str, chosen: Array, words: str, sets: Array | None = None, *, left_out: bool = False) -> None:
        """The chosen images are shown with the others of their number in `sets`. `words` has {} for their count."""
        number = int(chosen.sum())
        if not number:
            return
        if sets is None:
            rows = np.flatnonzero(chosen)
            sets = np.arange(number) // UNRELATED_PER_EXAMPLE
        else:
            rows = np.flatnonzero(np.isin(sets, sets[chosen]))
            rows = rows[np.argsort(-np.bincount(sets)[sets[rows]], kind="stable")]  # The largest set comes first.
            sets = sets[rows]
        message = words.replace("{}", count(number, "image"), 1)
        problems.append(
            problem_with_examples(kind, message, selection.paths, rows, sets, left_out=number if left_out else 0)
        )

    linked = connected_components(size, selection.sure_pairs())
    relative = "a related picture" + (" or one of the same group" if group_by or options.group_by_column else "")
    words = f"Left out {{}} with {relative} in validation or test, which would inflate the score."
    has_own_split = bool((selection.folder_splits > TRAIN).any()) and not options.keeps_own_split_whole
    report("leak", placement.leaks, f"{words} {KEEPING_A_BENCHMARK}" if has_own_split else words, linked, left_out=True)
    if options.keeps_own_split_whole:
        kept = with_a_relative_below(np.where(placement.in_use, placement.splits, UNSPLIT), selection.kept_pairs())
        words = "Kept {} in validation or test with a related picture on another side, as --copies keep asks."
        report("leak", kept, words, linked)
    words = f"Left out {{}} added since the split was made. Each has {relative} on two sides of it."
    report("bridge", placement.bridges, words, linked, left_out=True)
    words = "Left out {} from the previous test set. `imgtui split DATA --redeal` brings them back."
    report("sealed_before", placement.sealed_before, words, left_out=True)

    copy_of = connected_components(size, families.copies)
    copy_counts = np.bincount(copy_of[placement.in_use], minlength=size)
    words = "Found {} with near-copies. Each stays on the same side of the split as its copies."
    report("near_copy", placement.in_use & (copy_counts[copy_of] > 1), words, copy_of)
    related = _in_a_wider_family(selection, placement, copy_of)
    related_families = count(len(np.unique(placement.families[related])), "family")
    words = f"Found {{}} in {related_families}, such as shots of one object. Each stays on one side of the split."
    report("related", related, words, placement.families)
    in_conflict = np.isin(np.arange(size), families.conflicts)
    words = "Found {} with a near-copy that has another label. All are used, so check their labels."
    report("near_conflict", in_conflict, words, connected_components(size, families.conflicts))

    recorded = families.likeness == RECORDED
    names = some([selection.classes[label] for label in np.unique(selection.labels[recorded])])
    words = (
        f"{{}} of {names} come from one recording or source for each class, so a score holds only for those "
        "recordings. Record each class again, and give that as --test-dir."
    )
    report("one_recording", recorded, words)
    words = (
        "Cannot tell which of {} are related, since they look alike, as from a fixed camera. If several show one "
        "object or video, keep them together with --group-by."
    )
    report("similar", families.likeness == TOO_ALIKE, words)

    metadata = selection.metadata
    blank = (metadata["variance"].max(axis=1) < 1e-6) & (np.ptp(metadata["range"], axis=1) == 0)
    if blank.mean() < 1 / 3:  # More than that are the nature of the data.
        report("blank", blank, "Found {} of one flat colour. Remove any that is a failed capture.")
    if group_by:
        unmatched = np.array([key is None for key in selection.group_keys])
        report("ungrouped", unmatched, "--group-by does not match {}. Each is a group of its own.")
        if len(set(selection.group_keys) - {None}) == size:
            message = "--group-by captures other text for each file, so it groups nothing. Check it."
            problems.append(Problem("ungrouped", message))
    elif options.group_by_column:
        unnamed = np.array([key is None for key in selection.group_keys])
        report("ungrouped", unnamed, "No group is named for {}. Each is a group of its own, so fill those in.")
    _hide_sealed(problems, selection, placement, sealed)
    return problems


def _in_a_wider_family(selection: Selection, placement: Placement, copy_of: Array) -> Array:
    """Whether each image's family was found by more than near-copies, groups or the order of a recording."""
    families = selection.families
    pairs = np.concatenate([families.sure, families.better_together])
    first, second = pairs.T
    is_wider = (copy_of[first] != copy_of[second]) & (families.likeness[first] != RECORDED)
    is_wider &= placement.families[first] == placement.families[second]
    return np.isin(placement.families, placement.families[first[is_wider]])


def _hide_sealed(problems: list[Problem], selection: Selection, placement: Placement, on_record: Array) -> None:
    if not any(problem.examples for problem in problems):
        return
    pixel_hashes, families = selection.signatures["pixels"], selection.families
    look_alike = connected_components(len(pixel_hashes), np.concatenate([families.sure, families.conflicts]))
    in_test = (placement.splits == TEST) | (selection.folder_splits == TEST)
    like_a_test_image = np.isin(look_alike, look_alike[in_test])
    hidden = set(
        np.concatenate([pixel_hashes[like_a_test_image], selection.test_folder_hashes, on_record["pixels"]]).tolist()
    )
    wanted = {path for problem in problems for example in problem.examples for path in example}
    hash_of = {path: int(pixel_hashes[row]) for row, path in enumerate(selection.paths) if path in wanted}
    hash_of |= selection.example_hashes
    for problem in problems:
        if problem.kind == "masks":  # A mask shows its photo's outline, so it goes with that photo.
            problem.examples = [
                pair for pair in problem.examples if pair[0] in hash_of and hash_of[pair[0]] not in hidden
            ]
            continue
        shown = [[path for path in example if hash_of[path] not in hidden] for example in problem.examples]
        problem.examples = [example for example in shown if example]
