"""Which folders are classes, and which are splits."""

import os
import shutil
import unicodedata

import pytest
from driving import paths_in, problems
from pictures import make_classes, save, scene

from imgtui import engine
from imgtui.engine import InputError
from imgtui.engine.dataset import labelling

PETS = {"cat": 10, "dog": 10}


def totals(dataset):
    """The numbers of training, validation and test images."""
    return [sum(counts.values()) for counts in dataset.counts.values()]


def make_splits(root, **folders):
    for name, classes in folders.items():
        make_classes(root / name, classes)
    return root


@pytest.mark.parametrize(
    "names",
    [
        ("train", "val", "test"),
        ("Training", "VALID", "Testing"),
        ("seg_train", "validation", "test_set"),
        ("train2017", "val2017", "Test_Alphabet"),
        ("images", "val", "testset"),
    ],
)
def test_the_users_own_split_is_kept(tmp_path, names):
    dataset = engine.inspect(make_splits(tmp_path / "d", **dict.fromkeys(names, PETS)))
    assert dataset.classes == ["cat", "dog"]
    for split, name in zip(("train", "val", "test"), names, strict=True):
        folders = [path.split("/")[0] for path in paths_in(dataset, split)]
        assert folders == [name] * 20


def test_a_split_that_the_user_does_not_bring_is_taken_from_train(tmp_path):
    without_val = make_splits(tmp_path / "a", train=PETS, test=PETS)
    assert totals(engine.inspect(without_val)) == [16, 4, 20]
    without_test = make_splits(tmp_path / "b", Train=PETS, val=PETS)
    assert totals(engine.inspect(without_test)) == [16, 20, 4]


def test_a_test_folder_beside_class_folders(tmp_path):
    root = make_classes(tmp_path / "d", PETS)
    make_classes(root / "test", PETS)
    dataset = engine.inspect(root)
    assert dataset.classes == ["cat", "dog"]
    assert totals(dataset) == [16, 4, 20]


def test_a_class_may_be_called_train(tmp_path):
    root = make_classes(tmp_path / "d", {"car": 5, "plane": 5, "train": 5})
    assert engine.inspect(root).classes == ["car", "plane", "train"]
    make_classes(root / "train", {"steam": 5, "diesel": 5})
    assert engine.inspect(root).classes == ["car", "plane", "train"]


def test_unlabelled_test_pictures_are_mentioned_and_the_test_is_taken_from_train(tmp_path):
    root = make_splits(tmp_path / "d", train=PETS)
    make_classes(root, {"test": 7})
    dataset = engine.inspect(root)
    assert totals(dataset) == [12, 4, 4]
    assert problems(dataset)["unlabelled"].left_out == 7


def test_wrapper_folders_are_passed_through(tmp_path):
    make_classes(tmp_path / "a/archive/images", PETS)
    assert engine.inspect(tmp_path / "a").classes == ["cat", "dog"]
    make_classes(tmp_path / "b/archive/train/train", PETS)
    make_classes(tmp_path / "b/archive/test/test", PETS)
    assert totals(engine.inspect(tmp_path / "b")) == [16, 4, 20]


def test_splits_inside_the_classes(tmp_path):
    for name in PETS:
        make_classes(tmp_path / "d" / name, {"train": 10, "test": 3})
    dataset = engine.inspect(tmp_path / "d")
    assert dataset.classes == ["cat", "dog"]
    assert totals(dataset) == [16, 4, 6]


def test_folders_beside_the_splits_are_named_and_not_used(tmp_path):
    make_splits(tmp_path / "d/set", train=PETS, train_augmented=PETS, test=PETS)
    save(scene(0), tmp_path / "d/docs/preview.png")
    dataset = engine.inspect(tmp_path / "d", test_fraction=0.5)
    assert totals(dataset) == [16, 4, 20]
    left_out = [problem.paths for problem in dataset.problems if problem.left_out]
    assert left_out == [["docs"], ["set/train_augmented"]]
    assert "--test-fraction has no effect" in problems(dataset)["folder_decides"].message


def test_classes_are_matched_by_name(tmp_path):
    root = make_splits(tmp_path / "d", train={"ant": 10, "bee": 10, "cow": 10}, test={"ant": 0, "cow": 3, "emu": 2})
    dataset = engine.inspect(root)
    assert dataset.counts["test"] == {"ant": 0, "bee": 0, "cow": 3}
    assert "emu" in problems(dataset)["unknown_class"].message
    assert "ant, bee" in problems(dataset)["missing_class"].message


