"""Curves by epoch, drawn by plotext."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from textual.content import Content
from textual.widget import Widget

from imgtui.tui.widgets.text import ACCENT, BAD, GOOD, MUTED, WARNING, lines, text

# plotext writes a palette number, which stands for one of the theme's colours.
STYLES = (MUTED, ACCENT, WARNING, GOOD, BAD, "$text-accent")
# plotext computes in single precision, in which a diverged loss overflows.
HIGHEST = 1e12
_COLOURED = re.compile(r"\x1b\[38;5;(\d+)m([^\x1b]*)|\x1b\[[\d;]*m|([^\x1b]+)")


@dataclass(frozen=True)
class Curve:
    values: Sequence[float | None]
    style: str
    dotted: bool = False
    # A character, and the epoch at which to draw it.
    mark: tuple[str, int] | None = None


class Chart(Widget):
    def __init__(self, title: Content, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.border_title = title
        self._curves: list[Curve] = []
        self._epochs = 1

    def plot(self, curves: list[Curve], epochs: int) -> None:
        if (curves, epochs) != (self._curves, self._epochs):
            self._curves, self._epochs = curves, epochs
            self.refresh()

    def render(self) -> Content:
        # plotext aborts the process on NaN, and a diverged run logs one.
        series = [
            [
                (epoch, min(value, HIGHEST))
                for epoch, value in enumerate(curve.values, 1)
                if value is not None and math.isfinite(value)
            ]
            for curve in self._curves
        ]
        width, height = self.size
        if not any(series) or width < 12 or height < 3:
            return text(("No epoch has finished yet.", MUTED))
        import plotext

        plotext.terminal.limit(False, False)
        figure, last = plotext.figure, max(self._epochs, 2)
        figure.clear()
        figure.plot_size(width, height)
        figure.theme("colorless")
        figure.axes(False)
        for curve, points in zip(self._curves, series, strict=True):
            if not points:
                continue
            colour = plotext.pixel(foreground=STYLES.index(curve.style) + 1)
            xs, ys = zip(*points, strict=True)
            if curve.dotted or len(xs) > 2 * width:
                spots = np.linspace(xs[0], xs[-1], 2 + int((0.7 if curve.dotted else 2) * width * len(xs) / last))
                xs, ys = spots.tolist(), np.interp(spots, xs, ys).tolist()
            signal = figure.signal(list(xs), list(ys), marker=plotext.marker("braille", pixel=colour))
            figure.draw(signal if curve.dotted else signal.lines())
            if curve.mark and curve.mark[1] in (at := dict(points)):
                figure.draw(
                    figure.signal(
                        [curve.mark[1]], [at[curve.mark[1]]], marker=plotext.marker(curve.mark[0], pixel=colour)
                    )
                )
        values = [value for points in series for _, value in points]
        ticks = _ticks(min(values), max(values), max(2, min(height - 3, 6)))
        # A whole number of rows to each tick keeps the labels evenly spaced.
        rows = max(1, (height - 2) // (len(ticks) - 1))
        figure.ruler("y").lim(min(ticks[0], ticks[-1] - (ticks[1] - ticks[0]) * (height - 2) / rows), ticks[-1])
        figure.ruler("y").ticks(ticks, [f"{tick:.4g} " for tick in ticks])
        figure.ruler("x").lim(1, last)
        figure.ruler("x").ticks(
            sorted({1, last, *(round(tick) for tick in _ticks(0, last, width // 12) if 0.1 * last < tick < 0.9 * last)})
        )
        return lines(*(_themed(line) for line in figure.build().string().split("\n")[:height]))


def _ticks(low: float, high: float, about: int) -> list[float]:
    """Round numbers, from at or below `low` to at or above `high`."""
    rough = max(high - low, 0.02 * abs(high), 1e-6) / max(about, 1)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    last = max(1, math.ceil(high / step))
    return [step * number for number in range(min(math.floor(low / step), last - 1), last + 1)]


def _themed(line: str) -> Content:
    return text(
        *(
            (drawn, STYLES[int(colour) - 1]) if colour else (plain, MUTED)
            for colour, drawn, plain in _COLOURED.findall(line)
        )
    )
