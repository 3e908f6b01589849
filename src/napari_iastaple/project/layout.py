"""Where each part of a job lies in a project file. docs/project-file.md describes the same."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from napari_iastaple.formats.images import UnreadableImage
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd, Exclusions, Note, Outline, Task, Tile
from napari_iastaple.model.errors import InputError
from napari_iastaple.model.image import ArrayImage, ImageSource
from napari_iastaple.model.job import ImageWork, Job
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import LearnedModel, Result
from napari_iastaple.project.values import Get, Put, pack, pack_fields, unpack, unpack_fields


def pack_job(job: Job, put: Put) -> dict[str, Any]:
    return {
        "parameters": asdict(job.parameters),
        "excluded_workers": sorted(job.exclusions.workers),
        "excluded_tasks": sorted(job.exclusions.tasks),
        "current": job.current,
        "crowd": _pack_crowd(job.crowd, put),
        "images": [_pack_work(work, f"images/{at}", put) for at, work in enumerate(job.images)],
    }


def unpack_job(saved: dict[str, Any], get: Get) -> Job:
    """Raises KeyError, TypeError or ValueError if the parts are missing or do not fit together."""
    job = Job(
        images=[_unpack_work(work, get) for work in saved["images"]],
        crowd=_unpack_crowd(saved["crowd"], get),
        exclusions=Exclusions(
            frozenset(saved["excluded_workers"]), frozenset(map(tuple, saved["excluded_tasks"]))
        ),
        parameters=unpack_fields(Parameters, saved["parameters"], get),
        current=saved["current"],
    )
    if job.current not in range(max(len(job.images), 1)):
        raise ValueError("the current image is not among its images")
    return job


def _pack_work(work: ImageWork, place: str, put: Put) -> dict[str, Any]:
    saved = pack_fields(work, place, put, skip=("image", "result", "accepted"))
    saved["image"] = _pack_image(work.image, f"{place}/image", put)
    saved["accepted"] = sorted(map(int, work.accepted))
    saved["result"] = None
    if result := work.result:
        saved["result"] = {
            **pack_fields(result, f"{place}/result", put, skip=("model", "parameters", "reusable")),
            "model": pack_fields(result.model, f"{place}/result/model", put),
            "parameters": asdict(result.parameters),
        }
    return saved


def _pack_image(image: ImageSource, place: str, put: Put) -> dict[str, Any]:
    try:
        pixels = np.asarray(image.load())
    except InputError as error:  # One bad file must not keep the rest of a job from being saved.
        return {"name": image.name, "problem": str(error)}
    return pack_fields(ArrayImage(image.name, pixels, image.pixel_size), place, put)


def _unpack_image(saved: dict[str, Any], get: Get) -> ImageSource:
    if "problem" in saved:
        return UnreadableImage(Path(saved["name"]), saved["problem"])
    return unpack_fields(ArrayImage, saved, get)


def _unpack_work(saved: dict[str, Any], get: Get) -> ImageWork:
    image = _unpack_image(saved["image"], get)
    result = None
    if fusion := saved["result"]:
        model = unpack_fields(LearnedModel, fusion["model"], get)
        parameters = unpack_fields(Parameters, fusion["parameters"], get)
        result = unpack_fields(Result, fusion, get, model=model, parameters=parameters)
    accepted = set(map(int, saved["accepted"]))
    work = unpack_fields(ImageWork, saved, get, image=image, result=result, accepted=accepted)
    maps = [work.cells, work.erased, work.reference, work.region, work.tissue]
    if result:
        maps += [result.probability, result.mask, result.cells, result.coverage]
    shapes = {each.shape for each in maps if each is not None}
    if len(shapes | {image.shape} if isinstance(image, ArrayImage) else shapes) > 1:
        raise ValueError(f"the arrays of {image.name} differ in size")
    if result and any(
        each.dtype != np.int32 for each in (result.cells, work.cells) if each is not None
    ):
        raise ValueError(f"the cells of {image.name} are not labels")
    return work


def _pack_crowd(crowd: Crowd, put: Put) -> dict[str, Any]:
    outlines = [outline for task in crowd.tasks for outline in task.outlines]
    rings = [ring for outline in outlines for ring in (outline.points, *outline.holes)]
    arrays = {
        "points": np.concatenate(rings) if rings else np.empty((0, 2)),
        "ring_sizes": np.array([len(ring) for ring in rings], np.int64),
        "hole_counts": np.array([len(outline.holes) for outline in outlines], np.int64),
    }
    tasks = [
        {
            **pack_fields(task, "crowd", put, skip=("outlines", "tile")),
            "outlines": len(task.outlines),
            "tile": task.tile and pack_fields(task.tile, "crowd", put),
        }
        for task in crowd.tasks
    ]
    return {
        **{name: pack(array, f"crowd/{name}", put) for name, array in arrays.items()},
        "tasks": tasks,
        "notes": [asdict(note) for note in crowd.notes],
    }


def _unpack_crowd(saved: dict[str, Any], get: Get) -> Crowd:
    points, sizes, holes = (
        unpack(saved[name], get) for name in ("points", "ring_sizes", "hole_counts")
    )
    counted = sum(task["outlines"] for task in saved["tasks"]), (holes + 1).sum(), sizes.sum()
    if counted != (len(holes), len(sizes), len(points)):
        raise ValueError("the outlines do not match their vertices")
    ends = np.cumsum(sizes).tolist()
    rings: Iterator[Array] = (
        points[end - size : end] for size, end in zip(sizes.tolist(), ends, strict=True)
    )
    outlines = (Outline(next(rings), tuple(islice(rings, count))) for count in holes.tolist())
    tasks = tuple(
        unpack_fields(
            Task,
            task,
            get,
            outlines=tuple(islice(outlines, task["outlines"])),
            tile=task["tile"] and unpack_fields(Tile, task["tile"], get),
        )
        for task in saved["tasks"]
    )
    return Crowd(tasks, tuple(unpack_fields(Note, note, get) for note in saved["notes"]))
