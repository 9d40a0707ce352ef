"""A file is decoded once for all that is made of it, and each of those is what a decode of its own would give."""

import shutil
from collections import Counter

import numpy as np
import pytest
from pictures import make_classes, save, scene
from PIL import ExifTags, Image, ImageFile

from imgtui import engine
from imgtui.engine import helper, storage
from imgtui.engine.api.datasets import open_for_training
from imgtui.engine.dataset.manifest import TRAIN
from imgtui.engine.images import metadata
from imgtui.engine.images.decode import Shape, decode, read, resize
from imgtui.engine.images.inputs import decode_inputs
from imgtui.engine.images.metadata import read_metadata
from imgtui.engine.images.related.describe import describe
from imgtui.engine.images.related.description import MIN_DECODED_SIDE
from imgtui.engine.progress import no_progress
from imgtui.engine.recipes.defaults import draft_recipe
from imgtui.engine.recipes.settings import Settings


@pytest.fixture
def decodes(monkeypatch):
    """How many files Pillow has decoded, by format."""
    counts, load = Counter(), ImageFile.ImageFile.load

    def counted_load(image):
        if image.tile:
            counts[image.format] += 1
        return load(image)

    monkeypatch.setattr(ImageFile.ImageFile, "load", counted_load)
    monkeypatch.setattr(helper, "usable_cores", lambda: 1)
    return counts


def training_pixels(root, **given):
    """As a run gets them, with the files and the shape."""
    settings = Settings.of(given)
    dataset = open_for_training(root, settings, no_progress)
    images = dataset.manifest
    shape = draft_recipe(settings, dataset.statistics, images.counts(TRAIN), gpu=given["device"] == "cuda").shape
    return images.pixels(root, shape)[np.arange(len(images))], images.files(root), shape


def cached_bytes(kind):
    return sum(file.stat().st_size for file in storage.cache().glob(f"rows/{kind}-*.data"))


def noisy(size, channels=3, seed=0):
    grain = np.random.default_rng(seed).integers(0, 50, (size[1], size[0], 3), dtype=np.uint8)
    return Image.fromarray(np.asarray(scene(seed, size)) + grain).convert("L" if channels == 1 else "RGB")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_12_megapixel_photo_is_decoded_once_for_a_run_and_once_for_a_prediction(tmp_path, decodes, device):
    for number in range(6):
        photo = scene(number, (500, 375)).resize((4000, 3000), Image.Resampling.NEAREST)
        save(photo, tmp_path / f"data/{'ab'[number % 2]}/{number}.jpg")
    pixels, files, shape = training_pixels(tmp_path / "data", device=device)
    assert decodes == {"JPEG": 6}
    assert np.array_equal(decode_inputs(files[:2], shape, describe=True).pixels, pixels[:2])
    assert decodes == {"JPEG": 8}
    assert np.array_equal(pixels[0], decode(files[0], shape))


@pytest.mark.parametrize("mode", ["colour", "gray", "gray stored as colour"])
def test_photos_of_other_formats_are_decoded_once_at_any_size(tmp_path, decodes, mode):
    for number in range(8):
        photo = noisy((150, 100), 3 if mode == "colour" else 1, number)
        save(photo if mode == "gray" else photo.convert("RGB"), tmp_path / f"data/{'ab'[number % 2]}/{number}.png")
    pixels, files, shape = training_pixels(tmp_path / "data", device="cpu")
    assert decodes == {"PNG": 8}
    assert shape.channels == (3 if mode == "colour" else 1)
    assert np.array_equal(pixels, [decode(file, shape) for file in files])


@pytest.mark.parametrize("side", [100, 127, 128, 255, 256, 257, 503, 504, 511, 512, 1017, 1024])
def test_sharing_a_jpegs_decode_changes_neither_signature_nor_description_nor_pixels(tmp_path, side):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    file = str(save(noisy((side + 31, side)), tmp_path / "x.jpg", exif=exif))
    for shape in (Shape(28, 28, 1), Shape(84, 42, 3), Shape(168, 168, 3), Shape(64, 64, 3, oversampling=2)):
        decoded = decode_inputs([file], shape, describe=True)
        assert decoded.signatures.tobytes() == read_metadata([file]).metadata["signature"].tobytes()
        assert decoded.descriptions.tobytes() == describe(read(file, MIN_DECODED_SIDE).image).tobytes()
        assert np.array_equal(decoded.pixels[0], decode(file, shape))


