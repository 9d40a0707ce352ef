"""Judging runs after training: comparing, repeats, suspect labels, and the report in each form."""

import base64
import csv
import io
import os
import re
from html.parser import HTMLParser

import pytest
from driving import command, document, on_side, quick, train
from pictures import make_classes, marked, save
from PIL import Image
from scipy import stats

from imgtui import engine
from imgtui.engine.runs import words

AWKWARD = ["[red]x", "a[b", "=1+1", "<img src=x>", "猫 と", "esc\x1b[31m", os.fsdecode(b"bad\xff")]


def test_compare_pairs_the_shared_images_under_todays_labels(data):
    first = quick(data, lr=1e-9)
    validated = on_side(engine.inspect(data), "val")
    (data / validated[0]).unlink()
    make_classes(data, {"ant": 20, "bee": 20, "cow": 20}, start=100)
    second = train(data, epochs=5)
    (data / validated[1]).rename(data / "cow/relabelled.png")
    truth = {path: path[:3] for path in validated[1:]} | {validated[1]: "cow"}

    def right(report):
        result = report.validation
        return {
            path
            for path, label in zip(result.images.paths, result.called, strict=True)
            if truth.get(path) == result.images.classes[label]
        }

    result, only = (
        document("compare", first.run.id, second.run.id),
        (len(right(first) - right(second)), len(right(second) - right(first))),
    )
    assert (result["n"], result["only_first_right"], result["only_second_right"]) == (14, *only)
    assert result["p_value"] == pytest.approx(stats.binomtest(only[0], sum(only)).pvalue)
    assert "One seed each" in command("compare", first.run.id, "last").stdout


def test_renaming_a_class_is_no_improvement(data):
    first = quick(data)
    (data / "ant").rename(data / "ants")
    result = engine.compare(first, quick(data))
    assert (result.n, result.only_first_right, result.only_second_right) == (10, 0, 0)


def test_runs_of_different_data_cannot_be_compared(data, tmp_path):
    with pytest.raises(engine.InputError, match="share no validation image"):
        engine.compare(quick(data), quick(make_classes(tmp_path / "other", {"a": 9, "b": 9})))


def test_repeats_report_the_mean_and_test_only_the_first_seed(data):
    run = document(data, "--model", "cnn", "--epochs", 1, "--repeats", 3, "--seed", 5, "--evaluate-test")
    reports = engine.list_runs()[::-1]
    assert [(report.state.plan.seed, report.test is not None) for report in reports] == [
        (5, True),
        (6, False),
        (7, False),
    ]
    assert run["repeats"]["mean"] == pytest.approx(sum(report.validation.score.accuracy for report in reports) / 3)
    assert run["runs_compared"] == 3


def test_wrong_labels_lead_the_suspects_and_mending_them_is_counted(data):
    dataset = engine.inspect(data)
    wrong = {
        side: (data / on_side(dataset, side)[0]).rename(data / f"cow/{side}.png") for side in ("train", "val", "test")
    }
    found = engine.suspects(quick(data))
    assert {(each.path, each.prediction) for each in found[:2]} == {("cow/train.png", "ant"), ("cow/val.png", "ant")}
    assert "cow/test.png" not in [each.path for each in found]
    wrong["val"].rename(data / "ant/val.png")
    assert (
        "1 validation label changed since a run first used them, 1 as imgtui suggested"
        in words.flattery(quick(data))[1]
    )


def test_names_stay_text_in_print_csv_json_and_html(tmp_path):
    root = make_classes(tmp_path / "d", dict.fromkeys(AWKWARD, 8))
    engine.evaluate_test(quick(root, lr=1e-9, name="[b]\x1b]0;x\x07"), confirm=True)
    printed = command("report", "last").stdout + command("inspect", root, "--files").stdout + command("runs").stdout
    assert "\x1b" not in printed
    assert all(name in printed for name in ("[red]x", "esc\\x1b[31m", "bad\\xff", "猫 と"))

    rows = list(csv.DictReader(io.StringIO(command("report", "last", "--csv").stdout)))
    run = document("report", "last")
    assert len(rows) == sum(run[part]["n"] - run[part]["right"] for part in ("validation", "test"))
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert all((root / mistake["path"]).exists() for mistake in run["test"]["mistakes"])

    command("report", "last", "--html", tmp_path / "page.html")
    sources, text, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: sources.extend(
        value for name, value in attributes if name in ("src", "href")
    )
    parser.handle_data = text.append
    parser.feed((tmp_path / "page.html").read_text())
    assert (len(sources), all(source.startswith("data:image/") for source in sources)) == (len(rows), True)
    assert "<img src=x>" in text


def test_no_exif_travels_with_the_page(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8825)[2] = (52.0, 31.0, 0.0)
    for number in range(40):
        save(marked(number, 0, (120, 90)), tmp_path / f"d/{number % 2}/{number}.jpg", exif=exif)
    quick(tmp_path / "d", lr=1e-9)
    command("report", "last", "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    pictures = [Image.open(io.BytesIO(base64.b64decode(code))) for code in re.findall(r"base64,([^\"]+)", page)]
    assert pictures
    assert not any(picture.getexif() for picture in pictures)
    assert (str(tmp_path) in page, "<script" in page) == (False, False)
