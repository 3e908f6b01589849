"""The options that set a crowd job's rules, which `tasks` and `simulate` share."""

from collections.abc import Callable

from napari_iastaple.cli.options import Command, setting_option
from napari_iastaple.crowdsourcing.rules import RULE_SETTINGS, Rules


def rule_options(*names: str, defaults: bool = True) -> Callable[[Command], Command]:
    """Add an option for each named field of `Rules`, or for all of them."""

    def decorate(command: Command) -> Command:
        for name in reversed(names or tuple(RULE_SETTINGS)):
            default = getattr(Rules, name, None) if defaults else None
            command = setting_option(name, RULE_SETTINGS[name], default)(command)
        return command

    return decorate