def test_a_model_stored_without_an_oversampling_gets_the_pixels_that_it_was_measured_on(tmp_path):
    root = make_classes(tmp_path / "data", {"a": 4, "b": 4}, size=(210, 210), suffix="jpg")
    todays, files, shape = training_pixels(root, device="cpu", model="scratch")
    stored = Shape.from_json({"width": 64, "height": 64, "channels": 3, "ranges": {}})
    pixels = engine.inspect(root).manifest.pixels(root, stored)[np.arange(8)]
    assert np.array_equal(pixels, [resize(read(file, 2 * 64), stored) for file in files])
    assert pixels.shape == todays.shape
    assert not np.array_equal(pixels, todays)
    assert [Shape.from_json(each.to_json()) for each in (stored, shape)] == [stored, shape]


def test_pixels_are_kept_only_for_a_run_only_once_and_only_if_there_is_room(tmp_path, monkeypatch):
    roots = [make_classes(tmp_path / name, {"a": 4, "b": 4}, size=(90, 90)) for name in "xyz"]
    settings = Settings.of({"device": "cpu"})
    engine.inspect(roots[0])
    assert cached_bytes("pixels") == 0
    for root in (roots[1], shutil.copytree(roots[1], tmp_path / "copy")):
        open_for_training(root, settings, no_progress)
        kept = cached_bytes("pixels")
        assert kept == training_pixels(roots[1], device="cpu")[0].nbytes
    monkeypatch.setattr("imgtui.engine.images.row_cache.DISK_LEFT_FREE", 2**60)
    open_for_training(roots[2], settings, no_progress)
    assert cached_bytes("pixels") == kept


@pytest.mark.parametrize("shape", [None, Shape(28, 28, 1), Shape(28, 28, 3)])
def test_tiny_pngs_are_read_without_pillow_and_just_as_with_it(tmp_path, monkeypatch, decodes, shape):
    sizes = [(28, 28), (28, 28), (1, 1), (1, 64), (64, 3), (16, 16), (16, 40), (64, 64)]
    pictures = [noisy(size, channels, seed) for seed, size in enumerate(sizes) for channels in (1, 3)]
    pictures.append(pictures[0].convert("RGB"))
    files = [save(picture, tmp_path / f"{number}.png") for number, picture in enumerate(pictures)]
    read_metadata([str(file) for file in files])
    assert not decodes

    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    files.append(save(pictures[0], tmp_path / "turned.png", exif=exif))
    files.append(save(pictures[0], tmp_path / "clear.png", transparency=pictures[0].getpixel((0, 0))))
    files.append(save(pictures[1].convert("P"), tmp_path / "palette.png"))
    whole = files[0].read_bytes()
    damaged = [whole[:length] for length in (20, 33, 100, -12)]
    damaged += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (19, 30, 36, 60, -18, -14, -2)]
    for number, content in enumerate(damaged):
        files.append(tmp_path / f"damaged{number}.png")
        files[-1].write_bytes(content)

    names = [str(file) for file in files]
    quick = read_metadata(names, shape=shape)
    monkeypatch.setattr(metadata, "tiny_png_shape", lambda _: None)
    usual = read_metadata(names, shape=shape)
    assert quick.errors == usual.errors
    assert quick.metadata.tobytes() == usual.metadata.tobytes()
    assert np.array_equal(quick.pixels, usual.pixels)


def test_the_stages_of_reading_a_folder_share_their_helpers(monkeypatch):
    started, real_helper = [], helper.Helper
    monkeypatch.setattr(helper, "Helper", lambda **options: started.append(1) or real_helper(**options))
    monkeypatch.setattr(helper, "usable_cores", lambda: 2)
    with helper.sharing_helpers():
        for function in (abs, str):
            assert list(helper.in_parallel(function, [(-1,)] * 9)) == [function(-1)] * 9
    assert len(started) == 2
