"""Masks are found by name and by pixels, and nothing else is taken for one."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from imgtui.engine.dataset.masks import find_masks
from imgtui.engine.images import scan
from imgtui.engine.images.walk import Skipped, walk
from imgtui.engine.progress import no_progress

SIZE = (160, 128)


def photo(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (8, 10, 3), np.uint8)
    return Image.fromarray(coarse).resize(SIZE, Image.Resampling.BICUBIC)


def mask(inside=255, edge=None):
    image = Image.new("L", SIZE)
    ImageDraw.Draw(image).ellipse((30, 20, 120, 100), inside, edge, width=4)
    return image


def palette_mask():
    image = mask(1, 2)
    image.putpalette([0, 0, 0, 128, 0, 0, 224, 224, 192])
    return image


def drawing(seed, paper=255):
    image = Image.new("L", SIZE, paper)
    ImageDraw.Draw(image).line(np.random.default_rng(seed).integers(0, 128, 24).tolist(), 255 - paper, 2)
    return image


def masks_among(root, pictures):
    for path, image in pictures.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        image.save(root / path)
    return find_masks(root, list(walk(root, Skipped()).all_files()), no_progress)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "d"


@pytest.mark.parametrize(
    ("mask_path", "photo_path"),
    [
        ("a/x.png", "a/x.jpg"),
        ("a/x.png", "a/x.tif"),
        ("a/x_mask.png", "a/x.png"),
        ("a/x_mask.jpg", "a/x.jpg"),
        ("a/benign (1)_mask_1.png", "a/benign (1).png"),
        ("a/x-seg.png", "a/x.JPG"),
        ("a/X_Segmentation.png", "a/X.jpg"),
        ("a/x_gt.bmp", "a/x.jpg"),
        ("x_label.png", "x.jpg"),
        ("a/mask_x.png", "a/x.jpg"),
        ("annotations/trimaps/pug_1.png", "images/pug_1.jpg"),
        ("segmentations/001.gull/x.png", "images/001.gull/x.jpg"),
        ("train_masks/x_mask.gif", "train/x.jpg"),
        ("seg_data/masks/seg_1.jpg", "seg_data/images/seg_1.jpg"),
    ],
)
def test_a_mask_is_found_under_each_usual_name(root, mask_path, photo_path):
    assert masks_among(root, {mask_path: mask(), photo_path: photo(0)}) == {mask_path: photo_path}


@pytest.mark.parametrize(
    "image",
    [
        mask(1, 2),
        mask(0),
        palette_mask(),
        mask().convert("1"),
        mask().filter(ImageFilter.GaussianBlur(2)),
        Image.fromarray(np.asarray(mask(1)).astype(np.uint16) * 1000),
    ],
    ids=["index", "black", "palette", "one bit", "soft", "16 bits"],
)
def test_each_kind_of_mask_is_found(root, image):
    assert masks_among(root, {"x.png": image, "x.jpg": photo(0)}) == {"x.png": "x.jpg"}


def test_a_scan_on_black_is_a_photo_and_its_outline_a_mask(root):
    scan_on_black = Image.composite(photo(0), Image.new("RGB", SIZE), mask())
    assert masks_among(root, {"x.tif": scan_on_black, "x_mask.tif": mask()}) == {"x_mask.tif": "x.tif"}


def test_where_stems_repeat_a_mask_goes_with_the_photo_of_its_own_class(root):
    folders = ["train/good", "test/good", "test/crack", "test/hole"]
    pictures = {f"{thing}/{folder}/000.png": photo(0) for thing in ("cap", "nut") for folder in folders}
    expected = {
        f"{thing}/ground_truth/{defect}/000_mask.png": f"{thing}/test/{defect}/000.png"
        for thing in ("cap", "nut")
        for defect in ("crack", "hole")
    }
    assert masks_among(root, pictures | dict.fromkeys(expected, mask())) == expected


def test_drawings_are_no_masks(root):
    pictures = {}
    for n in range(8):
        pictures |= {f"labels/{n}.png": drawing(n), f"logos/{n}.jpg": drawing(n + 10)}
        pictures |= {f"converted/{n}.png": drawing(n), f"converted/{n}.jpg": drawing(n)}
        pictures |= {f"chalk/{n}.png": drawing(n, paper=0), f"chalk/{n}.jpg": drawing(n, paper=0)}
        pictures |= {f"named/{n}_mask.png": drawing(n), f"named/{n}.png": drawing(n + 10)}
    assert masks_among(root, pictures) == {}


def test_a_photo_beside_its_conversion_is_no_mask(root):
    assert masks_among(root, {"a/x.jpg": photo(0), "a/x.png": photo(0), "a/x.gif": photo(0)}) == {}


def test_a_class_named_mask_keeps_all_its_pictures(root):
    pictures = {f"{name}/{n}.png": photo(n + len(name)) for name in ("mask", "no_mask", "bare") for n in range(5)}
    assert masks_among(root, pictures | {"mask/0.png": mask()}) == {}


def test_clip_art_that_shares_only_a_number_with_a_photo_is_no_mask(root):
    assert masks_among(root, {"a/1.jpg": photo(0), "a/1.png": mask().resize((100, 100))}) == {}


def test_an_unreadable_file_is_neither_mask_nor_photo(root):
    root.mkdir()
    (root / "x.jpg").write_text("broken")
    (root / "y_mask.png").write_text("broken")
    assert masks_among(root, {"x_mask.png": mask(), "y.jpg": photo(0)}) == {}


def test_no_pixels_are_read_twice_or_without_a_candidate(root, monkeypatch):
    found = masks_among(root / "a", {"x.jpg": photo(0), "x.png": mask()})
    monkeypatch.setattr(scan, "read_metadata", None)
    assert masks_among(root / "a", {}) == found
    assert masks_among(root / "b", {"coat/1.png": mask(), "segway/1.jpg": photo(0)}) == {}
    assert find_masks(root, [], no_progress) == {}
