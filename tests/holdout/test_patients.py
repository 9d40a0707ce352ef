"""A patient stays on one side, wherever the patients are named and wherever the labels come from."""

import shlex
import shutil

import numpy as np
import pytest
from driving import command, paths_in, problems, splits_by_path, train_small
from pictures import make_classes, save
from PIL import Image

from imgtui import engine
from imgtui.engine.api.models import request_test
from imgtui.engine.progress import no_progress


def files_of(root):
    return sorted(str(file.relative_to(root)) for file in root.rglob("*.png"))


def write_table(path, column, cells):
    path.write_text(f"file,{column}\n" + "".join(f"{file},{cell}\n" for file, cell in cells.items()))


def name_patients(root, column="patient_id"):
    """Three pictures to each."""
    patient_of = {file: f"p{number // 3}" for number, file in enumerate(files_of(root))}
    write_table(root / "people.csv", column, patient_of)
    return patient_of


def write_labels(root):
    write_table(root / "labels.csv", "label", {file: file.rpartition("/")[2][:3] for file in files_of(root)})


def pour_into_one_folder(root):
    (root / "images").mkdir()
    for file in files_of(root):
        (root / file).rename(root / "images" / file.replace("/", "_"))


def move_into_patients_folders(root):
    for number, file in enumerate(files_of(root)):
        (folder := root / file[:3] / f"patient{number // 3:03}").mkdir(exist_ok=True)
        shutil.move(root / file, folder)


def assert_kept_together(dataset, patient_of):
    sides = {(patient_of[path], split) for path, split in splits_by_path(dataset).items()}
    assert len(sides) == len(set(patient_of.values()))
    assert len(dataset.manifest) == len(patient_of)
    assert {split for _, split in sides} == {"train", "val", "test"}


def caveats_of(report, **options):
    return {each.kind: each.serious for each in engine.evaluate_test(report, confirm=True, **options).caveats}


@pytest.mark.parametrize("reading", [{}, {"labels": "folders"}, {"class_depth": 1}, {"label_pattern": "^([a-z]+)/"}])
@pytest.mark.parametrize("named_by", ["a table", "folders"])
def test_with_any_reading_of_the_classes(data, reading, named_by):
    if named_by == "folders":
        move_into_patients_folders(data)
        patient_of = {file: file.split("/")[1] for file in files_of(data)}
    else:
        patient_of = name_patients(data)
    assert_kept_together(engine.inspect(data, **reading), patient_of)
    assert_kept_together(engine.inspect(data), patient_of)


@pytest.mark.parametrize("has_a_label_table", [False, True])
def test_beside_labels_in_names_or_in_another_table(data, has_a_label_table):
    pour_into_one_folder(data)
    if has_a_label_table:
        write_labels(data)
    patient_of = name_patients(data)
    dataset = engine.inspect(data) if has_a_label_table else engine.inspect(data, labels="names")
    assert dataset.classes == ["ant", "bee", "cow"]
    assert_kept_together(dataset, patient_of)


def test_few_subjects_who_each_show_every_class(data):
    subject_of = {file: f"s{number % 6}" for number, file in enumerate(files_of(data))}
    write_table(data / "people.csv", "subject", subject_of)
    assert_kept_together(engine.inspect(data), subject_of)


def test_a_column_that_cuts_across_patients_does_not_take_their_place(data):
    write_table(data / "visits.csv", "session", {file: number % 8 for number, file in enumerate(files_of(data))})
    patient_of = name_patients(data)
    assert_kept_together(engine.inspect(data), patient_of)


def test_of_two_columns_with_one_name_the_fuller_is_used(data):
    move_into_patients_folders(data)
    write_table(data / "notes.csv", "patient", dict.fromkeys(files_of(data)[:10], "see above"))
    for _ in range(2):
        assert len(set(engine.inspect(data).manifest.groups)) == 30


def test_when_the_table_is_gone_the_remedy_works(data):
    name_patients(data)
    train_small(data, labels="folders")
    (data / "people.csv").unlink()
    assert "--redeal --group-column none" in command("inspect", data, status=2).stderr
    command("split", data, "--redeal", "--group-column", "none")


def test_a_copy_with_other_file_names_keeps_its_patients_and_its_split(data, tmp_path):
    move_into_patients_folders(data)
    train_small(data, test_fraction=0.3)
    copy = shutil.copytree(data, tmp_path / "copy")
    for file in list(copy.rglob("*.png")):
        file.rename(file.with_stem(f"scan-{file.stem}"))
    dataset = engine.inspect(copy)
    assert (dataset.refusal, dataset.options.group_column) == (None, "patient")
    assert dataset.counts == engine.inspect(data).counts


