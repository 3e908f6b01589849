"""Options that several subcommands share."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from napari_iastaple.model.parameters import Parameters

Command = Callable[..., Any]


def parameter_options(*names: str, of: type = Parameters) -> Callable[[Command], Command]:
    """Add an option for each named field of a dataclass of settings, or for all of them."""
    declared = {each.name: each for each in fields(of)}

    def decorate(command: Command) -> Command:
        for name in reversed(names or tuple(declared)):
            setting = declared[name].metadata["setting"]
            command = click.option(
                f"--{name.replace('_', '-')}",
                type=click.Choice(setting.choices, False) if setting.choices else setting.kind,
                default=declared[name].default,
                metavar="PX" if name.endswith(("width", "scale")) else None,
                show_default=True,
                help=setting.help,
            )(command)
        return command

    return decorate
