"""`view`, which opens napari from Python."""

import os
import sys
from typing import TYPE_CHECKING

from napari_iastaple.errors import IastapleError, InputError
from napari_iastaple.io.inputs import Picture, as_images, as_plane
from napari_iastaple.model.result import Result
from napari_iastaple.plugin.styles import CELLS, PROBABILITY, STYLES, displayable, image_style
from napari_iastaple.project.project import Project

if TYPE_CHECKING:
    from napari import Viewer


def view(
    work: Project | Result, image: Picture | None = None, *, viewer: "Viewer | None" = None
) -> "Viewer":
    """Open napari on a project or a result, and return the viewer.

    In a script, call `napari.run()` afterwards to keep the window open.

    Parameters
    ----------
    work
        A project opens with the dock, which follows it: what you change in the window is changed
        in the project, and the other way round. A result opens as plain layers.
    image
        The image to show under a result, as an array or a file.
    viewer
        A viewer to use in place of a new one.
    """
    if not isinstance(work, Project | Result):
        raise InputError(
            f"`view` shows a Project or a Result, not a value of type {type(work).__name__}."
        )
    if isinstance(work, Result):
        return _view_result(work, image, viewer)
    if image is not None:
        raise InputError("A project holds its own images, so `view` takes no image with it.")
    viewer = _new_viewer() if viewer is None else viewer
    # Imported here, so that `ia.view` exists where there is no Qt.
    from napari_iastaple.widgets.dock import open_guide

    open_guide(viewer).workspace.set_project(work)
    return viewer


def _view_result(result: Result, image: Picture | None, viewer: "Viewer | None") -> "Viewer":
    # A stack under the result of a volume need not say that it is one.
    axes = "ZYX" if result.cells.ndim == 3 and getattr(image, "ndim", 0) == 3 else None
    sources = [] if image is None else as_images(image, axes, crowd=result.cells)
    if len(sources) > 1:
        raise InputError(f"A result is of one image, and {len(sources)} were given.")
    cells = as_plane(result.cells, "The result", *sources)
    viewer = _new_viewer() if viewer is None else viewer
    for source in sources:
        picture = displayable(source.load(), cells.shape)
        viewer.add_image(picture, name=source.name, **image_style(picture, cells.shape))
    viewer.add_image(
        result.probability, name=PROBABILITY, rgb=False, visible=not sources, **STYLES[PROBABILITY]
    )
    # A copy, since napari's brush paints in place.
    layer = viewer.add_labels(cells.copy(), name=CELLS)
    for name, value in STYLES[CELLS].items():
        setattr(layer, name, value)
    return viewer


def _new_viewer() -> "Viewer":
    import napari

    # Without a display Qt ends the whole process, and a notebook's unsaved work with it.
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise IastapleError(
            "napari needs a display, and there is none. Save the project, and open it on a "
            "computer with a screen."
        )
    return napari.Viewer()
