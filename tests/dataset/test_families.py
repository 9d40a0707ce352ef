"""Related pictures are found from their pixels, and stay on one side."""

import shutil

import numpy as np
import pytest
from driving import paths_in, problems, splits_by_path
from pictures import make_classes, save, scene, taken_at
from PIL import Image, ImageEnhance, ImageOps
from planted import augmented, crops_of, leaking_share, plant, textured, versions_of

from imgtui import engine
from imgtui.engine.arrays import connected_components
from imgtui.engine.cache_limit import clear_cache
from imgtui.engine.dataset.manifest import TEST, TRAIN
from imgtui.engine.dataset.scenes import is_full_of_reshots, scene_pairs
from imgtui.engine.images.related import links
from imgtui.engine.images.related.description import LENIENT


def exposures_of(image, random):
    """Each shot is lit differently, and the camera has moved a little."""
    corners = random.integers(0, 12, (6, 2)).tolist()
    shots = [image.crop((left, top, left + 116, top + 116)) for left, top in corners]
    return [ImageEnhance.Brightness(shot).enhance(0.5 + 0.2 * number) for number, shot in enumerate(shots)]


def poses_of(image):
    return [image, ImageOps.mirror(image), image.rotate(90), ImageOps.flip(image).rotate(270)]


RELATIVES = {
    "augmented": lambda seed, random: versions_of(textured(seed), 5, random),
    "exposures": lambda seed, random: exposures_of(textured(seed), random),
    "overlapping crops": lambda seed, random: crops_of(textured(seed, (256, 256))),
    "small, mirrored and turned": lambda seed, random: poses_of(scene(seed)),
}


def planted(root, kind, sources=30):
    random = np.random.default_rng(0)
    return plant(root, [("ab"[seed % 2], RELATIVES[kind](seed, random)) for seed in range(sources)])


def family_of(dataset):
    return {file["path"]: file["family"] for file in dataset.to_json(files=True)["files"]}


@pytest.mark.parametrize("kind", RELATIVES)
def test_each_source_is_one_family_on_one_side(tmp_path, kind):
    truth = planted(tmp_path / "data", kind)
    dataset = engine.inspect(tmp_path / "data")
    assert len(dataset.manifest) == len(truth)
    assert len({(truth[path], family) for path, family in family_of(dataset).items()}) == 30
    assert len(set(family_of(dataset).values())) == 30
    assert leaking_share(dataset.manifest, truth) == 0
    assert len(paths_in(dataset, "test")) == len(truth) // 5


def test_without_the_search_the_same_pictures_leak(tmp_path):
    truth = planted(tmp_path / "data", "augmented")
    assert leaking_share(engine.inspect(tmp_path / "data", copies="exact").manifest, truth) > 0.9


def test_families_are_shown_side_by_side_but_never_a_sealed_one(tmp_path):
    truth = planted(tmp_path / "data", "exposures")
    dataset = engine.inspect(tmp_path / "data")
    examples = problems(dataset)["related"].examples
    assert len(examples) == 24
    assert all(len({truth[path] for path in example}) == 1 and len(example) == 6 for example in examples)
    assert not {path for example in examples for path in example} & set(paths_in(dataset, "test"))


def test_a_new_relative_joins_its_family_and_only_it_is_searched_for(tmp_path, monkeypatch):
    root = tmp_path / "data"
    plant(root, [("ab"[seed % 2], [textured(seed)]) for seed in range(40)])
    sealed = paths_in(engine.inspect(root), "test")
    random = np.random.default_rng(1)
    for path in sealed:
        save(augmented(Image.open(root / path), random), root / f"{path}.new.jpg")

    searched = []
    search = links.Index.pairs_within
    monkeypatch.setattr(
        links.Index, "pairs_within", lambda self, rows: searched.append(len(rows)) or search(self, rows)
    )
    assert paths_in(engine.inspect(root), "test") == sorted(sealed + [f"{path}.new.jpg" for path in sealed])
    engine.inspect(root)
    assert searched == [len(sealed)]


def test_clearing_the_cache_changes_no_family(tmp_path):
    planted(tmp_path / "data", "augmented", 20)
    before = engine.inspect(tmp_path / "data").to_json(files=True)
    clear_cache()
    assert engine.inspect(tmp_path / "data").to_json(files=True) == before


def test_roboflow_versions_are_related_by_name_too(tmp_path):
    root = tmp_path / "data"
    for split in ("train", "valid", "test"):
        make_classes(root / split, {"a": 12, "b": 12})
    for split, mark in (("train", "0a1b"), ("test", "9f8e")):
        save(scene(mark), root / split / "a" / f"IMG_7_jpg.rf.{mark}.jpg")
    save(scene("another"), root / "train/b/IMG_7_jpg.rf.55cc.jpg")
    dataset = engine.inspect(root)
    assert problems(dataset)["leak"].left_out == 1
    assert "train/a/IMG_7_jpg.rf.0a1b.jpg" not in dataset.manifest.paths
    assert "train/b/IMG_7_jpg.rf.55cc.jpg" in dataset.manifest.paths


