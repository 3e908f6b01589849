"""`run.json`: what went into a fusion, and what it learned."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_iastaple.fusion.models import restore_model
from napari_iastaple.io.values import (
    Get,
    Put,
    inline,
    no_archive,
    pack_fields,
    pack_tasks,
    pack_value,
    unpack_value,
)
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.grid import grid_of
from napari_iastaple.model.job import ImageSource, as_pixel_size
from napari_iastaple.model.result import LearnedModel, Result
from napari_iastaple.model.slide import on_slide_of

RECORD = "run.json"
PROGRAM = "napari-iastaple"
Record = dict[str, Any]
_SIZE = "bytes:"


def file_hash(path: Path) -> str:
    """The SHA-256 of a file, or of the names and contents in a folder such as an OME-Zarr."""
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return fingerprint([(file.relative_to(path).as_posix(), file_hash(file)) for file in files])
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def size_stamp(path: Path) -> str:
    """What stands for the hash of a slide, whose regions each have their `region_hash`."""
    files = filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]
    return f"{_SIZE}{sum(file.stat().st_size for file in files)}"


def is_unchanged(path: Path, recorded: str) -> bool:
    """Whether a file still has the `file_hash` or the `size_stamp` that was recorded."""
    try:
        return recorded == (size_stamp if recorded.startswith(_SIZE) else file_hash)(path)
    except OSError:
        # None is recorded for a file that could not be read.
        return not recorded


def region_hash(region: ImageSource) -> str:
    """Of all that a fusion reads from a slide for this region."""
    pixels = np.ascontiguousarray(region.load())
    digest = hashlib.sha256(pixels.data).hexdigest()
    return fingerprint(pixels.shape, pixels.dtype.str, region.spacing, digest)


def crowd_hash(crowd: Crowd) -> str:
    """The SHA-256 of the tasks and drafts, whatever files they were read from."""

    def put(name: str, array: Array) -> object:
        return array.shape, hashlib.sha256(array.tobytes()).hexdigest()

    tasks = pack_tasks([replace(task, source="") for task in crowd.tasks], put=put)
    # The hashes that users have stored cover no ids.
    tasks.pop("labels", None)
    return fingerprint(tasks, crowd_hash(crowd.draft)) if crowd.drafts else fingerprint(tasks)


def fingerprint(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def describe_result(image: ImageSource, result: Result) -> Record:
    return {
        "image": {
            "name": image.name,
            "shape": image.shape,
            "pixel_size": as_pixel_size(image.spacing),
            "grid": grid_of(image),
            "on_slide": on_slide_of(image),
            "annotated": not result.tasks.empty,
            "tasks": len(result.tasks),
            "cells": len(result.cell_table),
            "count_interval": result.count_interval,
            "missed": result.missed,
            "unlike": result.unlike,
            "classes": result.class_values,
        },
        "likely_missed": pack_value(result.likely_missed, "", inline),
        "messages": result.messages,
        "timings": {phase: round(seconds, 3) for phase, seconds in result.timings.items()},
        "model": pack_model(result.model),
    }


def pack_model(
    model: LearnedModel, place: str = "", put: Put = lambda _, array: array.tolist()
) -> Record:
    """The model's fields by name. Unless `put` sets them aside, arrays become nested lists."""
    arrays = {name: each for name, each in vars(model).items() if isinstance(each, np.ndarray)}
    types = {name: array.dtype.name for name, array in arrays.items()}
    return pack_fields(model, place, put) | {"array_types": types}


def unpack_model(saved: Record, get: Get = no_archive) -> LearnedModel:
    """The model that `pack_model` was given."""
    values = {name: unpack_value(value, get) for name, value in saved.items()}
    for name, kind in values.pop("array_types", {}).items():
        values[name] = np.asarray(values[name], kind)
    return restore_model(values)


def write_record(folder: Path, record: Record) -> None:
    def as_json(name: str) -> str:
        # A model's thousands of numbers take one line, which is also much quicker to write.
        indent = None if name == "model" else 2
        text = json.dumps(record[name], indent=indent, default=lambda array: array.tolist())
        return f"  {json.dumps(name)}: " + text.replace("\n", "\n  ")

    entries = ",\n".join(map(as_json, record))
    (folder / RECORD).write_text(f"{{\n{entries}\n}}\n", encoding="utf-8")


def read_record(folder: Path) -> Record | None:
    """None if the folder has no `run.json` of ours."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) and record.get("program") == PROGRAM else None
