"""What the name of a label means, in whichever format it is given."""

import re
from typing import Literal

Meaning = Literal["background", "ignore", "instance", "class"]

_BACKGROUND = ("background", "bg")
_IGNORE = ("ignore", "ignored", "void")
_NUMBERED = re.compile(r"(.*?)[\s_.#-]*(?<!\d)\d+")
# LabelMe writes `_background_` and `__ignore__`, and QuPath writes `Ignore*`.
_DECORATION = "_* "


def meaning(name: str) -> Meaning:
    """What a name says by itself.

    A numbered name, such as cell-1, is an instance's unless it is used again and again, as CD4 is.
    """
    word = name.strip(_DECORATION).casefold()
    if word in _BACKGROUND:
        return "background"
    if word in _IGNORE:
        return "ignore"
    return "instance" if _NUMBERED.fullmatch(name) else "class"


def without_number(name: str) -> str:
    """The class of an instance: "cell" for "cell-1"."""
    return found[1] if (found := _NUMBERED.fullmatch(name)) else name
