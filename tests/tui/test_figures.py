"""The figures beyond an accuracy, by commands and in the dashboard."""

import csv
import io

import pytest
from driving import command, command_json, paths_in, train, train_small
from keyboard_user import dashboard
from pictures import make_classes

from imgtui import engine

SITES = ("north", "<b>south</b>")


@pytest.fixture
def study(tmp_path):
    root = make_classes(tmp_path / "study", {"=ant": 40, "bee": 30, "cow": 30})
    files = sorted(root.glob("*/*.png"))
    rows = [
        f"{file.relative_to(root)},{file.parent.name},{number % 5},{SITES[number % 2]}"
        for number, file in enumerate(files)
    ]
    (root / "labels.csv").write_text("\n".join(["file,label,batch,site", *rows]))
    engine.inspect(root, labels="labels.csv", label_column="label")
    return root


def test_a_papers_figures_come_from_commands(study, tmp_path):
    report = train_small(study, folds=4, epochs=5)
    rows = list(csv.DictReader(io.StringIO(command("report", "last", "--predictions").stdout)))
    assert {row["path"].lstrip("'") for row in rows}.isdisjoint(paths_in(engine.inspect(study), "test"))
    assert (len(rows), {row["fold"] for row in rows}) == (80, set("1234"))
    assert sum(float(rows[0][f"p({name})"]) for name in ("=ant", "bee", "cow")) == pytest.approx(1, abs=1e-5)

    engine.evaluate_test(report, confirm=True)
    document = command_json("report", "last", "--predictions", "--by", "Site", "--methods")
    assert len(document["test"]["predictions"]) == sum(each["n"] for each in document["test"]["slices"]) == 20
    for words in ("4-fold cross-validation over the 80", "20 test images, used for the first time", "AUC"):
        assert words in document["methods"]
    printed = command("report", "last", "--curves", "--by", "site").stdout
    for words in ("sensitivity", "false alarms %", "confidence %", "could all be chance", SITES[1]):
        assert words in printed
    assert "one of: batch, site" in command("report", "last", "--by", "age", status=2).stderr
    assert "--tune head" in command("report", "last", "--learning-curve", status=2).stderr

    command("report", "last", "--html", tmp_path / "plain.html")
    command("report", "last", "--html", tmp_path / "sliced.html", "--by", "site")
    assert "north" not in (tmp_path / "plain.html").read_text()
    assert "&lt;b&gt;south" in (tmp_path / "sliced.html").read_text()


def test_the_page_opens_with_the_verdict_and_the_threshold(data, tmp_path):
    report = train_small(data, epochs=8)
    engine.threshold(report, positive="ant", recall=0.98)
    command("report", "last", "--html", tmp_path / "page.html")
    first_sheet = (tmp_path / "page.html").read_text().partition("</section>")[0]
    for words in ("Not tested yet", "positives caught", "149 unrelated positives", "Too few images"):
        assert words in first_sheet


async def test_a_threshold_is_chosen_by_keyboard_and_then_tested(data):
    report = train_small(data, epochs=8)
    async with dashboard(run=report.run.id) as user:
        await user.sees("Finished")
        await user.types("3", "too small to decide by")
        await user.types("M", "A threshold")
        await user.types("o", "anything but ant is over 0.5", "Not kept yet")
        await user.types("left left left", "catches 70.0 %", "chosen by eye")
        await user.types("C 9 8 0", "below 100")
        await user.types("backspace", "a recall of at least 98 %")
        await user.types("enter", "catches 100.0 %", "149 unrelated positives")
        await user.types("down space", "probability of cow", "of 5 positives")
        await user.types("enter", "With its threshold")
        assert report.run.operating_point().positive == ("cow",)
        await user.types("4", "locked: 18 images")
        await user.types("t", "Only this threshold gets a test figure")
        await user.types("y", "of 6 positives")
        await user.types("o", "classes to catch")
        await user.types("right enter", "Change the threshold?")
        await user.types("y", "set after the test")


async def test_curves_slices_and_folds_are_each_one_key_away(study, backbones):
    report = train(study, model=backbones["vit"], size=32)
    async with dashboard(run=report.run.id) as user:
        await user.sees("Finished")
        await user.types("3", "validation images")
        await user.types("g", "AUC is", "specificity", "ROC: =ant", "Reliability")
        await user.types("down", "ROC: bee")
        await user.types("escape", "validation images")
        await user.types("b", "By site", SITES[1], "[site] batch")
        await user.types("escape", "validation images")
        await user.types("e", "with the accuracy by site")
        await user.types("escape", "validation images")
        await user.types("w", "training images", "going from 32 to 64")
        await user.types("escape", "F cross-validates")
        await user.types("F", "Finished", "Cross-validated")
        await user.types("3", "80 cross-validated images", "The 5 folds range")
