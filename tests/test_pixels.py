import io
import struct
import zlib

import numpy as np
import pytest
from driving import carry_out, on_side, problems, quick, stage
from pictures import save, scene
from PIL import Image, PngImagePlugin, TiffImagePlugin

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


@pytest.mark.parametrize(
    ("stored", "tags", "meant"),
    [
        (np.float32([-9999, 700, 900]), {42113: "-9999"}, [700, 700, 900]),
        (np.float32([-3.4e38, np.nan, 700, 900]), {42113: "None"}, [700, 700, 700, 900]),
        (np.uint16([0, 65535]), {262: 0}, [65535, 0]),
        (np.int32([-5, 7]), {}, [-5, 7]),
    ],
)
def test_deep_gray_is_read_as_its_tags_say(tmp_path, stored, tags, meant):
    path = save(stored[None], tmp_path / "x.tif", tiffinfo=tags)
    assert read(path).values.ravel().tolist() == read(Image.open(path)).values.ravel().tolist() == meant


def test_a_sideways_tiff_is_the_same_by_its_path_as_by_its_bytes(tmp_path):
    upright = scene(0, (48, 32), 1)
    path = save(upright.transpose(Image.Transpose.ROTATE_90), tmp_path / "x.tif", tiffinfo={274: 6})
    assert read(path).image.tobytes() == read(path.read_bytes()).image.tobytes() == upright.tobytes()


def test_bad_or_long_metadata_spoils_no_picture(tmp_path):
    history = PngImagePlugin.PngInfo()
    history.add_itxt("XML:com.adobe.xmp", "x" * 3_000_000, zip=True)
    for options in ({"exif": b"Exif\0\0garbage!"}, {"pnginfo": history}):
        assert read(save(scene(0), tmp_path / "x.png", **options)).image.tobytes() == scene(0).tobytes()


def deep_png(path, values):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    height, width, channels = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b""))
    return path


def deep_tiff(path, values, order="<", orientation=1, planes=False):
    height, width, _ = values.shape
    strips = 3 if planes else 1
    size = 2 * values.size // strips
    tags = TiffImagePlugin.ImageFileDirectory_v2(prefix=b"II" if order == "<" else b"MM")
    tags.update({256: width, 257: height, 258: (16,) * 3, 259: 1, 262: 2, 274: orientation, 277: 3, 278: height})
    tags.update({273: tuple(range(0, strips * size, size)), 279: (size,) * strips, 284: 1 + planes})
    with path.open("wb") as file:
        tags.save(file)
        file.write((values.transpose(2, 0, 1) if planes else values).astype(f"{order}u2").tobytes())
    return path


def test_every_bit_of_deep_colour_is_read(tmp_path):
    values, opaque = np.random.default_rng(0).integers(0, 4096, (6, 9, 3)), np.full((6, 9, 1), 65535)
    files = [
        deep_png(tmp_path / "rgb.png", values),
        deep_png(tmp_path / "rgba.png", np.dstack([values, opaque])),
        deep_tiff(tmp_path / "little.tif", values),
        deep_tiff(tmp_path / "big.tif", values, ">"),
        deep_tiff(tmp_path / "turned.tif", np.rot90(values), orientation=6),
    ]
    assert [np.array_equal(read(file).values, values) for file in files] == [True] * 5
    gray = deep_png(tmp_path / "gray.png", np.dstack([values[..., 0], opaque]))
    assert np.array_equal(read(gray).values, values[..., :1])
    assert np.array_equal(read(deep_tiff(tmp_path / "planes.tif", values, planes=True)).values, values)


def test_colours_that_differ_in_the_low_byte_alone_stay_apart(tmp_path):
    random = np.random.default_rng(0)
    for name, colour in {"green": (290, 480, 290), "red": (480, 290, 290)}.items():
        for number in range(10):
            deep_png(tmp_path / f"d/{name}/{number}.png", colour + random.integers(-10, 10, (16, 16, 3)))
    dataset = engine.inspect(tmp_path / "d")
    pixels = all_pixels(dataset)
    assert pixels[:10, ..., 0].max() < 50 < 205 < pixels[10:, ..., 0].min()
    assert dataset.statistics.mean == pytest.approx(pixels[dataset.images.splits == 0].mean((0, 1, 2)) / 255, abs=0.005)


def test_a_deep_photo_and_its_jpeg_are_copies(tmp_path):
    for number in range(30):
        deep_png(tmp_path / f"d/{number % 2}/{number}.png", np.asarray(scene(number, (64, 48)), int) * 257)
        save(scene(number, (64, 48)), tmp_path / f"d/{number % 2}/{number}.jpg", quality=90)
    assert len(set(engine.inspect(tmp_path / "d").images.groups)) == 30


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
