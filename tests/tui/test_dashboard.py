"""The screens, driven by keyboard at 80×24."""

import shutil
import threading
import time

import pytest
from driving import command, paths_in, stage, train_small, wait_for
from keyboard_user import dashboard
from pictures import make_classes, save, scene
from planted import crops_of, plant, textured

from imgtui import engine
from imgtui.engine.dataset import families
from imgtui.engine.dataset.manifest import TRAIN, VAL
from imgtui.engine.jobs.active_run import ActiveRun
from imgtui.engine.metrics.estimate import Estimate
from imgtui.engine.metrics.score import Headline
from imgtui.engine.runs import control, events, store
from imgtui.engine.runs.events import Ended
from imgtui.tui import tiles


async def test_from_a_folder_to_the_number_to_quote(data):
    async with dashboard(data, model="cnn") as user:
        await user.sees("90 images · 3 classes · 32×32 colour", "Ready to train. Press Enter", "No problems found", "▀")
        await user.types("3", "no run yet")
        await user.types("2", "Enter starts", "30 epochs")
        await user.types("down down down down down space 0", "--epochs cannot be `0`")
        await user.types("backspace 4 enter", "4 epochs")
        await user.types("enter", "Finished in", "★ best")
        await user.types("3", "15 validation images", "recall", "Do not quote")
        await user.types("4", "Report (locked)", "18 images")
        await user.types("t", "Evaluate the test set?", "18 test images")
        await user.types("enter", "The test set is locked")
        assert engine.report("last").test is None
        await user.types("t", "Evaluate the test set?")
        await user.types("y", "18 new images", "Quote it with its caveats", "●")
        await user.types("question_mark", "Newcombe")


async def test_keys_that_arrive_in_a_burst_act_once(data):
    async with dashboard(data, model="cnn", epochs=2) as user:
        await user.sees("90 images")
        await user.types("2", "Enter starts")
        steps = [("enter", "Finished"), ("4", "locked:"), ("t", "Evaluate the"), ("escape", "locked:")]
        for key, expected in steps:
            user.sends_at_once(key, key)
            await user.sees(expected)
        await user.types("1", "90 images")
    assert len(store.all_runs()) == 1


async def test_a_used_test_set_takes_a_second_sterner_dialog(data):
    engine.evaluate_test(train_small(data), confirm=True)
    async with dashboard(run=train_small(data).run.id) as user:
        await user.sees("Finished")
        await user.types("4", "The test set is spent")
        await user.types("t", "has been used")
        await user.types("y r", "Look at used test images again?")
        await user.types("y", "look 2 at this test set")


async def test_stop_resume_quit_and_a_worker_that_dies(data):
    async with dashboard(data, model="cnn", epochs=100_000) as user:
        await user.sees("90 images")
        await user.types("2", "Enter starts")
        await user.types("enter", "img/s", "★")
        await user.types("x", "with a checkpoint.", "G go on")
        await user.types("G", "x stop")
        await user.types("q", "keep running")
        await user.types("k")
    assert "imgtui attach" in user.app.return_value
    async with dashboard() as user:
        await user.sees("● live")
        await user.types("enter", "x stop")
        control.kill(store.find_run("last"))
        await user.sees("The worker was killed")


async def test_no_sealed_picture_is_ever_drawn(data, monkeypatch):
    sealed = paths_in(engine.inspect(data), "test")
    shown = set()
    load_for_display = tiles.load_for_display

    def recording_glance(path, *arguments):
        shown.add(path.read_bytes())
        return load_for_display(path, *arguments)

    monkeypatch.setattr(tiles, "load_for_display", recording_glance)
    shutil.copy(data / sealed[0], data / "ant/twin.png")
    train_small(data, lr=1e-9)
    monkeypatch.chdir(data)
    async with dashboard(data, size=(160, 48)) as user:
        await user.sees("identical to another", "▀")
        await user.types("p", "A sealed test image is never shown")
        await user.types("escape 3", "most confused", "▀")
        await user.types("i", "Choose a folder")
        await user.types("enter", "91 pictures in data", "▀")
        for _ in range(30):
            await user.types("right right right", "▀")
    assert len(shown) > 30
    assert shown.isdisjoint((data / path).read_bytes() for path in sealed)


