"""The manual says what the code does."""

import re
from pathlib import Path

import typer

from imgtui.engine.dataset.problems import WORST_FIRST
from imgtui.engine.recipes.settings import SETTINGS, flag
from imgtui.tui.cli.commands import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def settings_table():
    rows = ["| flag | meaning | takes | default |", "| --- | --- | --- | --- |"]
    for name, setting in SETTINGS.items():
        flags = f"`{flag(name)}`"
        takes = setting.accepts
        if setting.kind is bool:
            flags += f", `{flag(f'no_{name}')}`"
            takes = ""
        rows.append(f"| {flags} | {setting.help} | {takes} | {setting.default_in_words} |")
    return "\n".join(rows)


def anchors_of(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_table_of_settings_follows_their_declaration():
    assert settings_table() in page("commands.md")


def test_every_command_and_every_kind_of_problem_is_listed():
    names = [command.callback.__name__ for command in app.registered_commands if not command.hidden]
    for name in names:
        assert re.search(rf"`(imgtui )?{name}\b", page("commands.md")), name
    list_of_kinds = page("commands.md").partition("worst first")[2]
    assert re.findall(r"`(\w+)`", list_of_kinds) == list(WORST_FIRST)


def test_every_kind_of_caveat_is_explained():
    code = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("engine/**/*.py"))
    explained = re.findall(r"^\| `(\w+)` \|", page("results.md"), re.MULTILINE)
    assert set(explained) == set(re.findall(r'Caveat\(\s*"(\w+)"', code))


def test_the_manual_names_every_flag_and_no_other():
    group = typer.main.get_command(app)
    options = [option for command in (group, *group.commands.values()) for option in command.params]
    flags = {name for option in options for name in (*option.opts, *option.secondary_opts) if name.startswith("--")}
    manual = "".join(each.read_text(encoding="utf-8") for each in PAGES if each.name != "benchmarks.md")
    of_imgtui = re.sub(r"\b(pip|pytest|torchrun) [^`\n]*", "", manual)
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", of_imgtui)) == flags - {"--show-completion"}


def test_the_python_examples_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    examples = re.findall(r"```python\n(.*?)```", page("python.md"), re.DOTALL)
    exec("".join(examples), names)
    assert names["from_image"].confidence > 0.5


def test_links_lead_somewhere():
    for source in PAGES:
        links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", source.read_text(encoding="utf-8"))
        for target, anchor in links:
            file = source.parent / (target or source.name)
            assert file.is_file(), (source.name, target)
            if anchor:
                assert anchor in anchors_of(file.read_text(encoding="utf-8")), (source.name, target, anchor)
