"""As a dataset changes, no old image moves to another split unless the user asks."""

import shutil

import pytest
from driving import command, command_json, paths_in, problems, splits_by_path, train_small
from pictures import make_classes, save, scene
from PIL import Image

from imgtui import engine
from imgtui.engine import InputError
from imgtui.engine.runs import control
from imgtui.engine.runs.history import Changes, changes_since_last_run


@pytest.fixture
def own_split(tmp_path):
    for name in ("train", "test"):
        make_classes(tmp_path / "d" / name, {"cat": 10, "dog": 10})
    return tmp_path / "d"


def test_renamed_edited_and_relabelled_files_keep_their_split(data):
    before = splits_by_path(engine.inspect(data))
    train_small(data)
    renamed, edited, relabelled, untouched, deleted = paths_in(engine.inspect(data), "test")[:5]
    (data / renamed).rename(data / "ant/renamed.png")
    save(scene(0), data / edited)
    (data / relabelled).rename(data / "cow/moved.png")
    (data / deleted).unlink()
    make_classes(data, {"ant": 5}, start=100)

    dataset = engine.inspect(data)
    after = splits_by_path(dataset)
    for path, split in before.items():
        if (data / path).exists():
            assert after[path] == split, path
    for path in ("ant/renamed.png", "cow/moved.png", untouched):
        assert after[path] == "test", path
    assert changes_since_last_run(dataset) == Changes(new=5, relabelled=1, gone=1)


@pytest.mark.parametrize("prefix", ["", "x"], ids=["same names", "renamed"])
def test_converting_every_file_keeps_the_split(data, prefix):
    def converted(path):
        return path.replace("/", f"/{prefix}").replace(".png", ".jpg")

    train_small(data)
    before = splits_by_path(engine.inspect(data))
    for path in before:
        Image.open(data / path).save(data / converted(path), quality=90)
        (data / path).unlink()
    make_classes(data, {"ant": 3}, start=100)
    after = splits_by_path(engine.inspect(data))
    for path, split in before.items():
        assert after[converted(path)] == split, path
    assert changes_since_last_run(engine.inspect(data)) == Changes(new=3, relabelled=0, gone=0)


def test_in_the_users_own_split_the_folder_decides(own_split):
    engine.inspect(own_split)
    (own_split / "test/cat/000.png").rename(own_split / "train/cat/was_test.png")
    (own_split / "train/cat/000.png").rename(own_split / "test/cat/was_train.png")
    after = splits_by_path(engine.inspect(own_split))
    assert after["train/cat/was_test.png"] != "test"
    assert after["test/cat/was_train.png"] == "test"


def test_a_moved_folder_inherits_its_split_and_a_different_one_does_not(data, tmp_path):
    engine.inspect(data)
    make_classes(data, {"ant": 9, "bee": 9}, start=100)
    before = engine.inspect(data)
    moved = engine.inspect(shutil.copytree(data, tmp_path / "moved"))
    assert splits_by_path(moved) == splits_by_path(before)
    assert moved.lineage == before.lineage
    shutil.rmtree(data / "cow")
    part = engine.inspect(data.rename(tmp_path / "part"))
    assert part.lineage != before.lineage


@pytest.mark.parametrize("held", ["data/later", "held"])
def test_a_moved_folder_keeps_its_test_dir(data, tmp_path, held):
    run = train_small(data, test_dir=make_classes(tmp_path / held, {"ant": 10, "bee": 10})).run
    moved = engine.inspect(data.rename(tmp_path / "moved"))
    assert moved.classes == ["ant", "bee", "cow"]
    assert moved.lineage == run.record.lineage
    assert engine.evaluate_test(run, confirm=True).result.score.n == 20


def test_fractions_are_free_until_a_run_exists_and_a_resplit_seals_no_used_image(data):
    engine.inspect(data)
    assert len(paths_in(engine.inspect(data, test_fraction=0.1), "test")) == 9
    dataset = engine.inspect(data)
    used = set(paths_in(dataset, "train") + paths_in(dataset, "val"))
    control.delete(train_small(data, seed=7).run)
    with pytest.raises(InputError, match="--redeal"):
        engine.inspect(data, test_fraction=0.5)
    make_classes(data, {"ant": 4}, start=100)
    resplit = command_json("split", data, "--redeal", "--test-fraction", "0.5")
    assert resplit["counts"]["test"] == {"ant": 7, "bee": 3, "cow": 3}
    assert used.isdisjoint(paths_in(engine.inspect(data), "test"))


def test_retiring_trains_on_evaluated_test_images_only(own_split):
    engine.evaluate_test(train_small(own_split), confirm=True)
    make_classes(own_split / "test", {"cat": 2}, start=100)
    assert "20 spent test images" in command("split", own_split, "--retire-test").stderr
    dataset = engine.inspect(own_split)
    assert len(paths_in(dataset, "train")) == 36
    assert paths_in(dataset, "test") == ["test/cat/100.png", "test/cat/101.png"]


def test_sealed_images_stay_unseen_when_the_user_brings_a_test_set(data, tmp_path):
    sealed = paths_in(engine.inspect(data), "test")
    train_small(data)
    dataset = engine.inspect(data, test_dir=make_classes(tmp_path / "held", {"ant": 3}))
    problem = problems(dataset)["sealed_before"]
    assert problem.paths == sealed
    assert problem.examples == []
    assert set(sealed).isdisjoint(dataset.manifest.paths)
