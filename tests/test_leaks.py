import shutil

import numpy as np
import pytest
from driving import on_side, problems, sides, train
from pictures import draw_classes, make_classes, save, scene
from PIL import Image, ImageEnhance

from imgtui import engine
from imgtui.engine.data import prints, sketches

COPIES = {
    "half.jpg": lambda image, path: save(image.reduce(2), path),
    "poor.jpg": lambda image, path: save(image, path, quality=40),
    "web.webp": lambda image, path: save(image, path),
    "light.jpg": lambda image, path: save(ImageEnhance.Brightness(image).enhance(1.1), path),
    "dark.png": lambda image, path: save(ImageEnhance.Brightness(image).enhance(0.9), path),
}


@pytest.fixture
def photos(tmp_path):
    for name in ("train", "test"):
        make_classes(tmp_path / "photos" / name, {"cat": 20, "dog": 20}, size=(256, 192), suffix="jpg")
    return tmp_path / "photos"


def test_copies_added_later_join_their_family(photos):
    root = photos / "train"
    before = sides(engine.inspect(root))
    for path in list(before)[::4]:
        for name, copy in COPIES.items():
            copy(Image.open(root / path), root / f"{path}.{name}")
    dataset = engine.inspect(root)
    assert len(dataset.images) == 90
    assert all(split == before[path[:11]] for path, split in sides(dataset).items())
    assert len(problems(dataset)["near_copy"].paths) == 60
    assert "near_copy" not in problems(engine.inspect(root, copies="exact"))


def test_near_copies_of_noise_with_random_labels_score_at_chance(tmp_path):
    random = np.random.default_rng(0)
    for picture in range(40):
        noise, label = random.integers(0, 256, (32, 32, 3)), random.integers(2)
        for copy in range(10):
            save(
                (noise + random.normal(0, 10, noise.shape)).clip(0, 255).astype("u1"),
                tmp_path / f"d/{label}/{picture:02}_{copy}.png",
            )
    assert len({(path[2:4], split) for path, split in sides(engine.inspect(tmp_path / "d")).items()}) == 40
    score = engine.evaluate_test(train(tmp_path / "d", epochs=3), confirm=True).result.score
    assert (score.n, score.groups, score.beats_chance) == (80, 8, False)


def test_in_the_users_own_split_the_lower_copy_is_left_out_and_the_sealed_one_is_not_shown(photos):
    shutil.copy(photos / "test/cat/000.jpg", photos / "train/cat/same.jpg")
    COPIES["half.jpg"](Image.open(photos / "test/cat/001.jpg"), photos / "train/cat/half.jpg")
    dataset = engine.inspect(photos)
    assert (len(dataset.images), len(on_side(dataset, "test"))) == (80, 40)
    assert [(problem.kind, problem.left_out, problem.exhibits) for problem in dataset.problems] == [("leak", 1, [])] * 2


@pytest.mark.parametrize("copies", ["near", "exact"])
def test_identical_pixels_count_once_whatever_the_file(photos, copies):
    original = photos / "train/cat/000.jpg"
    shutil.copy(original, photos / "train/cat/same.jpg")
    save(Image.open(original), photos / "train/cat/lossless.png")
    (photos / "train/cat/tagged.jpg").write_bytes(original.read_bytes() + b"a comment")
    dataset = engine.inspect(photos, copies=copies)
    assert (len(dataset.images), problems(dataset)["duplicate"].left_out) == (80, 3)


def test_identical_pixels_under_two_labels_are_left_out_and_both_named(photos):
    save(Image.open(photos / "train/cat/000.jpg"), photos / "train/dog/cat.png")
    dataset = engine.inspect(photos)
    assert (len(dataset.images), problems(dataset)["label_conflict"].exhibits) == (
        79,
        [["train/cat/000.jpg", "train/dog/cat.png"]],
    )


