import numpy as np
import pytest
import torch
from driving import carry_out, quick, stage, train
from pictures import arrow, draw_classes, make_classes

from imgtui import engine
from imgtui.engine.data.images import TRAIN
from imgtui.engine.data.pixels import pixels_of
from imgtui.engine.learn.augment import ACROSS, DRAWS, FLIP, TURN, augment, draw
from imgtui.engine.learn.devices import Machine
from imgtui.engine.learn.fit import epoch_order
from imgtui.engine.learn.networks import Pool, dropout, to_float
from imgtui.engine.learn.optimiser import Group, Optimiser
from imgtui.engine.learn.trained import Trained
from imgtui.engine.progress import quietly
from imgtui.engine.runs import words
from imgtui.engine.runs.plan import Augmentation


def figures(report):
    return [(epoch.train_loss, epoch.val_loss) for epoch in report.state.epochs]


@pytest.mark.parametrize("model", ["cnn", "scratch"])
def test_one_seed_gives_one_result(data, model):
    first, again, other = (figures(quick(data, model=model, augment=True, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_reported_figures_are_measured_on_plain_images_and_come_out_the_same_thrice(data):
    report = quick(data, augment=True, dropout=0.9, epochs=1)
    model, images = Trained.of_run(report.run, Machine.on("cpu"), quietly), report.run.manifest.only(TRAIN)
    pictures = to_float(torch.from_numpy(pixels_of(data, images, model.plan.shape)[np.arange(len(images))]))
    truth = torch.from_numpy(images.labels).long()
    (loss,) = {torch.nn.functional.cross_entropy(model.judged.classifier(pictures), truth).item() for _ in range(3)}
    assert report.state.epochs[0].train_loss == pytest.approx(loss, rel=1e-4)


def test_settings_that_are_given_are_used(data):
    given = {"lr": 1e-4, "batch_size": 7, "epochs": 2, "dropout": 0.25, "size": 16, "balance": True, "normalize": False}
    report = train(data, **given)
    assert given.items() <= report.state.settings().items()
    assert (report.state.plan.mean, report.state.plan.std) == ([0, 0, 0], [1, 1, 1])
    for name, other in {"lr": 1e-3, "batch_size": 9, "dropout": 0, "balance": False, "normalize": True}.items():
        assert figures(train(data, **given | {name: other})) != figures(report), name


def test_the_optimiser_is_adam():
    ours, theirs = (torch.ones(5, requires_grad=True) for _ in range(2))
    optimiser, adam = Optimiser([Group([ours])]), torch.optim.Adam([theirs], 0.1)
    for step in range(5):
        ours.grad = theirs.grad = torch.arange(5.0) - step
        optimiser.step(0.1)
        adam.step()
    assert torch.allclose(ours, theirs)


@pytest.mark.parametrize("side", [6, 7])
def test_quick_pooling_is_torchs(side):
    values = torch.randn(2, 3, side, 8)
    assert torch.equal(Pool(2, ceil_mode=True)(values), torch.nn.functional.max_pool2d(values, 2, ceil_mode=True))


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(333, 301), 0.3)
    assert ((dropped == 0).float().mean().item(), dropped.mean().item()) == pytest.approx((0.3, 1), abs=0.01)


def test_balancing_gives_each_class_its_share():
    labels = np.repeat([0, 1, 2], [85, 10, 4])
    order = epoch_order(labels, np.random.default_rng(0), balance=True)
    assert (np.bincount(labels[order]).tolist(), len(set(order))) == ([33, 33, 33], 33 + 10 + 4)


@pytest.mark.parametrize(
    "how", [Augmentation(flip=True, rotate=10, shift=0.1), Augmentation(flip=True, nudge=2), Augmentation(colour=True)]
)
def test_each_image_has_its_own_draw_and_a_neutral_draw_changes_nothing(how):
    torch.manual_seed(0)
    pixels = torch.randint(0, 256, (1, 12, 20, 3), dtype=torch.uint8)
    assert len(augment(pixels.expand(16, -1, -1, -1), draw(16, "cpu"), how).unique(dim=0)) > 10
    assert torch.allclose(augment(pixels, torch.zeros(1, DRAWS), how), to_float(pixels), atol=1e-4)


def test_warping_matches_torchvision():
    from torchvision.transforms.v2 import functional

    pixels, how = (
        torch.randint(0, 256, (1, 20, 30, 1), dtype=torch.uint8),
        Augmentation(flip=True, rotate=10, shift=0.1),
    )
    plain, bilinear = to_float(pixels), functional.InterpolationMode.BILINEAR
    expected = {
        FLIP: plain.flip(3),
        TURN: functional.rotate(plain, -10, bilinear),
        ACROSS: functional.affine(plain, 0, [3, 0], 1, [0, 0]),
    }
    for column, picture in expected.items():
        draws = torch.zeros(1, DRAWS)
        draws[0, column] = -1
        assert torch.allclose(augment(pixels, draws, how), picture, atol=1e-3), column


def square(random, colour):
    pixels, (y, x) = random.normal(120, 10, (32, 32, 3)), random.integers(2, 18, 2)
    pixels[y : y + 12, x : x + 12] = colour
    return pixels


def wide(random, level):
    pixels = random.normal(120, 30, (32, 256))
    pixels[:, :16] += level
    return pixels


@pytest.mark.parametrize(
    "painters",
    [
        {"left": lambda random: arrow(random, 32)[:, ::-1], "right": lambda random: arrow(random, 32)},
        {"red": lambda random: square(random, (230, 30, 30)), "orange": lambda random: square(random, (230, 110, 30))},
        {"dark": lambda random: wide(random, -60), "light": lambda random: wide(random, 60)},
    ],
    ids=["arrows", "colours", "cue at the edge"],
)
def test_the_defaults_destroy_no_label(tmp_path, painters):
    report = train(draw_classes(tmp_path / "d", painters, 30))
    assert engine.evaluate_test(report, confirm=True).result.score.accuracy > 0.9
    assert not ("left" in painters and report.state.plan.augmentation.flip)


def test_flips_are_used_where_labels_survive_them(data):
    assert train(data, epochs=10).state.plan.augmentation.flip


def test_a_result_at_chance_says_so_and_points_to_size(tmp_path):
    root = draw_classes(tmp_path / "d", dict.fromkeys("ab", lambda random: random.normal(120, 30, (16, 16))), 40)
    assert "--size" in words.cautions(engine.evaluate_test(quick(root), confirm=True).result.score)[0]


@pytest.mark.parametrize(
    ("counts", "settings"),
    [
        ({"a": 41, "b": 40}, {"batch_size": 64, "test_fraction": 0}),
        ({"a": 5, "b": 5}, {}),
        ({"a": 2, "b": 2}, {"batch_size": 1, "size": 8}),
    ],
)
def test_awkward_amounts_train(tmp_path, counts, settings):
    assert len(train(make_classes(tmp_path / "d", counts), epochs=2, **settings).state.epochs) == 2


@pytest.mark.parametrize("model", ["cnn", "scratch"])
def test_a_diverged_run_stops_says_so_and_keeps_its_best_epoch(data, model):
    report = carry_out(stage(data, model=model, lr=1e6))
    assert (report.state.status, report.state.exit_status, report.state.best_epoch) == ("failed", 1, 1)
    assert "diverged" in report.state.error
    assert len(report.state.epochs) < 5
    assert carry_out(report.run).state.error == report.state.error
