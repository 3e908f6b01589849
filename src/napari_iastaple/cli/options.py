"""Options that several subcommands share."""

from collections.abc import Callable
from typing import Any

import click

from napari_iastaple.model.parameters import SETTINGS, Parameters, Setting

Command = Callable[..., Any]


def setting_option(name: str, setting: Setting, default: Any) -> Callable[[Command], Command]:
    return click.option(
        f"--{name.replace('_', '-')}",
        type=click.Choice(setting.choices, False) if setting.choices else setting.kind,
        default=default,
        metavar="PX" if name.endswith(("width", "scale")) else None,
        show_default=True,
        help=setting.help,
    )


def parameter_options(*names: str) -> Callable[[Command], Command]:
    """Add an option for each named field of `Parameters`, or for all of them."""

    def decorate(command: Command) -> Command:
        for name in reversed(names or tuple(SETTINGS)):
            command = setting_option(name, SETTINGS[name], getattr(Parameters, name))(command)
        return command

    return decorate
