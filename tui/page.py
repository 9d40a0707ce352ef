"""A run's report as one self-contained page."""

import base64
import io
import math
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup
from PIL import Image

from imgtui.engine.data.decode import Shape
from imgtui.engine.data.images import SPLITS
from imgtui.engine.data.pixels import glance
from imgtui.engine.errors import InputError
from imgtui.engine.runs import words
from imgtui.engine.runs.destinations import outside_the_dataset
from imgtui.engine.runs.report import Report
from imgtui.engine.text import printable
from imgtui.tui import phrases

MOST_PICTURES, MOST_IN_A_MATRIX, THUMBNAIL = 48, 25, 160
CHART_WIDTH, CHART_HEIGHT = 400, 160


def write_page(report: Report, target: Path) -> None:
    run, target = report.run, outside_the_dataset(report.run, target)
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    shape = run.statistics.shape
    page = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8")).render(
        report=report,
        record=run.record,
        data=Path(run.record.data).name,
        counts=[run.manifest.counts(split).tolist() for split in range(len(SPLITS))],
        words=words,
        phrases=phrases,
        # Paths would tell a colleague more of the machine than the report needs.
        settings={
            name: Path(value).name if name in ("model", "test_dir") else value
            for name, value in report.state.settings().items()
            if value is not None
        },
        chart=_chart,
        thumbnail=lambda result, answer: _thumbnail(result.root / answer.path, answer.content, shape),
        most_pictures=MOST_PICTURES,
        most_in_a_matrix=MOST_IN_A_MATRIX,
    )
    try:
        target.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror}. Give a file in a folder that you can write to."
        ) from None


def _thumbnail(path: Path, key: int, typical: Shape) -> str | None:
    """Encoded again from bare pixels, so that no metadata travels with it."""
    if (pixels := glance(path, THUMBNAIL, THUMBNAIL, typical, key)) is None:
        return None
    encoded, kind = io.BytesIO(), "png" if max(pixels.shape) <= 64 else "jpeg"
    Image.fromarray(pixels).save(encoded, kind)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _chart(curves: Sequence[Sequence[float | None]]) -> tuple[list[str], float, float]:
    """The points of an SVG polyline for each curve, and the values at the bottom and the top."""
    values = [value for curve in curves for value in curve if value is not None and math.isfinite(value)]
    low, high = min(values, default=0), max(values, default=1)

    def point(index: int, value: float, length: int) -> str:
        return f"{CHART_WIDTH * index / max(length - 1, 1):.1f},{CHART_HEIGHT * (high - value) / (high - low or 1):.1f}"

    lines = [
        " ".join(point(index, value, len(curve)) for index, value in enumerate(curve) if value is not None)
        for curve in curves
    ]
    return lines, low, high
