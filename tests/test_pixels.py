import io
import struct
import zlib

import numpy as np
import pytest
from driving import carry_out, on_side, problems, quick, stage
from pictures import save, scene
from PIL import Image

from imgtui import engine
from imgtui.engine import storage
from imgtui.engine.data import rows
from imgtui.engine.data.decode import Shape, decode, read
from imgtui.engine.data.pixels import pixels_of

SHAPE = Shape(48, 32, 3)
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


def all_pixels(dataset):
    return pixels_of(dataset.root, dataset.images, dataset.statistics.shape)[np.arange(len(dataset.images))]


@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp", "png"])
@pytest.mark.parametrize("orientation", TURNS)
def test_pictures_come_out_upright(tmp_path, orientation, suffix):
    upright, exif = scene(0, (603, 401)), Image.Exif()
    exif[0x0112] = orientation
    path = save(upright.transpose(Image.Transpose[TURNS[orientation]]), tmp_path / f"x.{suffix}", exif=exif)
    assert distance(decode(path, SHAPE), decode(upright, SHAPE)) < 2
    assert read(path, 64).full_size == (603, 401)


@pytest.mark.parametrize(
    ("name", "kind", "mode"),
    [
        *[(f"x.{kind.lower()}", kind, "RGB") for kind in ("AVIF", "WEBP", "GIF", "MPO", "BMP", "PPM", "HEIF")],
        *[("x.JPG", "JPEG", "RGB"), ("x.jfif", "JPEG", "CMYK"), ("x.jpg", "PNG", "P"), ("download", "JPEG", "RGB")],
        ("x.jpg?w=640", "JPEG", "RGB"),
    ],
)
def test_formats_and_modes_are_read(data, name, kind, mode):
    picture = scene(0, (96, 64))
    path = save(picture.quantize() if mode == "P" else picture.convert(mode), data / "ant" / name, format=kind)
    assert f"ant/{name}" in engine.inspect(data).images.paths
    assert distance(decode(path, SHAPE), decode(picture, SHAPE)) < 5


def test_a_large_jpeg_is_decoded_at_a_reduced_scale(tmp_path):
    assert read(save(scene(0, (1600, 1200)), tmp_path / "x.jpg"), 100).image.size == (200, 150)


@pytest.mark.parametrize(
    ("suffix", "dtype", "dark", "light"),
    [
        ("png", "u2", 10_000, 50_000),
        ("tif", ">u2", 291, 694),
        ("pgm", "u2", 10_000, 50_000),
        ("tif", "f4", -0.002, 0.004),
    ],
)
def test_deep_pictures_keep_their_contrast_by_one_scale(tmp_path, suffix, dtype, dark, light):
    random = np.random.default_rng(0)
    for name, level in {"dark": dark, "light": light}.items():
        for number in range(10):
            values = level + (light - dark) * random.uniform(-0.1, 0.1, (16, 16))
            save(values.astype(dtype), tmp_path / f"d/{name}/{number}.{suffix}")
    dataset = engine.inspect(tmp_path / "d")
    pixels = all_pixels(dataset)
    assert pixels[:10].max() < 50 < 205 < pixels[10:].min()
    assert dataset.statistics.mean[0] == pytest.approx(pixels[dataset.images.splits == 0].mean() / 255, abs=0.005)


@pytest.mark.parametrize("ink", [(0, 0, 0), (255, 255, 255), (128, 128, 128), (255, 0, 0)])
@pytest.mark.parametrize("palette", [False, True])
def test_shapes_on_transparency_stay_visible(tmp_path, ink, palette):
    pixels = np.full((32, 48, 4), (*ink, 0), np.uint8)
    pixels[8:24, 8:24, 3] = 255
    image = Image.fromarray(pixels)
    decoded = decode(save(image.quantize() if palette else image, tmp_path / "x.png"), SHAPE)
    assert distance(decoded[16, 16], np.array(ink)) < 4
    assert distance(decoded[16, 16], decoded[0, 0]) > 100


def test_gray_and_colour_and_sizes_mix_into_one_shape(tmp_path):
    for number in range(20):
        save(
            scene(number, (40, 30), 1).convert("RGB" if number % 2 else "1"), tmp_path / f"d/{number % 2}/{number}.png"
        )
    assert engine.inspect(tmp_path / "d").statistics.shape == Shape(40, 30, 1)
    for number in range(6):
        save(scene(-number - 1, (70, 90)), tmp_path / f"d/0/colour{number}.png")
    assert all_pixels(engine.inspect(tmp_path / "d")).shape == (26, 30, 40, 3)


def test_unreadable_files_are_left_out_and_named(data):
    whole = io.BytesIO()
    scene(0, (300, 300)).save(whole, "JPEG")
    broken = {"empty.png": b"", "half.jpg": whole.getvalue()[: whole.tell() // 2], "page.jpg": b"<html>404</html>"}
    for name, content in broken.items():
        (data / "ant" / name).write_bytes(content)
    for _ in ("cold", "warm"):
        dataset = engine.inspect(data)
        assert sorted(path for problem in dataset.problems for path in problem.paths) == [
            f"ant/{name}" for name in broken
        ]
    assert sum(problem["count"] for problem in quick(data).run.record.left_out) == 3


@pytest.mark.parametrize("side", [16_000, 100_000])
def test_a_picture_past_the_limit_is_refused_by_its_header(data, side):
    png = bytearray((data / "ant/000.png").read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (data / "ant/huge.png").write_bytes(png)
    problem = problems(engine.inspect(data))["unreadable"]
    assert (problem.paths, "250 megapixels" in problem.message) == (["ant/huge.png"], True)


def test_a_file_that_changes_after_the_scan_is_named_and_never_replaced(data):
    run = stage(data, model="cnn", size=16)
    changed, deleted = on_side(engine.inspect(data), "train")[:2]
    save(scene(0), data / changed)
    (data / deleted).unlink()
    state = carry_out(run).state
    assert (state.status, changed in state.error, deleted in state.error) == ("failed", True, True)


@pytest.mark.parametrize(
    "damage", [lambda old: bytes(len(old)), lambda old: old[: len(old) // 2], lambda old: old[::-1]]
)
def test_a_damaged_cache_is_rebuilt(data, damage):
    before = all_pixels(engine.inspect(data))
    for pattern in ("*.data", "*.index", "*.zip"):
        for path in storage.cache().rglob(pattern):
            path.write_bytes(damage(path.read_bytes()))
        assert np.array_equal(all_pixels(engine.inspect(data)), before)


def test_without_room_for_a_cache_pictures_are_decoded_on_the_fly(data, monkeypatch):
    cached = quick(data, size=16)
    storage.clear_cache()
    monkeypatch.setattr(rows, "DISK_LEFT_FREE", 2**60)
    assert quick(data, size=16).run.weights_file.read_bytes() == cached.run.weights_file.read_bytes()
    assert not list(storage.cache().rglob("*16x16x3*.data"))


def test_nothing_is_written_into_the_dataset(data):
    def listing():
        return {path: path.stat().st_mtime_ns for path in [data, *data.rglob("*")]}

    before = listing()
    engine.evaluate_test(quick(data), confirm=True)
    assert listing() == before
