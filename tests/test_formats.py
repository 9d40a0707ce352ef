"""What a released imgtui stored opens whole.

The zip has a dataset, its home with a tested and a stopped run, an export, and what imgtui said of them then.
"""

import json
import shutil
from pathlib import Path

import pytest
from driving import carry_out, sides

from imgtui import engine


@pytest.fixture
def then(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    return json.loads((tmp_path / "then.json").read_text()) | {"dataset": engine.inspect(tmp_path / "pets")}


def test_the_split_and_the_results_are_as_they_were(then):
    report = engine.report("tested")
    assert (sides(then["dataset"]), then["dataset"].lineage) == (then["sides"], report.run.record.lineage)
    assert [report.validation.score.confusion, report.test.result.score.confusion] == then["confusions"]


def test_a_stopped_run_resumes_and_the_ledger_still_refuses_it(then):
    report = carry_out(engine.report("stopped").run)
    assert ([epoch.epoch for epoch in report.state.epochs], report.state.notes) == ([1, 2, 3], [])
    with pytest.raises(engine.LockedError, match="looked at before"):
        engine.evaluate_test(report, confirm=True)


def test_the_run_and_its_export_give_the_same_answers(then, tmp_path):
    for source in ("tested", tmp_path / "export"):
        answers = engine.load_model(source).predict(tmp_path / "pets")
        assert [each.confidence for each in answers] == pytest.approx(then["confidences"], abs=1e-3)
