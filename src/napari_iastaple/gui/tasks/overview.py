"""The tiles and their coverage, over the image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.utils.color import ColorArray

from napari_iastaple.gui.layers import Layers
from napari_iastaple.model.arrays import Array, Mask
from napari_iastaple.model.crowd import Outline
from napari_iastaple.plugin.drawing import outline_vectors
from napari_iastaple.plugin.styles import ORANGE, PINK, SKY_BLUE, tint
from napari_iastaple.protocol.cell_size import guess_cells
from napari_iastaple.protocol.cost import describe_cost
from napari_iastaple.protocol.ledger import Box, Ledger, Round
from napari_iastaple.protocol.passes import next_in_pass, uncovered_area
from napari_iastaple.protocol.rules import rules_for
from napari_iastaple.workflow.rounds.steps import describe_rules, describe_state, gray_image

TILES = "tiles"
UNCOVERED = "not yet outlined"
DOUBTFUL = "cells asked for"
ROLES = (UNCOVERED, TILES, DOUBTFUL)
LEGEND = "Orange tiles wait for an answer, blue ones have one, and pink areas are not yet outlined."


@dataclass(frozen=True, eq=False)
class Overview:
    """What to show for a ledger, worked out in the background."""

    ledger: Ledger
    state: str
    cost: str
    uncovered: Mask


def overview_of(ledger: Ledger) -> Overview:
    return Overview(ledger, describe_state(ledger), describe_cost(ledger), uncovered_area(ledger))


def preview(pixels: Array, tissue: Mask | None, form: dict[str, Any]) -> Overview | None:
    """The first round that the form's values would give. Nothing is written."""
    chosen = {name: value for name, value in form.items() if name not in ("url", "channel")}
    width = chosen.pop("cell_width") or guess_cells(gray_image(pixels, form["channel"])).cell_width
    ledger = Ledger((pixels.shape[0], pixels.shape[1]), rules_for(width, **chosen), tissue)
    if not isinstance(first := next_in_pass(ledger), Round):
        return None
    ledger = ledger.with_round(first)
    nothing = np.zeros(ledger.shape, bool)
    return Overview(ledger, describe_rules(ledger.rules), describe_cost(ledger), nothing)


def draw_overview(layers: Layers, overview: Overview) -> None:
    ledger = overview.ledger
    requests = ledger.rounds[-1].requests
    shade = {"colormap": tint("uncovered", PINK), "contrast_limits": (0, 1), "opacity": 0.45}
    layers.show(UNCOVERED, "image", overview.uncovered.view(np.uint8), **shade)
    # Tiles in a row share their edges, so each is drawn a little inside the one before.
    line = ledger.rules.tile_size / 120
    frames = [
        _frame(request.box, line * (0.5 + 1.2 * (i % 3))) for i, request in enumerate(requests)
    ]
    vectors, owners = outline_vectors(frames)
    tiles = layers.show(TILES, "vectors", vectors, vector_style="line", opacity=1.0)
    tiles.edge_width = line
    colours = [SKY_BLUE if ledger.answers_to(request) else ORANGE for request in requests]
    tiles.edge_color = np.asarray(ColorArray(colours))[owners]
    show_marks(layers, DOUBTFUL, [mark for each in ledger.waiting for mark in each.marks], 4 * line)
    for role in ROLES:
        layers.set_visible(role, True)


def show_marks(layers: Layers, role: str, marks: list[tuple[float, float]], size: float) -> None:
    layers.remove(role)
    if marks:
        points = np.array(marks)[:, ::-1] - 0.5
        layers.show(role, "points", points, size=size, face_color=ORANGE, border_color="black")


def _frame(box: Box, inset: float) -> Outline:
    left, top = box[0] + inset, box[1] + inset
    right, bottom = box[0] + box[2] - inset, box[1] + box[3] - inset
    return Outline(np.array([[left, top], [right, top], [right, bottom], [left, bottom]]))
