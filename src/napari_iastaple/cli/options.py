"""Options that several subcommands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from napari_iastaple.parameters import SETTINGS, Parameters, Setting

Command = Callable[..., Any]
EXISTING = click.Path(exists=True, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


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
    """Add an option for each named field of `Parameters`."""

    def decorate(command: Command) -> Command:
        for name in reversed(names):
            command = setting_option(name, SETTINGS[name], getattr(Parameters, name))(command)
        return command

    return decorate
