"""What the Data pane says of a dataset, fitted to the room that it has."""

from textual.content import Content

from imgtui.engine.api.basics import count
from imgtui.engine.api.datasets import Dataset
from imgtui.engine.api.runs import Changes
from imgtui.tui import phrases
from imgtui.tui.widgets.text import BAD, MUTED, WARNING, Part, height_of, lines, text


def lead(dataset: Dataset) -> Content:
    to_check = sum(problem.needs_a_look for problem in dataset.problems)
    if dataset.refusal:
        sentence: Part = ("This split cannot be trained on. Press S, then E, to make a new one.", f"bold {BAD}")
    elif to_check:
        sentence = (f"Ready to train, with {count(to_check, 'thing')} to check. Press Enter to go on.", "bold")
    else:
        sentence = ("Ready to train. Press Enter.", "bold")
    return lines(sentence, phrases.dataset_summary(dataset))


def notes(dataset: Dataset, changes: Changes | None, width: int, height: int) -> Content:
    """The most important first. A note is shown whole or not at all, and the first is always shown."""
    problems = [text((f"! {each.message}", WARNING)) for each in dataset.problems if each.needs_a_look]
    handled = [text(f"✓ {each.message}") for each in dataset.problems if not each.needs_a_look]
    remarks = [text(note) for note in phrases.dataset_notes(dataset, changes)]
    details = [text((phrases.dataset_statistics(dataset), MUTED))]
    if dataset.options.labels not in (None, "folders"):
        details.insert(0, text(("L chooses other labels.", MUTED)))

    everything = [*problems, *remarks, *handled, *details]
    if sum(height_of(note, width) + 1 for note in everything) <= height + 1:
        return Content("\n\n").join(everything)
    shown: list[Content] = []
    for note in everything:
        # One line is kept for saying that there is more.
        if not shown or height_of(lines(*shown, note), width) < height:
            shown.append(note)
    if unshown := sum(note not in shown for note in problems + handled):
        shown.append(text((f"p shows {count(unshown, 'more finding')}.", MUTED)))
    return lines(*shown)
