"""The names and looks of the plugin's layers."""

from typing import Any

IMAGE = "image"
COVERAGE = "coverage"
OUTLINES = "all outlines"
PROBABILITY = "probability"
CELLS = "cells"
SHOWN = "shown outlines"
WORKER = "worker: "
"""The start of the role of a worker's own layer."""
STACKING = (IMAGE, WORKER, COVERAGE, OUTLINES, PROBABILITY, CELLS)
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


def tint(name: str, colour: str) -> dict[str, Any]:
    """A colormap from clear to `colour`."""
    return {"name": f"iastaple {name}", "colors": [f"{colour}00", f"{colour}ff"]}


def classes(name: str, *colours: str) -> dict[str, Any]:
    """The style of an Image layer that is clear at 0, and has these colours at 1, 2 and so on.

    A Labels layer with chosen colours would freeze the window while napari compiles for it.
    """
    colormap = {"name": f"iastaple {name}", "colors": ["#00000000", *colours]}
    return {"colormap": colormap | {"interpolation": "zero"}, "contrast_limits": (0, len(colours))}


STYLES: dict[str, dict[str, Any]] = {
    COVERAGE: {"colormap": tint("coverage", BLUE), "opacity": 0.5},
    OUTLINES: {
        "colormap": tint("outlines", YELLOW),
        "contrast_limits": (0, 255),
        "interpolation2d": "linear",
    },
    PROBABILITY: {"colormap": "magma", "contrast_limits": (0, 1), "opacity": 0.8},
    CELLS: {"opacity": 0.4},
    SHOWN: {"vector_style": "line", "opacity": 1.0},
}
