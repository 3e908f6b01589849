"""Telling packed cells from separate objects."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import napari_iastaple as ia
from napari_iastaple.fusion.prepare.target import choose_target
from napari_iastaple.geometry.runs import shifted_crowd
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.job import ArrayImage
from napari_iastaple.project.plan import job_target
from tests.fusion.scenes import ALL, SHAPE, careful, fused, painted, photograph, scribbler, walls

SCATTERED = [each for each in ALL if each[0] % 2 and each[1] % 2]
DISTANCE = np.hypot(*(np.indices(SHAPE) % 40 - 20))
NUCLEI = DISTANCE < 8
BLANK = np.zeros(SHAPE)


def chosen(image, tasks):
    return choose_target([(ArrayImage("", image), Crowd(tuple(tasks)))]).target


def test_scattered_objects_that_differ_only_in_grain_are_objects():
    random = np.random.default_rng(0)
    image = random.normal(0, np.where(DISTANCE < 10, 1, 0.1))
    turn = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    circle = 10 * np.c_[np.cos(turn), np.sin(turn)]
    rings = tuple(Outline(circle + middle) for middle in [(20, 20), (100, 20), (60, 60), (20, 100)])
    assert chosen(image, [Task("me", "1", rings)]) == "objects"


@pytest.mark.parametrize("sign", [1, -1], ids=["bright", "dark"])
@pytest.mark.parametrize("radius", [13, 14, 15])
@pytest.mark.parametrize("joined", [False, True])
def test_rings_are_packed_cells_only_if_walls_join_them(sign, radius, joined):
    y, x = np.indices((200, 200)) % 40 - 19.5
    distance = np.hypot(y, x)
    lines = abs(distance - 14) < 1.5
    lines |= joined & (distance > 14) & (np.minimum(abs(y), abs(x)) < 1.5)
    image = np.random.default_rng(0).normal(sign * lines, 0.2)
    turn = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    circle = radius * np.c_[np.cos(turn), np.sin(turn)]
    drawn = tuple(Outline(circle + middle) for middle in [(60, 60), (140, 60), (100, 140)])
    assert chosen(image, [Task("me", "1", drawn)]) == ("cells" if joined else "objects")


def inset(tasks):
    def smaller(outline):
        middle = outline.points.mean(axis=0)
        return Outline(middle + 0.8 * (outline.points - middle))

    return [replace(task, outlines=tuple(map(smaller, task.outlines))) for task in tasks]


@pytest.mark.parametrize(
    ("image", "tasks"),
    [
        (photograph(), careful()),
        (-photograph(), careful(2, SCATTERED)),
        (photograph(), inset(careful(2, SCATTERED))),
        (photograph(), [*careful(1), scribbler("vandal")]),
        (np.dstack([BLANK, photograph(), BLANK]), careful(2, SCATTERED)),
        (BLANK, careful()),
        (BLANK, [painted("mesh", walls())]),
        (BLANK, [painted("insides", ndimage.label(~walls())[0])]),
    ],
)
def test_packed_cells(image, tasks):
    assert chosen(image, tasks) == "cells"


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        (photograph(NUCLEI), NUCLEI),
        (-photograph(NUCLEI), NUCLEI),
        (BLANK, NUCLEI),
        (photograph(abs(DISTANCE - 8) < 1), NUCLEI),
        (photograph(NUCLEI), NUCLEI + 1),
    ],
    ids=["bright", "dark", "blank", "halos", "background with a label"],
)
def test_separate_objects(image, mask):
    assert chosen(image, [painted("ada", mask), painted("ben", mask)]) == "objects"


def test_the_engine_settles_auto():
    result = fused(photograph(NUCLEI), [painted("ada", NUCLEI)], method="vote", target="auto")
    assert (result.parameters.target, result.asked_parameters.target) == ("objects", "auto")


def test_a_named_target_is_obeyed_with_a_warning():
    result = ia.fuse(photograph(NUCLEI), [NUCLEI], target="cells", progress=False)
    assert (result.parameters.target, result.auto_target) == ("cells", False)
    assert "look like separate objects" in result.messages[0]


def test_one_choice_holds_for_every_image():
    images = {"tissue": photograph(), "nuclei": photograph(NUCLEI)}
    crowds = {"tissue": Crowd(tuple(careful())), "nuclei": Crowd((painted("ada", NUCLEI),))}
    project = ia.Project(images, crowds, method="vote")
    project.fuse(progress=False)
    assert [each.parameters.target for each in project.results.values()] == ["cells", "cells"]
    assert project.parameters.target == "auto"
    assert not project.outdated


@pytest.mark.parametrize(
    ("folder", "target"),
    [
        *((each, "cells") for each in ("harder", "people/neurites", "people/photos")),
        *((each, "objects") for each in ("objects", "people/nuclei-crowd", "people/single-cells")),
    ],
)
def test_real_images(data, folder, target):
    found = set()
    for case in (data / folder).iterdir():
        crowd = case / "masks" if (case / "masks").exists() else case / "crowd.csv"
        found.add(job_target(ia.Project(case / "image.tif", crowd).job))
    # In one photograph all painted the same few regions, which wrap round one another.
    assert found == ({target, "classes"} if "photos" in folder else {target})


@pytest.mark.parametrize("value", [0, 9])
def test_a_border_round_the_image_changes_nothing(value):
    crowd = Crowd(tuple(careful(2, SCATTERED)))
    padded = np.pad(1 + photograph(), 30, constant_values=value)
    assert chosen(padded, shifted_crowd(crowd, np.array([30, 30])).tasks) == "cells"


@pytest.mark.parametrize("sign", [1, -1], ids=["bright", "dark"])
def test_a_few_rings_find_the_others_and_nothing_between_them(sign):
    distance = np.hypot(*(np.indices((220, 220)) % 44 - 21.5))
    image = np.random.default_rng(0).normal(sign * np.exp(-((distance - 14) ** 2) / 4), 0.15)
    turn = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    circle = 14 * np.c_[np.cos(turn), np.sin(turn)]
    middles = [(22, 22), (154, 66), (66, 110), (198, 154), (110, 198)]
    drawn = Task("me", "1", tuple(Outline(circle + each) for each in middles), complete=False)
    cells = ia.fuse(image, Crowd((drawn,)), progress=False).cells
    assert len(set(cells[22::44, 22::44].flat) - {0}) == 25
    assert not cells[distance > 18].any()
