"""Choosing a model by trying: the default's race, comma lists and a budget."""

import shlex

import huggingface_hub
import numpy as np
import pytest
from driving import command, command_json, run_worker, stage, train
from pictures import draw_classes, make_classes

from imgtui import engine
from imgtui.engine import InputError
from imgtui.engine.errors import UnavailableError
from imgtui.engine.images.decode import Shape
from imgtui.engine.jobs import budget, search, trial_folder
from imgtui.engine.jobs.active_run import ActiveRun
from imgtui.engine.learn import costs, hub, race
from imgtui.engine.learn.features import Embedder
from imgtui.engine.recipes import candidates, catalog
from imgtui.engine.recipes.candidates import budget_seconds, ladder, listed
from imgtui.engine.recipes.settings import Settings
from imgtui.engine.runs.events import ModelReplaced
from imgtui.engine.runs.state import RunState

# The lowest learns nothing, the next all, and the highest no more than that.
RATES = {"model": "cnn", "size": 16, "epochs": 12, "lr": "0.004,1e-09,0.003"}


@pytest.fixture
def noise(tmp_path):
    def paint(random):
        return random.uniform(0, 255, (16, 16, 3))

    return draw_classes(tmp_path / "noise", {"a": paint, "b": paint}, 100)


@pytest.fixture
def tiny_dinov2(backbones, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: backbones["resnet"])
    monkeypatch.setitem(catalog.PRETRAINED, "dinov2", catalog.Pretrained("test_resnet.r160_in1k", 1, 0.1, ""))


@pytest.fixture
def offline(monkeypatch):
    def refuse(architecture, *_):
        raise UnavailableError(f"The weights of {architecture} are not on this machine.")

    monkeypatch.setattr(hub, "download", refuse)


def outcomes(report):
    return [trial["outcome"] for trial in report.to_json()["trials"]]


@pytest.mark.parametrize(("typed", "seconds"), [("10m", 600), ("1h 30 min", 5400), ("1.5H", 5400), ("none", None)])
def test_a_budget_as_people_type_it(typed, seconds):
    assert budget_seconds(Settings.of({"budget": typed}), gpu=True) == seconds


@pytest.mark.parametrize(
    "values", [{"budget": 10}, {"budget": "-1m"}, {"size": "168,big"}, {"size": ","}, {"lr": "0,001"}, {"model": "a+"}]
)
def test_an_unclear_budget_or_list_is_refused(values):
    with pytest.raises(InputError, match=f"--{next(iter(values))}"):
        Settings.of(values)


def test_a_gpu_has_a_budget_only_if_the_choice_is_open():
    assert budget_seconds(Settings(), gpu=True) == 120
    assert budget_seconds(Settings(), gpu=False) is None
    assert budget_seconds(Settings(epochs=3), gpu=True) is None


def test_lists_are_combined_cheapest_first_and_the_ladder_keeps_what_the_user_set():
    each = listed(Settings.of({"model": ["dinov2-base", "Mobilenet"], "size": "336, 168,168"}))
    assert [(one.model, one.size) for one in each] == [
        ("mobilenet", 168),
        ("mobilenet", 336),
        ("dinov2-base", 168),
        ("dinov2-base", 336),
    ]
    rungs = ladder(Settings(model="resnet18", seed=3), Shape(100, 100, 3))
    assert {(rung.model, rung.seed, rung.pooling) for rung in rungs} == {("resnet18", 3, None)}
    assert max(rung.size for rung in rungs) == 224
    assert {rung.tune for rung in rungs} == {"head", "last", "all"}


def test_the_winner_is_an_ordinary_run_and_its_command_trains_it_again(data, tmp_path):
    report = train(data, **RATES)
    assert outcomes(report) == ["worse", "kept", "tie"]
    assert "simplest of 2 that tie" in report.to_json()["why"]
    assert (report.state.recipe.lr, len(report.state.epochs), report.runs_compared) == (0.003, 12, 3)
    assert report.validation.score.accuracy == report.state.validation.accuracy == 1

    again = command_json(*shlex.split(report.state.command())[1:])
    assert len(again["trials"]) == 1
    assert engine.report(again["run"]).run.weights_file.read_bytes() == report.run.weights_file.read_bytes()
    assert engine.evaluate_test(report, confirm=True).result.score.accuracy == 1
    printed = command("report", report.run.id, "--html", tmp_path / "page.html").stdout
    assert "lr 0.003" in (tmp_path / "page.html").read_text() + printed


