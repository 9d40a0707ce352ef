"""Pictures with more than 8 bits a channel."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from driving import all_pixels
from pictures import save, scene
from PIL import ExifTags, Image, TiffImagePlugin

from imgtui import engine
from imgtui.engine.dataset.manifest import TRAIN
from imgtui.engine.images.decode import read

PHOTOMETRIC_TAG = 262
NO_DATA_TAG = 42113
WHITE_IS_ZERO = 0
RGB = 2
# Without extra samples, imagecodecs writes a page for each row.
BANDS = {"photometric": "minisblack", "planarconfig": "contig", "extrasample": "unspecified"}


def deep_png(path, values):
    """Pillow cannot write 16-bit colour."""

    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    height, width, channels = values.shape
    colour_type = {2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", width, height, 16, colour_type, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b""))
    return path


def deep_tiff(path, values, order="<", orientation=1, planes=False):
    height, width, _ = values.shape
    strips = 3 if planes else 1
    strip_bytes = 2 * values.size // strips
    tags = TiffImagePlugin.ImageFileDirectory_v2(prefix=b"II" if order == "<" else b"MM")
    tags[TiffImagePlugin.IMAGEWIDTH] = width
    tags[TiffImagePlugin.IMAGELENGTH] = height
    tags[TiffImagePlugin.BITSPERSAMPLE] = (16, 16, 16)
    tags[TiffImagePlugin.COMPRESSION] = 1
    tags[PHOTOMETRIC_TAG] = RGB
    tags[ExifTags.Base.Orientation] = orientation
    tags[TiffImagePlugin.SAMPLESPERPIXEL] = 3
    tags[TiffImagePlugin.ROWSPERSTRIP] = height
    tags[TiffImagePlugin.STRIPOFFSETS] = tuple(range(0, strips * strip_bytes, strip_bytes))
    tags[TiffImagePlugin.STRIPBYTECOUNTS] = (strip_bytes,) * strips
    tags[TiffImagePlugin.PLANAR_CONFIGURATION] = 2 if planes else 1
    stored = values.transpose(2, 0, 1) if planes else values
    with path.open("wb") as file:
        tags.save(file)
        file.write(stored.astype(f"{order}u2").tobytes())
    return path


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
    assert pixels[:10].max() < 50
    assert pixels[10:].min() > 205
    training_mean = pixels[dataset.manifest.splits == TRAIN].mean() / 255
    assert dataset.statistics.mean[0] == pytest.approx(training_mean, abs=0.005)


@pytest.mark.parametrize(
    ("stored", "tags", "meant"),
    [
        (np.float32([-9999, 700, 900]), {NO_DATA_TAG: "-9999"}, [700, 700, 900]),
        (np.float32([-3.4e38, np.nan, 700, 900]), {NO_DATA_TAG: "None"}, [700, 700, 700, 900]),
        (np.uint16([0, 65535]), {PHOTOMETRIC_TAG: WHITE_IS_ZERO}, [65535, 0]),
        (np.int32([-5, 7]), {}, [-5, 7]),
    ],
)
def test_deep_gray_is_read_as_its_tags_say(tmp_path, stored, tags, meant):
    path = save(stored[None], tmp_path / "x.tif", tiffinfo=tags)
    assert read(path).values.ravel().tolist() == meant
    assert read(Image.open(path)).values.ravel().tolist() == meant


def test_every_bit_of_deep_colour_is_read(tmp_path):
    values = np.random.default_rng(0).integers(0, 4096, (6, 9, 3))
    opaque = np.full((6, 9, 1), 65535)
    files = [
        deep_png(tmp_path / "rgb.png", values),
        deep_png(tmp_path / "rgba.png", np.dstack([values, opaque])),
        deep_tiff(tmp_path / "little.tif", values),
        deep_tiff(tmp_path / "big.tif", values, ">"),
        deep_tiff(tmp_path / "turned.tif", np.rot90(values), orientation=6),
    ]
    for file in files:
        assert np.array_equal(read(file).values, values), file.name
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
    red_channel = pixels[..., 0]
    assert red_channel[:10].max() < 50
    assert red_channel[10:].min() > 205
    training_mean = pixels[dataset.manifest.splits == TRAIN].mean(axis=(0, 1, 2)) / 255
    assert dataset.statistics.mean == pytest.approx(training_mean, abs=0.005)


def test_a_deep_photo_and_its_jpeg_are_copies(tmp_path):
    for number in range(30):
        photo = scene(number, (64, 48))
        deep_png(tmp_path / f"d/{number % 2}/{number}.png", np.asarray(photo, int) * 257)
        save(photo, tmp_path / f"d/{number % 2}/{number}.jpg", quality=90)
    assert len(set(engine.inspect(tmp_path / "d").manifest.groups)) == 30


def test_a_signed_8_bit_tiff_is_in_order(tmp_path):
    path = tmp_path / "x.tif"
    path.write_bytes(imagecodecs.tiff_encode(np.int8([[-128, -1], [0, 127]])))
    assert np.asarray(read(path).image).ravel().tolist() == [0, 127, 128, 255]
    with Image.open(path) as image:
        assert np.asarray(read(image).image).ravel().tolist() == [0, 127, 128, 255]


def test_twelve_bits_in_sixteen_are_all_read():
    values = np.random.default_rng(0).integers(0, 4096, (40, 50, 3), np.uint16)
    planes = np.moveaxis(values, 2, 0).copy()
    binary_ppm = b"P6\n# a comment\n50 40\n65535\n" + values.astype(">u2").tobytes()
    contents = [
        binary_ppm,
        b"P3 50 40 65535\n" + " ".join(map(str, values.ravel())).encode(),
        imagecodecs.jpeg2k_encode(values, codecformat="jp2", reversible=True),
        imagecodecs.jpeg2k_encode(values, codecformat="j2k", reversible=True),
        imagecodecs.tiff_encode(planes, photometric="rgb", planarconfig="separate", compression="lzw"),
        imagecodecs.tiff_encode(values, **BANDS),
    ]
    for content in contents:
        assert np.array_equal(read(content).values, values), content[:8]
    declared = imagecodecs.jpeg2k_encode(values, bitspersample=12, reversible=True)
    assert np.array_equal(read(declared).values, values * 16)
    with pytest.raises(ValueError, match="truncated"):
        read(binary_ppm[:-1])


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4"])
def test_of_many_bands_the_first_three_are_read(dtype):
    values = np.random.default_rng(0).integers(0, 256, (6, 9, 13)).astype(dtype)
    picture = read(imagecodecs.tiff_encode(values, **BANDS))
    assert np.array_equal(picture.image if dtype == "u1" else picture.values, values[..., :3])
