"""The plugin's layers, which are few, reused, and always in line with the image."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.color import ColorArray
from napari.utils.transforms import Affine
from qtpy.QtCore import QObject, Signal

from napari_iastaple.geometry.slices import slice_step, widest_slice
from napari_iastaple.model.arrays import Array, Mask, Shape, Window, box_of
from napari_iastaple.model.crowd import Outline
from napari_iastaple.model.job import ImageSource
from napari_iastaple.model.slide import on_slide_of
from napari_iastaple.plugin.drawing import outline_vectors
from napari_iastaple.plugin.layers import is_volume, plane_to_world, slices_in_world, transform
from napari_iastaple.plugin.styles import (
    CELLS,
    IMAGE,
    INNER,
    LASTING,
    REGIONS,
    SLIDE,
    STACKING,
    STYLES,
    WORKER,
)
from napari_iastaple.widgets.canvas.workarounds import guard_canvas, outline_on_walls
from napari_iastaple.widgets.timers import delayed

_Kind = Literal["image", "labels", "vectors", "points", "tracks"]
Bounds = tuple[float, float, float, float]
"""Top, left, bottom and right in pixels of the image; the last two are exclusive."""


class Layers(QObject):
    """Layers by role. A role is also the layer's first name, which the user may change."""

    added = Signal(str)
    deleted = Signal(str)
    """The user deleted the layer with this role."""
    changed = Signal()
    """A layer of ours came or went, or was shown or hidden."""
    claimed = Signal(object)
    """One of the user's layers was chosen as something else than a worker, such as a reference."""
    slice_changed = Signal()
    """Another slice of a volume is in view."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self._viewer = viewer
        self._own: dict[str, Layer] = {}
        self._grids: dict[str, tuple[tuple[float, float], float]] = {}
        self.to_world = np.eye(3)
        """The 3 x 3 matrix from the image's (row, column, 1) to the world."""
        self.volume = False
        self._shape: Shape = ()
        self._own_step = 1.0
        self._corner = 0, 0
        """The image's first row and column in its slide, which is the world."""
        self._slices = 0.0, 1.0
        """Where the first slice lies in the world, and the step to the next."""
        self._announced_slice: int | None = None
        self.borrowed: Image | None = None
        """The user's own image layer, if the job's images come from one."""
        viewer.layers.events.removed.connect(self._forget)
        viewer.dims.events.point.connect(self._on_point)
        guard_canvas(viewer)
        # napari's first transform reads its table of units, which would hold up the first image.
        delayed(self, Affine).start()

    @property
    def image(self) -> Image | None:
        return self._own.get(IMAGE) if self.borrowed is None else self.borrowed

    @property
    def cells(self) -> Labels | None:
        """The editable cells, whose data is the current `ImageWork.cells` itself."""
        return self._own.get(CELLS)

    @property
    def ndim(self) -> int:
        return 3 if self.volume else 2

    @property
    def in_3d(self) -> bool:
        """A volume is seen whole, and not slice by slice."""
        return self.volume and self._viewer.dims.ndisplay == 3

    @property
    def slice_in_view(self) -> int | None:
        """None unless the image is a volume."""
        point = self._viewer.dims.point
        if not self.volume or len(point) < 3:
            return None
        return int(np.clip(self.to_pixel(point)[0], 0, self._shape[0] - 1))

    @property
    def shows_slices(self) -> bool:
        """False while a volume or a movie is seen in 3D, or from the side."""
        dims = self._viewer.dims
        flat = not self.volume and (self.image is None or self.image.ndim == 2)
        return flat or set(dims.displayed) == {dims.ndim - 2, dims.ndim - 1}

    def set_image(self, image: ImageSource | None) -> None:
        """Say which image the next layers lie on."""
        self.volume, self._shape = (is_volume(image), image.shape) if image else (False, ())
        self._own_step = slice_step(image.spacing if image else None)
        self._corner = (place.y, place.x) if (place := on_slide_of(image)) else (0, 0)
        self._follow_image()

    def get(self, role: str) -> Any:
        return self._own.get(role)

    def role_of(self, layer: Layer) -> str | None:
        return next((role for role, own in self._own.items() if own == layer), None)

    def show(self, role: str, kind: _Kind, data: Any, **style: Any) -> Any:
        """Give `data` to the layer with this role, which is made with `style` if need be.

        Two keywords place a raster, at every call: `origin` is the image's (row, column) at which
        it starts, and `step` the width of its pixels in image pixels. The active layer stays so.
        """
        grid = style.pop("origin", (0, 0)), style.pop("step", 1)
        ndim = _axes(kind, data, style)
        if role in self._own and self._own[role].ndim != ndim:
            self.remove(role)
        layer = self._own.get(role)
        elsewhere = self._grids.get(role) != grid
        self._grids[role] = grid
        if layer is not None:
            layer.data = data
            if elsewhere:
                self._place(role)
            return layer
        settings = {"name": role, **STYLES.get(role, {}), **style, **self._placement(role, ndim)}
        if kind == "image":
            settings.setdefault("rgb", False)  # napari takes a narrow volume for colours.
        contour = settings.pop("contour", 0)  # napari takes it only once the layer exists.
        visible = settings.pop("visible", True)
        # Unless they are hidden, napari colours labels again at each step of setting them up.
        settings["visible"] = visible and kind != "labels"
        layer = self._own[role] = Layer.create(data, settings, kind)
        if role == CELLS:
            outline_on_walls(layer)
        if contour:
            layer.contour = contour
        self._insert(role, layer)
        self.set_visible(role, visible)
        layer.events.visible.connect(self._announce)
        self.added.emit(role)
        self.changed.emit()
        return layer

    def show_picture(self, role: str, picture: Array | None, **style: Any) -> None:
        """Show an Image layer even if it was hidden. Without a picture, hide it."""
        if picture is not None:
            self.show(role, "image", picture, **style)
        self.set_visible(role, picture is not None)

    def show_outlines(
        self, role: str, outlines: Sequence[Outline], colours: str | Sequence[str], width: float
    ) -> Any:
        """Show outlines, with one colour for all or one for each. `width` is a new layer's."""
        vectors, owners = outline_vectors(outlines, self.ndim)
        each = colours if isinstance(colours, str) else np.asarray(ColorArray([*colours]))[owners]
        return self.show_lines(role, vectors, each, edge_width=width)

    def show_lines(self, role: str, vectors: Array, colours: Any, **style: Any) -> Any:
        """Show a Vectors layer, with one colour for all its lines or one for each."""
        # First, since a hidden layer keeps its old slice, which new colours would not fit.
        self.set_visible(role, True)
        layer = self.show(role, "vectors", vectors, vector_style="line", opacity=1.0, **style)
        if len(vectors):
            layer.edge_color = colours
        return layer

    def is_visible(self, role: str) -> bool:
        return role in self._own and self._own[role].visible

    def set_visible(self, role: str, visible: bool) -> None:
        layer = self._own.get(role)
        if layer is not None and layer.visible != visible:
            layer.visible = visible

    def remove(self, *roles: str) -> None:
        self.discard([self._own.pop(role) for role in roles if role in self._own])
        self.changed.emit()

    def hidden_helpers(self) -> set[str]:
        """The roles of the hidden layers that are drawn afresh whenever they are wanted."""
        helpers = (r for r in self._own if r not in LASTING and not r.startswith((INNER, WORKER)))
        return {role for role in helpers if not self.is_visible(role)}

    def discard(self, layers: Sequence[Layer]) -> None:
        """Take layers out of the viewer at one go, since napari collects garbage after each go."""
        if present := [layer for layer in layers if layer in self._viewer.layers]:
            with self._viewer.layers.batched_update():
                for layer in present:
                    self._viewer.layers.remove(layer)

    def reset(self, borrowed: Image | None = None) -> None:
        """Remove every layer of ours, and line the next ones up with `borrowed`."""
        self.remove(*self._own)
        if self.borrowed is not None:
            for event in self._transform_events(self.borrowed):
                event.disconnect(self._follow_image)
        self.borrowed, self.volume, self._corner = borrowed, False, (0, 0)
        if borrowed is not None:
            for event in self._transform_events(borrowed):
                event.connect(self._follow_image)
        self._follow_image()

    @property
    def screen_pixel(self) -> float:
        """Its width in pixels of the image."""
        scale = np.linalg.norm(self.to_world[:2, :2], axis=0).mean()
        return float(1 / (scale * self._viewer.scene.camera.zoom))

    def to_pixel(self, position: Sequence[float]) -> tuple[float, ...]:
        """The image's (row, column) at a world position, after the slice in a volume.

        Pixel centres are whole numbers.
        """
        pixel = transform(np.linalg.inv(self.to_world), np.array(position[-2:])).tolist()
        if not self.volume or len(position) < 3:
            return tuple(pixel)
        first, step = self._slices
        return round((position[-3] - first) / step), *pixel

    def go_to_slice(self, z: int | None) -> None:
        (first, step), dims = self._slices, self._viewer.dims
        if z is not None and self.slice_in_view not in (None, z):
            dims.set_point(dims.ndim - 3, first + step * z)

    def centre_on(self, box: Bounds, context: float = 1.3, z: int | None = None) -> None:
        """Go to slice `z`, and move the camera until it sees `context` times the box."""
        self.go_to_slice(z)
        if not self.shows_slices:
            return
        corners = transform(self.to_world, _corners(box) - 0.5)[:, self._screen_axes()]
        size = np.maximum(np.ptp(corners, axis=0), 1e-9) * context
        camera = self._viewer.scene.camera
        camera.center = tuple(corners.mean(axis=0))
        camera.zoom = float(np.min(np.array(self._viewer.canvas.size) / size))

    def centre_on_window(self, window: Window, context: float, z: int | None = None) -> None:
        *_, rows, columns = window
        self.centre_on((rows.start, columns.start, rows.stop, columns.stop), context, z)

    def centre_on_mask(self, mask: Mask, context: float) -> None:
        """In a volume, go to the slice on which most is marked."""
        if box := box_of(mask):
            z = box[0].start + widest_slice(mask[box]) if self.volume else None
            self.centre_on_window(box, context, z)

    def show_whole(self, image: ImageSource) -> None:
        self.centre_on((0, 0, image.shape[-2], image.shape[-1]), context=1.05)

    def view_box(self) -> Bounds:
        """What the camera sees, which may reach beyond the image."""
        camera = self._viewer.scene.camera
        half = np.array(self._viewer.canvas.size) / camera.zoom / 2
        centre = np.array(camera.center[-2:])
        seen = _corners((*(centre - half), *(centre + half)))[:, self._screen_axes()]
        corners = transform(np.linalg.inv(self.to_world), seen) + 0.5
        (top, left), (bottom, right) = corners.min(axis=0), corners.max(axis=0)
        return float(top), float(left), float(bottom), float(right)

    def window_in_view(self, shape: Shape, margin: float = 0) -> Window:
        """What the camera sees of an array, and `margin` times as much on each side."""
        low, high = np.reshape(self.view_box(), (2, 2))
        extra = margin * (high - low)
        ends = np.clip([np.floor(low - extra), np.ceil(high + extra)], 0, shape[-2:])
        plane, z = (slice(int(start), int(stop)) for start, stop in ends.T), self.slice_in_view or 0
        return (slice(z, z + 1), *plane)[-len(shape) :]

    def _screen_axes(self) -> Array:
        """The camera counts along the screen, on which the user may have transposed the image."""
        return np.argsort(self._viewer.dims.displayed[-2:])

    def _insert(self, role: str, layer: Layer) -> None:
        layers = self._viewer.layers
        higher = [
            layers.index(own) for name, own in self._own.items() if _level(name) > _level(role)
        ]
        place, active = min(higher, default=len(layers)), layers.selection.active
        if active is None:
            layers.append(layer)
        else:
            # napari selects a new layer, and would build all its controls for that moment.
            with layers.selection.events.blocker_all():
                layers.append(layer)
                layers.selection.active = active
        # On a plain insert, napari reports the shifted layers to Qt before their new rows exist.
        layers.move(len(layers) - 1, place)

    def _placement(self, role: str, ndim: int) -> dict[str, Any]:
        origin, step = self._grids[role]
        if role in (SLIDE, REGIONS):
            origin = -self._corner[0], -self._corner[1]
        first = transform(self.to_world, np.array(origin) + (step - 1) / 2)
        scale = np.linalg.norm(self.to_world[:2, :2], axis=0)
        turn = np.eye(ndim + 1)
        turn[-3:-1, -3:-1] = self.to_world[:2, :2] / scale
        # The axes before the rows: time, if the layer has it, and slices.
        starts, steps = np.zeros(ndim), np.ones(ndim)
        if self.borrowed is not None:
            for axis in range(-min(ndim, self.borrowed.ndim), -2):
                starts[axis], steps[axis] = slices_in_world(self.borrowed, axis)
        if self.volume and ndim > 2:
            starts[-3], steps[-3] = self._slices
        placement = {
            "scale": np.r_[steps[:-2], scale * step],
            "translate": np.r_[starts[:-2], np.linalg.solve(turn[-3:-1, -3:-1], first)],
            "affine": turn,
        }
        if self.borrowed is not None:
            placement["units"] = self.borrowed.units[-ndim:]
        return placement

    def _place(self, role: str) -> None:
        layer = self._own[role]
        for name, value in self._placement(role, layer.ndim).items():
            now = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
            if not np.array_equal(now, value):  # Each change makes napari slice the layer again.
                setattr(layer, name, value)

    def _follow_image(self) -> None:
        self.to_world = np.eye(3) if self.borrowed is None else plane_to_world(self.borrowed)
        self.to_world[:2, 2] += self._corner
        self._slices = 0.0, self._own_step
        if self.borrowed is not None and self.volume:
            self._slices = slices_in_world(self.borrowed)
        for role in self._own:
            self._place(role)

    def _on_point(self) -> None:
        if self._announced_slice != self.slice_in_view:
            self._announced_slice = self.slice_in_view
            self.slice_changed.emit()

    @staticmethod
    def _transform_events(layer: Layer) -> list[Any]:
        return [layer.events[name] for name in ("scale", "translate", "rotate", "affine", "units")]

    def _forget(self, event: Any) -> None:
        if self.borrowed is not None and event.value == self.borrowed:
            self.borrowed = None
            self.deleted.emit(IMAGE)
        elif (role := self.role_of(event.value)) is not None:
            del self._own[role]
            self.deleted.emit(role)
            self.changed.emit()

    def _announce(self) -> None:
        self.changed.emit()


def _axes(kind: _Kind, data: Any, style: dict[str, Any]) -> int:
    """How many axes a layer of this data has."""
    if kind in ("image", "labels"):
        finest = data[0] if style.get("multiscale") else data
        return int(finest.ndim - style.get("rgb", False))
    return int(data.shape[-1] - (kind == "tracks"))


def _level(role: str) -> int:
    role = WORKER if role.startswith(WORKER) else role
    return STACKING.index(role) if role in STACKING else len(STACKING)


def _corners(box: Bounds) -> Array:
    top, left, bottom, right = box
    return np.array([[top, left], [top, right], [bottom, left], [bottom, right]], float)
