"""The command line, run as a user runs it."""

import os
import shlex
import subprocess
import sys

import pytest
from driving import IMGTUI, command, command_json, train_small

from imgtui import engine
from imgtui.engine import InputError
from imgtui.engine.recipes.config import read_config
from imgtui.engine.recipes.settings import Settings

SCORE_KEYS = {"n", "right", "accuracy", "interval", "balanced_accuracy", "confusion", "per_class"}
EPOCH_KEYS = {"epoch", "train_loss", "train_accuracy", "val_loss", "val_accuracy", "seconds"}
IMPORT_ALL_OF_TUI = """
import importlib, pkgutil, sys
from imgtui import tui

for module in pkgutil.walk_packages(tui.__path__, "imgtui.tui."):
    if module.name != "imgtui.tui.__main__":
        importlib.import_module(module.name)
print("torch" in sys.modules)
"""


def test_the_json_contract(tmp_path):
    (tmp_path / "random.py").write_text("raise SystemExit('a module of the user was imported')")
    run = command_json("--headless", "--model", "cnn", "--epochs", 2, "--name", "one", cwd=tmp_path, cold=True)
    assert run["state"] == "finished"
    assert run["pid"] is None
    assert run["test"] is None
    assert run["model"]["parameters"] == 11_076
    assert run["classes"][0] == "coat"
    assert run["settings"]["lr"] == 1e-3
    assert run["epochs"][1].keys() >= EPOCH_KEYS
    assert run["validation"].keys() >= SCORE_KEYS
    assert run["validation"]["per_class"]["coat"].keys() >= {"n", "precision", "recall", "f1"}

    test = command_json("test", "one", "--yes")["test"]
    assert test.keys() >= SCORE_KEYS
    assert test["look"] == 1
    assert [sum(row) for row in test["confusion"]] == [100, 100, 100, 100]
    assert command_json("test", "one")["test"] == test

    [listed] = command_json("runs")
    assert listed["run"] == run["run"]
    assert listed["state"] == "finished"
    assert listed["test"]["right"] == test["right"]


def test_in_a_pipe_the_output_is_plain_lines():
    done = command("--headless", "--model", "cnn", "--epochs", 2, "--evaluate-test")
    assert "stand-in" in done.stderr
    for control_code in ("\x1b", "\r"):
        assert control_code not in done.stdout + done.stderr
    for part in ("train loss", "160 validation images", "400 new images", "pullover"):
        assert part in done.stdout


def test_the_command_that_a_run_shows_repeats_it(data, tmp_path):
    first = train_small(data.rename(tmp_path / "it's here"), seed=3, augment=True, val_fraction=0.3)
    _, *arguments = shlex.split(first.run.command())
    again = command_json(*arguments)
    assert [epoch["val_loss"] for epoch in again["epochs"]] == [epoch.val_loss for epoch in first.state.epochs]
    assert again["fingerprint"] == first.run.record.fingerprint
    assert "torch" in again["versions"]


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("nowhere --headless", "does not exist"),
        ("--headless --epochs 0", "from 1 to"),
        ("--headless --lr 0,01", "--lr cannot be `0,01`"),
        ("--headless --lr nan", "--lr cannot be"),
        ("--headless --group-by (", "not a regular expression"),
        ("--headless --reuse-test", "--evaluate-test"),
        ("--headless --test-dir nowhere", "test folder"),
        ("--headless --config nowhere.toml", "config file"),
        ("--headless --device cuda:99", "cuda"),
        ("", "ssh -t"),
        ("inspct x", "imgtui inspect"),
        ("report last", "no runs yet"),
        ("split .", "--redeal"),
    ],
)
def test_a_mistake_gets_a_sentence_and_status_2(words, says, tmp_path):
    assert says in command(*words.split(), status=2, cwd=tmp_path).stderr


def test_with_json_an_error_is_a_document_too():
    assert "does not exist" in command_json("inspect", "nowhere", status=2)["error"]


@pytest.mark.parametrize(
    "text",
    [
        b'model = "cnn"\nbatch_size = 8\nlr = 1e-4\naugment = true\nval_fraction = 0.25\n',
        b'\xef\xbb\xbfmodel = "cnn"\r\nbatch-size = 8.0\r\nLR = "0.0001"\r\naugment = "yes"\r\nval-fraction = "25%"',
        b'[training]\nmodel = " CNN"\nbatch_size = 8\nlr = 0.0001\naugment = true\n[data]\nval_fraction = 0.25',
    ],
)
def test_a_config_file_as_people_type_it(tmp_path, text):
    (tmp_path / "c.toml").write_bytes(text)
    assert read_config(tmp_path / "c.toml") == Settings(
        model="cnn", batch_size=8, lr=1e-4, augment=True, val_fraction=0.25
    )


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (b"epoch = 3", "`epoch` is not a setting. Did you mean `epochs`"),
        (b"epochs = true", "whole number"),
        (b"epochs = 2.5", "whole number"),
        (b"model = cnn", "not valid TOML.*line 1"),
        (b"batch_size = 2\nbatch-size = 3", "set twice"),
        ("epochs = 3".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_config_file_names_the_cause(tmp_path, text, says):
    (tmp_path / "c.toml").write_bytes(text)
    with pytest.raises(InputError, match=says):
        read_config(tmp_path / "c.toml")


def test_flags_win_over_the_config_file(data, tmp_path):
    (tmp_path / "c.toml").write_text('model = "cnn"\nepochs = 9\nlr = 0.5\nseed = 4')
    settings = command_json("--data", data, "--config", tmp_path / "c.toml", "--epochs", 1, "--lr", "auto")["settings"]
    assert settings["epochs"] == 1
    assert settings["lr"] == 1e-3
    assert settings["seed"] == 4


def test_help_is_grouped_has_examples_and_imports_nothing_heavy():
    shown = command("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    for part in ("Training", "--evaluate-test", "Model commands", "Examples"):
        assert part in shown.stdout
    imported = {line.split("|")[-1].strip() for line in shown.stderr.splitlines()}
    assert imported.isdisjoint({"numpy", "torch", "textual", "PIL"})


@pytest.mark.parametrize("words", [("--help",), ("test", "-h")])
def test_help_shows_no_value_beside_a_flag(words):
    shown = command(*words).stdout
    assert "--help" in shown
    assert "<bool>" not in shown


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ins", "inspect"), ("--head", "--headless"), ("d --model res", "resnet18"), ("report mi", "mine")],
)
def test_the_shell_completes(data, typed, offered):
    train_small(data, name="mine")
    shell = {
        "_IMGTUI_COMPLETE": "complete_bash",
        "COMP_WORDS": f"imgtui {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    completions = subprocess.check_output([IMGTUI], env=os.environ | shell, text=True, timeout=60)
    assert offered in completions.split()


def test_the_dashboard_never_imports_torch():
    torch_is_imported = subprocess.check_output([sys.executable, "-c", IMPORT_ALL_OF_TUI], text=True, timeout=60)
    assert torch_is_imported.strip() == "False"


def test_python_raises_what_the_command_line_prints(data):
    with pytest.raises(InputError, match="`epoch` is not a setting"):
        engine.train(data, epoch=1)
    with pytest.raises(engine.ImgtuiError, match="diverged"):
        engine.train(data, model="cnn", lr=1e6)
