"""What the name of a label means, in whichever format it is given."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from typing import Literal

Meaning = Literal["background", "ignore", "instance", "class"]

_BACKGROUND = ("background", "bg")
_IGNORE = ("ignore", "ignored", "void")
# LabelMe writes `_background_` and `__ignore__`, and QuPath writes `Ignore*`.
_DECORATION = "_* "
_MOST_GRADES = 6


def meaning(name: str) -> Meaning:
    """What a name says by itself.

    A numbered name, such as cell-1, is an instance's unless it is used again and again, as CD4 is.
    """
    word = name.strip(_DECORATION).casefold()
    if word in _BACKGROUND:
        return "background"
    if word in _IGNORE:
        return "ignore"
    return "class" if without_number(name) == name else "instance"


def are_instances(pictures: Collection[Counter[str]], numbered: int) -> bool:
    """Whether numbered names of one stem name objects, given their uses on each picture.

    Objects have many names, each used about once: nine pass if each object is in two parts.
    If the job has few `numbered` names that join no parts, they lose nothing as classes.
    """
    names = sum(map(len, pictures))
    uses = sum(each.total() for each in pictures) / names
    return names / len(pictures) > 2 * uses**2 and not (numbered <= _MOST_GRADES and uses == 1)


def are_classes(titles: Iterable[tuple[Hashable, str]]) -> bool:
    """Whether shapes' own titles, each given with its plane, are classes: one recurs on a plane."""
    uses = Counter(each for each in titles if is_typed(each[1]))
    return any(n > 1 and meaning(name) in ("class", "instance") for (_, name), n in uses.items())


def is_typed(title: str) -> bool:
    """ImageJ's own titles are coordinates, such as 0120-0344."""
    return any(map(str.isalpha, title))


def without_number(name: str) -> str:
    """The class of an instance: "cell" for "cell-1"."""
    stem = name.rstrip("0123456789")
    return name if stem == name else stem.rstrip(" _.#-")
