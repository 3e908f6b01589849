"""The options that set a crowd job's rules, which `tasks` and `simulate` share."""

from collections.abc import Callable

import click

from napari_iastaple.cli.options import Command
from napari_iastaple.protocol.rules import RULE_SETTINGS, Rules


def rule_options(*names: str, defaults: bool = True) -> Callable[[Command], Command]:
    """Add an option for each named field of `Rules`, or for all of them."""

    def decorate(command: Command) -> Command:
        for name in reversed(names or tuple(RULE_SETTINGS)):
            setting = RULE_SETTINGS[name]
            command = click.option(
                f"--{name.replace('_', '-')}",
                type=click.Choice(setting.choices, False) if setting.choices else setting.kind,
                default=getattr(Rules, name, None) if defaults else None,
                show_default=True,
                help=setting.help,
            )(command)
        return command

    return decorate
