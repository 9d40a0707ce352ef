"""A picture as characters. Each is `▀`, with one pixel's colour in front and the colour of the pixel below behind."""

import numpy as np
from PIL import Image
from rich.color import Color
from rich.color_triplet import ColorTriplet
from rich.segment import Segment
from rich.style import Style

from imgtui.engine.api.datasets import Array

PIXELS_PER_ROW = 2
# The first 16 of the 256 colours vary between terminals.
FIXED_COLOURS = range(16, 256)


def half_blocks(pixels: Array, width: int, height: int, *, truecolor: bool) -> list[list[Segment]]:
    """Rows of characters that fit `width` × `height`. `pixels` is uint8, of shape (height, width, 1 or 3)."""
    image = _fitted(pixels, width, PIXELS_PER_ROW * height)
    colours = _true_colours(image) if truecolor else _palette_colours(image)
    rows = []
    for upper_row, lower_row in zip(colours[::2], colours[1::2], strict=True):
        pairs = zip(upper_row, lower_row, strict=True)
        rows.append([Segment("▀", Style.from_color(upper, lower)) for upper, lower in pairs])
    return rows


def _fitted(pixels: Array, max_width: int, max_height: int) -> Image.Image:
    is_grey = pixels.shape[2] == 1
    image = Image.fromarray(pixels[..., 0] if is_grey else pixels).convert("RGB")
    scale = min(max_width / image.width, max_height / image.height)
    width = max(1, round(image.width * scale))
    rows = max(1, round(image.height * scale / PIXELS_PER_ROW))
    # A tiny picture is clearer as sharp squares than as a blur.
    resampling = Image.Resampling.BICUBIC if scale < 2 else Image.Resampling.NEAREST
    return image.resize((width, rows * PIXELS_PER_ROW), resampling)


def _true_colours(image: Image.Image) -> list[list[Color]]:
    return [[Color.from_triplet(ColorTriplet(*pixel)) for pixel in row] for row in np.asarray(image).tolist()]


def _palette_colours(image: Image.Image) -> list[list[Color]]:
    """Rich's own way down to 256 colours turns a dark brown into red."""
    palette = Image.new("P", (1, 1))
    palette.putpalette([level for number in FIXED_COLOURS for level in Color.from_ansi(number).get_truecolor()])
    nearest = np.asarray(image.quantize(palette=palette, dither=Image.Dither.NONE)).tolist()
    return [[Color.from_ansi(FIXED_COLOURS.start + index) for index in row] for row in nearest]