def test_a_patient_that_was_learned_through_a_label_from_imgtui_stays_out_of_the_test(data):
    pour_into_one_folder(data)
    added, *files = files_of(data)
    labels = {added: ""} | {file: file[7:10] for file in files}
    write_table(data / "labels.csv", "label", labels)
    engine.label(data, added, "ant")
    report, test = train_small(data), paths_in(engine.inspect(data), "test")
    patient_of = {file: file for file in labels} | {added: "p1", test[0]: "p1"}
    write_table(data / "labels.csv", "label,patient", {file: f"{labels[file]},{patient_of[file]}" for file in labels})
    assert test[0] not in engine.evaluate_test(report, confirm=True).result.manifest.paths


def test_people_who_are_the_classes_are_no_groups(tmp_path):
    dataset = engine.inspect(make_classes(tmp_path / "faces", {f"subject{number}": 10 for number in range(6)}))
    assert dataset.options.group_column is None


@pytest.mark.parametrize("late", ["a second table", "folders"])
def test_patients_that_come_after_a_run_stop_further_runs_and_stay_out_of_its_test(data, late):
    if late == "a second table":
        pour_into_one_folder(data)
        write_labels(data)
    report = train_small(data)
    if late == "folders":
        move_into_patients_folders(data)
        patient_of = {file: file.split("/")[1] for file in files_of(data)}
    else:
        patient_of = name_patients(data)
    dataset = engine.inspect(data)
    assert "--restart --group-column patient" in dataset.refusal
    assert len({patient_of[path] for path in paths_in(dataset, "test")}) > 6
    with pytest.raises(engine.LockedError, match="related to images that the run learned from"):
        engine.evaluate_test(report, confirm=True)


@pytest.mark.parametrize("reading", [{}, {"labels": "folders"}, {"class_depth": 1}])
def test_an_older_run_is_tested_and_repeated_under_todays_groups(data, reading):
    report = train_small(data, **reading)
    learned = set(report.run.manifest.paths) - set(paths_in(engine.inspect(data), "test"))
    make_classes(data, {"ant": 30, "bee": 30, "cow": 30}, start=100)
    site_of = name_patients(data, "site")
    engine.split(data, restart=True, group_column="site")

    tested = engine.evaluate_test(report, confirm=True).result.manifest
    assert {site_of[path] for path in tested.paths}.isdisjoint(site_of[path] for path in learned)
    assert len(set(tested.groups)) == len(tested) / 3
    command(*shlex.split(report.state.command())[1:])
    assert engine.inspect(data).options.group_column == "site"


def test_another_label_table_keeps_the_groups(data):
    pour_into_one_folder(data)
    write_labels(data)
    site_of = name_patients(data, "site")
    engine.inspect(data, labels="labels.csv", group_column="site")
    (data / "labels.csv").rename(data / "labels_v2.csv")
    assert_kept_together(engine.inspect(data, labels="labels_v2.csv"), site_of)


def test_a_test_folders_own_table_names_learned_patients(data, tmp_path):
    patient_of = name_patients(data)
    report = train_small(data)
    learned = patient_of[paths_in(engine.inspect(data), "train")[0]]
    outside = make_classes(tmp_path / "outside", {"ant": 5, "bee": 5, "cow": 5})
    files = files_of(outside)
    write_table(outside / "meta.csv", "Patient_ID", {file: file for file in files} | {files[0]: learned})
    look = engine.evaluate_test(report, confirm=True, test_dir=outside)
    assert look.result.manifest.paths == files[1:]
    assert "ungrouped" not in [each.kind for each in look.caveats]


def test_a_test_of_too_few_patients_is_foreseen(data):
    name_patients(data)
    assert "of only 6 groups" in problems(engine.inspect(data))["small_test"].message
    request = request_test(train_small(data).run, None, no_progress)
    assert [each.kind for each in request.foreseen_caveats(reuse=False)] == ["too_few"]


def test_copies_that_link_all_the_patients_are_named(data):
    for file in files_of(data):
        save(np.array(Image.open(data / file)) + 1, data / file.replace(".png", "-copy.png"))
    patient_of = {file: f"p{(number + 1) // 2 % 30}" for number, file in enumerate(files_of(data))}
    write_table(data / "people.csv", "patient", patient_of)
    with pytest.raises(engine.InputError, match=r"link their groups, as .*png and .*png do"):
        engine.inspect(data)


def test_test_images_without_a_patient_are_a_caveat(data, tmp_path):
    name_patients(data)
    make_classes(data, {"ant": 15, "bee": 15, "cow": 15}, start=100)
    report = train_small(data)
    assert "ungrouped" in [each.kind for each in report.held_out_caveats]
    assert caveats_of(report)["ungrouped"] is True
    outside = make_classes(tmp_path / "outside", {"ant": 5, "bee": 5, "cow": 5})
    assert caveats_of(report, test_dir=outside)["ungrouped"] is False
