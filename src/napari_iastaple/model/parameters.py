"""The settings of a fusion, declared once for the form, the command line and `run.json`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, get_args

from napari_iastaple.errors import InputError

MethodName = Literal["iastaple-plus", "iastaple", "staple", "vote"]
Target = Literal["auto", "cells", "objects", "classes"]
"""A fusion settles "auto" before it reads the outlines, so no result has that target."""
METHOD_NAMES: tuple[MethodName, ...] = get_args(MethodName)
JOB_TARGETS: dict[str, Target] = {name: name for name in get_args(Target) if name != "auto"}
"""What workers can be asked to outline, by its name in a file."""
TARGETS: tuple[Target, ...] = ("cells", "objects")


@dataclass(frozen=True)
class Kind:
    """All that follows from a target. Code asks this, and does not compare the target's name."""

    title: str
    noun: str
    """What one instance is called."""
    packed: bool = False
    """Instances are parted by one-pixel walls, and probabilities and masks are of the membranes."""
    by_pixel: bool = False
    """Each pixel has a class, and an instance is only a patch of one."""


TARGET_KINDS: Mapping[str | None, Kind] = {
    "cells": Kind("packed cells", "cell", packed=True),
    "objects": Kind("separate objects", "object"),
    "classes": Kind("classes", "object", by_pixel=True),
    "auto": Kind("cells or objects", "object"),
    None: Kind("cells or objects", "object"),
}


@dataclass(frozen=True)
class Setting:
    """How one parameter is shown and checked. It is a switch, or has `choices` or a range."""

    label: str
    help: str
    kind: type
    choices: tuple[str, ...] = ()
    lowest: float = 0
    highest: float = 0
    advanced: bool = True
    title: str = ""
    """The dock's name for it, where that is plainer than `label`."""
    wording: Mapping[str | None, str] = field(default_factory=dict, hash=False)
    """The dock's words for each choice, and for None."""

    def check(self, value: Any) -> None:
        if self.choices:
            if not isinstance(value, str) or value not in self.choices:
                choices = ", ".join(self.choices)
                raise InputError(f"{self.label} must be one of {choices}, not {value!r}.")
            return
        if self.kind is bool:
            if value not in (True, False):
                raise InputError(f"{self.label} must be True, False or None, not {value!r}.")
            return
        whole = self.kind is int
        number: Any = value if isinstance(value, Integral if whole else Real) else None
        if number is None or not self.lowest <= number <= self.highest:
            raise InputError(
                f"{self.label} must be a {'whole ' * whole}number from {self.lowest} to "
                f"{self.highest}, not {value!r}."
            )


def _setting(default: Any, *args: Any, **kwargs: Any) -> Any:
    return field(default=default, metadata={"setting": Setting(*args, **kwargs)})


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """A value of None is worked out from the data."""

    method: MethodName = _setting(
        "iastaple-plus",
        "Method",
        "iastaple-plus makes the fewest errors. iastaple is the method as published. staple and "
        "vote ignore the image, and have no answer where nobody drew.",
        str,
        choices=METHOD_NAMES,
        wording={
            "iastaple-plus": "iastaple-plus: fewest errors",
            "iastaple": "iastaple: as published",
            "staple": "staple: weighs workers, ignores the image",
            "vote": "vote: simple majority",
        },
    )
    target: Target = _setting(
        "auto",
        "Target",
        "cells: packed cells parted by membranes. objects: separate things on a background, such "
        "as nuclei. classes: masks whose values or colours are classes, such as axon and myelin. "
        "auto tells which from the outlines and the image.",
        str,
        choices=get_args(Target),
        advanced=False,
        title="Outlined",
        wording={
            "auto": "Tell from the outlines",
            "cells": "Packed cells",
            "objects": "Separate objects, such as nuclei",
            "classes": "Classes, such as axon and myelin",
        },
    )
    complete: bool | None = _setting(
        None,
        "Complete",
        "Whether workers marked everything in what they saw, so that a blank says that nothing is "
        "there. By default masks are complete, and outlines are judged task by task.",
        bool,
        title="Workers marked",
        wording={
            None: "Everything in masks; outlines are judged",
            "True": "Everything: blank means nothing there",
            "False": "Only some of the objects or slices",
        },
    )
    channel: int | None = _setting(
        None,
        "Channel",
        "The channel that shows the membranes or objects, counted from 0. By default the channels "
        "are mixed so as to fit the outlines best.",
        int,
        highest=63,
        wording={None: "All, mixed to fit the outlines"},
    )
    membrane_width: float | None = _setting(
        None,
        "Membrane width",
        "The width of a membrane in pixels. By default it is measured under the outlines.",
        float,
        lowest=1,
        highest=64,
        wording={None: "As measured"},
    )
    cell_width: float | None = _setting(
        None,
        "Cell width",
        "The width of a typical cell or object in pixels, which sets the scale of the model. By "
        "default it is measured from the outlines.",
        float,
        lowest=2,
        highest=4096,
        wording={None: "As measured"},
    )
    shading_scale: float | None = _setting(
        None,
        "Shading scale",
        "The distance in pixels over which uneven lighting changes. By default it follows the "
        "cell width.",
        float,
        lowest=1,
        highest=4096,
        title="Uneven light over",
        wording={None: "From the cell width"},
    )
    learning_sweeps: int = _setting(
        30,
        "Learning sweeps",
        "The most passes over the image that are made to learn the model.",
        int,
        lowest=1,
        highest=10_000,
        title="Passes to learn",
    )
    averaging_sweeps: int = _setting(
        20,
        "Averaging sweeps",
        "How many further passes are averaged into the probabilities. More are smoother.",
        int,
        lowest=1,
        highest=10_000,
        title="Passes to average",
    )
    seed: int = _setting(
        0,
        "Seed",
        "The same seed gives the same result on the same kind of computer.",
        int,
        highest=2**31 - 1,
        title="Random seed",
    )
    threads: int | None = _setting(
        None,
        "Threads",
        "How many processor cores to use; all of them by default. It never changes the result.",
        int,
        lowest=1,
        highest=256,
        title="Processor cores",
        wording={None: "All"},
    )

    @property
    def kind(self) -> Kind:
        return TARGET_KINDS[self.target]

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            if value is not None or declared.default is not None:
                setting = declared.metadata["setting"]
                setting.check(value)
                # NumPy scalars become plain ones, which JSON and the kernels both accept.
                object.__setattr__(self, declared.name, setting.kind(value))


SETTINGS: dict[str, Setting] = {each.name: each.metadata["setting"] for each in fields(Parameters)}