def test_in_the_users_own_split_a_relative_of_a_test_image_is_not_trained_on(tmp_path):
    root, random = tmp_path / "data", np.random.default_rng(0)
    plant(root / "train", [("ab"[seed % 2], [textured(seed)]) for seed in range(30)])
    plant(root / "test", [("ab"[seed % 2], [augmented(textured(seed), random)]) for seed in range(26, 40)])
    dataset = engine.inspect(root)
    leak = problems(dataset)["leak"]
    assert (leak.left_out, len(paths_in(dataset, "test"))) == (4, 14)
    assert "--copies keep" in leak.message

    shutil.copy(next((root / "test/a").iterdir()), root / "train/a/identical.jpg")
    kept = engine.inspect(root, copies="keep")
    assert len(kept.manifest) == 45
    assert "as --copies keep asks" in problems(kept)["leak"].message
    assert splits_by_path(engine.inspect(root)) == splits_by_path(kept)


def test_a_family_that_fills_the_users_validation_folder_is_no_recording(tmp_path):
    root, random = tmp_path / "data", np.random.default_rng(0)
    truth = plant(root / "train", [("ab"[seed % 2], versions_of(textured(seed), 4, random)) for seed in range(30)])
    plant(root / "val", [("a", versions_of(textured(50), 22, random)), ("b", map(textured, range(60, 70)))])
    dataset = engine.inspect(root)
    assert "one_recording" not in problems(dataset)
    families = family_of(dataset)
    assert len({families[f"train/{path}"] for path in truth}) == 30


def test_a_burst_from_a_webcam_is_split_in_runs_of_neighbouring_frames(tmp_path):
    random = np.random.default_rng(0)
    for seed, name in enumerate(("a", "b")):
        room = textured(seed, (260, 128))
        for frame in range(100):
            pixels = np.asarray(room.crop((frame, 0, frame + 128, 128))) + random.normal(0, 3, (128, 128, 3))
            save(pixels.clip(0, 255).astype(np.uint8), tmp_path / "data" / name / f"{frame + 1}.jpg")
    dataset = engine.inspect(tmp_path / "data")
    splits = splits_by_path(dataset)
    for name in ("a", "b"):
        in_order = [splits[f"{name}/{frame + 1}.jpg"] for frame in range(100)]
        assert in_order.count("test") == 20
        assert all(len(set(in_order[start : start + 10])) == 1 for start in range(0, 100, 10))
    assert len(problems(dataset)["one_recording"].paths) == 200


def test_things_before_a_fixed_camera_stay_stratified_and_none_is_left_out(tmp_path):
    random, frames = np.random.default_rng(0), []
    for number in range(100):
        frame = textured(0, (192, 144))
        frame.paste(scene(number, (40, 40)), tuple(random.integers(0, 100, 2)))
        frames.append(("ab"[number % 2], [frame]))
    plant(tmp_path / "data", frames)
    dataset = engine.inspect(tmp_path / "data")
    assert len(dataset.manifest) == 100
    assert dataset.manifest.counts(TEST).tolist() == [10, 10]
    assert dataset.manifest.counts(TRAIN).tolist() == [32, 32]
    assert "one_recording" not in problems(dataset)


def test_shots_that_one_camera_took_within_seconds_stay_together(tmp_path):
    for number in range(120):
        visit, shot = divmod(number, 4)
        exif = taken_at(2 * visit, 3 * shot)
        save(scene(number), tmp_path / "data" / "ab"[visit % 2] / f"{visit}_{shot}.jpg", exif=exif)
    families = family_of(engine.inspect(tmp_path / "data"))
    assert len({(path.split("_")[0], family) for path, family in families.items()}) == 30
    assert len(set(families.values())) == 30


def test_among_many_reshots_the_pictures_of_one_scene_stay_together_by_their_colours():
    """Each class has four scenes of six pictures, and only neighbouring pairs of them align, loosely."""
    scenes = np.arange(48) // 6
    palettes = np.zeros((48, 128), np.uint8)
    palettes[np.arange(48), scenes] = 255
    pairs, loose = np.arange(48).reshape(-1, 2), np.full(24, LENIENT)
    assert is_full_of_reshots(pairs, loose, 48)
    assert not is_full_of_reshots(pairs, np.ones(24), 48)
    families = connected_components(48, np.concatenate([pairs, scene_pairs(palettes, scenes // 4, pairs, loose)]))
    assert families.tolist() == (6 * scenes).tolist()
