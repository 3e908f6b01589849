"""Where an image lies that is one annotated region of a slide."""

from typing import Any, NamedTuple

from napari_iastaple.model.arrays import Shape


class OnSlide(NamedTuple):
    """It holds plain values only, so JSON can store it."""

    slide: str
    """The slide's name."""
    slide_shape: Shape
    x: int
    y: int
    """The region's top-left corner."""
    id_offset: int
    """Files add this to the ids of the region's cells, so that each id occurs once on the slide."""


def on_slide_of(image: object) -> OnSlide | None:
    return getattr(image, "on_slide", None)


def as_on_slide(saved: Any) -> OnSlide | None:
    """From the list that JSON made of it."""
    if not saved:
        return None
    slide, (height, width), *numbers = saved
    return OnSlide(str(slide), (int(height), int(width)), *map(int, numbers))
