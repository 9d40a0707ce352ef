"""A run's report as one self-contained page."""

import base64
import io
from collections.abc import Callable
from pathlib import Path

import jinja2
from markupsafe import Markup
from PIL import Image

from imgtui.engine.api.basics import ImgtuiError, printable
from imgtui.engine.api.datasets import SPLITS, Array, Shape, load_for_display
from imgtui.engine.api.explanations import Insight, insights, with_heat
from imgtui.engine.api.figures import figure_words, methods_paragraph
from imgtui.engine.api.runs import Answer, Epoch, Report, Result, Run, outside_the_dataset, words
from imgtui.tui import figure_phrases, graphs, phrases, trial_phrases
from imgtui.tui.files import writing
from imgtui.tui.page_summary import Summary
from imgtui.tui.svg import PENS, Drawing

TEMPLATE = Path(__file__).with_name("page.html")
MAX_PICTURES = 48
SIMILAR_PICTURES = 4
MAX_MATRIX_CLASSES = 25
THUMBNAIL_SIZE = 160
# JPEG would smear a picture as small as this.
MAX_PNG_SIZE = 64
CLASS_HEADINGS = ("class", "right", *figure_phrases.CLASS_HEADINGS[1:], "precision")


# As `engine.api.explanations.insights`, which the dashboard must call in another process.
Explain = Callable[[Run, list[Path], int], list[Insight | None]]


def write_page(report: Report, destination: Path, by: str | None = None, explain: Explain = insights) -> None:
    """A table's column is on the page only if it is asked for `by`, since it may name people."""
    destination = outside_the_dataset(report.run, destination)
    page = _render(report, report.way_to_slice(by), explain)
    with writing(destination, overwrite=True) as file:
        file.write(page)


def _render(report: Report, way: str | None, explain: Explain) -> str:
    run, state = report.run, report.state
    shape, summary = run.statistics.shape, Summary(report)
    counts = (run.manifest.counts(split).tolist() for split in range(len(SPLITS)))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, finalize=_printable_unless_markup
    )
    template = environment.from_string(TEMPLATE.read_text(encoding="utf-8"))
    return template.render(
        report=report,
        record=run.record,
        data=Path(run.record.data).name,
        summary=summary,
        explained=_explained(summary, explain),
        operating_point=figure_words.operating_point(report.held_out, report.test),
        way=way,
        learning_curve=run.learning_curve(),
        methods=methods_paragraph(report) if report.held_out and state.recipe and not state.live else "",
        counts=list(zip(run.record.classes, *counts, strict=True)),
        settings=_settings_without_paths(report),
        versions=(state.hardware.versions if state.hardware else {}) | {"data fingerprint": run.record.fingerprint},
        trial_rows=[trial_phrases.cells(trial)[1:] for trial in state.standings.trials],
        epoch_graphs=_epoch_graphs(state.epochs),
        class_headings=CLASS_HEADINGS,
        class_rows=lambda result, labels: [_class_row(result, label) for label in labels],
        slice_rows=lambda slices: list(map(figure_phrases.slice_row, slices)),
        curves=_curves,
        draw=Drawing,
        thumbnail=lambda root, picture, heat=None: _thumbnail(root / picture.path, picture.file_hash, shape, heat),
        words=words,
        figure_words=figure_words,
        phrases=phrases,
        figure_phrases=figure_phrases,
        trial_phrases=trial_phrases,
        graphs=graphs,
        max_pictures=MAX_PICTURES,
        max_matrix_classes=MAX_MATRIX_CLASSES,
        max_curves=len(PENS),
    )


def _explained(summary: Summary, explain: Explain) -> list[tuple[Answer, Insight]]:
    """The page is written without them if the model cannot be loaded, as while its run trains."""
    mistakes, report = summary.mistakes, summary.report
    # With folds, a held-out mistake is that of a fold's model, which is not kept.
    if not mistakes or not summary.result or summary.result is report.cross_validation or report.state.live:
        return []
    try:
        found = explain(report.run, [summary.result.root / each.path for each in mistakes], SIMILAR_PICTURES)
    except ImgtuiError:
        return []
    return [(mistake, insight) for mistake, insight in zip(mistakes, found, strict=True) if insight]


def _class_row(result: Result, label: int) -> tuple[str, ...]:
    score = result.score.per_class[label]
    name, *figures = figure_phrases.class_row(result, label)
    right = f"{score.right:,} of {score.n:,}"
    return name, f"{right} (too few to judge)" if score.too_few else right, *figures, words.precision(score)


def _curves(result: Result) -> list[graphs.Graph]:
    rankings = figure_phrases.hardest_classes(result, len(PENS))
    return [graphs.roc(rankings), graphs.precision_recall(rankings), graphs.reliability(result)]


def _epoch_graphs(epochs: list[Epoch]) -> list[graphs.Graph]:
    losses = [epoch.train_loss for epoch in epochs], [epoch.val_loss for epoch in epochs]
    accuracies = [100 * epoch.train_accuracy for epoch in epochs], [100 * epoch.val_accuracy for epoch in epochs]
    return [graphs.by_epoch("Loss", "loss", *losses), graphs.by_epoch("Accuracy", "accuracy %", *accuracies)]


def _printable_unless_markup(value: object) -> str:
    return value if isinstance(value, Markup) else printable(value)


def _settings_without_paths(report: Report) -> dict[str, str]:
    """Paths would tell a colleague more of the machine than the report needs."""
    settings = report.state.settings().items()
    return {name: phrases.setting_without_folders(name, value) for name, value in settings if value is not None}


def _thumbnail(path: Path, file_hash: int, typical: Shape, heat: Array | None) -> str | None:
    """A data URL. It is encoded again from bare pixels, so that no metadata travels with it."""
    pixels = load_for_display(path, THUMBNAIL_SIZE, THUMBNAIL_SIZE, typical, file_hash)
    if pixels is None:
        return None
    if heat is not None:
        pixels = with_heat(pixels, heat)
    image_format = "png" if max(pixels.shape) <= MAX_PNG_SIZE else "jpeg"
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, image_format)
    return f"data:image/{image_format};base64,{base64.b64encode(encoded.getvalue()).decode()}"