def test_repeats_repeat_the_winner(data):
    command_json(data, *shlex.split(Settings.of(RATES).flags()), "--repeats", 2)
    second, first = engine.list_runs()
    assert (len(first.state.standings.trials), len(second.state.standings.trials)) == (3, 1)
    assert (second.state.recipe.lr, second.state.recipe.seed) == (0.003, 1)


def test_on_random_labels_no_trial_is_called_better(noise):
    report = train(noise, model="cnn,scratch", lr="0.001,0.003", epochs=3)
    assert sorted(outcomes(report)) == ["kept", "tie", "tie", "tie"]
    assert "better than guessing" in report.to_json()["why"]


def test_stopping_keeps_the_best_so_far_and_resuming_ends_as_an_unbroken_run(data):
    class StoppingInTheSecondTrial(ActiveRun):
        steps = 0

        def show_progress(self, stage, done, total):
            self.steps += stage == "training"

        def wants_stop(self):
            return self.steps == 17

    stopped = run_worker(stage(data, **RATES), StoppingInTheSecondTrial)
    assert (stopped.state.status, outcomes(stopped)) == ("stopped", ["kept"])
    assert engine.load_model(stopped).classes == ["ant", "bee", "cow"]
    resumed = run_worker(stopped.run)
    assert outcomes(resumed) == ["worse", "kept", "tie"]
    assert resumed.run.weights_file.read_bytes() == train(data, **RATES).run.weights_file.read_bytes()


def test_a_kill_while_the_winner_moves_in_leaves_no_mixed_model(data, monkeypatch):
    def die_halfway(logger):
        if (winner := logger.run.folder / "winner").exists():
            logger.log(ModelReplaced())
            (winner / "weights.safetensors").replace(logger.run.weights_file)
            raise RuntimeError("killed")

    with monkeypatch.context() as dying:
        dying.setattr(trial_folder, "finish_promotion", die_halfway)
        run = run_worker(stage(data, **RATES)).run
    with pytest.raises(InputError, match="no model"):
        engine.load_model(run)
    resumed = run_worker(run)
    assert (outcomes(resumed), resumed.state.recipe.lr) == (["worse", "kept", "tie"], 0.003)
    assert resumed.validation.score.accuracy == 1


def test_a_challenger_never_takes_up_the_checkpoint_of_the_one_before(data, monkeypatch):
    real_discard = trial_folder.TrialLogger.discard

    def die_after_a_loss(self):
        if self.run.checkpoint_file.exists():
            raise RuntimeError("killed")
        real_discard(self)

    settings = {"model": "cnn", "size": 16, "epochs": 12, "lr": "0.003,0.004,1000"}
    with monkeypatch.context() as dying:
        dying.setattr(trial_folder.TrialLogger, "discard", die_after_a_loss)
        run = run_worker(stage(data, **settings)).run
    resumed = run_worker(run)
    assert outcomes(resumed) == ["kept", "tie"]
    assert "diverged" in resumed.state.notes[0]


def test_a_network_from_scratch_is_tried_again_only_for_longer(data):
    trials = train(data, model="cnn", size=8, budget="1h").state.standings.trials
    assert [trial.settings.epochs for trial in trials] == [None, 120]


def test_joined_backbones_reuse_their_features_and_export(data, backbones, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "estimate_cost", lambda *_: costs.Cost(0, 0, 0, 0))
    train(data, model=f"{backbones['vit']},{backbones['resnet']}", size=32, epochs=1)
    monkeypatch.setattr("imgtui.engine.learn.data.stream_pixels", pytest.fail)
    joined = train(data, model=f"{backbones['vit']}+{backbones['resnet']}", size=32, epochs=1)
    assert joined.state.recipe.architecture.count("+") == 1
    assert engine.export(joined, tmp_path / "export") == 15
    assert str(tmp_path.parent) not in (tmp_path / "export/model.json").read_text()