def test_case_and_unicode_form_do_not_make_two_classes(tmp_path):
    decomposed = unicodedata.normalize("NFD", "école")
    root = make_splits(tmp_path / "d", train={"Dog": 10, "école": 10}, test={"dog": 2, decomposed: 3})
    assert engine.inspect(root).counts["test"] == {"Dog": 2, "école": 3}


def test_letters_that_lie_side_by_side_stay_apart(tmp_path):
    root = make_splits(tmp_path / "d", train={"A": 10, "a": 10}, test={"a": 3})
    assert engine.inspect(root).counts["test"] == {"A": 0, "a": 3}


def test_numbers_are_names(tmp_path):
    dataset = engine.inspect(make_classes(tmp_path / "d", {"1": 5, "2": 5, "10": 5}))
    assert dataset.classes == ["1", "10", "2"]
    for file in dataset.to_json(files=True)["files"]:
        assert file["path"].split("/")[0] == file["class"]


def test_litter_is_ignored(data):
    clean = engine.inspect(data).to_json(files=True)
    for litter in (".ipynb_checkpoints", "__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN"):
        save(scene(litter), data / litter / "x.png")
        save(scene(litter), data / "ant" / litter / "x.png")
    for name in ("._000.png", ".DS_Store", "Thumbs.db", "README", "notes.txt"):
        (data / name).write_bytes(b"litter")
        (data / "ant" / name).write_bytes(b"litter")
    os.mkfifo(data / "ant/pipe.png")
    assert engine.inspect(data).to_json(files=True) == clean


def test_subfolders_are_used_and_mentioned(data):
    save(scene(1), data / "ant/red/x.png")
    dataset = engine.inspect(data)
    assert len(dataset.manifest) == 91
    assert problems(dataset)["subfolders"].paths == ["ant/red"]


def test_links_are_followed_once_and_a_broken_one_is_named(data, tmp_path):
    make_classes(tmp_path / "elsewhere", {"emu": 10, "private": 5})
    (data / "emu").symlink_to(tmp_path / "elsewhere/emu")
    (data / "aardvark").symlink_to(data / "cow")
    (data / "ant/loop").symlink_to(data)
    (data / "ant/above").symlink_to(tmp_path)
    (data / "ant/outside.png").symlink_to(save(scene(1), tmp_path / "outside.png"))
    (data / "ant/broken.png").symlink_to(tmp_path / "nothing")
    dataset = engine.inspect(data)
    assert dataset.classes == ["ant", "bee", "cow", "emu"]
    assert len(dataset.manifest) == 101
    assert problems(dataset)["unreadable"].paths == ["ant/broken.png"]


@pytest.mark.parametrize(
    ("build", "says"),
    [
        (lambda root: None, "does not exist"),
        (lambda root: root.touch(), "is a file"),
        (lambda root: root.mkdir(), "finds no images"),
        (lambda root: make_classes(root.parent, {root.name: 4}), "4 images but no class folders"),
        (lambda root: make_classes(root, {"cat": 4}), "only one class, cat"),
        (lambda root: make_classes(root, {"cat": 1, "dog": 1}), "too few images"),
    ],
)
def test_unusable_data_gets_its_cause(tmp_path, build, says):
    build(tmp_path / "d")
    with pytest.raises(InputError, match=says):
        engine.inspect(tmp_path / "d")


def test_too_many_classes_are_refused_before_anything_is_decoded(data, home, monkeypatch):
    monkeypatch.setattr(labelling, "MAX_CLASSES", 2)
    with pytest.raises(InputError, match="accepts up to 2"):
        engine.inspect(data)
    assert not (home / "cache").exists()


def test_a_test_dir_is_the_test_set_and_is_remembered(data, tmp_path):
    held = make_classes(tmp_path / "held", {"cow": 4, "Ant": 2})
    assert engine.inspect(data, test_dir=held).counts["test"] == {"ant": 2, "bee": 0, "cow": 4}
    assert totals(engine.inspect(data)) == [72, 18, 6]
    shutil.rmtree(held)
    with pytest.raises(InputError, match="--no-test-dir"):
        engine.inspect(data)


def test_a_test_dir_inside_the_dataset_is_no_class(data):
    dataset = engine.inspect(data, test_dir=make_classes(data / "later", {"cow": 4}))
    assert dataset.classes == ["ant", "bee", "cow"]
    assert totals(dataset) == [72, 18, 4]
