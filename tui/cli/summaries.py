"""A dataset and a run's report, in print."""

from imgtui.engine.data.dataset import Dataset
from imgtui.engine.data.images import SPLITS
from imgtui.engine.runs import words
from imgtui.engine.runs.history import changes_since_last_run
from imgtui.engine.runs.report import Report
from imgtui.engine.scoring.result import Result
from imgtui.engine.text import some
from imgtui.tui import phrases
from imgtui.tui.cli.output import Printer, out

MOST_CLASSES, MOST_IN_A_MATRIX, MOST_MISTAKES = 25, 12, 30


def print_dataset(dataset: Dataset) -> None:
    out.line(f"{dataset.root}: {phrases.dataset_summary(dataset)}", "bold")
    out.line(phrases.dataset_statistics(dataset))
    out.line()
    counts = dataset.counts
    rows = [(name, *(f"{counts[split][name]:,}" for split in SPLITS)) for name in dataset.classes]
    out.table(("class", *SPLITS), [*rows, ("(all)", *(f"{sum(counts[split].values()):,}" for split in SPLITS))], "<>>>")
    out.line()
    out.prose(*phrases.dataset_notes(dataset, changes_since_last_run(dataset)))
    print_problems(dataset, out)


def print_problems(dataset: Dataset, printer: Printer, most_paths: int = 10) -> None:
    for problem in dataset.problems:
        printer.prose(problem.message, indent="! ")
        if problem.paths and most_paths:
            printer.prose(some(problem.paths, most_paths), style="dim", indent="    ")


def print_report(report: Report, *, mistakes: bool = False) -> None:
    state, run = report.state, report.run
    out.prose(
        f"Run {run.label}.",
        phrases.how_it_ended(state),
        phrases.kept_epoch(state),
        style="bold",
    )
    if mistakes and state.plan:
        out.prose(phrases.plan_line(state))
        out.prose(*state.notes)
    for message in phrases.left_out_of_run(report):
        out.prose(message, indent="! ")
    if validation := report.validation:
        out.line()
        out.prose(f"Validation: {words.figure(validation.score, 'validation')}", style="bold")
        _print_result(validation, mistakes=mistakes)
        out.prose(*words.flattery(report))
    for earlier in report.looks[:-1]:
        out.line()
        out.prose(f"Earlier test, {words.when(earlier.time)}: {words.test_figure(earlier)}")
    out.line()
    if (look := report.test) and validation:
        out.prose(f"Test: {words.test_figure(look)}", style="bold")
        _print_result(look.result, mistakes=mistakes)
        out.prose(*words.left_out(look), words.gap(validation.score.headline, look))
    elif validation:
        out.prose(
            phrases.locked(report),
            f"Once you have settled on a run: imgtui test {run.id}" * bool(run.record.counts["test"]),
        )
    if not state.live and state.exit_status and not state.error and not look:
        out.line(f"To go on: imgtui resume {run.id} --headless")
    if mistakes:
        out.line(f"To repeat it: {run.command()}")


def _print_result(result: Result, *, mistakes: bool) -> None:
    score = result.score
    out.prose(words.balanced(score), words.mistakes(score), *words.cautions(score))
    many = len(score.classes) > MOST_CLASSES
    rows = phrases.class_rows(score, score.worst_first()[:MOST_CLASSES] if many else list(range(len(score.classes))))
    out.table(phrases.CLASS_HEADINGS, rows, "<>><><")
    if many:
        out.line(f"These are the worst {MOST_CLASSES} of {len(score.classes):,} classes; --json has them all.", "dim")
    out.prose(*words.confidence(result))
    if not mistakes:
        return
    out.line()
    if len(score.classes) <= MOST_IN_A_MATRIX:
        rows = [
            (name, *(f"{number:,}" if number else "·" for number in row))
            for name, row in zip(score.classes, score.confusion, strict=True)
        ]
        out.table(("true ↓ called →", *score.classes), rows, "<" + ">" * len(score.classes))
    else:
        rows = [
            (score.classes[truth], score.classes[called], f"{number:,}")
            for truth, called, number in score.confusions[:MOST_IN_A_MATRIX]
        ]
        out.table(("true", "called", "images"), rows, "<<>")
    if wrong := result.mistakes():
        out.line()
        rows = [
            (each.path, each.truth, each.prediction, words.percent(each.confidence)) for each in wrong[:MOST_MISTAKES]
        ]
        out.table(("mistake", "true", "called", "confidence"), rows, "<<<>")
        if len(wrong) > MOST_MISTAKES:
            out.line(f"These are the surest {MOST_MISTAKES} of {len(wrong):,}; --csv has them all.", "dim")
    out.line()
