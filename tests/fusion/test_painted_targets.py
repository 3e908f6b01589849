"""What is painted is what is fused."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.segmentation import find_boundaries

import napari_iastaple as ia
from napari_iastaple.errors import OptionError
from napari_iastaple.fusion.prepare.registration import find_shift
from napari_iastaple.geometry.masks import as_drawn_cells, interpret_masks
from napari_iastaple.geometry.outlines import pack, paint_outlines
from napari_iastaple.io.annotations.shapes import ellipse
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.project.plan import plan_job

ROW, COLUMN = PLACES = np.indices((160, 160))
SEEDS = np.indices((8, 8)).reshape(2, -1).T * 20 + np.random.default_rng(0).normal(10, 3, (64, 2))
TISSUE = KDTree(SEEDS).query(PLACES.reshape(2, -1).T)[1].reshape(ROW.shape) + 1
MESH = find_boundaries(TISSUE)
TO_CENTRE, RADIUS = np.hypot(ROW % 40 - 20, COLUMN % 40 - 20), np.hypot(ROW - 80, COLUMN - 80)
NUMBER = ROW // 40 * 4 + COLUMN // 40
NUCLEI = (TO_CENTRE < 9) * (NUMBER + 1)
CLASSES = (TO_CENTRE < 9) * (NUMBER % 3 + 1)
LADDER = (np.isin(ROW // 3, (20, 26, 32)) | (COLUMN % 40 // 3 == 6)) & (RADIUS < 78)

SCENES = {
    "tissue": (TISSUE, "cells"),
    "insides": (~MESH, "cells"),
    "mesh": (MESH, "cells"),
    "vessels with loops": (LADDER, "objects"),
    "rings": (abs(TO_CENTRE - 14) < 2, "objects"),
    "a sponge": (TO_CENTRE > 12, "objects"),
    "two parts": ((NUCLEI + 1) // 2, "objects"),
    "two that touch": ((RADIUS < 30) * (1 + (COLUMN > 80)), "objects"),
    "many patches": (CLASSES, "classes"),
    "layers": (np.digitize(-RADIUS, [-60, -45, -25]), "classes"),
}


def planned(masks, **settings):
    masks = [mask.astype(np.uint16) for mask in masks]
    return plan_job(ia.Project(np.zeros(masks[0].shape), masks, **settings).job)


@pytest.mark.parametrize("scene", SCENES)
def test_the_target_whatever_the_border_and_the_magnification(scene):
    mask, target = SCENES[scene]
    for each in (mask, mask.T, np.pad(mask, 30), mask.repeat(3, 0).repeat(3, 1)):
        # A sponge could also be black objects on white, which is asked about.
        stated = {"background": 0} if scene == "a sponge" else {}
        assert planned([each, each], **stated).parameters.target == target


@pytest.mark.parametrize(
    ("masks", "rival"),
    [
        ([MESH & ~((ROW % 20 // 2 == 5) & (abs(COLUMN - 105) < 35))] * 2, "cells"),
        ([CLASSES, (CLASSES % 3 + 1) * (CLASSES > 0)], "classes"),
    ],
    ids=["a torn mesh", "values that differ"],
)
def test_a_question_where_it_cannot_tell(masks, rival):
    with pytest.raises(OptionError) as asked:
        planned(masks)
    assert [each.value for each in asked.value.remedies[:2]] == [rival, "objects"]
    for target in (rival, "objects"):
        assert planned(masks, target=target).parameters.target == target


@pytest.mark.parametrize("target", ["auto", "classes"])
@pytest.mark.parametrize("value", [1, 255])
def test_who_painted_everything_alike_has_no_say_in_classes(target, value):
    plan = planned([CLASSES, CLASSES, (CLASSES > 0) * value], target=target)
    assert (plan.parameters.target, plan.classes.names) == ("classes", ("1", "2", "3"))
    first, _, third = plan.crowds[0].tasks
    assert (len(first.outlines), [each.class_name for each in third.outlines]) == (16, [""] * 16)


def test_only_membranes_become_rooms():
    crowd = planned([TISSUE, MESH], target="cells").crowds[0]
    cells, rooms = as_drawn_cells(crowd, TISSUE.shape).tasks
    assert cells is crowd.tasks[0]
    labels = paint_outlines(rooms.outlines, TISSUE.shape)
    commonest = np.array([0, *(np.bincount(TISSUE[labels == n]).argmax() for n in range(1, 65))])
    assert (len(rooms.outlines), rooms.is_complete) == (64, True)
    assert np.mean(commonest[labels] == TISSUE) > 0.98
    assert all(task.is_complete for task in interpret_masks(crowd, TISSUE.shape, "cells").tasks)


def test_the_rooms_of_a_volume_are_whole_cells():
    mesh = np.array([MESH] * 5)
    (task,) = as_drawn_cells(planned([mesh], axes="ZYX").crowds[0], mesh.shape).tasks
    assert [len(set(each.runs[:, 0])) for each in task.outlines] == [5] * 64


def test_a_crowd_that_holds_a_mask_is_not_shifted():
    image = ndimage.gaussian_filter(np.roll(NUCLEI > 0, 5, axis=1) * 1.0, 1)
    rings = (ellipse((x + 20.5, y + 20.5), (9, 9)) for x, y in 40 * np.argwhere(np.ones((4, 4))))
    drawn = (Task("ann", "1", tuple(map(Outline, rings))),)
    assert find_shift(image, pack(Crowd(drawn), image.shape), Parameters()).tolist() == [5, 0]
    mixed = Crowd(drawn + planned([NUCLEI]).crowds[0].tasks)
    assert find_shift(image, pack(mixed, image.shape), Parameters()) is None


@pytest.mark.parametrize("people", [1, 3])
def test_a_tumour_and_its_foci_are_two_levels(people):
    foci = [Outline(ellipse((x, 80), (3, 3)), class_name="focus") for x in (50, 70, 90, 110)]
    outlines = Outline(ellipse((80, 80), (70, 70)), class_name="tumour"), *foci
    crowd = Crowd(tuple(Task(f"{each}", "1", outlines) for each in range(people)))
    plan = plan_job(ia.Project(RADIUS < 70, crowd).job)
    assert (plan.classes.names, plan.classes.inner) == (("tumour",), (("focus",),))
    assert plan.crowds[0].polygon_count == 5 * people


def test_kidneys_have_classes_and_vessels_are_objects(data):
    for folder, target in (("kidney", "classes"), ("vessels", "objects")):
        for case in (data / "people" / folder).iterdir():
            plan = plan_job(ia.Project(case / "image.tif", case / "masks").job)
            assert (plan.parameters.target, len(plan.classes.names)) == (
                target,
                4 * (folder == "kidney"),
            )
