"""Features that meet: a change that one of them makes to a dataset must not falsify what another has made of it."""

import shutil
from dataclasses import replace

import pytest
from driving import paths_in, problems, run_worker, splits_by_path, stage, train_small
from pictures import make_classes, marked, save

from imgtui import engine
from imgtui.engine import InputError
from imgtui.engine.api.labels import Labeller, pictures_to_label
from imgtui.engine.runs import store
from imgtui.engine.runs.lock import RunLock


@pytest.fixture
def study(tmp_path):
    """Two pictures of each patient. `band` is what they show, and `smoker` has the same words and cannot be seen."""
    rows = ["file,band,smoker,patient"]
    for number in range(96):
        patient = number // 2
        save(marked(number, patient % 2), tmp_path / f"study/{number}.png")
        rows.append(f"{number}.png,{['no', 'yes'][patient % 2]},{['no', 'yes'][patient // 2 % 2]},p{patient}")
    (tmp_path / "study/labels.csv").write_text("\n".join(rows))
    return tmp_path / "study"


def caveats_of(report):
    return {caveat.kind: caveat for caveat in engine.evaluate_test(report, confirm=True).caveats}


def mislabel(data, count):
    """Move some of the ants that runs learn from among the cows, and return their new paths."""
    ants = [path for path in paths_in(engine.inspect(data), "train") if path.startswith("ant/")][:count]
    moved = [path.replace("ant/", "cow/ant") for path in ants]
    for old, new in zip(ants, moved, strict=True):
        (data / old).rename(data / new)
    return moved


def test_a_run_is_tested_and_compared_by_the_column_that_it_learned(study):
    first, second = (train_small(study, label_column="band", epochs=10, seed=seed) for seed in (0, 1))
    other = train_small(study, label_column="smoker")
    assert other.to_json()["relabelled"]["validation"] == 0
    assert engine.compare(first, second).first_right == first.validation.score.right == 16
    with pytest.raises(InputError, match="different labels"):
        engine.compare(first, other)
    assert engine.evaluate_test(first, confirm=True).result.score.accuracy == 1
    assert engine.inspect(study).options.label_column == "smoker"


def test_a_run_follows_its_labels_into_a_later_table_but_not_into_other_labels(study):
    run = train_small(study, label_column="band", epochs=10)
    table = (study / "labels.csv").read_text()
    (study / "labels.csv").write_text(table.replace("band,smoker", "shown,cough"))
    engine.inspect(study, label_column="cough")
    with pytest.raises(InputError, match="learned other labels"):
        engine.evaluate_test(run, confirm=True)
    engine.inspect(study, label_column="shown")
    assert engine.evaluate_test(run, confirm=True).result.score.accuracy == 1


def test_a_merge_changes_neither_an_earlier_runs_test_nor_any_label(data):
    before = train_small(data, epochs=10)
    assert train_small(data, merge="ant=ant,bee").to_json()["relabelled"]["validation"] == 0
    assert engine.evaluate_test(before, confirm=True).result.score.right == 18
    assert before.state.command().endswith("--merge none")
    assert train_small(data, merge="none").to_json()["relabelled"]["validation"] == 0


def test_a_restart_seals_suspects_whose_label_stands_like_any_other_picture(data):
    wrong = mislabel(data, 6)
    assert set(wrong) <= {suspect.path for suspect in engine.suspects(train_small(data))}
    for path in wrong:
        engine.label(data, path, "cow")
    assert set(wrong) & set(paths_in(engine.split(data, restart=True, test_fraction=0.6), "test"))
    assert "reviewed" not in caveats_of(train_small(data))


def test_a_test_that_is_drawn_from_what_a_review_has_left_is_not_one_to_quote(data):
    relabelled, moved, left_out, deleted = mislabel(data, 4)
    engine.suspects(train_small(data))
    engine.label(data, relabelled, "ant")
    engine.label(data, left_out, None)
    (data / moved).rename(data / "ant/moved.png")
    (data / deleted).unlink()
    sealed = paths_in(engine.split(data, restart=True, test_fraction=0.9), "test")
    assert {relabelled, "ant/moved.png"}.isdisjoint(sealed)
    caveat = caveats_of(train_small(data))["reviewed"]
    assert caveat.serious
    assert "4.4 % of the pictures" in caveat.message


