"""Guarding napari's canvas while layers are deleted."""

from napari.components import ViewerModel
from napari.viewer import Viewer
from qtpy.compat import isalive
from qtpy.QtWidgets import QOpenGLWidget


def guard_canvas(viewer: ViewerModel) -> None:
    """Make the canvas's OpenGL context the current one before any layer is deleted.

    napari 0.10 frees a layer's buffers in whichever context is current. That is usually the one
    in which Qt composes the window, and the canvas may then crash at its next repaint.
    """
    if isinstance(viewer, Viewer):
        canvas = viewer.window.main_menu.window().centralWidget().findChild(QOpenGLWidget)
        viewer.layers.events.removing.connect(lambda _: isalive(canvas) and canvas.makeCurrent())
