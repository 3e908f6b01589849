"""How annotations are to be read, where the files leave it open.

Each option is declared once here, for the commands, Python, the dock and `run.json`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from typing import Any, Literal, TypeAlias, get_args

from napari_iastaple.errors import InputError
from napari_iastaple.model.parameters import TARGET_KINDS

MaskKind: TypeAlias = Literal["auto", "labels", "binary", "classes"]
Pages: TypeAlias = Literal["parts", "workers"]
Value: TypeAlias = int | str
"""A pixel value, or a colour such as "#ff0000"."""
Values: TypeAlias = Value | Iterable[Value]

MASK_KINDS: tuple[str, ...] = get_args(MaskKind)
CHOICES = {"mask_kind": MASK_KINDS, "pages": get_args(Pages)}


def _option(title: str, example: str, help: str, default: Any = None) -> Any:
    return field(default=default, metadata={"title": title, "example": example, "help": help})


@dataclass(frozen=True)
class ReadingOptions:
    """Values may be given as text, as users type them. They are kept in one plain form."""

    pattern: str | None = _option(
        "File pattern",
        "{worker}/{image}",
        "Which part of a file's path names the worker, and which the image, as in "
        '"{worker}/{image}" or "{image}_{worker}". * stands for any other text.',
    )
    mask_kind: MaskKind = _option(
        "Mask kind",
        "",
        "What a mask's values are. labels: each is an object. binary: all are the same paint. "
        "classes: each is a class. auto: labels, with a question where that is unclear.",
        "auto",
    )
    background: Value | None = _option(
        "Background", "0", 'The value, or a colour such as "#ffffff", of a mask\'s background.'
    )
    ignore: Values = _option(
        "Ignore",
        "255",
        "The values or colours that mean 'not annotated' in a mask, parted by commas.",
        (),
    )
    label: str | None = _option("Label class", "nucleus", "Use only the outlines of this class.")
    drawn_on: str | None = _option(
        "Drawn on",
        "wing.tif",
        "The image, or the frame counted from 0, that was outlined, if the files do not say.",
    )
    pages: Pages | None = _option(
        "Pages",
        "parts",
        "What the pages of a stack of masks on a 2D image are. parts: together they are one "
        "answer. workers: each is another worker's.",
    )

    def __post_init__(self) -> None:
        if self.pages not in (None, *CHOICES["pages"]):
            raise InputError(f"“pages” takes parts or workers, not {self.pages!r}.")
        if self.mask_kind not in MASK_KINDS:
            raise InputError(
                f"There is no mask kind {self.mask_kind!r}. Choose from {', '.join(MASK_KINDS)}."
            )
        if self.pattern is not None:
            _check_pattern(self.pattern)
        given = self.ignore.split(",") if isinstance(self.ignore, str) else self.ignore
        listed = given if isinstance(given, Iterable) else [given]
        ignored = tuple(_value(each, "ignore") for each in listed if each not in ("", None))
        object.__setattr__(self, "ignore", ignored)
        if self.background is not None:
            object.__setattr__(self, "background", _value(self.background, "background"))
        if self.background in ignored:
            raise InputError(f"{self.background} cannot be both the background and ignored.")

    @property
    def ignored(self) -> tuple[Value, ...]:
        assert isinstance(self.ignore, tuple)
        return self.ignore

    def for_target(self, target: str | None) -> "ReadingOptions":
        """For classes, each value but 0 is one, unless the options say otherwise."""
        if not TARGET_KINDS[target].by_pixel or self.mask_kind not in ("auto", "classes"):
            return self
        unstated = self.background is None and 0 not in self.ignored
        return replace(self, mask_kind="classes", background=0 if unstated else self.background)

    def of_masks(self) -> "ReadingOptions":
        """Only what a mask's values mean, which holds for references and drafts too."""
        return ReadingOptions(
            mask_kind=self.mask_kind, background=self.background, ignore=self.ignore
        )


OPTIONS = {each.name: each for each in fields(ReadingOptions)}
MASK_OPTIONS = ("mask_kind", "background", "ignore")
DEFAULTS = ReadingOptions()


def _value(given: object, option: str) -> Value:
    if isinstance(given, Integral):
        return int(given)
    text = str(given).strip().lower()
    if re.fullmatch(r"-?\d{1,18}", text):
        return int(text)
    if re.fullmatch(r"#[0-9a-f]{6}", text):
        return text
    raise InputError(
        f"“{option}” takes a whole number such as 255, or a colour such as #ffffff, not {given!r}."
    )


def _check_pattern(pattern: object) -> None:
    parts = sorted(re.findall(r"\{[^{}]*\}|[{}]", str(pattern)))
    if not isinstance(pattern, str) or parts not in (["{worker}"], ["{image}", "{worker}"]):
        raise InputError(
            f"The pattern {pattern} must hold {{worker}} once, and may hold {{image}} once, as in "
            "{worker}/{image}."
        )
    # Each further one multiplies the time that a path takes to match.
    if any(len(re.findall(r"[*{]", name)) > 4 for name in re.split(r"[/\\]", pattern)):
        raise InputError(f"The pattern {pattern} has more than four wildcards in one name.")
