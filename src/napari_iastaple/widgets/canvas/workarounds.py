"""All that rests on napari's insides. Where those differ, napari is left to behave as it does."""

from inspect import signature

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from qtpy.compat import isalive
from qtpy.QtWidgets import QOpenGLWidget

from napari_iastaple.model.arrays import Array, Window, moved, widened
from napari_iastaple.plugin.drawing import walls_as_labels


def outline_on_walls(layer: Labels) -> None:
    """Draw one layer's thin outlines on the walls between its cells.

    napari outlines each cell from within, so two lines would flank and hide every membrane.
    """
    from_within = getattr(layer, "_calculate_contour", None)
    if from_within is None or list(signature(from_within).parameters) != ["labels", "data_slice"]:
        return

    def contour(labels: Array, data_slice: Window) -> Array | None:
        if labels.ndim != 2:  # napari would warn that its 3D view has no outlines.
            return None
        if layer.contour != 1:
            return from_within(labels, data_slice)
        wide = widened(data_slice, 1, labels.shape)
        inner = moved(data_slice, np.s_[-wide[0].start :, -wide[1].start :])
        return walls_as_labels(labels[wide])[inner]

    layer._calculate_contour = contour


def canvas_of(viewer: ViewerModel) -> QOpenGLWidget | None:
    try:
        return viewer.window.main_menu.window().centralWidget().findChild(QOpenGLWidget)
    except AttributeError:  # A viewer need not have a window.
        return None


def guard_canvas(viewer: ViewerModel) -> None:
    """Make the canvas's OpenGL context the current one before any layer is deleted.

    napari 0.10 frees a layer's buffers in whichever context is current. That is usually the one
    in which Qt composes the window, and the canvas may then crash at its next repaint.
    """
    if (canvas := canvas_of(viewer)) is not None:
        viewer.layers.events.removing.connect(lambda _: isalive(canvas) and canvas.makeCurrent())