def test_max_pooling_adds_features_and_is_refused_where_it_does_nothing(data, backbones):
    plain, pooled = (train(data, model=backbones["vit"], size=32, epochs=1, pooling=each) for each in ("mean", "max"))
    assert pooled.state.recipe.parameters > plain.state.recipe.parameters
    assert engine.evaluate_test(pooled, confirm=True).result.score.accuracy > 0.7
    assert "--pooling" in run_worker(stage(data, model=backbones["resnet"], pooling="max")).state.error


@pytest.mark.parametrize(("seconds", "folds"), [(45_000, None), (4 * 45_000, 2)])
def test_a_budget_skips_what_cannot_fit_and_sizes_the_epochs_to_what_is_left(
    data, backbones, monkeypatch, seconds, folds
):
    """With two folds, a fine-tuned model is trained four times."""

    def cost(data, recipe, *_):
        return costs.Cost(before=10**6 if recipe.size == 64 else 0, epoch=10**4, after=0, picture=0)

    rungs = [Settings(size=size, tune=tune) for size, tune in [(32, "head"), (64, "head"), (48, "head"), (32, "all")]]
    monkeypatch.setattr(candidates, "LADDER", rungs)
    monkeypatch.setattr(search, "estimate_cost", cost)
    monkeypatch.setattr("imgtui.engine.recipes.defaults.PHOTO_SIZE", 64)
    monkeypatch.setattr(costs.Cost, "total", lambda self, epochs: self.before + (epochs < 10) * epochs * self.epoch)
    trials = train(data, model=backbones["resnet"], budget=f"{seconds}s", folds=folds).state.standings.trials
    assert [(each.settings.size, each.settings.epochs) for each in trials] == [(32, None), (48, None), (32, 4)]


def test_work_past_the_budget_is_dropped_and_the_run_still_finishes(data, monkeypatch):
    monkeypatch.setattr(budget, "HARD_LIMIT", 0)
    report = train(data, budget="1h", **RATES)
    assert outcomes(report) == ["kept"]
    assert "no time for cnn 16 px, lr 0.003" in report.state.notes[0]


def test_a_candidate_that_cannot_be_fetched_is_named_and_a_mistyped_one_refused(data, offline):
    report = train(data, model="cnn,resnet18", epochs=1)
    assert report.state.notes[0].startswith("Could not try resnet18.")
    failed = run_worker(stage(data, model="cnn,resnet81"))
    assert "Did you mean" in failed.state.error
    assert not failed.state.epochs


def test_small_pictures_that_scratch_learns_need_no_backbone(data, monkeypatch):
    monkeypatch.setattr(hub, "download", pytest.fail)
    assert train(data, epochs=1).state.recipe.model == "scratch"


def test_where_scratch_is_in_doubt_and_there_is_no_network_the_run_says_so(noise, offline):
    state = train(noise, epochs=1).state
    assert state.recipe.model == "scratch"
    assert state.notes[0].startswith("Could not try dinov2")


@pytest.mark.parametrize("backbone_knows", [True, False])
def test_where_scratch_is_in_doubt_the_race_decides(noise, tiny_dinov2, monkeypatch, backbone_knows):
    real_features = Embedder.features

    def features(self, positions=None):
        positions = np.arange(len(self.data.labels)) if positions is None else positions
        real = real_features(self, positions)[np.arange(len(positions))]
        return real + np.float32(10 * backbone_knows) * (self.data.labels[positions, None] > 0)

    monkeypatch.setattr(Embedder, "features", features)
    monkeypatch.setattr(race, "CPU_PHOTO_SIZE", 32)
    report = train(noise, epochs=1)
    assert report.state.recipe.model == ("dinov2" if backbone_knows else "scratch")
    assert outcomes(report) == ["dropped", "kept"]
    assert f"--model {report.state.recipe.model}" in RunState(report.run).command()


def test_fine_tuning_keeps_the_averaged_weights_that_it_measured(tmp_path, backbones):
    root = make_classes(tmp_path / "data", {"a": 40, "b": 40})
    report = train(root, model=backbones["vit"], tune="all", size=32, epochs=4, lr=0.01)
    best = report.state.epochs[report.state.best_epoch - 1]
    assert report.state.recipe.averages_weights
    assert report.validation.score.accuracy == best.val_accuracy
