"""The flags that follow from the declared settings, and the command group that has a default command."""

import difflib
import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from imgtui.engine.errors import InputError
from imgtui.engine.runs.catalog import MODELS
from imgtui.engine.runs.settings import SETTINGS, Settings, flag, read_config

DEFAULT_COMMAND = "train"
OWN_FLAGS = ("--help", "-h", "--version", "--install-completion", "--show-completion")


def _run_names(incomplete: str) -> list[str]:
    from imgtui.engine.runs.store import all_runs

    names = ["last", *(name for run in all_runs() for name in (run.id, run.record.name) if name)]
    # A shell would act on whatever else a name holds.
    return [name for name in names if name.startswith(incomplete) and name.replace("-", "").replace("_", "").isalnum()]


RunName = Annotated[str, typer.Argument(metavar="RUN", help="An id, a name, or `last`.", autocompletion=_run_names)]
Data = Annotated[Path, typer.Argument(metavar="DATA", help="A folder with one subfolder of pictures per class.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
Headless = Annotated[bool, typer.Option("--headless", help="No dashboard: print the epochs and the result.")]
Reuse = Annotated[bool, typer.Option("--reuse-test", help="Also score test images that have been looked at before.")]


def with_settings(*groups: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for each setting of these groups, and --config. It gets them all as `asked`."""
    names = [name for name, setting in SETTINGS.items() if setting.group in groups]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def collect(config: Path | None, **values: Any) -> None:
            flags = {name: value for name in names if (value := values.pop(name)) is not None}
            given = Settings.of(flags)
            # By name, since `--model auto` must override the file too.
            asked = replace(
                read_config(config) if config else Settings(), **{name: getattr(given, name) for name in flags}
            )
            command(asked=asked, **values)

        config = typer.Option(
            "--config", metavar="FILE", help="These settings as TOML. Flags win.", rich_help_panel=groups[0]
        )
        added = {name: _option(name) for name in names} | {"config": Annotated[Path | None, config]}
        parameters = [each for each in inspect.signature(command).parameters.values() if each.name != "asked"]
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in added.items()
        ]
        collect.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        collect.__annotations__ = {each.name: each.annotation for each in parameters}
        return collect

    return decorate


def _option(name: str) -> Any:
    setting = SETTINGS[name]
    text = setting.help if setting.default in ("auto", "none") else f"{setting.help} Default: {setting.default}."
    shared: dict[str, Any] = {"help": text, "rich_help_panel": setting.group, "show_default": False}
    if setting.kind is bool:
        return Annotated[bool | None, typer.Option(f"{flag(name)}/{flag(f'no_{name}')}", **shared)]
    if choices := MODELS if name == "model" else setting.choices:
        shared["autocompletion"] = lambda incomplete: [choice for choice in choices if choice.startswith(incomplete)]
    # As text, so that the setting's own check words the error.
    return Annotated[str | None, typer.Option(flag(name), metavar=setting.metavar, **shared)]


class WithDefaultCommand(TyperGroup):
    """`imgtui DATA` is `imgtui train DATA`, and the help and the completion show that command's flags."""

    _showing_help = False

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self._mark_flags_valueless(ctx)
        first = args[0] if args else None
        if first in self.commands or first in OWN_FLAGS or (first is None and ctx.resilient_parsing):
            return super().parse_args(ctx, args)
        mistyped = first and not ctx.resilient_parsing and not Path(first).exists()
        if mistyped and (close := difflib.get_close_matches(str(first), self.commands, 1, 0.75)):
            raise InputError(f"There is no folder or command called {first}. Did you mean `imgtui {close[0]}`?")
        return super().parse_args(ctx, [DEFAULT_COMMAND, *args])

    def get_params(self, ctx: Any) -> list[Any]:
        own = super().get_params(ctx)
        if not (self._showing_help or ctx.resilient_parsing):
            return own
        return [*(each for each in self.commands[DEFAULT_COMMAND].params if each.opts[0].startswith("-")), *own]

    def _mark_flags_valueless(self, ctx: Any) -> None:
        # Not at construction: Typer adds its help and completion flags after that.
        for command in (self, *self.commands.values()):
            for parameter in command.get_params(ctx):
                if getattr(parameter, "is_flag", False):
                    parameter.metavar = ""  # Typer would print <bool>, as if the flag took a value.

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[DATA] [OPTIONS]  or  imgtui COMMAND ..."]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self._showing_help = True
        super().format_help(ctx, formatter)
