"""The manual says what the code does."""

import re
from pathlib import Path

from imgtui.engine.dataset.problems import WORST_FIRST
from imgtui.engine.recipes.settings import SETTINGS, flag
from imgtui.tui.cli.commands import app

ROOT = Path(__file__).parent.parent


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
    list_of_kinds = page("data.md").partition("in this order")[2]
    assert re.findall(r"`(\w+)`", list_of_kinds) == list(WORST_FIRST)


def test_the_python_examples_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    examples = re.findall(r"```python\n(.*?)```", page("python.md"), re.DOTALL)
    exec("".join(examples), names)
    assert names["from_image"].confidence > 0.5


def test_links_lead_somewhere():
    for source in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", source.read_text(encoding="utf-8"))
        for target, anchor in links:
            text = (source.parent / (target or source.name)).read_text(encoding="utf-8")
            if anchor:
                assert anchor in anchors_of(text), (source.name, target, anchor)
