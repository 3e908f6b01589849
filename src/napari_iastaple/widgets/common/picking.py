"""Selecting a cell by clicking it on the canvas."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from napari_iastaple.model.arrays import Array
from napari_iastaple.widgets.common.page import Page

LEFT, RIGHT = 1, 2
CLICK_SLOP = 4
"""A press that moves fewer screen pixels than this is a click."""


def has_moved(event: Any, start: Array) -> bool:
    """Whether a press at this place on the screen has become a drag."""
    return bool(np.abs(event.pos - start).max() >= CLICK_SLOP)


def pick_cells(page: Page, on_picked: Callable[[], object] = lambda: None) -> None:
    """While a page is on show, a plain click selects a cell. Drags and tools are left alone."""
    workspace = page.workspace

    def on_press(viewer: Any, event: Any) -> Iterator[None]:
        active = viewer.layers.selection.active
        plain = event.button == LEFT and not event.modifiers and not workspace.layers.in_3d
        if not (page.on_show and plain) or (active and active.mode != "pan_zoom"):
            return
        start, position = np.array(event.pos), tuple(event.position)
        yield
        while event.type == "mouse_move":
            if has_moved(event, start):
                return
            yield
        work = workspace.work
        if work is not None and work.cells is not None:
            pixel = np.rint(workspace.layers.to_pixel(position)).astype(int)
            inside = ((pixel >= 0) & (pixel < work.cells.shape)).all()
            workspace.select_cell(work.cells[tuple(pixel)] if inside else 0)
            if workspace.cell:
                on_picked()

    callbacks = workspace.viewer.mouse_drag_callbacks
    callbacks.append(on_press)
    page.destroyed.connect(lambda: callbacks.remove(on_press))
