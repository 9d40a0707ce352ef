"""What imgtui assumes of Typer's internals, checked against Typer's own results."""

import re
import subprocess

import pytest
import typer
from driving import IMGTUI, command, command_json

from imgtui.tui.cli.commands import COMMAND_NAMES, app
from imgtui.tui.cli.typer_internals import COMPLETION_VARIABLE, DEFAULT_COMMAND, GROUP_FLAGS


def flags_in(help_text):
    return set(re.findall(r"--[a-z-]+", help_text))


def test_the_names_that_main_knows_are_typers_commands():
    assert set(typer.main.get_command(app).commands) == COMMAND_NAMES


def test_the_groups_own_flags_are_those_that_typer_gives_it():
    group = typer.main.get_command(app)
    context = typer.Context(group, **group.context_settings)
    flags = {flag for parameter in group.get_params(context) for flag in parameter.opts}
    assert flags == set(GROUP_FLAGS)


def test_the_help_has_every_flag_that_typer_lists_for_the_default_command():
    assert flags_in(command("--help").stdout) >= flags_in(command(DEFAULT_COMMAND, "--help").stdout)


def test_the_usage_line_shows_both_forms():
    assert "imgtui [DATA] [OPTIONS]  or  imgtui COMMAND ..." in command("--help").stdout


@pytest.mark.parametrize("words", [("nowhere", "--json"), ("--json", "--epochs", "0")])
def test_without_a_command_the_default_command_runs(words):
    named = command(DEFAULT_COMMAND, *words, status=2)
    assert command(*words, status=2).stdout == named.stdout


def test_a_mistyped_flag_ends_in_a_json_document_too():
    document = command_json("--epoch", "3", status=2)
    assert document["exit_status"] == 2
    assert "--epochs" in document["error"]
    assert document["error"].endswith("See `imgtui --help`.")


def test_typers_completion_script_sets_the_variable_that_main_checks():
    # Typer writes the script for the shell that started it. `true` keeps that shell alive.
    in_bash = ["bash", "-c", '"$0" --show-completion; true', IMGTUI]
    script = subprocess.check_output(in_bash, text=True, timeout=60)
    assert f"{COMPLETION_VARIABLE}=complete_bash" in script
