"""--group-by."""

import pytest
from driving import problems, splits_by_path
from pictures import save, scene

from imgtui import engine


def test_group_by_keeps_each_patient_in_one_split(tmp_path):
    for patient in range(20):
        for scan in range(5):
            save(scene((patient, scan)), tmp_path / f"d/{patient % 2}/p{patient:03}_{scan}.png")
    dataset = engine.inspect(tmp_path / "d", group_by=r"^(p\d+)_")
    patients_and_splits = {(path.partition("_")[0], split) for path, split in splits_by_path(dataset).items()}
    assert len(patients_and_splits) == 20
    assert dataset.counts["test"] == {"0": 10, "1": 10}


def test_group_by_is_taken_as_typed_and_one_that_groups_nothing_is_flagged(tmp_path):
    for number in range(60):
        save(scene(number), tmp_path / f"d/{number % 2}/p{number // 3} ({number}).png")
    with_its_space = engine.inspect(tmp_path / "d", group_by="^(.*) ")
    assert len(set(with_its_space.manifest.groups)) == 20
    without_it = engine.inspect(tmp_path / "d", group_by="^(.*)")
    assert "groups nothing" in problems(without_it)["ungrouped"].message


def test_one_group_that_holds_every_picture_is_named_as_the_cause(tmp_path):
    for number in range(40):
        save(scene(number), tmp_path / f"d/{number % 2}/p1_{number}.png")
    with pytest.raises(engine.InputError, match=r"40 of the 40 images .* must stay together"):
        engine.inspect(tmp_path / "d", group_by=r"^(p\d+)_")
