"""The arguments and flags that several commands share, and those that follow from the declared settings."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Annotated, Any

import typer

from imgtui.engine.api.basics import InputError
from imgtui.engine.api.settings import MODELS, SETTINGS, Group, Settings, flag, read_config

Command = Callable[..., None]


def _complete_run_name(incomplete: str) -> list[str]:
    from imgtui.engine.api.runs import all_runs

    names = ["last"]
    for run in all_runs():
        names.append(run.id)
        if run.record.name:
            names.append(run.record.name)
    return [name for name in names if name.startswith(incomplete) and _is_safe_in_a_shell(name)]


def _is_safe_in_a_shell(name: str) -> bool:
    return name.replace("-", "").replace("_", "").isalnum()


RunName = Annotated[
    str, typer.Argument(metavar="RUN", help="An id, a name, or `last`.", autocompletion=_complete_run_name)
]
Data = Annotated[Path, typer.Argument(metavar="DATA", help="A folder of labelled pictures, or a zip or tar of one.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
Headless = Annotated[bool, typer.Option("--headless", help="No dashboard: print the epochs and the result.")]
Reuse = Annotated[bool, typer.Option("--reuse-test", help="Also score test images that have been looked at before.")]


class OutputFormat(Enum):
    TEXT = auto()
    JSON = auto()
    CSV = auto()

    @classmethod
    def from_flags(cls, *, as_json: bool, as_csv: bool) -> "OutputFormat":
        if as_json and as_csv:
            raise InputError("--json and --csv both write to stdout. Give one.")
        if as_json:
            return cls.JSON
        if as_csv:
            return cls.CSV
        return cls.TEXT


def with_settings(*groups: Group) -> Callable[[Command], Command]:
    """Give a command a flag for each setting of these groups, and --config. It gets them all as `settings`."""
    names = [name for name, setting in SETTINGS.items() if setting.group in groups]
    config_option = typer.Option(
        "--config", metavar="FILE", help="These settings as TOML. Flags win.", rich_help_panel=groups[0]
    )

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(config: Path | None, **arguments: Any) -> None:
            flags = {name: arguments.pop(name) for name in names}
            command(settings=_merge(config, flags), **arguments)

        # Typer makes the flags from a function's signature, so the wrapper gets one that lists them.
        own_parameters = inspect.signature(command).parameters.values()
        parameters = [parameter for parameter in own_parameters if parameter.name != "settings"]
        parameters += [_keyword_parameter(name, _setting_option(name)) for name in names]
        parameters.append(_keyword_parameter("config", Annotated[Path | None, config_option]))
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def _merge(config: Path | None, flags: dict[str, Any]) -> Settings:
    """The file's settings, overridden by the flags that were given."""
    given = {name: value for name, value in flags.items() if value not in (None, [])}
    from_flags = Settings.of(given)
    from_file = read_config(config) if config else Settings()
    # By name, since `--model auto` parses to None and must override the file too.
    overrides = {name: getattr(from_flags, name) for name in given}
    return replace(from_file, **overrides)


def _keyword_parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _setting_option(name: str) -> Any:
    """The annotation that makes a setting a flag."""
    setting = SETTINGS[name]
    help_text = setting.help
    if setting.default is not None:
        help_text += f" Default: {setting.default_in_words}."
    details: dict[str, Any] = {"help": help_text, "rich_help_panel": setting.group, "show_default": False}

    if setting.kind is bool:
        on_and_off = flag(name) + "/" + flag(f"no_{name}")
        return Annotated[bool | None, typer.Option(on_and_off, **details)]

    choices = MODELS if name == "model" else setting.choices
    if choices:
        details["autocompletion"] = lambda incomplete: [choice for choice in choices if choice.startswith(incomplete)]
    if setting.repeatable:
        return Annotated[list[str] | None, typer.Option(flag(name), metavar=setting.metavar, **details)]
    # As text, so that the setting's own check words the error.
    return Annotated[str | None, typer.Option(flag(name), metavar=setting.metavar, **details)]
