"""A box or a named region round many outlines is what was annotated."""

import numpy as np
import pytest

import napari_iastaple as ia
from napari_iastaple.io.annotations.nesting import IS_REGION, find_regions
from napari_iastaple.io.annotations.placement import crowd_for_image
from napari_iastaple.io.annotations.shapes import ellipse
from napari_iastaple.model.crowd import Crowd, Outline, Task, Tile
from napari_iastaple.model.job import ArrayImage
from tests.io import scenes
from tests.io.scenes import enclosed, square

IMAGE = ArrayImage("wing.tif", np.zeros((100, 200), np.uint8))


def disc(x, y, radius=6):
    return ellipse((x, y), (radius, radius))


LEFT = [disc(x, y) for x in (30, 50, 70) for y in (35, 65)]
RIGHT = [each + np.array([100, 0]) for each in LEFT]
BOX, LOOP = square(10, 10, 80), disc(50, 50, 42)
NAMED = Outline(LOOP, class_name="Region 1")


def outlines(*rings):
    return tuple(r if isinstance(r, Outline) else Outline(np.array(r, float)) for r in rings)


def seen(task):
    mask, tile = np.zeros(IMAGE.shape, bool), task.tile
    mask[tile.y : tile.y + tile.height, tile.x : tile.x + tile.width] = True
    for row, start, stop in () if task.ignored is None else task.ignored:
        mask[row, start:stop] = False
    return mask


CASES = {
    "a box": ([BOX, *LEFT], {0}),
    "a named region": ([NAMED, *LEFT], {0}),
    "a tumour with foci": ([LOOP, *LEFT], set()),
    "all of one name": ([Outline(each, class_name="ROI") for each in (LOOP, *LEFT)], set()),
    "a box round some": ([BOX, *LEFT, *RIGHT], {0}),
    "a second box with one object": ([BOX, square(110, 10, 80), *LEFT, RIGHT[0]], {0, 1}),
    "a box in a tissue": ([disc(50, 50, 150), BOX, *LEFT], {1}),
    "a region of cells with nuclei": ([NAMED, *LEFT, *(disc(*c.mean(0), 2) for c in LEFT)], {0}),
    "cells with two nuclei": ([LOOP, *LEFT[:2], disc(150, 50, 42), *RIGHT[:2]], set()),
    "a nucleus with nucleoli": ([LOOP, disc(50, 50, 25), *LEFT[2:4]], set()),
    "objects in the hole of a ring": ([Outline(disc(50, 50, 48), (LOOP,)), *LEFT], set()),
    "a scribble over some": ([LOOP, *LEFT, *RIGHT], set()),
    "a scribble that loops": ([np.r_[LOOP, LOOP + 1, LOOP - 1], *LEFT], set()),
    "one object outlined again and again": ([LOOP + step for step in range(5)], set()),
    "many cells with spots": (
        [disc(x, 20, 15) for x in range(20, 200, 35)]
        + [disc(x + step, 20, 2) for x in range(20, 200, 35) for step in (-6, 0, 6)],
        set(),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_which_outlines_are_regions(case):
    rings, regions = CASES[case]
    assert find_regions(outlines(*rings)) == regions


@pytest.mark.parametrize("tile", [None, Tile("a", 5, 0, 150, 100)])
@pytest.mark.parametrize("region", [BOX, NAMED], ids=["box", "loop"])
def test_a_task_sees_its_region_and_its_own_outlines(region, tile):
    drawn = outlines(region, *LEFT, disc(88, 50))
    crowd = crowd_for_image(Crowd((Task("ann", "1", drawn, tile),)), IMAGE, [IMAGE])
    (task,) = crowd.tasks
    assert (task.outlines, [note.reason for note in crowd.notes]) == (drawn[1:], [IS_REGION])
    expected = np.any([enclosed([each], IMAGE.shape) for each in drawn], axis=0)
    np.testing.assert_array_equal(seen(task), expected)


def feature(ring, name=None, **properties):
    geometry = {"type": "Polygon", "coordinates": [np.array(ring).tolist()]}
    properties |= {"classification": name and {"name": name}}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


@pytest.mark.parametrize("label", [None, "Nucleus"])
@pytest.mark.parametrize("ring", [BOX, LOOP], ids=["box", "loop"])
def test_qupaths_children_are_the_objects_and_their_parent_bounds_them(tmp_path, label, ring):
    parent = feature(ring, childObjects=[feature(each, "Nucleus") for each in LEFT])
    crowd = ia.read_crowd(scenes.write_json(tmp_path / "ann.geojson", [parent]), label=label)
    (task,) = crowd_for_image(crowd, IMAGE, [IMAGE]).tasks
    assert (len(task.outlines), seen(task).sum()) == (
        6,
        np.sum(enclosed(outlines(ring), IMAGE.shape) > 0),
    )


def test_those_who_annotated_a_box_do_not_outvote_objects_beyond_it(tmp_path):
    for worker, rings in {"ann": [BOX, *LEFT], "bob": [BOX, *LEFT], "cy": LEFT + RIGHT}.items():
        scenes.labelme(tmp_path / f"{worker}.json", [np.array(r).tolist() for r in rings])
    crowd = ia.read_crowd(tmp_path)
    crowd = Crowd(tuple(Task(t.worker, t.name, t.outlines) for t in crowd.tasks))
    truth = enclosed(outlines(*LEFT, *RIGHT), IMAGE.shape) > 0
    result = ia.fuse(truth.astype(np.uint8), crowd, target="objects", method="vote")
    np.testing.assert_array_equal(result.cells > 0, truth)