def test_a_further_seed_never_learns_from_what_a_restart_has_sealed(data):
    first = train_small(data, repeats=2).run
    engine.split(data, restart=True)
    second = run_worker(store.stage_repeat(first, first.settings))
    assert "sealed since" in second.state.error


def test_a_run_that_waits_keeps_its_split_when_the_next_one_takes_another_column(study):
    waiting = stage(study, label_column="band", model="cnn", epochs=1)
    splits, held = splits_by_path(engine.inspect(study)), RunLock(waiting)
    assert splits_by_path(engine.inspect(study, label_column="smoker")) == splits
    with pytest.raises(InputError, match="about to train"):
        engine.inspect(study, val_fraction=0.4)
    held.release()
    assert splits_by_path(engine.inspect(study, val_fraction=0.4)) != splits


def test_a_correction_follows_its_labels_into_a_table_and_rests_under_others(data):
    path = paths_in(engine.inspect(data), "train")[0]
    engine.label(data, path, "bee")
    files = sorted(file.relative_to(data) for file in data.glob("*/*"))
    (data / "same.csv").write_text("file,label\n" + "".join(f"{file},{file.parent}\n" for file in files))
    for column in ("folder", "label"):
        dataset = engine.inspect(data, labels="same.csv", label_column=column)
        assert [(each.correction.path, each.lapsed) for each in dataset.corrected] == [(path, "")]

    engine.label(data, path, "cow")
    rows = (f"{file},{['ant', 'bee', 'cow'][number % 3]}\n" for number, file in enumerate(files))
    (data / "other.csv").write_text("file,label\n" + "".join(rows))
    dataset = engine.inspect(data, labels="other.csv")
    assert not dataset.corrected
    assert "1 decision in imgtui about other labels" in dataset.remarks[-1]


def test_a_correction_never_moves_to_another_column_however_alike_it_is(study):
    rows = [row.split(",") for row in (study / "labels.csv").read_text().splitlines()[1:]]
    (study / "labels.csv").write_text("file,rust,crack\n" + "".join(f"{row[0]},{row[1]}!,{row[1]}!\n" for row in rows))
    engine.label(study, paths_in(engine.inspect(study, label_column="rust"), "train")[0], None)
    assert not engine.inspect(study, label_column="crack").corrected
    assert engine.inspect(study, label_column="rust").corrected


def test_a_new_picture_is_trained_on_only_if_its_patient_is_known_and_not_held_out(data):
    files = sorted(str(file.relative_to(data)) for file in data.glob("*/*"))
    patient_of = {file: f"p{number // 3}" for number, file in enumerate(files)}

    def write_table():
        (data / "people.csv").write_text("file,patient\n" + "".join(f"{a},{b}\n" for a, b in patient_of.items()))

    write_table()
    dataset = engine.inspect(data, group_column="patient")
    make_classes(data, {"unlabelled": 3})
    of_the_test, of_training, unknown = (f"unlabelled/00{number}.png" for number in range(3))
    with pytest.raises(InputError, match='gives no "patient"'):
        pictures_to_label(engine.inspect(data), None)
    patient_of[of_the_test] = patient_of[paths_in(dataset, "test")[0]]
    patient_of[of_training] = patient_of[paths_in(dataset, "train")[0]]
    write_table()
    assert f"{data}/{unknown}" not in pictures_to_label(engine.inspect(data), None)
    with pytest.raises(InputError, match='gives no "patient"'):
        engine.label(data, unknown, "ant")
    for path in (of_the_test, of_training):
        engine.label(data, path, "ant")
    assert set(splits_by_path(engine.inspect(data))) - set(files) == {of_training}

    del patient_of[of_training]
    write_table()
    assert problems(engine.inspect(data))["lapsed_labels"].paths == [of_training]


def test_a_labelled_picture_that_another_dataset_seals_is_neither_learned_nor_tested_here(data, tmp_path):
    other = make_classes(tmp_path / "other", {"ant": 10, "bee": 10})
    labeller = Labeller(engine.inspect(data))
    copies = [shutil.copy(file, tmp_path / file.name) for file in other.glob("ant/*")]
    labeller.record([replace(labeller.picture(str(copy)), label="cow") for copy in copies])
    sealed = {f"../{path[4:]}" for path in paths_in(engine.inspect(other), "test") if path.startswith("ant/")}
    dataset = engine.inspect(data)
    assert len(sealed) == 2
    assert sealed.isdisjoint(splits_by_path(dataset))
    assert dataset.counts["train"]["cow"] == 19 + 8