def test_near_copies_under_two_labels_are_only_flagged(photos):
    COPIES["half.jpg"](Image.open(photos / "train/cat/000.jpg"), photos / "train/dog/cat.jpg")
    dataset = engine.inspect(photos)
    assert (len(dataset.images), len(problems(dataset)["near_conflict"].paths)) == (81, 2)


@pytest.mark.parametrize("own_split", [False, True])
def test_a_fixed_camera_loses_nothing(tmp_path, own_split):
    background = np.asarray(scene(0, (64, 64), 1)).astype(float)

    def paint(random, scratch=0):
        pixels, (y, x) = background + random.normal(0, 2, (64, 64)), random.integers(5, 50, 2)
        pixels[y, x : x + 8] += scratch
        return pixels

    painters = {"fine": paint, "scratched": lambda random: paint(random, 80)}
    draw_classes(tmp_path / "d/train", painters, 50)
    if own_split:
        draw_classes(tmp_path / "d/test", painters, 10, seed=1)
    dataset = engine.inspect(tmp_path / "d")
    assert dataset.counts["test"] == {"fine": 10, "scratched": 10}
    assert (len(dataset.images), list(problems(dataset))) == (100 + 20 * own_split, ["similar"])
    assert engine.evaluate_test(train(tmp_path / "d", epochs=1), confirm=True).result.score.n == 20


def test_a_second_shot_of_a_scene_is_no_copy(photos):
    save(Image.open(photos / "test/cat/000.jpg").crop((5, 4, 256, 192)), photos / "train/cat/again.jpg")
    assert engine.inspect(photos).problems == []


def test_group_by_keeps_each_patient_on_one_side(tmp_path):
    for patient in range(20):
        for scan in range(5):
            save(scene((patient, scan)), tmp_path / f"d/{patient % 2}/p{patient:03}_{scan}.png")
    dataset = engine.inspect(tmp_path / "d", group_by=r"^(p\d+)_")
    assert len({(path[2:6], split) for path, split in sides(dataset).items()}) == 20
    assert dataset.counts["test"] == {"0": 10, "1": 10}


def test_blank_pictures_are_flagged_and_kept(data):
    save(Image.new("RGB", (32, 32)), data / "ant/black.png")
    dataset = engine.inspect(data)
    assert (len(dataset.images), problems(dataset)["blank"].paths) == (91, ["ant/black.png"])


def test_the_search_finds_copies_among_more_pictures_than_it_can_compare():
    random, known = np.random.default_rng(0), np.zeros(4000, prints.PRINT)
    known["sketch"], known["reach"] = random.integers(10, 240, (4000, 256)), 0.2
    copies = known.copy()
    copies["sketch"] += random.integers(0, 8, (4000, 256), dtype="u1")
    both = np.concatenate([known, copies])
    for pairs in (sketches.near_pairs(sketches.vectors(both), both["reach"]) % 4000, prints.Known(known).near(copies)):
        assert (pairs[:, 0] == pairs[:, 1]).all()
        assert len(pairs) >= 3990


def test_a_sealed_picture_under_a_second_label_is_not_shown(data):
    shutil.copy(data / on_side(engine.inspect(data), "test")[0], data / "cow/twin.png")
    conflict = problems(engine.inspect(data))["label_conflict"]
    assert (len(conflict.paths), conflict.exhibits) == (2, [])


def test_group_by_is_taken_as_typed_and_one_that_groups_nothing_is_flagged(tmp_path):
    for number in range(60):
        save(scene(number), tmp_path / f"d/{number % 2}/p{number // 3} ({number}).png")
    assert len(set(engine.inspect(tmp_path / "d", group_by="^(.*) ").images.groups)) == 20
    assert "groups nothing" in problems(engine.inspect(tmp_path / "d", group_by="^(.*)"))["ungrouped"].message


def test_pictures_that_are_all_but_black_are_flagged(tmp_path):
    root = draw_classes(tmp_path / "d", dict.fromkeys("ab", lambda random: random.integers(1, 3, (16, 16, 3))), 20)
    assert "12 bits in 16" in problems(engine.inspect(root))["dark"].message
