import shutil

import numpy as np
import pytest
from driving import command, document, on_side, problems, quick, sides
from pictures import make_classes, save, scene
from PIL import Image

from imgtui import engine
from imgtui.engine import InputError
from imgtui.engine.data.copies import NO_PAIRS
from imgtui.engine.data.deal import UNDEALT
from imgtui.engine.data.images import TEST, TRAIN, VAL
from imgtui.engine.data.layout import POOL
from imgtui.engine.data.placement import place
from imgtui.engine.data.split import ENTRY, SplitOptions
from imgtui.engine.runs import control
from imgtui.engine.runs.history import Changes, changes_since_last_run


def placed(labels, pairs=NO_PAIRS, before=(), keys=None):
    entries = np.zeros(len(labels), ENTRY)
    entries["split"], entries["area"] = [*before, *[UNDEALT] * (len(labels) - len(before))], POOL
    return place(entries, labels, np.full(len(labels), POOL), pairs, keys or [None] * len(labels), SplitOptions(), 42)


def random_families(random, labels):
    pairs = random.integers(0, len(labels), (len(labels) // 2, 2))
    return pairs[(labels[pairs[:, 0]] == labels[pairs[:, 1]]) & (pairs[:, 0] != pairs[:, 1])]


@pytest.mark.parametrize("seed", range(30))
def test_the_split_is_complete_and_stratified_with_families_whole(seed):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.repeat(np.arange(4), random.integers(15, 80, 4)))
    pairs = random_families(random, labels)
    placement = placed(labels, pairs)
    assert placement.in_use.all()
    assert set(placement.splits) == {TRAIN, VAL, TEST}
    assert (placement.splits[pairs[:, 0]] == placement.splits[pairs[:, 1]]).all()
    for label in range(4):
        train, val, test = np.bincount(placement.splits[labels == label])
        assert (test, val) == (round(0.2 * (train + val + test)), round(0.2 * (train + val)))


@pytest.mark.parametrize("seed", range(30))
def test_adding_files_never_moves_an_image_to_another_split(seed):
    random = np.random.default_rng(seed)
    labels, splits = random.integers(0, 3, 200), []
    pairs = random_families(random, labels)
    for size in (40, 41, 90, 200):
        known = pairs[pairs.max(axis=1) < size]
        placement = placed(labels[:size], known, splits)
        assert all(old in (new, UNDEALT) for old, new in zip(splits, placement.splits, strict=False))
        used = known[placement.in_use[known].all(axis=1)]
        assert (placement.splits[used[:, 0]] == placement.splits[used[:, 1]]).all()
        splits = placement.splits


@pytest.mark.parametrize("seed", range(10))
def test_groups_that_span_classes_stay_whole_and_nearly_stratified(seed):
    random = np.random.default_rng(seed)
    groups, labels = random.integers(0, 40, 600), random.integers(0, 3, 600)
    splits = placed(labels, keys=[str(group) for group in groups]).splits
    assert all(len(set(splits[groups == group])) == 1 for group in set(groups))
    assert all(abs((splits[labels == label] == TEST).mean() - 0.2) < 0.02 for label in range(3))


def test_a_new_image_that_would_link_two_splits_is_left_out():
    placement = placed(np.zeros(4, int), np.array([[0, 2], [1, 2], [1, 3]]), [TRAIN, TEST])
    assert (placement.bridges.tolist(), placement.splits[3]) == ([False, False, True, False], TEST)


def test_renamed_edited_and_relabelled_files_keep_their_split(data):
    before = sides(engine.inspect(data))
    quick(data)
    renamed, edited, relabelled, converted, gone = on_side(engine.inspect(data), "test")[:5]
    (data / renamed).rename(data / "ant/renamed.png")
    save(scene(0), data / edited)
    (data / relabelled).rename(data / "cow/moved.png")
    (data / gone).unlink()
    make_classes(data, {"ant": 5}, start=100)
    after = engine.inspect(data)
    assert all(sides(after)[path] == split for path, split in before.items() if (data / path).exists())
    assert [sides(after)[path] for path in ("ant/renamed.png", "cow/moved.png", converted)] == ["test"] * 3
    assert changes_since_last_run(after) == Changes(new=5, relabelled=1, gone=1)


@pytest.mark.parametrize("renamed", [False, True])
def test_converting_every_file_keeps_the_split(data, renamed):
    quick(data)
    before = sides(engine.inspect(data))
    for path in list(data.rglob("*.png")):
        Image.open(path).save(path.with_name(f"{'x' * renamed}{path.stem}.jpg"), quality=90)
        path.unlink()
    make_classes(data, {"ant": 3}, start=100)
    after = sides(engine.inspect(data))
    assert all(
        after[path.replace(".png", ".jpg").replace("/", "/x" * renamed or "/")] == split
        for path, split in before.items()
    )
    assert changes_since_last_run(engine.inspect(data)) == Changes(new=3, relabelled=0, gone=0)


def test_in_the_users_own_split_the_folder_decides(tmp_path):
    for name in ("train", "test"):
        make_classes(tmp_path / "d" / name, {"cat": 10, "dog": 10})
    engine.inspect(tmp_path / "d")
    (tmp_path / "d/test/cat/000.png").rename(tmp_path / "d/train/cat/was_test.png")
    (tmp_path / "d/train/cat/000.png").rename(tmp_path / "d/test/cat/was_train.png")
    after = sides(engine.inspect(tmp_path / "d"))
    assert (after["train/cat/was_test.png"] != "test", after["test/cat/was_train.png"]) == (True, "test")


def test_a_moved_folder_inherits_its_split_and_a_different_one_does_not(data, tmp_path):
    engine.inspect(data)
    make_classes(data, {"ant": 9, "bee": 9}, start=100)
    before = engine.inspect(data)
    moved = engine.inspect(shutil.copytree(data, tmp_path / "moved"))
    assert (sides(moved), moved.lineage) == (sides(before), before.lineage)
    shutil.rmtree(data / "cow")
    assert engine.inspect(data.rename(tmp_path / "part")).lineage != before.lineage


def test_fractions_are_free_until_a_run_exists_and_a_redeal_seals_no_used_image(data):
    engine.inspect(data)
    assert len(on_side(engine.inspect(data, test_fraction=0.1), "test")) == 9
    used = set(on_side(engine.inspect(data), "train") + on_side(engine.inspect(data), "val"))
    control.delete(quick(data, seed=7).run)
    with pytest.raises(InputError, match="--redeal"):
        engine.inspect(data, test_fraction=0.5)
    make_classes(data, {"ant": 4}, start=100)
    assert document("split", data, "--redeal", "--test-fraction", "0.5")["counts"]["test"] == {
        "ant": 7,
        "bee": 3,
        "cow": 3,
    }
    assert not used & set(on_side(engine.inspect(data), "test"))


def test_retiring_trains_on_spent_test_images_only(tmp_path):
    for name in ("train", "test"):
        make_classes(tmp_path / "d" / name, {"cat": 10, "dog": 10})
    engine.evaluate_test(quick(tmp_path / "d"), confirm=True)
    make_classes(tmp_path / "d/test", {"cat": 2}, start=100)
    assert "20 spent test images" in command("split", tmp_path / "d", "--retire-test").stderr
    dataset = engine.inspect(tmp_path / "d")
    assert (len(on_side(dataset, "train")), on_side(dataset, "test")) == (36, ["test/cat/100.png", "test/cat/101.png"])


def test_sealed_images_stay_unseen_when_the_user_brings_a_test_set(data, tmp_path):
    sealed = on_side(engine.inspect(data), "test")
    quick(data)
    dataset = engine.inspect(data, test_dir=make_classes(tmp_path / "held", {"ant": 3}))
    assert (problems(dataset)["sealed_before"].paths, problems(dataset)["sealed_before"].exhibits) == (sealed, [])
    assert not set(sealed) & set(dataset.images.paths)


@pytest.mark.parametrize("held", ["data/later", "held"])
def test_a_moved_folder_keeps_its_test_dir(data, tmp_path, held):
    run = quick(data, test_dir=make_classes(tmp_path / held, {"ant": 10, "bee": 10})).run
    moved = engine.inspect(data.rename(tmp_path / "moved"))
    assert (moved.classes, moved.lineage) == (["ant", "bee", "cow"], run.record.lineage)
    assert engine.evaluate_test(run, confirm=True).result.score.n == 20
