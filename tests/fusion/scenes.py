"""A grid of square cells that can be checked by eye, and workers who draw it as told."""

import numpy as np
from scipy import ndimage

from napari_iastaple.fusion.engine import Fusion
from napari_iastaple.geometry.runs import label_outlines
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.runtime.progress import finish

SIDE, ROWS, COLUMNS = 20, 6, 7
SHAPE = ROWS * SIDE + 1, COLUMNS * SIDE + 1
ALL = [(row, column) for row in range(ROWS) for column in range(COLUMNS)]


def walls():
    rows, columns = np.indices(SHAPE)
    return (rows % SIDE == 0) | (columns % SIDE == 0)


def photograph(lines=None, noise=0.05):
    image = ndimage.gaussian_filter((walls() if lines is None else lines).astype(float), 1.0)
    return image / image.max() + np.random.default_rng(0).normal(0, noise, image.shape)


def box(row, column, height=1, width=1):
    """The corners of some cells, on the middle of their walls."""
    unit = np.array([[0, 0], [width, 0], [width, height], [0, height]])
    return (unit + np.array([column, row])) * SIDE + 0.5


def task(worker, boxes=ALL, name="1", wobble=0.5):
    random = np.random.default_rng(list(f"{worker}/{name}".encode()))
    rings = (box(*each) + random.normal(0, wobble, (4, 2)) for each in boxes)
    return Task(worker, name, tuple(map(Outline, rings)))


def scribbler(worker):
    random = np.random.default_rng(list(worker.encode()))
    rings = (random.uniform(15, 105, 2) + random.uniform(-15, 15, (3, 2)) for _ in range(30))
    return Task(worker, "1", tuple(map(Outline, rings)))


def careful(count=3, boxes=ALL):
    return [task(f"careful {index}", boxes) for index in range(count)]


def middle(row, column):
    return int((row + 0.5) * SIDE), int((column + 0.5) * SIDE)


def ids_at_middles(cells):
    return np.array([cells[middle(*each)] for each in ALL]).reshape(ROWS, COLUMNS)


def is_the_grid(cells):
    """Every square is a cell of its own, and fills most of its place."""
    ids = ids_at_middles(cells).ravel()
    areas = np.bincount(cells.ravel())[ids] / (SIDE - 1) ** 2
    return len(set(ids) - {0}) == len(ALL) and bool((abs(areas - 1) < 0.25).all())


def fused(image, tasks, **settings):
    settings.setdefault("target", "cells")
    names = {"previous", "corrections", "tissue", "pooled"} & settings.keys()
    extras = {name: settings.pop(name) for name in names}
    cache = settings.pop("cache", None)
    fusion = Fusion(image, Crowd(tuple(tasks)), Parameters(**settings), **extras)
    return finish(fusion.steps(cache=cache))


def painted(worker, mask):
    outlines = label_outlines(np.asarray(mask, np.int32))
    return Task(worker, "1", outlines, painted=True, canvas=np.shape(mask))
