"""threshold, and the parts of a report that are printed only when they are asked for."""

from rich.cells import set_cell_size

from imgtui.engine.api import figures
from imgtui.engine.api.basics import InputError, printable
from imgtui.engine.api.figures import LearningCurve, figure_words
from imgtui.engine.api.runs import Report, Result, find_run
from imgtui.engine.api.runs import report as report_of
from imgtui.tui import figure_phrases, graphs, plots
from imgtui.tui.cli.output import err, out, print_json
from imgtui.tui.cli.progress_bar import ProgressBar
from imgtui.tui.cli.summaries import MAX_CLASSES

MAX_CLASSES_DRAWN = 4
PLOT_WIDTH, PLOT_HEIGHT = 38, 11
MAX_SLICES = 40


def threshold(
    name: str,
    positive: list[str] | None,
    negative: list[str] | None,
    targets: dict[str, str | None],
    *,
    clear: bool,
    as_json: bool,
) -> None:
    """With nothing to set or clear, it shows the run's operating point."""
    run = find_run(name)
    sets_one = bool(positive or negative) or any(value is not None for value in targets.values())
    if clear and sets_one:
        raise InputError("--clear removes the threshold, so it goes without the other flags.")
    if clear:
        figures.set_operating_point(run, None)
    elif sets_one:
        current = None if positive or negative else run.operating_point()
        with ProgressBar() as progress:
            classes = current.positive if current else positive
            figures.threshold(run, positive=classes, negative=negative, progress=progress, **targets)

    report = report_of(run)
    held_out = report.held_out
    rates = held_out.rates if held_out else None
    if as_json:
        print_json(rates.to_json() if rates else None)
    elif not held_out or not rates:
        err.prose(
            f"Run {run.label} has no threshold. To set one: imgtui threshold {run.id} --positive CLASS --recall 95%"
        )
    else:
        is_tested = report.test and report.test.result.rates
        out.prose(*figure_words.operating_point(held_out, report.test))
        if not is_tested:
            out.prose(figure_words.accuracy_with_threshold(held_out))
        for caveat in report.test.caveats if report.test and is_tested else report.held_out_caveats:
            out.prose(caveat.message)
        if not report.test:
            err.prose("`predict` and `export` now apply it, and the test will measure it.")


def print_curves(report: Report) -> None:
    for name, result in _results(report):
        out.prose(f"{name}: {figure_words.mean_auc(result)}", style="bold")
        score = result.score
        labels = score.worst_first()[:MAX_CLASSES] if len(score.classes) > MAX_CLASSES else range(len(score.classes))
        out.table(figure_phrases.CLASS_HEADINGS, [figure_phrases.class_row(result, label) for label in labels], "<<<<")
        if len(labels) < len(score.classes):
            out.line(
                f"These are the worst {MAX_CLASSES} of {len(score.classes):,} classes; --json has them all.", "dim"
            )
        out.line()

    name, result = _results(report)[-1]
    if result.predictions.probabilities is None:
        return
    hardest = figure_phrases.hardest_classes(result, MAX_CLASSES_DRAWN)
    which = (
        f"the {len(hardest)} classes with the lowest AUC" if len(hardest) < len(result.score.classes) else "each class"
    )
    out.prose(f"{name}: the curves of {which} against the rest.", style="bold")
    for class_name, ranking in hardest.items():
        _print_graphs(graphs.roc({class_name: ranking}), graphs.precision_recall({class_name: ranking}), of=class_name)
    _print_graphs(graphs.reliability(result), of="all classes")


def print_slices(report: Report, way: str) -> None:
    for name, result in _results(report):
        slices = result.slices(way)
        out.prose(f"{name}: {figure_words.slices(slices, way)}", style="bold")
        # A marked slice is shown however far down it is.
        shown = slices[:MAX_SLICES] + [each for each in slices[MAX_SLICES:] if each.differs]
        out.table((way, *figure_phrases.SLICE_HEADINGS), map(figure_phrases.slice_row, shown), align="<>><")
        if len(shown) < len(slices):
            out.line(f"These are the worst of {len(slices):,} slices; --json has them all.", "dim")
        out.line()


def print_learning_curve(curve: LearningCurve) -> None:
    out.prose(figure_words.learning_curve(curve), style="bold")
    for row in plots.draw(graphs.learning(curve), 2 * PLOT_WIDTH, PLOT_HEIGHT):
        out.line("".join(piece for piece, _ in row).rstrip())
    rows = [
        (f"{size:,}", f"{100 * accuracy:.1f}") for size, accuracy in zip(curve.sizes, curve.accuracies, strict=True)
    ]
    out.table(("training images", "accuracy %"), rows, align=">>")


def _results(report: Report) -> list[tuple[str, Result]]:
    if not report.held_out:
        raise InputError(f"Run {report.run.label} has no result yet. Let it finish an epoch first.")
    results = [(report.held_out_name.capitalize(), report.held_out)]
    return [*results, ("Test", report.test.result)] if report.test else results


def _print_graphs(*side_by_side: graphs.Graph, of: str) -> None:
    columns = []
    for graph in side_by_side:
        rows = ["".join(piece for piece, _ in row) for row in plots.draw(graph, PLOT_WIDTH, PLOT_HEIGHT)]
        columns.append([printable(f"{graph.y_label}: {of}"), *rows])
    out.line()
    for cells in zip(*columns, strict=True):
        out.line("  ".join(set_cell_size(cell, PLOT_WIDTH) for cell in cells).rstrip())
