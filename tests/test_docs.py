"""The manual says what the code does."""

import re
from pathlib import Path

from imgtui.engine.data.problems import WORST_FIRST
from imgtui.engine.runs.settings import SETTINGS, flag
from imgtui.tui.cli.commands import app

ROOT = Path(__file__).parent.parent


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def settings_table():
    rows = ["| flag | meaning | takes | default |", "| --- | --- | --- | --- |"]
    for name, setting in SETTINGS.items():
        flags = f"`{flag(name)}`" + f", `{flag(f'no_{name}')}`" * (setting.kind is bool)
        rows.append(
            f"| {flags} | {setting.help} | {'' if setting.kind is bool else setting.accepts} | {setting.default} |"
        )
    return "\n".join(rows)


def test_the_table_of_settings_follows_their_declaration():
    assert settings_table() in page("commands.md")


def test_every_command_and_every_kind_of_problem_is_listed():
    names = [command.callback.__name__ for command in app.registered_commands if not command.hidden]
    assert [name for name in names if not re.search(rf"`(imgtui )?{name}\b", page("commands.md"))] == []
    assert re.findall(r"`(\w+)`", page("data.md").partition("in this order")[2]) == list(WORST_FIRST)


def test_the_python_examples_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page("python.md"), re.DOTALL)), names)
    assert names["from_image"].confidence > 0.5


def test_links_lead_somewhere():
    for source in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", source.read_text(encoding="utf-8")):
            text = (source.parent / (target or source.name)).read_text(encoding="utf-8")
            headings = [
                re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in re.findall(r"^#+ (.*)", text, re.M)
            ]
            assert not anchor or anchor in headings, (source.name, target, anchor)
