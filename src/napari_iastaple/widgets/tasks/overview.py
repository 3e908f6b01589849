"""The tiles and their coverage, over the image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.utils.color import ColorArray

from napari_iastaple.arrays import Array, Mask
from napari_iastaple.crowd import Outline
from napari_iastaple.crowdsourcing.ledger import Box, Ledger, Round
from napari_iastaple.crowdsourcing.passes import (
    describe_cost,
    describe_rules,
    describe_state,
    next_in_pass,
    uncovered_area,
)
from napari_iastaple.crowdsourcing.pictures import estimate_cells, gray_image
from napari_iastaple.crowdsourcing.rules import rules_for
from napari_iastaple.plugin.drawing import outline_vectors
from napari_iastaple.plugin.styles import ORANGE, PINK, SKY_BLUE, tint
from napari_iastaple.widgets.layers import Layers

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
    width = (
        chosen.pop("cell_width") or estimate_cells(gray_image(pixels, form["channel"])).cell_width
    )
    ledger = Ledger((pixels.shape[0], pixels.shape[1]), rules_for(width, **chosen), tissue)
    if not isinstance(first := next_in_pass(ledger), Round):
        return None
    ledger = ledger.with_round(first)
    nothing = np.zeros(ledger.shape, bool)
    return Overview(ledger, describe_rules(ledger.rules), describe_cost(ledger), nothing)


def draw_overview(layers: Layers, overview: Overview) -> None:
    ledger = overview.ledger
    requests = ledger.rounds[-1].requests
    shade = {"colormap": tint("uncovered", PINK), "contrast_limits": (0, 1), "opacity": 0.3}
    layers.show(UNCOVERED, "image", overview.uncovered.view(np.uint8), **shade)
    # Overlapping frames are hard to tell apart, so each tile also gets a badge in its middle.
    line = ledger.rules.tile_size / 200
    frames = [_frame(each.box, line / 2) for each in requests]
    badges = [_frame(each.box, min(each.box[2:]) / 2 - 5 * line) for each in requests]
    vectors, owners = outline_vectors(frames + badges)
    tiles = layers.show(TILES, "vectors", vectors, vector_style="line", opacity=1.0)
    tiles.edge_width = line
    colours = [SKY_BLUE if ledger.answers_to(request) else ORANGE for request in requests]
    tiles.edge_color = np.asarray(ColorArray(colours * 2))[owners]
    layers.remove(DOUBTFUL)
    if marks := [mark for request in ledger.waiting for mark in request.marks]:
        dots = {"size": 7 * line, "face_color": ORANGE, "border_color": "black"}
        layers.show(DOUBTFUL, "points", np.array(marks)[:, ::-1] - 0.5, **dots)
    for role in ROLES:
        layers.set_visible(role, True)


def _frame(box: Box, inset: float) -> Outline:
    left, top = box[0] + inset, box[1] + inset
    right, bottom = box[0] + box[2] - inset, box[1] + box[3] - inset
    return Outline(np.array([[left, top], [right, top], [right, bottom], [left, bottom]]))
