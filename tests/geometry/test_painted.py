from dataclasses import replace

import numpy as np
import pytest
import shapely
from scipy import ndimage

from napari_iastaple.crowd import Crowd, Outline, Task, Tile
from napari_iastaple.geometry.masks import interpret_masks
from napari_iastaple.io.annotations import task_from_mask

SHAPE = (60, 80)


def grid(wall):
    """Labels of 2 x 3 cells whose walls, `wall` px wide, are centred 20 px apart; and the net."""
    start = 10 - wall // 2
    labels, net = np.zeros(SHAPE, np.int32), np.zeros(SHAPE, bool)
    net[start : start + 40 + wall, start : start + 60 + wall] = True
    for number, (row, column) in enumerate(np.ndindex(2, 3), 1):
        top, left = start + 20 * row, start + 20 * column
        labels[top + wall : top + 20, left + wall : left + 20] = number
    return labels, net & (labels == 0)


def outlined(mask):
    (task,) = interpret_masks(Crowd((task_from_mask("ann", mask),)), mask.shape, "cells").tasks
    assert not task.painted
    return [shapely.Polygon(outline.points) for outline in task.outlines]


STYLES = {
    "labels": lambda labels, net: labels,
    "insides": lambda labels, net: labels > 0,
    "membranes": lambda labels, net: net,
    "dark membranes": lambda labels, net: ~net,
}


@pytest.mark.parametrize(
    ("style", "wall"), [("labels", 0), *((style, wall) for style in STYLES for wall in (1, 2, 5))]
)
def test_outlines_run_along_the_middle_of_the_walls(style, wall):
    cells = outlined(STYLES[style](*grid(wall)))
    corner = 10 + wall % 2 / 2
    assert len(cells) == 6
    for cell, (row, column) in zip(cells, np.ndindex(2, 3), strict=True):
        left, top = corner + 20 * column, corner + 20 * row
        assert cell.bounds == pytest.approx((left, top, left + 20, top + 20), abs=0.45 + wall / 10)
        assert cell.area == pytest.approx(400, rel=0.04)


def test_a_diagonal_skeleton_encloses_its_cell():
    diamond = np.abs(np.indices((41, 41)) - 20).sum(axis=0) == 12
    (cell,) = outlined(diamond)
    assert cell.area == pytest.approx(2 * 12**2, rel=0.03)


def test_a_lone_cell_with_a_hole_keeps_its_edge():
    distance = np.hypot(*(np.indices((41, 41)) - 20))
    (cell,) = outlined((distance < 12) & (distance > 3))
    assert cell.area == pytest.approx(np.pi * 12**2, rel=0.04)


def test_the_edge_of_the_image_is_no_wall():
    cross = np.zeros((41, 41), bool)
    cross[19:22] = cross[:, 19:22] = True
    walls = shapely.union_all([cell.exterior for cell in outlined(cross)])
    inside = shapely.get_coordinates(walls.intersection(shapely.box(-2, -2, 43, 43)))
    assert len(inside)
    assert (np.abs(inside - 20.5).min(axis=1) < 1).all()


def test_cells_cut_by_their_tile_are_left_out():
    labels, _ = grid(1)
    labels[:, 60:] = 0
    task = replace(task_from_mask("ann", labels), tile=Tile("a", 0, 0, 60, 60))
    assert interpret_masks(Crowd((task,)), SHAPE, "cells").polygon_count == 4


@pytest.mark.parametrize(
    "mask",
    [
        np.zeros(SHAPE, bool),
        np.ones(SHAPE, bool),
        ndimage.binary_dilation(np.pad(np.eye(50, dtype=bool), 5)),
    ],
    ids=["empty", "full", "open stroke"],
)
def test_a_mask_without_cells_says_nothing(mask):
    assert outlined(mask) == []


def test_drawn_tasks_and_objects_are_left_alone():
    drawn = Task("bob", "1", (Outline(np.eye(3)[:, :2]),))
    crowd = Crowd((drawn, task_from_mask("ann", grid(1)[0])))
    assert interpret_masks(crowd, SHAPE, "objects") is crowd
    assert interpret_masks(crowd, SHAPE, "cells").tasks[0] is drawn
