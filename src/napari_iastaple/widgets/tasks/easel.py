"""The viewer while somebody outlines a tile: that tile alone, and a layer to draw on."""

from functools import cache

from napari.layers import Layer, Shapes

from napari_iastaple.arrays import Array
from napari_iastaple.crowd import Outline
from napari_iastaple.crowdsourcing.ledger import Request
from napari_iastaple.plugin.layers import ring_of
from napari_iastaple.plugin.styles import YELLOW
from napari_iastaple.widgets.workspace import Workspace

PICTURE = "tile"
DRAWING = "your outlines"
ROLES = (PICTURE, DRAWING)


@cache
def warm_up() -> None:
    """napari compiles code for its first Shapes layer, so that one is made in the background."""
    Shapes(ndim=2)


class TileEditor:
    def __init__(self, workspace: Workspace) -> None:
        self._viewer, self._layers = workspace.viewer, workspace.layers
        self._hidden: list[Layer] = []
        self.request: Request | None = None

    def put_up(self, request: Request, picture: Array) -> None:
        layers, tile = self._layers, request.tile
        self.request = request
        step = tile.width / picture.shape[1]
        layers.show(PICTURE, "image", picture, origin=(tile.y, tile.x), step=step, rgb=True)
        line = tile.width / 350
        pen = {"edge_color": YELLOW, "face_color": f"{YELLOW}20", "edge_width": line, "ndim": 2}
        layers.show(DRAWING, "shapes", [], **pen)
        self.bring_forward()
        layers.centre_on((tile.y, tile.x, tile.y + tile.height, tile.x + tile.width), 1.05)

    def bring_forward(self) -> None:
        """Hide every other layer, since a fusion or a reference would sway the worker."""
        for layer in self._viewer.layers:
            if layer.visible and self._layers.role_of(layer) not in ROLES:
                layer.visible = False
                self._hidden.append(layer)
        drawing = self._viewer.layers.selection.active = self._layers.get(DRAWING)
        drawing.mode = "add_polygon"

    def outlines(self) -> tuple[Outline, ...]:
        """The closed shapes that were drawn, in the image's coordinates."""
        drawing = self._layers.get(DRAWING)
        if drawing is None:
            return ()
        # Changing the tool finishes a polygon that is still open.
        drawing.mode = "pan_zoom"
        drawing.mode = "add_polygon"
        rings = map(ring_of, drawing.shape_type, drawing.data)
        return tuple(Outline(ring[:, ::-1] + 0.5) for ring in rings if len(ring) > 2)

    def remove_last(self) -> None:
        if self.outlines():
            drawing = self._layers.get(DRAWING)
            drawing.selected_data = {len(drawing.data) - 1}
            drawing.remove_selected()

    def take_down(self) -> None:
        if self.request is None:
            return
        self.request = None
        for role in ROLES:
            self._layers.remove(role)
        for layer in self._hidden:
            layer.visible = True
        self._hidden = []
        if len(self._viewer.layers):
            self._viewer.reset_view()
