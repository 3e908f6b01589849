"""A movie in the viewer: napari's time slider, and the tracks.

Only the image and the tracks have a time axis. napari draws the other layers at every time, and
they swap their data when the slider makes another frame current.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from napari.utils.colormaps import CyclicLabelColormap
from qtpy.QtCore import QObject, Signal

from napari_iastaple.model.arrays import Array
from napari_iastaple.plugin.layers import time_axis
from napari_iastaple.plugin.movies import (
    TRACK_COLOURS,
    colours_by_track,
    lazy_movie,
    lineage_graph,
)
from napari_iastaple.plugin.styles import IMAGE, TRACKS

if TYPE_CHECKING:
    from napari_iastaple.widgets.state.workspace import Workspace

_TAIL = 5
"""In frames. Longer tails hide the cells."""


class Slider(QObject):
    """Keeps the time slider and the current image in step, while the image layer is a movie."""

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__()
        self._workspace = workspace
        self._shown: range | None = None
        """The images that our own image layer was last given."""
        workspace.image_changed.connect(self._move)

    @property
    def axis(self) -> int | None:
        """The image layer's time axis, counted from the end, if the current image lies on it."""
        workspace, layers = self._workspace, self._workspace.layers
        if (
            layers.image is None
            or workspace.work is None
            or layers.image not in self._viewer.layers
        ):
            return None
        if layers.borrowed is not None:
            return time_axis(workspace.work.image)
        shown = self._shown == workspace.movie and layers.image.ndim > layers.ndim
        return -layers.image.ndim if shown else None

    def show_movie(self, movie: range, picture: Array, style: dict[str, Any]) -> None:
        """Give our own image layer all frames. `picture` is that of the current one."""
        layers, self._shown = self._workspace.layers, None  # napari moves the slider meanwhile.
        frames = self._workspace.project.images[movie.start : movie.stop]
        layers.remove(IMAGE)
        layers.show(
            IMAGE,
            "image",
            lazy_movie(frames, picture),
            **style,
            # napari does not widen the slider's label for a longer name.
            axis_labels=("t", *"zyx"[-layers.ndim :]),
            cache=False,  # napari would keep every frame that was played.
        )
        self._shown = movie
        self._move()

    def follow(self) -> None:
        if (axis := self.axis) is not None and (index := self._index(axis)) in self._images:
            self._workspace.project.set_current(index)

    @property
    def _viewer(self) -> Any:
        return self._workspace.viewer

    @property
    def _images(self) -> range:
        return self._workspace.movie or range(len(self._workspace.job.images))

    def _move(self) -> None:
        current, layer = self._workspace.job.current, self._workspace.layers.image
        if layer is not None and (axis := self.axis) is not None and self._index(axis) != current:
            time = layer.data_to_world(np.eye(layer.ndim)[axis] * (current - self._images.start))
            self._viewer.dims.set_point(self._viewer.dims.ndim + axis, time[axis])

    def _index(self, axis: int) -> int:
        layer: Any = self._workspace.layers.image
        return self._images.start + round(layer.world_to_data(self._viewer.dims.point)[axis])


class Tracks(QObject):
    """Links the cells in the background after each change, and draws the current movie's tracks."""

    changed = Signal()

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__()
        self._workspace = workspace
        self._frames: dict[int, pd.DataFrame] = {}
        """Each image's rows of `Project.tracks`, with the cells' centres."""
        self._drawn: range | None = None
        self._wanted = True
        workspace.project_replaced.connect(self._start_over)
        workspace.modified.connect(self._link)
        workspace.layers.deleted.connect(self._on_deleted)

    @property
    def colormap(self) -> CyclicLabelColormap:
        """For the current image's cells."""
        rows = self._frames.get(self._workspace.job.current)
        return TRACK_COLOURS if rows is None else colours_by_track(rows)

    def relatives(self, image: int, cell: int, other: int) -> list[int]:
        """The cells of another frame that are this one, its mother or its daughters."""
        here, there = self._frames.get(image), self._frames.get(other)
        if here is None or there is None or not len(own := here[here["cell"] == cell]):
            return []
        track, parent = own[["track", "parent"]].iloc[0]
        related = there["track"].isin([track, parent]) | (there["parent"] == track)
        return there["cell"][related].tolist()

    def show(self) -> None:
        self._wanted = True
        self._draw()
        self._workspace.layers.set_visible(TRACKS, True)

    def _start_over(self) -> None:
        self._frames, self._drawn, self._wanted = {}, None, True
        self._link()

    def _link(self) -> None:
        workspace = self._workspace
        workspace.background.cancel(TRACKS)
        if workspace.movies and workspace.job.fused:
            find = workspace.project.analysis().placed_tracks
            workspace.background.run(TRACKS, find, self._on_linked)

    def _on_linked(self, frames: dict[int, pd.DataFrame]) -> None:
        earlier, self._frames = self._frames, frames
        if earlier.keys() != frames.keys() or not all(frames[i].equals(earlier[i]) for i in frames):
            self._draw()
            self.changed.emit()

    def follow_movie(self) -> None:
        if self._drawn != self._workspace.movie or self._workspace.layers.get(TRACKS) is None:
            self._draw()

    def _on_deleted(self, role: str) -> None:
        self._wanted &= role != TRACKS

    def _draw(self) -> None:
        workspace, axis = self._workspace, self._workspace.slider.axis
        frames = [self._frames[at] for at in workspace.movie or () if at in self._frames]
        self._drawn = None if axis is None else workspace.movie
        # napari's tracks have at most three axes after time.
        if not (frames and self._wanted) or axis is None or axis < -4:
            if workspace.layers.get(TRACKS) is not None:
                workspace.layers.remove(TRACKS)
            return
        rows = pd.concat(frames)
        places = rows.reindex(columns=list("zyx"[axis + 1 :]), fill_value=0)
        layer = workspace.layers.show(
            TRACKS,
            "tracks",
            np.c_[rows["track"], rows["frame"], places],
            colormaps_dict={"track_id": TRACK_COLOURS},
            tail_length=_TAIL,
            blending="translucent",
        )
        layer.graph = lineage_graph(rows)
