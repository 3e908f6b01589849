"""Errors that users can act on, and the phrases that messages share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


class IastapleError(Exception):
    """Something went wrong, and the message says what in whole sentences."""


class InputError(IastapleError, ValueError):
    """A file, layer or setting cannot be used. The message names it and the cause."""


class LimitError(InputError):
    """An input is beyond a stated limit, or beyond this computer's memory."""


class NotFusedError(IastapleError):
    """There is no result yet."""


class ClusterError(IastapleError):
    """The dask cluster cannot be used, whatever the image."""


@dataclass(frozen=True)
class Remedy:
    """An option that would settle an error.

    Attributes
    ----------
    lead
        The start of a sentence, such as "If these are tiles,". The interface ends it.
    option
        The option's Python name, such as "drawn_on".
    value
        An example, or True for a switch.
    preview
        A small label image of what would be read with the option. -1 is not annotated.
    """

    lead: str
    option: str
    value: object = True
    preview: Any = field(default=None, compare=False, repr=False)


class OptionError(InputError):
    """The input can be used once an option is set, which each interface says in its own way."""

    def __init__(self, cause: str, *remedies: Remedy) -> None:
        super().__init__(cause, *remedies)
        self.cause, self.remedies = cause, remedies

    def worded(self, instruction: Callable[[Remedy], str]) -> str:
        """The message, given a function that says how to set an option, as in "add --tiles x"."""
        advice = (f"{remedy.lead} {instruction(remedy)}." for remedy in self.remedies)
        return " ".join([self.cause, *advice])

    def __str__(self) -> str:
        return self.worded(lambda remedy: f"pass {remedy.option}={remedy.value!r}")


class ChangedOnDiskError(OptionError):
    """Saving would replace what somebody else has saved."""


def refuse_volume(shape: Sequence[int], name: str, purpose: str) -> None:
    """`purpose` begins the message, as in "An experiment"."""
    if len(shape) > 2:
        raise InputError(
            f"{purpose} needs a 2D image, and {name} is a volume of {shape[0]} slices. "
            "Save one slice or a projection."
        )


def count(number: int, noun: str) -> str:
    """Such as "1 cell" or "5,302 cells"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[object], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def mid_sentence(name: object) -> str:
    """An array's name, such as "The mask of ann", with no capital. A file's name stays as it is."""
    text = str(name)
    return f"t{text[1:]}" if text.startswith("The ") and not Path(text).exists() else text


def size_text(shape: Sequence[int]) -> str:
    """An array's shape as users say it, with the width first."""
    return " × ".join(map(str, shape[::-1])) + " px"
