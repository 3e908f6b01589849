"""Options that several subcommands share."""

from collections.abc import Callable
from typing import Any

import click

from napari_iastaple.model.parameters import SETTINGS, Parameters

Command = Callable[..., Any]


def parameter_options(*names: str) -> Callable[[Command], Command]:
    """Add an option for each named field of `Parameters`, or for all of them."""

    def decorate(command: Command) -> Command:
        for name in reversed(names or tuple(SETTINGS)):
            setting = SETTINGS[name]
            command = click.option(
                f"--{name.replace('_', '-')}",
                type=click.Choice(setting.choices, False) if setting.choices else setting.kind,
                default=getattr(Parameters, name),
                metavar="PX" if setting.kind is float else None,
                show_default=True,
                help=setting.help,
            )(command)
        return command

    return decorate
