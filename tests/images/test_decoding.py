"""Ordinary pictures: formats, orientation, transparency and size."""

import numpy as np
import pytest
from driving import all_pixels
from pictures import save, scene
from PIL import Image, PngImagePlugin

from imgtui import engine
from imgtui.engine.images.decode import Shape, decode, read

SHAPE = Shape(48, 32, 3)
ORIENTATION_TAG = 0x0112
# For each EXIF orientation, how an upright picture is stored.
TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_90",
    7: "TRANSVERSE",
    8: "ROTATE_270",
}


def distance(first, second):
    return np.abs(first.astype(float) - second).mean()


@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp", "png"])
@pytest.mark.parametrize("orientation", TURNS)
def test_pictures_come_out_upright(tmp_path, orientation, suffix):
    upright = scene(0, (603, 401))
    turned = upright.transpose(Image.Transpose[TURNS[orientation]])
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    path = save(turned, tmp_path / f"x.{suffix}", exif=exif)
    assert distance(decode(path, SHAPE), decode(upright, SHAPE)) < 2
    assert read(path, 64).full_size == (603, 401)


def test_a_sideways_tiff_is_the_same_by_its_path_as_by_its_bytes(tmp_path):
    upright = scene(0, (48, 32), channels=1)
    path = save(upright.transpose(Image.Transpose.ROTATE_90), tmp_path / "x.tif", tiffinfo={ORIENTATION_TAG: 6})
    assert read(path).image.tobytes() == upright.tobytes()
    assert read(path.read_bytes()).image.tobytes() == upright.tobytes()


@pytest.mark.parametrize(
    ("name", "kind", "mode"),
    [
        ("x.avif", "AVIF", "RGB"),
        ("x.webp", "WEBP", "RGB"),
        ("x.gif", "GIF", "RGB"),
        ("x.mpo", "MPO", "RGB"),
        ("x.bmp", "BMP", "RGB"),
        ("x.ppm", "PPM", "RGB"),
        ("x.heif", "HEIF", "RGB"),
        ("x.JPG", "JPEG", "RGB"),
        ("x.jfif", "JPEG", "CMYK"),
        ("x.jpg", "PNG", "P"),
        ("download", "JPEG", "RGB"),
        ("x.jpg?w=640", "JPEG", "RGB"),
    ],
)
def test_formats_and_modes_are_read(data, name, kind, mode):
    picture = scene(0, (96, 64))
    stored = picture.quantize() if mode == "P" else picture.convert(mode)
    path = save(stored, data / "ant" / name, format=kind)
    assert f"ant/{name}" in engine.inspect(data).manifest.paths
    assert distance(decode(path, SHAPE), decode(picture, SHAPE)) < 5


def test_a_large_jpeg_is_decoded_at_a_reduced_scale(tmp_path):
    path = save(scene(0, (1600, 1200)), tmp_path / "x.jpg")
    assert read(path, 100).image.size == (200, 150)


def test_bad_or_long_metadata_spoils_no_picture(tmp_path):
    long_history = PngImagePlugin.PngInfo()
    long_history.add_itxt("XML:com.adobe.xmp", "x" * 3_000_000, zip=True)
    for options in ({"exif": b"Exif\0\0garbage!"}, {"pnginfo": long_history}):
        path = save(scene(0), tmp_path / "x.png", **options)
        assert read(path).image.tobytes() == scene(0).tobytes()


@pytest.mark.parametrize("ink", [(0, 0, 0), (255, 255, 255), (128, 128, 128), (255, 0, 0)])
@pytest.mark.parametrize("palette", [False, True])
def test_shapes_on_transparency_stay_visible(tmp_path, ink, palette):
    pixels = np.full((32, 48, 4), (*ink, 0), np.uint8)
    pixels[8:24, 8:24, 3] = 255
    image = Image.fromarray(pixels)
    if palette:
        image = image.quantize()
    decoded = decode(save(image, tmp_path / "x.png"), SHAPE)
    shape, background = decoded[16, 16], decoded[0, 0]
    assert distance(shape, np.array(ink)) < 4
    assert distance(shape, background) > 100


def test_gray_and_colour_and_sizes_mix_into_one_shape(tmp_path):
    root = tmp_path / "d"
    for number in range(20):
        mode = "RGB" if number % 2 else "1"
        save(scene(number, (40, 30), channels=1).convert(mode), root / f"{number % 2}/{number}.png")
    assert engine.inspect(root).statistics.shape == Shape(40, 30, 1)
    for number in range(6):
        save(scene(-number - 1, (70, 90)), root / f"0/colour{number}.png")
    assert all_pixels(engine.inspect(root)).shape == (26, 30, 40, 3)
