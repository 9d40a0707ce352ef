"""--folds: nothing is chosen on the fold that is scored, and the final model learns from all of them."""

import shutil

import numpy as np
import pytest
from driving import paths_in, run_worker, stage, train, train_small
from pictures import make_classes, save, scene
from planted import plant, textured, versions_of

from imgtui import engine
from imgtui.engine import InputError
from imgtui.engine.dataset.folds import assign_folds
from imgtui.engine.jobs import cross_validation, trial_folder
from imgtui.engine.jobs.active_run import ActiveRun
from imgtui.engine.jobs.ranking import winner_among
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.judge import Judge
from imgtui.engine.metrics.evidence import Evidence


def stopping_in(wanted):
    class Stopping(ActiveRun):
        has_arrived = False

        def show_progress(self, stage, done, total):
            self.has_arrived |= stage == wanted

        def wants_stop(self):
            return self.has_arrived

    return Stopping


def test_folds_are_stratified_and_keep_families_whole():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(200), random.integers(1, 7, 200))
    labels = np.minimum(groups % 20, 2)
    fold_of = assign_folds(labels, groups, 5)
    assert len(set(zip(groups, fold_of, strict=True))) == 200
    for label in range(3):
        sizes = np.bincount(fold_of[labels == label], minlength=5)
        assert sizes.max() - sizes.min() <= 4


def test_each_image_is_scored_once_by_a_model_that_never_saw_it(data, monkeypatch):
    learned, train_to_the_end = [], cross_validation.train_to_the_end

    def spy(data, recipe, *rest):
        learned.append((set(data.train_rows.tolist()), recipe.mean))
        return train_to_the_end(data, recipe, *rest)

    monkeypatch.setattr(cross_validation, "train_to_the_end", spy)
    report = train_small(data, folds=3, epochs=8)
    result, document = report.cross_validation, report.to_json()
    *folds, (final_rows, _) = learned
    for fold, (rows, _) in enumerate(folds):
        assert rows == set(np.flatnonzero(result.fold_of != fold).tolist())
    assert len({tuple(mean) for _, mean in folds}) == 3
    assert len(final_rows) == result.score.n == 72
    assert not set(result.manifest.paths) & set(paths_in(engine.inspect(data), "test"))
    assert document["cross_validation"]["accuracy"] == pytest.approx(np.mean(document["cross_validation"]["folds"]))
    assert document["cross_validation"]["accuracy"] > 0.9
    assert "first_model" in [caveat["kind"] for caveat in document["validation"]["caveats"]]
    assert document["test"] is None
    assert "--folds 3" in document["command"]
    assert engine.evaluate_test(report, confirm=True).result.score.accuracy > 0.9


@pytest.mark.parametrize("model", ["cnn", "vit"])
def test_random_labels_score_at_chance_although_each_picture_has_relatives(tmp_path, backbones, model):
    random = np.random.default_rng(0)
    plant(tmp_path / "data", [("ab"[seed % 2], versions_of(textured(seed), 3, random)) for seed in range(60)])
    settings = {"model": "cnn", "epochs": 10} if model == "cnn" else {"model": backbones[model]}
    result = train(tmp_path / "data", folds=4, size=32, test_fraction=0, **settings).cross_validation
    assert result.score.groups == 60
    assert result.score.interval[0] < 0.5
    assert result.auc.interval[0] < 0.5


def test_a_folds_own_images_have_no_say_in_which_trial_it_uses(data):
    dataset = engine.inspect(data)
    train_data = TrainData.of(dataset.root, dataset.manifest, dataset.statistics)
    lucky = np.arange(len(train_data.val_rows)) < 7
    evidence = {
        0: Evidence(np.ones(len(lucky)), beats_chance=True),
        1: Evidence(np.where(lucky, 0.0, 1.0), beats_chance=True),
    }
    held_out = np.isin(np.arange(len(train_data.manifest)), train_data.val_rows[lucky])
    assert winner_among(evidence, Judge(train_data)) == 1
    assert winner_among(evidence, Judge(train_data, held_out)) == 0


def test_a_search_with_folds_exports_and_draws_its_learning_curve(data, backbones, tmp_path):
    report = train(data, model=backbones["vit"], size="32,48", folds=3)
    assert "Each fold used the candidate" in engine.methods(report)
    assert engine.export(report, tmp_path / "model") == 15
    curve = engine.learning_curve(report)
    assert curve.sizes[-1] == 48
    assert curve.accuracies[-1] > curve.accuracies[0]
    assert engine.report(report).to_json()["learning_curve"] == curve.to_json()


def test_a_run_that_is_stopped_in_its_folds_resumes_to_the_same_result(data):
    settings = {"model": "scratch", "size": 16, "epochs": 3, "folds": 3}
    whole = train(data, **settings)
    stopped = run_worker(stage(data, **settings), stopping_in("fold 2 of 3: training"))
    assert (stopped.state.status, stopped.cross_validation) == ("stopped", None)
    assert run_worker(stopped.run, stopping_in("the final model: training")).state.status == "stopped"
    resumed = run_worker(stopped.run)
    assert resumed.run.weights_file.read_bytes() == whole.run.weights_file.read_bytes()
    probabilities = [report.cross_validation.predictions.probabilities for report in (resumed, whole)]
    np.testing.assert_array_equal(*probabilities)
    assert len(resumed.state.epochs) == 3


def test_a_kill_while_the_final_model_moves_in_never_passes_it_off_as_the_first(data, monkeypatch):
    def move_only_the_weights(logger):
        logger.log(trial_folder.ModelReplaced())
        shutil.move(logger.run.folder / "winner/weights.safetensors", logger.run.weights_file)
        raise MemoryError

    with monkeypatch.context() as killed:
        killed.setattr(trial_folder, "finish_promotion", move_only_the_weights)
        report = run_worker(stage(data, model="cnn", epochs=2, folds=2))
    with pytest.raises(InputError, match="no model"):
        engine.load_model(report)
    resumed = run_worker(report.run)
    assert resumed.state.cross_validation.n == resumed.cross_validation.score.n == 72
    resumed.run.calibration_file.unlink()
    with pytest.raises(InputError, match="missing"):
        engine.load_model(resumed)


def test_runs_with_folds_are_compared_on_all_their_images(data):
    first, second = (train_small(data, folds=2, seed=seed) for seed in (0, 1))
    assert engine.compare(first, second).n == 72
    assert engine.compare(first, train_small(data)).n == 15


def test_more_folds_than_families_are_refused_before_training(tmp_path):
    root = make_classes(tmp_path / "data", {"a": 5, "b": 5})
    with pytest.raises(InputError, match="only 8 families"):
        stage(root, folds=9)
    save(scene("rare"), root / "c/only.png")
    assert train_small(root, folds=3).cross_validation.score.per_class[2].recall == 0
