"""The image models invent nothing on background, and leave no visible cell out."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from skimage import measure, segmentation

import napari_iastaple as ia
from napari_iastaple.model.crowd import Crowd, Outline, Task
from tests.fusion.scenes import fused

SHAPE = 240, 240
ROWS, COLUMNS = np.indices(SHAPE)
RADIUS = np.hypot(ROWS - 120, COLUMNS - 120)


def noise(grain=0.0, seed=0):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), grain)
    return field / field.std()


BLANKS = {
    "the same noise": 30 + 8 * noise(seed=1),
    "strong noise": 5000 + 900 * noise(seed=2),
    "fine grain": 30 + 8 * noise(1, 3),
    "coarse grain": 30 + 8 * noise(3, 4),
    "few photons": np.random.default_rng(5).poisson(0.5, SHAPE).astype(float),
    "flat": np.full(SHAPE, 30.0),
    "a ramp": 30 + COLUMNS / 3,
    "a ramp in steps": np.rint(30 + COLUMNS / 20 + ROWS / 50),
    "a vignette": 30 + 100 * np.exp(-((RADIUS / 100) ** 2)),
    "a noisy vignette": 30 + 100 * np.exp(-((RADIUS / 100) ** 2)) + 3 * noise(seed=6),
    "a spot of light": 30 + 100 * np.exp(-((RADIUS / 50) ** 2)) + 3 * noise(seed=7),
}


def nearest(seeds):
    distance, index = KDTree(seeds).query(np.c_[ROWS.ravel(), COLUMNS.ravel()])
    return distance.reshape(SHAPE), index.reshape(SHAPE) + 1


def lattice(step, seed=0):
    points = np.mgrid[step // 2 : 240 : step, step // 2 : 240 : step].reshape(2, -1).T
    return points + np.random.default_rng(seed).uniform(-step / 5, step / 5, points.shape)


def discs(count, seed=0):
    distance, index = nearest(np.random.default_rng(seed).permutation(lattice(34, seed))[:count])
    return index * (distance < 9)


def photograph(signal, seed=0, grain=0.0):
    return 30 + 150 * ndimage.gaussian_filter(signal * 1.0, 1) + 8 * noise(grain, seed)


def membranes(cells):
    return segmentation.find_boundaries(cells)


def taught(image, truth, chosen, target):
    """A project in which two people drew polygons round some of the cells."""
    rings = [max(measure.find_contours(np.pad(truth == each, 1)), key=len) for each in chosen]
    outlines = tuple(Outline(ring[::3, ::-1] - 0.5) for ring in rings)
    crowd = Crowd(tuple(Task(name, "1", outlines) for name in "ab"))
    project = ia.Project(image, crowd, target=target)
    project.fuse(progress=False)
    return project


def only(project):
    (result,) = project.results.values()
    return result.cells


def applied(project, image):
    return only(project.apply({"new": image}, progress=False))


def errors(cells, truth):
    """How many true cells are missing, and how many cells lie mostly on background."""
    table = np.zeros((truth.max() + 1, cells.max() + 1))
    np.add.at(table, (truth, cells), 1)
    missing = table[1:, 0] > table[1:].sum(axis=1) / 2
    invented = table[0, 1:] > table[:, 1:].sum(axis=0) / 2
    return int(missing.sum()), int(invented.sum())


@cache
def nuclei_model(count, sign):
    truth = discs(count)
    return taught(sign * photograph(truth > 0), truth, range(1, count + 1), "objects")


def within(cells, area):
    """The cells that lie wholly in an area."""
    return cells * ~np.isin(cells, cells[~area])


def central(cells, radius=55):
    return np.unique(within(cells, radius > RADIUS))[1:]


TISSUE = nearest(lattice(18))[1]


@cache
def tissue_model():
    return taught(photograph(membranes(TISSUE)), TISSUE, central(TISSUE), "cells")


@pytest.mark.parametrize("kind", ["bright objects", "dark objects", "packed cells"])
def test_nothing_is_found_in_an_empty_image(kind):
    model = tissue_model() if "cells" in kind else nuclei_model(40, -1 if "dark" in kind else 1)
    results = model.apply(BLANKS, progress=False).results
    found = {name: result.cells.max() for name, result in results.items()}
    assert found == dict.fromkeys(BLANKS, 0)


@pytest.mark.parametrize(("learned", "new", "sign"), [(40, 2, 1), (2, 40, 1), (40, 2, -1)])
def test_objects_are_found_however_many_there_are(learned, new, sign):
    truth = discs(new, seed=1)
    image = sign * photograph(truth > 0, seed=1)
    images = {"dim": 0.25 * image, "bright": 256 * image}
    results = nuclei_model(learned, sign).apply(images, progress=False).results
    for name in images:
        cells = results[name].cells
        assert (cells.max(), errors(cells, truth)) == (new, (0, 0)), name


@pytest.mark.parametrize("target", ["objects", "cells"])
def test_a_model_that_was_never_shown_background_still_finds_cells(target):
    if target == "objects":
        project, truth = nuclei_model(40, 1), discs(40, seed=1)
        image, lacking = photograph(truth > 0), {"clarity": None}
    else:
        project, truth = tissue_model(), nearest(lattice(18, seed=1))[1]
        image, lacking = photograph(membranes(truth)), {"noise_network": None}
    (result,) = project.results.values()
    model = replace(result.model, **lacking)
    assert errors(fused(image, [], target=target, pooled=model).cells, truth) == (0, 0)


SQUARE = np.maximum(abs(ROWS - 120), abs(COLUMNS - 120))
OFF_CENTRE = np.hypot(ROWS - 120, COLUMNS - 185)


def with_large_cells():
    small, large = lattice(18), lattice(48)
    return nearest(np.r_[small[small[:, 1] < 150], large[large[:, 1] > 165]])[1]


TISSUES = {
    "a colony": within(TISSUE, RADIUS < 90),
    "a narrow margin": within(TISSUE, SQUARE < 118),
    "empty corners": within(TISSUE, RADIUS < 140),
    "a wound": within(TISSUE, OFF_CENTRE > 22),
    "a region of large cells": with_large_cells(),
    "one large cell": np.where(OFF_CENTRE < 26, TISSUE.max() + 1, TISSUE),
}


@pytest.mark.parametrize("name", TISSUES)
def test_packed_cells_fill_the_tissue_and_no_more(name):
    truth = TISSUES[name]
    image = photograph(membranes(truth))
    # Slivers that a wall hides cannot be found.
    visible = truth * (np.bincount(truth.ravel())[truth] > 40)
    for cells in (
        only(taught(image, truth, central(truth), "cells")),
        applied(tissue_model(), image),
    ):
        assert errors(cells, visible)[0] == errors(cells, truth)[1] == 0


def test_small_pockets_that_are_darker_than_cells_stay_empty():
    truth = TISSUE * ~np.isin(TISSUE, np.r_[TISSUE[30:50, 30:50], TISSUE[190:210, 60:80]])
    image = photograph(membranes(truth) + 0.2 * (truth > 0))
    assert errors(only(taught(image, truth, central(truth), "cells")), truth) == (0, 0)


def test_a_black_border_has_no_cells_and_takes_none_away():
    image = np.pad(photograph(membranes(TISSUE)), 30)
    truth = np.pad(TISSUE, 30)
    for cells in (
        only(taught(image, truth, central(TISSUE), "cells")),
        applied(tissue_model(), image),
    ):
        assert errors(cells, truth) == (0, 0)


def test_a_dim_part_of_the_tissue_keeps_its_cells():
    image = photograph(membranes(TISSUE) * np.interp(COLUMNS, [150, 180], [1, 0.2]))
    assert errors(only(taught(image, TISSUE, central(TISSUE), "cells")), TISSUE) == (0, 0)
