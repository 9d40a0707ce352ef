"""A backbone's run shows a figure while it reads, and a stop meanwhile keeps a model."""

import numpy as np
import pytest
from driving import losses, run_worker, stage, stopping_after, train
from pictures import make_classes

from imgtui import engine
from imgtui.engine.api.figures import methods_paragraph
from imgtui.engine.jobs.active_run import ActiveRun
from imgtui.engine.learn import early_figure
from imgtui.engine.metrics.estimate import Estimate
from imgtui.tui import phrases


@pytest.fixture(autouse=True)
def small_shares(monkeypatch):
    monkeypatch.setattr(early_figure, "SECONDS_BETWEEN_ESTIMATES", 0)
    monkeypatch.setattr(early_figure, "FIRST_SHARE", 6)
    monkeypatch.setattr(early_figure, "inference_batch_size", lambda shape, device: 2)


class StoppingAtTheFirstFigure(ActiveRun):
    has_a_figure = False

    def log(self, event):
        super().log(event)
        self.has_a_figure |= isinstance(event, Estimate)

    def wants_stop(self):
        return self.has_a_figure


def test_estimates_grow_in_both_counts_and_never_become_the_runs_figure(data, backbones):
    state = train(data, model=backbones["vit"], size=32).state
    assert [(each.learned, each.headline.n) for each in state.estimates[:3]] == [(6, 6), (12, 12), (24, 15)]
    assert state.estimates[-1].learned < 57
    assert state.estimates[-1].headline.accuracy > 0.7
    assert (state.learned_partway, state.validation.n) == (None, 15)


def test_the_first_share_has_every_class_however_rare():
    labels = np.repeat([0, 1, 2], [500, 100, 1])
    order = early_figure._in_reading_order(np.arange(len(labels)), labels, exact_rows=np.array([7, 8, 9]))
    assert sorted(order) == list(range(len(labels)))
    assert set(labels[order[:3]]) == {0, 1, 2}
    assert {7, 8, 9} <= set(order[:5])
    assert 15 <= (labels[order[:100]] == 1).sum() <= 18


@pytest.mark.parametrize("tune", ["head", "last"])
def test_a_stop_keeps_a_model_that_predicts_as_measured_and_resuming_is_exact(
    data, backbones, tmp_path, monkeypatch, tune
):
    settings = {"model": backbones["vit"], "size": 32, "tune": tune, "epochs": 2}
    stopped = run_worker(stage(data, **settings), StoppingAtTheFirstFigure)
    assert (stopped.state.status, stopped.state.learned_partway) == ("stopped", 6)
    assert stopped.to_json()["learned_partway"] == 6
    assert phrases.how_it_ended(stopped.state) == "Stopped after learning from 6 of 57 images."
    assert "fitted to 6 training images" in methods_paragraph(stopped)

    validation = stopped.validation
    assert validation.score.n == stopped.state.validation.n == 15
    answers = engine.load_model(stopped).predict(*validation.manifest.files(data))
    assert [each.label for each in answers] == [validation.score.classes[n] for n in validation.predictions.predicted]
    assert [each.confidence for each in answers] == pytest.approx(validation.predictions.confidence, abs=1e-3)

    resumed = run_worker(stopped.run)
    assert (resumed.state.status, resumed.state.learned_partway) == ("finished", None)
    monkeypatch.setenv("IMGTUI_CACHE", str(tmp_path / "another cache"))
    unbroken = train(data, **settings)
    assert losses(resumed) == losses(unbroken)
    assert resumed.run.weights_file.read_bytes() == unbroken.run.weights_file.read_bytes()


def test_a_stop_within_the_first_epoch_of_fine_tuning_keeps_the_fitted_head(tmp_path, backbones):
    data = make_classes(tmp_path / "data", {"ant": 30, "bee": 30})
    stopped = run_worker(stage(data, model=backbones["vit"], size=32, tune="all"), stopping_after(1))
    assert (stopped.state.epochs, stopped.state.best_epoch) == ([], 0)
    assert engine.evaluate_test(stopped, confirm=True).result.score.accuracy > 0.7
