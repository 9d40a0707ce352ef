"""All that rests on Typer's internals, because its public interface has no way to do it.

Typer has no default command, cannot list one command's flags in the group's help, prints `<bool>` beside its own
--help and completion flags, and does not export its usage errors. tests/tui/test_typer_internals.py checks this file
against Typer's own results.
"""

import difflib
from pathlib import Path
from typing import Any

from typer._click.exceptions import UsageError
from typer.core import TyperGroup

from imgtui.engine.api.basics import InputError

DEFAULT_COMMAND = "train"
# These belong to `imgtui` itself. Any other flag in first place belongs to the default command.
GROUP_FLAGS = ("--help", "-h", "--version", "--install-completion", "--show-completion")
# Typer's completion scripts set this variable when the shell asks for completions.
COMPLETION_VARIABLE = "_IMGTUI_COMPLETE"
# How like a command's name a word must be, from 0 to 1, to count as a typing mistake.
TYPO_SIMILARITY = 0.75


class GroupWithDefaultCommand(TyperGroup):
    """`imgtui DATA` is `imgtui train DATA`, and the help and the completion show that command's flags."""

    _showing_help = False

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self._hide_types_of_flags(ctx)
        completing = ctx.resilient_parsing
        if not args:
            return super().parse_args(ctx, [] if completing else [DEFAULT_COMMAND])
        if args[0] in self.commands or args[0] in GROUP_FLAGS:
            return super().parse_args(ctx, args)
        if not completing:
            self._refuse_mistyped_command(args[0])
        return super().parse_args(ctx, [DEFAULT_COMMAND, *args])

    def invoke(self, ctx: Any) -> Any:
        """Bad usage ends as any bad input does: in one sentence, and with --json in a document."""
        try:
            return super().invoke(ctx)
        except UsageError as error:
            name = ctx.invoked_subcommand
            command = "imgtui" if name in (None, DEFAULT_COMMAND) else f"imgtui {name}"
            raise InputError(f"{error.format_message().rstrip('.')}. See `{command} --help`.") from None

    def get_params(self, ctx: Any) -> list[Any]:
        own = super().get_params(ctx)
        completing = ctx.resilient_parsing
        if not self._showing_help and not completing:
            return own
        default_parameters = self.commands[DEFAULT_COMMAND].params
        default_options = [parameter for parameter in default_parameters if parameter.opts[0].startswith("-")]
        return [*default_options, *own]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self._showing_help = True
        super().format_help(ctx, formatter)

    def _refuse_mistyped_command(self, word: str) -> None:
        if Path(word).exists():
            return
        if similar := difflib.get_close_matches(word, self.commands, n=1, cutoff=TYPO_SIMILARITY):
            raise InputError(f"There is no folder or command called {word}. Did you mean `imgtui {similar[0]}`?")

    def _hide_types_of_flags(self, ctx: Any) -> None:
        # Not at construction: Typer adds its help and completion flags after that.
        for command in (self, *self.commands.values()):
            for parameter in command.get_params(ctx):
                if getattr(parameter, "is_flag", False):
                    parameter.metavar = ""  # Typer would print <bool>, as if the flag took a value.
