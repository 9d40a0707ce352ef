"""The whole job on a real card: IMGTUI_TEST_GPUS=0 make test."""

import pytest
from driving import command, command_json, run_worker, stage, stopping_after, train

from imgtui import engine
from imgtui.engine.api.labels import read_pool

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    "kind", ["cnn", "scratch", "dinov2 head", "vit head", "vit last", "vit all", "resnet last", "resnet all"]
)
def test_train_stop_resume_test_predict_and_export(data, backbones, short_dinov2, tmp_path, kind):
    model, _, tune = kind.partition(" ")
    settings = {"model": backbones.get(model, model), "tune": tune, "size": 32} if tune else {"model": model}
    stopped = run_worker(stage(data, epochs=10, device="cuda", **settings), stopping_after(2))
    assert stopped.state.status == "stopped"
    report = run_worker(stopped.run)
    assert report.state.status == "finished", report.state.error
    assert report.state.hardware.gpus

    tested = engine.evaluate_test(report, confirm=True).result
    assert tested.score.accuracy > 0.7
    files = [data / path for path in tested.manifest.paths]
    expected = [report.run.record.classes[label] for label in tested.predictions.predicted]
    engine.export(report, tmp_path / "export")
    for source, device in [(report, "cuda"), (tmp_path / "export", "cuda"), (tmp_path / "export", "cpu")]:
        answers = engine.load_model(source, device).predict(*files)
        assert [answer.label for answer in answers] == expected
        assert [answer.confidence for answer in answers] == pytest.approx(tested.predictions.confidence, abs=2e-3)


def test_a_search_runs_on_the_card(data, backbones):
    joined = f"{backbones['vit']}+{backbones['resnet']}"
    report = train(data, model=f"cnn,{backbones['vit']},{joined}", size=32, epochs=2, pooling="max", budget="10m")
    assert (len(report.state.standings.trials), report.state.notes) == (3, [])
    assert engine.evaluate_test(report, confirm=True).result.score.accuracy > 0.7


@pytest.mark.parametrize("tune", [None, "head", "all"])
def test_folds_a_threshold_and_labelling_run_on_the_card(data, backbones, tune):
    settings = {"model": backbones["vit"], "tune": tune, "size": 32} if tune else {"model": "scratch"}
    report = train(data, folds=2, epochs=6, device="cuda", **settings)
    assert report.cross_validation.score.accuracy > 0.7
    engine.threshold(report, positive="ant", recall=0.8)
    files = report.validation.manifest.files(data)
    assert any(answer.positive for answer in engine.load_model(report, "cuda").predict(*files))
    assert read_pool(report.run, files).likeness.shape == (15, 15)
    if tune == "head":
        assert engine.learning_curve(report).accuracies[-1] > 0.7


def test_all_the_seeds_of_one_worker_use_one_card(data):
    first = command_json(data, "--model", "cnn", "--epochs", 1, "--repeats", 3, "--evaluate-test")
    assert first["test"]
    assert len({report.state.hardware.device for report in engine.list_runs()}) == 1
    assert first["settings"]["device"].startswith("cuda")


def test_the_doctor_finds_nothing_wrong():
    assert "cuda" in command("doctor").stdout
