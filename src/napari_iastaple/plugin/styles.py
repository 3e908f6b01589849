"""The names and looks of the plugin's layers, and images made fit to look at."""

import colorsys
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_iastaple.model.arrays import Array, Shape

IMAGE = "image"
SLIDE, REGIONS = "slide", "regions"
COVERAGE = "coverage"
OUTLINES = "all outlines"
DRAFT = "draft outlines"
PROBABILITY = "probability"
CELLS = "cells"
CLASSES = "classes"
INNER = "inner: "
"""The start of the role of a class that lies inside the cells."""
MEASUREMENT = "measurement"
CORRECTIONS, LEARNED, BORDERS = "corrections", "changed by learning", "cell borders"
TRACKS = "tracks"
LEFT_OUT = "left out"
SHOWN = "shown outlines"
WORKER = "worker: "
"""The start of the role of a worker's own layer."""
LASTING = (SLIDE, REGIONS, IMAGE, CELLS, CLASSES, TRACKS)
"""These stay while they are hidden, as do the layers of inner classes and of workers."""
STACKING = (
    SLIDE,
    IMAGE,
    REGIONS,
    WORKER,
    COVERAGE,
    DRAFT,
    OUTLINES,
    PROBABILITY,
    CLASSES,
    MEASUREMENT,
    CORRECTIONS,
    LEARNED,
    CELLS,
    BORDERS,
    LEFT_OUT,
    TRACKS,
)
"""From the bottom up. Every other layer of ours lies above these."""

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
SKY_BLUE = "#56b4e9"
ORANGE = "#e69f00"
GREEN = "#009e73"
YELLOW = "#f0e442"
PINK = "#cc79a7"
VERMILION = "#d55e00"
BLUE = "#0072b2"
GRAY = "#8b9198"
PALETTE = (SKY_BLUE, ORANGE, GREEN, YELLOW, PINK, VERMILION, BLUE)

_SAMPLE_SIDE = 256
# Green and magenta come first, because red and green look alike to many people.
_CHANNEL_COLOURS = np.array([[0, 1, 0], [1, 0, 1], [0, 0.6, 1], [1, 0.6, 0]], np.float32)


def tint(name: str, colour: str) -> dict[str, Any]:
    """A colormap from clear to `colour`."""
    return {"name": f"iastaple {name}", "colors": [f"{colour}00", f"{colour}ff"]}


def classes(name: str, *colours: str) -> dict[str, Any]:
    """The style of an Image layer that is clear at 0, and has these colours at 1, 2 and so on.

    A Labels layer with chosen colours would freeze the window while napari compiles for it.
    """
    colormap = {"name": f"iastaple {name}", "colors": ["#00000000", *colours]}
    return {"colormap": colormap | {"interpolation": "zero"}, "contrast_limits": (0, len(colours))}


def class_colours(names: Sequence[str]) -> dict[str, str]:
    """A colour for each class. One that is named after its colour keeps it."""
    # Orange comes last, since the cells' outlines have it.
    plain = [SKY_BLUE, PINK, GREEN, YELLOW, VERMILION, BLUE, ORANGE]
    for step in range(len(names) - len(plain)):
        shade = colorsys.hsv_to_rgb(step * 0.382 % 1, 0.45, 1)
        plain.append("#" + bytes(int(255 * each) for each in shade).hex())
    own = re.compile("#[0-9a-f]{6}")
    return {name: name if own.fullmatch(name) else plain[at] for at, name in enumerate(names)}


def class_style(names: Sequence[str]) -> dict[str, Any]:
    """The style of a picture that holds each class's place in `names`, counted from 1."""
    colours = class_colours(names).values()
    # napari knows a colormap by its name.
    return classes(" ".join(colours), *colours) | {"opacity": 0.3}


CELL_OUTLINES: dict[str, Any] = {"contour": 1, "colormap": ["#00000000", "#ffa000"], "opacity": 0.8}
"""Each cell's own rim is drawn, so the membrane stays in view between two neighbours."""

STYLES: dict[str, dict[str, Any]] = {
    COVERAGE: {"colormap": tint("coverage", BLUE), "opacity": 0.5},
    OUTLINES: {
        "colormap": tint("outlines", YELLOW),
        "contrast_limits": (0, 255),
        "interpolation2d": "linear",
    },
    DRAFT: {
        "colormap": tint("draft", PINK),
        "contrast_limits": (0, 128),
        "interpolation2d": "linear",
    },
    PROBABILITY: {"colormap": "magma", "contrast_limits": (0, 1), "opacity": 0.8},
    CELLS: CELL_OUTLINES,
}


def contrast_limits(picture: Array, *, rgb: bool = False) -> tuple[float, float]:
    """Limits that a few hot pixels cannot spoil."""
    picture = picture.reshape(-1, *picture.shape[-2 if rgb else -1 :])
    sample = picture[:: len(picture) // _SAMPLE_SIDE + 1, :: picture.shape[1] // _SAMPLE_SIDE + 1]
    finite = sample[np.isfinite(sample)]
    low, high = np.percentile(finite.astype(float), (0.1, 99.9)) if finite.size else (0, 1)
    return float(low), float(high if high > low else low + 1)


def image_style(picture: Array, shape: Shape) -> dict[str, Any]:
    """The style of the layer for an image of this shape, once it is `displayable`."""
    rgb = picture.shape != shape
    return {"rgb": rgb, "contrast_limits": contrast_limits(picture, rgb=rgb)}


def displayable(pixels: Array, shape: Shape) -> Array:
    """Gray and 8-bit RGB images as they are; other channels stretched and blended into RGB.

    `shape` is the image's, without its channels.
    """
    if pixels.shape == shape or (pixels.shape[-1] == 3 and pixels.dtype == np.uint8):
        return pixels
    blend = np.zeros((*pixels.shape[:-1], 3), np.float32)
    colours = np.eye(3) if pixels.shape[-1] == 3 else _CHANNEL_COLOURS
    for index, channel in enumerate(np.moveaxis(pixels, -1, 0)):
        low, high = contrast_limits(channel)
        stretched = np.nan_to_num(((channel.astype(np.float32) - low) / (high - low)).clip(0, 1))
        blend += stretched[..., None] * colours[index % len(colours)].astype(np.float32)
    return (255 * blend.clip(0, 1)).astype(np.uint8)