async def test_from_a_cell_to_its_pictures_with_awkward_names(tmp_path):
    classes = ["[red]x", "x[\\]", "esc\x1b[0m"]
    root = make_classes(tmp_path / "[b]d", dict.fromkeys(classes, 20))
    report = train_small(root, lr=1e-9, name="x[/]")
    target, predicted, number = report.validation.score.confusions[0]
    surest = report.validation.cell(target, predicted)[0]
    async with dashboard(root) as user:
        await user.sees("[red]x", "esc\\x1b[0m", "[b]d")
        await user.types("3", f": {number} of 3", "x[/]")
        await user.types("percent_sign", f" {number / 3:.0%} ")
        await user.types("enter", "surest come first", surest.path[-7:], "▀")
        await user.types("enter escape escape 5", "x[/]", "To repeat it")
        assert "\x1b" not in user.screen


@pytest.mark.cold_start
async def test_augmented_thumbnails_come_from_another_process(data):
    async with dashboard(data) as user:
        await user.sees("▀")
        await user.types("A", "Starting torch")
        await user.sees("ant, augmented", "▀")


async def test_results_leave_the_dashboard_as_the_commands_write_them(data, tmp_path, monkeypatch):
    an_ant = data / paths_in(engine.inspect(data), "train")[0]
    an_ant.rename(data / "cow/wrong.png")
    report = train_small(data, name="a/b", lr=1e-9)
    engine.evaluate_test(report, confirm=True)
    (tmp_path / "a-b-mistakes.csv").write_text("mine")
    monkeypatch.chdir(data)
    async with dashboard(run=report.run.id) as user:
        await user.sees("Finished")
        await user.types("4", "Do not quote this figure", "no better than chance")
        await user.types("e c", "a-b-2-mistakes.csv")
        await user.types("home " + "delete " * 6 + "a minus b minus", "exists")
        await user.types("2 minus enter", "Wrote a-b-2-mistakes.csv in")
        await user.types("e p", "a-b-report.html")
        await user.types("end " + "backspace " * 5 + "enter", "Wrote a-b-report.html in")
        await user.types("e y", "To quote")
        assert "18 new images" in user.app.clipboard
        await user.types("escape e m", "a-b-model")
        await user.types("enter", "against the run on 15 validation images")
        await user.types("escape 3", "s suspects")
        await user.types("s", "cow/wrong.png")
        await user.types("e", "a-b-suspects.csv")
        await user.types("enter", "Wrote a-b-suspects.csv in")
    assert (tmp_path / "a-b-mistakes.csv").read_text() == "mine"
    assert (tmp_path / "a-b-2-mistakes.csv").read_text() == command("report", "last", "--csv").stdout
    assert (tmp_path / "a-b-suspects.csv").read_text() == command("suspects", "last", "--csv").stdout
    assert "18 new images" in (tmp_path / "a-b-report.html").read_text()
    assert engine.load_model(tmp_path / "a-b-model").classes == ["ant", "bee", "cow"]


