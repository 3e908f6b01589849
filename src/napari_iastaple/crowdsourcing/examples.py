"""The pictures of right and wrong outlines in the workers' instructions."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
import shapely
from PIL import Image

from napari_iastaple.arrays import Array
from napari_iastaple.crowd import Outline, Tile
from napari_iastaple.crowdsourcing.ledger import Request
from napari_iastaple.crowdsourcing.pictures import draw_rings, draw_tile
from napari_iastaple.crowdsourcing.rules import rules_for
from napari_iastaple.io.data_url import data_url
from napari_iastaple.simulate.hand import merged
from napari_iastaple.simulate.tissue import make_tissue
from napari_iastaple.simulate.truth import Truth

_CELL_WIDTH = 38
_TILE = Tile("example", 110, 110, 170, 170)
_RIGHT, _WRONG = "#f0e442", "#ff5a36"


@dataclass(frozen=True, eq=False)
class Example:
    name: str
    right: bool
    caption: str
    picture: Image.Image

    @property
    def file_name(self) -> str:
        return f"{'right' if self.right else 'wrong'}-{self.name}.png"

    @property
    def url(self) -> str:
        return data_url(self.picture, quality=75)


@cache
def make_examples(*, marked: bool, dark: bool) -> tuple[Example, ...]:
    """One synthetic patch, outlined well and then with each of the usual mistakes."""
    tissue = make_tissue(
        (390, 390), _CELL_WIDTH, seed=3, membrane_width=5, noise=0.08, faint=0, dark=dark
    )
    truth, corner = Truth(tissue.reference), np.array([_TILE.x, _TILE.y])
    whole = [truth.polygon(cell) for cell in truth.visible_in(_TILE)]
    # The pair with the longest wall between them, and the cell that the edge cuts most evenly.
    first, second = max(combinations(whole, 2), key=lambda two: (two[0].buffer(2) & two[1]).area)
    others = [shape for shape in whole if shape not in (first, second)]
    frame = shapely.box(*corner + 1, *corner + _TILE.width - 2)
    every = map(truth.polygon, range(truth.labels.max()))
    cut = frame & max(every, key=lambda shape: min((shape & frame).area, (shape - frame).area))

    def ring(shape: shapely.Polygon) -> Array:
        return shapely.get_coordinates(shapely.simplify(shape, 1.5))[:-1]

    def example(
        name: str, caption: str, *shapes: shapely.Polygon, asked: Request | None = None
    ) -> Example:
        # A tile of the largest size is not enlarged.
        picture = draw_tile(
            tissue.image, asked or Request(_TILE, 1), rules_for(_CELL_WIDTH, tile_size=4096)
        ).convert("RGB")
        draw_rings(picture, (ring(each) - corner for each in shapes), _RIGHT if asked else _WRONG)
        return Example(name, asked is not None, caption, picture)

    if marked:
        dots = tuple(shape.centroid.coords[0] for shape in (first, second))
        which = (
            "Outline the cells with an orange dot, and no others.",
            Request(_TILE, 2, marks=dots),
        )
    else:
        shown = tuple(Outline(ring(shape)) for shape in others)
        which = "Blue cells are done. Outline others.", Request(_TILE, 2, shown)
    return (
        example(
            "middle",
            "One outline for each cell, along the middle of its lines.",
            first,
            second,
            asked=Request(_TILE, 2),
        ),
        example("which", which[0], first, second, asked=which[1]),
        example("merged", "Two cells in one outline.", merged(first, second)),
        example(
            "inside", "The outline lies inside the lines.", first.buffer(-6), second.buffer(-6)
        ),
        example("cut", "The edge of the picture cuts this cell.", cut),
    )
