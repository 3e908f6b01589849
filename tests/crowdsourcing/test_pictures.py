import numpy as np
import pytest
import tifffile

from napari_iastaple.crowdsourcing.ledger import Request
from napari_iastaple.crowdsourcing.pictures import (
    draw_tile,
    estimate_cells,
    estimate_objects,
    stretch_tile,
)
from napari_iastaple.crowdsourcing.rules import rules_for
from napari_iastaple.model.crowd import Tile
from napari_iastaple.simulate.tissue import make_tissue
from tests.crowdsourcing.scenes import square

TILE = Tile("t.png", 20, 10, 100, 80)
RULES = rules_for(10, tile_size=100)


def test_a_dim_shaded_tile_gets_full_contrast_everywhere():
    gray = np.tile(1000 + 0.3 * np.arange(200) + 12 * (np.arange(200) % 10 == 0), (100, 1))
    tile = stretch_tile(gray, Request(TILE, 20), RULES).astype(int)
    assert (tile[:, 10::10] - tile[:, 15::10] > 130).all()


def test_outlines_and_marks_are_drawn_in_place():
    request = Request(TILE, 20, shown=(square(30, 20),), marks=((100, 50),))
    picture = draw_tile(np.zeros((100, 200)), request, RULES)
    assert picture.size == (800, 640)
    assert picture.getpixel((120, 80)) == (0x56, 0xB4, 0xE9)
    assert picture.getpixel((640, 320)) == (0xE6, 0x9F, 0x00)
    assert picture.getpixel((400, 400)) == (0, 0, 0)


@pytest.mark.parametrize(
    ("width", "look"),
    [(10, {"membrane_width": 2}), (22, {"noise": 0.4}), (40, {"dark": True, "membrane_width": 6})],
)
def test_the_cell_width_is_guessed_from_the_image(width, look):
    estimate = estimate_cells(make_tissue((300, 300), width, **look).image)
    assert estimate.cell_width == pytest.approx(width, rel=0.3)
    assert estimate.dark == look.get("dark", False)


@pytest.mark.parametrize("case", ["embryo-0", "epicure-0", "larva"])
def test_the_guess_holds_on_real_images(data, case):
    image, cells = (
        tifffile.imread(data / "cells" / case / f"{n}.tif") for n in ("image", "reference")
    )
    areas = np.unique(cells[cells > 0], return_counts=True)[1]
    assert 0.6 < estimate_cells(image).cell_width / np.sqrt(areas.mean()) < 1.4


@pytest.mark.parametrize("sign", [1, -1])
def test_objects_are_counted_whether_bright_or_dark(sign):
    rows, columns = np.mgrid[:200, :300] % 50 - 25
    noise = np.random.default_rng(0).normal(0, 0.3, rows.shape)
    assert estimate_objects(sign * (np.hypot(rows, columns) < 8) + noise).cell_width == 50
