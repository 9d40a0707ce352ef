"""Identical pictures and near-copies never lie in two splits."""

import shutil

import numpy as np
import pytest
from driving import paths_in, problems, splits_by_path, train, train_small
from pictures import draw_classes, make_classes, save, scene
from PIL import Image, ImageEnhance

from imgtui import engine

COPIES = {
    "half.jpg": lambda image, path: save(image.reduce(2), path),
    "poor.jpg": lambda image, path: save(image, path, quality=40),
    "web.webp": lambda image, path: save(image, path),
    "light.jpg": lambda image, path: save(ImageEnhance.Brightness(image).enhance(1.1), path),
    "dark.png": lambda image, path: save(ImageEnhance.Brightness(image).enhance(0.9), path),
}


@pytest.fixture
def photos(tmp_path):
    """80 photos, in the user's own train/ and test/."""
    for name in ("train", "test"):
        make_classes(tmp_path / "photos" / name, {"cat": 20, "dog": 20}, size=(256, 192), suffix="jpg")
    return tmp_path / "photos"


def test_copies_added_later_join_their_family(photos):
    root = photos / "train"
    before = splits_by_path(engine.inspect(root))
    expected = dict(before)
    for original in list(before)[::4]:
        for name, save_copy in COPIES.items():
            save_copy(Image.open(root / original), root / f"{original}.{name}")
            expected[f"{original}.{name}"] = before[original]
    dataset = engine.inspect(root)
    assert len(dataset.manifest) == 90
    assert splits_by_path(dataset) == expected
    assert len(problems(dataset)["near_copy"].paths) == 60
    assert "near_copy" not in problems(engine.inspect(root, copies="exact"))


def test_near_copies_of_noise_with_random_labels_score_at_chance(tmp_path):
    root = tmp_path / "d"
    random = np.random.default_rng(0)
    for picture in range(40):
        noise = random.integers(0, 256, (32, 32, 3))
        label = random.integers(2)
        for copy in range(10):
            pixels = noise + random.normal(0, 10, noise.shape)
            save(pixels.clip(0, 255).astype("u1"), root / f"{label}/{picture:02}_{copy}.png")
    pictures_and_splits = {
        (path.partition("_")[0], split) for path, split in splits_by_path(engine.inspect(root)).items()
    }
    assert len(pictures_and_splits) == 40
    score = engine.evaluate_test(train(root, model="cnn", epochs=3), confirm=True).result.score
    assert score.n == 80
    assert score.groups == 8
    assert not score.beats_chance


def test_in_the_users_own_split_the_lower_copy_is_left_out_and_the_sealed_one_is_not_shown(photos):
    shutil.copy(photos / "test/cat/000.jpg", photos / "train/cat/same.jpg")
    COPIES["half.jpg"](Image.open(photos / "test/cat/001.jpg"), photos / "train/cat/half.jpg")
    dataset = engine.inspect(photos)
    assert len(dataset.manifest) == 80
    assert len(paths_in(dataset, "test")) == 40
    # Whether two of these made-up photos look related depends on OpenCV's version.
    found = [problem for problem in dataset.problems if problem.kind != "related"]
    assert [problem.kind for problem in found] == ["leak", "leak"]
    for problem in found:
        assert problem.left_out == 1
        assert problem.examples == []


@pytest.mark.parametrize("copies", ["near", "exact"])
def test_identical_pixels_count_once_whatever_the_file(photos, copies):
    original = photos / "train/cat/000.jpg"
    shutil.copy(original, photos / "train/cat/same.jpg")
    save(Image.open(original), photos / "train/cat/lossless.png")
    (photos / "train/cat/tagged.jpg").write_bytes(original.read_bytes() + b"a comment")
    dataset = engine.inspect(photos, copies=copies)
    assert len(dataset.manifest) == 80
    assert problems(dataset)["duplicate"].left_out == 3


def test_identical_pixels_under_two_labels_are_left_out_and_both_named(photos):
    save(Image.open(photos / "train/cat/000.jpg"), photos / "train/dog/cat.png")
    dataset = engine.inspect(photos)
    assert len(dataset.manifest) == 79
    assert problems(dataset)["label_conflict"].examples == [["train/cat/000.jpg", "train/dog/cat.png"]]


def test_a_sealed_picture_under_a_second_label_is_not_shown(data):
    sealed = paths_in(engine.inspect(data), "test")[0]
    shutil.copy(data / sealed, data / "cow/twin.png")
    conflict = problems(engine.inspect(data))["label_conflict"]
    assert len(conflict.paths) == 2
    assert conflict.examples == []


def test_near_copies_under_two_labels_are_only_flagged(photos):
    COPIES["half.jpg"](Image.open(photos / "train/cat/000.jpg"), photos / "train/dog/cat.jpg")
    dataset = engine.inspect(photos)
    assert len(dataset.manifest) == 81
    assert len(problems(dataset)["near_conflict"].paths) == 2


@pytest.mark.parametrize("own_split", [False, True])
def test_a_fixed_camera_loses_nothing(tmp_path, own_split):
    root = tmp_path / "d"
    background = np.asarray(scene(0, (64, 64), channels=1)).astype(float)

    def paint(random, scratch=0):
        pixels = background + random.normal(0, 2, (64, 64))
        y, x = random.integers(5, 50, 2)
        pixels[y, x : x + 8] += scratch
        return pixels

    painters = {"fine": paint, "scratched": lambda random: paint(random, scratch=80)}
    draw_classes(root / "train", painters, 50)
    if own_split:
        draw_classes(root / "test", painters, 10, seed=1)
    dataset = engine.inspect(root)
    assert dataset.counts["test"] == {"fine": 10, "scratched": 10}
    assert len(dataset.manifest) == (120 if own_split else 100)
    assert list(problems(dataset)) == ["similar"]
    look = engine.evaluate_test(train_small(root), confirm=True)
    assert look.result.score.n == 20
    assert ("ungrouped" in [caveat.kind for caveat in look.caveats]) is not own_split


def test_a_second_shot_of_a_test_image_is_not_trained_on(photos):
    second_shot = Image.open(photos / "test/cat/000.jpg").crop((5, 4, 256, 192))
    save(second_shot, photos / "train/cat/again.jpg")
    assert "train/cat/again.jpg" not in engine.inspect(photos).manifest.paths
