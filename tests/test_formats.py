"""What a released imgtui stored opens whole.

The zip has a dataset, its home with a tested and a stopped run, an export, and what imgtui said of them then.
"""

import json
import shutil
from pathlib import Path

import pytest
from driving import run_worker, splits_by_path, train_small
from safetensors.numpy import load_file

from imgtui import engine
from imgtui.engine import storage
from imgtui.engine.holdout.stored_split import split_file


@pytest.fixture
def then(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    return json.loads((tmp_path / "then.json").read_text())


@pytest.fixture(autouse=True)
def dataset(then, tmp_path):
    """The dataset lies at a new path, and its runs find it once it has been read there."""
    return engine.inspect(tmp_path / "pets")


def test_the_split_and_the_results_are_as_they_were(then, dataset):
    report = engine.report("tested")
    assert splits_by_path(dataset) == then["sides"]
    assert dataset.lineage == report.run.record.lineage
    validation_confusion, test_confusion = then["confusions"]
    assert report.validation.score.confusion == validation_confusion
    assert report.test.result.score.confusion == test_confusion


def test_a_stopped_run_resumes_and_the_ledger_still_refuses_it():
    report = run_worker(engine.report("stopped").run)
    assert [epoch.epoch for epoch in report.state.epochs] == [1, 2, 3]
    assert report.state.notes == []
    with pytest.raises(engine.LockedError, match="looked at before"):
        engine.evaluate_test(report, confirm=True)


def test_the_run_and_its_export_give_the_same_answers(then, tmp_path):
    for source in ("tested", tmp_path / "export"):
        predictions = engine.load_model(source).predict(tmp_path / "pets")
        assert [each.confidence for each in predictions] == pytest.approx(then["confidences"], abs=1e-3)


def stored_names(run, split):
    """Every key, table member, column and tensor name in a tested run's files, and in its dataset's split."""

    def keys(value, prefix):
        if not isinstance(value, dict):
            return {prefix}
        inner = [keys(each, f"{prefix}.{key}") for key, each in value.items() if key not in ("asked", "left_out")]
        return {prefix}.union(*inner)

    names = keys(json.loads(run.record_file.read_text()), "run")
    for event in map(json.loads, run.events_file.read_text().splitlines()):
        names |= keys(event, event["event"])
    for kind, path in {"manifest": run.manifest_file, "look": run.look_files()[0], "split": split}.items():
        header, columns = storage.read_table(path)
        names |= keys(header, kind)
        names |= {f"{kind}.{name}: {getattr(column, 'dtype', 'list')}" for name, column in columns.items()}
    for path in (run.weights_file, run.calibration_file):
        names |= {f"{path.stem}.{name}" for name in load_file(path)}
    return names


def test_a_new_run_is_stored_under_the_names_that_the_released_one_has(data):
    old = engine.report("tested").run
    new = train_small(data, **old.settings.for_training().given()).run
    engine.evaluate_test(new, confirm=True)
    assert stored_names(old, split_file(Path(old.record.data))) <= stored_names(new, split_file(data))
