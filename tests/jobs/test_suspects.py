"""Possibly mislabelled images."""

from driving import paths_in, train_small

from imgtui import engine
from imgtui.engine.runs import words


def test_wrong_labels_lead_the_suspects_and_mending_them_is_counted(data):
    dataset = engine.inspect(data)
    for split in ("train", "val", "test"):
        an_ant = paths_in(dataset, split)[0]
        (data / an_ant).rename(data / f"cow/{split}.png")
    suspects = engine.suspects(train_small(data))
    assert {each.path: each.prediction for each in suspects[:2]} == {"cow/train.png": "ant", "cow/val.png": "ant"}
    assert "cow/test.png" not in [each.path for each in suspects]

    (data / "cow/val.png").rename(data / "ant/val.png")
    caveat = words.why_validation_is_optimistic(train_small(data))[1]
    assert "1 validation label changed since a run first used them, 1 as imgtui suggested" in caveat