@pytest.mark.parametrize("had_a_table", [False, True])
def test_patients_that_are_named_after_a_first_look_stay_on_one_side(data, had_a_table):
    files = sorted(str(file.relative_to(data)) for file in data.glob("*/*"))
    if had_a_table:
        (data / "people.csv").write_text("file,label\n" + "".join(f"{file},{file[:3]}\n" for file in files))
    engine.inspect(data)
    rows = (f"{file},{file[:3]},p{number // 3}\n" for number, file in enumerate(files))
    (data / "people.csv").write_text("file,label,patient\n" + "".join(rows))
    splits = splits_by_path(engine.inspect(data))
    assert len({(number // 3, splits[file]) for number, file in enumerate(files)}) == 30


def test_patients_that_are_named_after_a_run_stop_further_runs_until_a_restart(data):
    splits = splits_by_path(engine.inspect(data))
    train_small(data)
    (data / "people.csv").write_text("file,patient\n" + "".join(f"{file},p{n // 3}\n" for n, file in enumerate(splits)))
    dataset = engine.inspect(data)
    assert splits_by_path(dataset) == splits
    assert "--restart --group-column patient" in dataset.problems[0].message
    with pytest.raises(engine.InputError, match="on both sides"):
        train_small(data)
    restarted = engine.split(data, restart=True)
    assert (restarted.options.group_column, restarted.refusal) == ("patient", None)


def test_a_late_column_that_names_no_groups_can_be_dismissed(data):
    paths = engine.inspect(data).manifest.paths
    train_small(data)
    (data / "people.csv").write_text("file,patient\n" + "".join(f"{file},p{n // 3}\n" for n, file in enumerate(paths)))
    assert engine.inspect(data, group_column="none").refusal is None


@pytest.mark.parametrize("had_a_table", [False, True])
def test_a_test_leaves_out_patients_that_its_run_turns_out_to_have_learned_from(data, had_a_table):
    files = sorted(str(file.relative_to(data)) for file in data.glob("*/*"))
    if had_a_table:
        (data / "people.csv").write_text("file,label\n" + "".join(f"{file},{file[:3]}\n" for file in files))
    dataset, report = engine.inspect(data), train_small(data)
    train, test = paths_in(dataset, "train"), paths_in(dataset, "test")
    patient_of = {file: file for file in files} | {leaked: f"p{n}" for n in range(4) for leaked in (train[n], test[n])}
    rows = (f"{file},{file[:3]},{patient_of[file]}\n" for file in files)
    (data / "people.csv").write_text("file,label,patient\n" + "".join(rows))
    assert engine.evaluate_test(report, confirm=True).result.manifest.paths == test[4:]


def test_pictures_whose_patient_is_missing_are_named(data):
    files = sorted(str(file.relative_to(data)) for file in data.glob("*/*"))
    rows = (f"{file},{file[:3]},{f'p{number // 3}' if number >= 2 else ''}\n" for number, file in enumerate(files))
    (data / "people.csv").write_text("file,label,patient\n" + "".join(rows))
    assert problems(engine.inspect(data))["ungrouped"].paths == files[:2]


@pytest.mark.parametrize("left_out", [False, True])
def test_a_learned_patient_is_known_though_the_file_was_renamed_before_the_table_came(data, left_out):
    dataset, report = engine.inspect(data), train_small(data)
    learned, test = paths_in(dataset, "train")[0], paths_in(dataset, "test")
    (data / learned).rename(data / "ant/renamed.png")
    if left_out:
        engine.label(data, "ant/renamed.png", None)
    files = sorted(str(file.relative_to(data)) for file in data.glob("*/*"))
    patient_of = {file: file for file in files} | {"ant/renamed.png": "p1", test[0]: "p1"}
    (data / "people.csv").write_text("file,patient\n" + "".join(f"{file},{patient_of[file]}\n" for file in files))
    assert engine.evaluate_test(report, confirm=True).result.manifest.paths == test[1:]
