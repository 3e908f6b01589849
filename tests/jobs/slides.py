"""A small slide, for a lowered limit, with two simulated samples on it."""

from dataclasses import replace

import numpy as np
import tifffile
import zarr

from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.io.annotations.tiles import moved_task
from napari_iastaple.model.crowd import Crowd
from tests.jobs.scenes import PIXEL_SIZE, sample

LIMIT = 300_000
SHAPE = 900, 1100
CORNERS = (100, 80), (830, 640)
"""The (x, y) of each sample."""


def pixels():
    slide = np.full(SHAPE, np.median(sample().image), sample().image.dtype)
    for seed, (x, y) in enumerate(CORNERS):
        slide[y : y + 128, x : x + 160] = sample(seed).image
    return slide


def save_tiff(path, image):
    options = {"tile": (64, 64), "compression": "zlib"}
    sizes = {"PhysicalSizeX": PIXEL_SIZE, "PhysicalSizeY": PIXEL_SIZE}
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(image, subifds=1, metadata=sizes, **options)
        file.write(image[::4, ::4], subfiletype=1, **options)
    return path


def save_zarr(path, image):
    group, image = zarr.create_group(path), np.moveaxis(np.atleast_3d(image), -1, 0)
    for name, level in enumerate([image, image[:, ::4, ::4]]):
        group.create_array(str(name), shape=level.shape, dtype=level.dtype, chunks=(1, 64, 64))[
            :
        ] = level
    datasets = [{"path": "0"}, {"path": "1"}]
    group.attrs["ome"] = {"multiscales": [{"axes": list("cyx"), "datasets": datasets}]}
    return path


def crowd(seeds=(0, 1)):
    """Each worker has one task, as in a file from QuPath."""
    drawn = {}
    for seed in seeds:
        for task in sample(seed).crowd.tasks:
            drawn.setdefault(task.worker, []).extend(
                moved_task(task, (1, 1), CORNERS[seed]).outlines
            )
    first = replace(sample().crowd.tasks[0], name="1", tile=None, canvas=None, image=None)
    return Crowd(tuple(replace(first, worker=w, outlines=tuple(o)) for w, o in drawn.items()))


def save(folder):
    write_crowd(crowd(), folder / "crowd.csv")
    return save_tiff(folder / "slide.ome.tif", pixels()), folder / "crowd.csv"