async def test_a_cancelled_export_leaves_nothing(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with dashboard(run=train_small(data).run.id) as user:
        await user.sees("Finished")
        await user.types("3", "e export")
        await user.types("e m", "Where?")
        await user.types("enter", "writing the ONNX model")
        assert list(tmp_path.glob(".*.part"))
        await user.types("escape")
        wait_for(lambda: not list(tmp_path.glob(".*.part")), 15)
    assert not list(tmp_path.glob("*model"))


async def test_the_split_is_changed_from_the_data_screen_and_asks_once_a_run_has_used_it(data):
    async with dashboard(data, test_fraction=0.1) as user:
        await user.sees("train 66 · val 15 · test 9")
        await user.types("S", "test fraction 0.1")
        await user.types("down down right right enter", "train 57 · val 15 · test 18")
        used = train_small(data).run.manifest.only(TRAIN, VAL).paths
        make_classes(data, {"ant": 10}, start=100)
        await user.types("ctrl+r", "100 images")
        await user.types("S down down down space left_parenthesis full_stop right_parenthesis enter", "into 2 groups")
        await user.types("backspace up up right enter", "Make a new train/validation/test split?")
        await user.types("enter", "Enter asks")
        assert engine.inspect(data).options.val_fraction == 0.2
        await user.types("enter y", "100 images")
    dataset = engine.inspect(data)
    assert dataset.options.val_fraction == 0.25
    assert set(paths_in(dataset, "test")).isdisjoint(used)


async def test_a_new_split_that_would_cost_the_test_set_is_refused_and_a_restart_is_offered(tmp_path):
    for number in range(90):
        label = number % 2
        group = number // 6
        save(scene(number), tmp_path / f"d/{label}/{group}_{number}.png")
    async with dashboard(tmp_path / "d", model="cnn", epochs=1) as user:
        await user.sees("test 18")
        await user.types("2", "Enter starts")
        await user.types("enter", "Finished")
        await user.types("1 S", "group by")
        await user.types("down down down space backslash d plus enter enter", "The split is unchanged", "E split every")
        await user.types("E", "test 18 → 18", "Any picture may move")
        assert engine.inspect(tmp_path / "d").options.group_by is None
        await user.types("y", "90 images")
        assert engine.inspect(tmp_path / "d").options.group_by


async def test_a_test_from_another_terminal_appears_with_every_look_and_in_the_lists(data, tmp_path):
    report = train_small(data, name="one")
    engine.evaluate_test(report, confirm=True)
    async with dashboard(run=report.run.id) as user:
        await user.sees("Finished")
        await user.types("4", "18 new images")
        engine.evaluate_test(report, confirm=True, test_dir=make_classes(tmp_path / "ext", {"ant": 6, "bee": 6}))
        await user.sees("12 new images", "covers 2 of 3 classes", "v lists all 2 looks")
        await user.types("v", "Earlier test", "18 new images")
        await user.types("escape 5", ", 12) !", "caveats: missing classes")
        await user.types("H", "test ", ", 12) !", "caveats: missing classes")


async def test_the_classes_appear_before_the_search_ends_and_enter_twice_still_trains(tmp_path, monkeypatch):
    plant(tmp_path / "d", [("ab"[seed % 2], crops_of(textured(seed, (256, 256)))[:2]) for seed in range(20)])
    may_search, search = threading.Event(), families.find_links
    monkeypatch.setattr(families, "find_links", lambda *given, **named: may_search.wait() and search(*given, **named))
    async with dashboard(tmp_path / "d", model="cnn", epochs=1) as user:
        await user.sees("40 files · 2 classes", "a 20, b 20")
        await user.types("enter", "still being read")
        await user.types("enter", "Starting")
        may_search.set()
        await user.sees("Finished")
        await user.types("1", "40 images in 20 groups")
        await user.types("f", "family 1 of 8, 2 images")
        await user.types("right", "family 2 of 8")


async def test_odd_keys_and_names_end_nothing_but_ctrl_c_quits_from_a_dialog(data, tmp_path, monkeypatch):
    train_small(data)
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    async with dashboard(data) as user:
        await user.sees("90 images")
        (tmp_path / "gone").rmdir()
        await user.types("3", "e export")
        await user.types("i", "Choose a folder")
        await user.types("slash")
        user.app.focused.value = "é" * 130
        await user.sees("✗")
        await user.types("escape escape 1", "r review")
        user.sends_at_once("S", "ctrl+r")
        await user.pilot.pause(0.3)
        await user.types("escape 3 e", "Export from run")
        await user.types("ctrl+c")
        await user.waits_until(lambda: user.app.return_code is not None, "the dashboard to end")
    assert user.app.return_code == 0


async def test_the_runs_screen(data):
    train_small(data, name="slow", lr=1e-9)
    train_small(data, name="good", epochs=2, lr=0.01)
    async with dashboard(data, size=(100, 30)) as user:
        await user.sees("90 images")
        await user.types("5", "time lr", "s 1e-09", "s 0.01")
        assert "time epochs" not in user.screen
        await user.types("space down equals_sign", "A: good B: slow", "that A misses")
        await user.types("escape f2 b a d enter", "bad")
        await user.types("a", "Enter starts", "1e-09")
        await user.types("5 d", "Delete?")
        await user.types("y")
        await user.types("O", "by validation accuracy")
    assert [run.label for run in store.all_runs()] == ["good"]


async def test_every_setting_that_differs_can_be_reached_at_80_columns(data):
    train_small(data)
    train_small(data, size=16, epochs=1, batch_size=8, lr=0.01, dropout=0.1, augment=True, balance=True, seed=1234)
    async with dashboard(data) as user:
        await user.sees("90 images")
        await user.types("5", "more columns", "time size epochs")
        assert "balance seed" not in user.screen
        await user.types("right " * 5, "augment balance seed", "on on 1234")


async def test_the_home_screen_and_the_folder_picker(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with dashboard() as user:
        await user.sees("No runs yet", "The stand-in")
        await user.types("D", "data/")
        await user.types("down right", "ant/")
        await user.types("down enter", "no class folders")
        await user.types("H", "The stand-in")
        await user.types("D", "data/")
        await user.types("down enter", "90 images")
        await user.types("H", "90 images, 0 runs")
        await user.types("end enter", "1,200 images")


async def test_an_unusable_folder_ends_the_dashboard_with_its_cause(data):
    async with dashboard(data / "ant") as user:
        await user.waits_until(lambda: user.app.return_value, "the dashboard to end")
    assert "no class folders" in str(user.app.return_value)


async def test_a_log_with_losses_that_are_not_numbers_is_drawn(data):
    run = train_small(data).run
    events.append(run.events_file, events.Epoch(3, float("nan"), 0.3, float("inf"), 0.3, 0.3, 1.0))
    events.append(run.events_file, events.Epoch(4, 1e38, 0.3, 1e38, 0.3, 0.3, 1.0))
    async with dashboard(run=run.id) as user:
        await user.sees("NaN", "1.0e+38")


async def test_many_classes_lead_with_the_worst_and_the_most_confused(tmp_path):
    report = train_small(make_classes(tmp_path / "d", {f"c{number:02}": 6 for number in range(40)}))
    worst = report.validation.score.worst_first()[0]
    async with dashboard(run=report.run.id) as user:
        await user.sees("Finished")
        await user.types("3", "worst classes first", "most confused", f"▸c{worst:02}")
        await user.types("tab enter", "surest come first")


async def test_a_key_chooses_among_the_readings_of_a_folder(tmp_path):
    for number in range(40):
        save(scene(number), tmp_path / f"d/images/{number}.png")
    rows = [f"{number}.png,{'MF'[number % 2]},{'abc'[number % 3]}" for number in range(40)]
    (tmp_path / "d/table.csv").write_text("\n".join(["file,sex,finding", *rows]))
    async with dashboard(tmp_path / "d") as user:
        await user.sees("several columns that could be the label", "2 classes: M 20, F 20")
        await user.types("down", "--label-column finding")
        await user.types("enter", "40 images · 3 classes", 'Labels are from the column "finding"')
        await user.types("L", "Where are the labels?")
        await user.types("enter", "40 images · 2 classes")
    assert engine.inspect(tmp_path / "d").options.label_column == "sex"


async def test_narrow_headings_leave_out_the_words_that_all_classes_share(tmp_path):
    root = make_classes(
        tmp_path / "d", dict.fromkeys(("tile_defect_crack", "tile_defect_crumb", "tile_defect_cut"), 20)
    )
    async with dashboard(run=train_small(root).run.id) as user:
        await user.sees("Finished")
        await user.types("3", "crack crumb cut recall")


async def test_a_provisional_figure_is_shown_and_its_run_can_be_stopped(data, monkeypatch):
    asked_to_stop = []
    monkeypatch.setattr(control, "ask_to_stop", asked_to_stop.append)  # The worker is this process.
    worker = ActiveRun(stage(data))
    try:
        worker.log(Estimate(12, Headline(n=10, right=8, interval=(0.49, 0.94), balanced_accuracy=0.8)))
        async with dashboard(run=worker.run.id) as user:
            await user.sees("Provisional accuracy is 80.0 % (49.0–94.0, 10), after 12 training images", "x stop")
            await user.types("x", "measured on all of validation")
        assert [run.id for run in asked_to_stop] == [worker.run.id]
    finally:
        worker.end(Ended("stopped", time.time()))
        worker.release()
