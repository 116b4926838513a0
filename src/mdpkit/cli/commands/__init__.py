"""The list of commands, and their parser."""

from contextlib import suppress
from enum import EnumType
from importlib import import_module
from types import SimpleNamespace
from typing import Annotated, Any

import typer

from mdpkit import __version__

COMMANDS = {
    "solve": ("planning", None),
    "evaluate": ("planning", None),
    "check": ("models", None),
    "convert": ("models", None),
    "maze": ("maze", None),
    "trace": ("trace", None),
    "learn": ("learn", "Learn a policy from samples alone."),
    "simulate": ("simulate", "Play a policy, and see the spread of its returns."),
    "bandits": ("bandits", "Compare bandit strategies, or run one for real."),
}
"""Each command's module, which has a function of that name or a Typer `app`; and a summary, if its own is too long."""

_LIMITS = "min", "max", "gt", "lt", "min_length", "max_length", "pattern"


def parser(first_word: str = "") -> Any:
    """A parser that knows the command `first_word`, or all the commands if that is not one."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, callback=_options)
    for name in [first_word] if first_word in COMMANDS else COMMANDS:
        module, summary = import_module(f"mdpkit.cli.commands.{COMMANDS[name][0]}"), COMMANDS[name][1]
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, short_help=summary)
        else:
            app.command(short_help=summary)(getattr(module, name))
    commands = [root := typer.main.get_command(app)]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        for parameter in command.get_params(typer.Context(command)):
            _convert_plainly(parameter)
    return root


def _convert_plainly(parameter: Any) -> None:
    """Recent versions of Typer convert values with pydantic, which takes 0.1 s to import. Leave it the hard cases."""
    if not (careful := getattr(parameter, "get_runtime_param", None)):
        return

    def coerce(value: Any, **context: Any) -> Any:
        if value is None:
            return None
        with suppress(ValueError, AttributeError, typer.BadParameter):
            kind, info = parameter.type_descriptor.validation_annotation, parameter.type_descriptor.parameter_info
            if all(getattr(info, limit, None) is None for limit in _LIMITS):
                if kind == list[str] and isinstance(value, list | tuple) and not info.parser:
                    return list(value)
                if kind is str or (kind in (int, float) and str(value).isascii()) or isinstance(kind, EnumType):
                    return (info.parser or kind)(value)
        return careful().coerce(value, **context)

    parameter.get_runtime_param = lambda: SimpleNamespace(coerce=coerce)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"mdpkit {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Solve Markov decision processes with proven error bounds, run bandits, and learn from experience.

    Try: mdpkit solve example:machine --discount 0.95
    """
