"""Arrays, tables, dataclasses and tasks as JSON: the one encoding behind every file of our own.

Only the place of the arrays differs. A project sets them aside as members of its archive, and a
small file holds them `inline`.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import fields
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Outline, Task, Tile
from napari_iastaple.model.grid import as_grid

if TYPE_CHECKING:
    from pandas import DataFrame

Put = Callable[[str, Array], Any]
"""Stores an array under a name, and returns the JSON that stands for it."""
Get = Callable[[str], Array]
"""Fetches the array for which `{"array": name}` stands."""
T = TypeVar("T")


def inline(name: str, array: Array) -> dict[str, Any]:
    """A `Put` that keeps the array in the JSON."""
    return {"dtype": array.dtype.name, "shape": array.shape, "values": array.ravel().tolist()}


def no_archive(name: str) -> Array:
    """The `Get` of a file that holds all of its arrays inline."""
    raise KeyError(name)


def pack_value(value: Any, place: str, put: Put) -> Any:
    """Make a value fit for JSON. `place` is the path under which its arrays are stored."""
    import pandas as pd

    if isinstance(value, np.ndarray):
        return put(place, value)
    if isinstance(value, pd.DataFrame):
        return {"table": _pack_table(value, place, put)}
    if isinstance(value, dict):
        return {
            "map": {key: pack_value(item, f"{place}/{key}", put) for key, item in value.items()}
        }
    if isinstance(value, tuple | list):
        return [pack_value(item, f"{place}/{index}", put) for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def unpack_value(value: Any, get: Get) -> Any:
    """The value that `pack_value` was given, with tuples for lists."""
    match value:
        case {"array": name}:
            return get(name)
        case {"dtype": dtype, "shape": shape, "values": values}:
            return np.array(values, dtype).reshape(shape)
        case {"table": columns}:
            return _unpack_table(columns, get)
        case {"map": items}:
            return {key: unpack_value(item, get) for key, item in items.items()}
        case list():
            return tuple(unpack_value(item, get) for item in value)
    return value


def pack_fields(record: Any, place: str, put: Put, skip: Collection[str] = ()) -> dict[str, Any]:
    """Each field of a dataclass by name, less those in `skip`."""
    return {
        field.name: pack_value(getattr(record, field.name), f"{place}/{field.name}", put)
        for field in fields(record)
        if field.name not in skip
    }


def unpack_fields(kind: type[T], saved: dict[str, Any], get: Get, **given: Any) -> T:
    """Fields that the file lacks take their defaults, and those that `kind` lacks are ignored."""
    names = {field.name for field in fields(kind)} - given.keys()  # type: ignore[arg-type]
    return kind(**{name: unpack_value(saved[name], get) for name in names & saved.keys()}, **given)


def pack_tasks(tasks: Sequence[Task], place: str = "", put: Put = inline) -> dict[str, Any]:
    """An entry for each task, and the outlines of all of them as `pack_outlines` gives them."""
    entries = [
        {
            **pack_fields(task, f"{place}/{index}", put, skip=("outlines", "tile")),
            "outlines": len(task.outlines),
            "tile": task.tile and pack_fields(task.tile, place, put),
        }
        for index, task in enumerate(tasks)
    ]
    outlines = [outline for task in tasks for outline in task.outlines]
    return {"tasks": entries, **pack_outlines(outlines, place, put)}


def unpack_tasks(saved: dict[str, Any], get: Get = no_archive) -> tuple[Task, ...]:
    """The tasks that `pack_tasks` was given. Raises ValueError if the parts do not fit."""
    outlines = unpack_outlines(saved, get)
    if sum(task["outlines"] for task in saved["tasks"]) != len(outlines):
        raise ValueError("the tasks do not match their outlines")
    remaining = iter(outlines)
    return tuple(
        unpack_fields(
            Task,
            task,
            get,
            outlines=tuple(islice(remaining, task["outlines"])),
            tile=task["tile"] and unpack_fields(Tile, task["tile"], get),
            grid=as_grid(task.get("grid")),
        )
        for task in saved["tasks"]
    )


def pack_outlines(
    outlines: Sequence[Outline], place: str = "", put: Put = inline
) -> dict[str, Any]:
    """Any number of outlines as a few long arrays, which are far quicker than many short ones."""
    rings = [ring for outline in outlines for ring in (outline.points, *outline.holes)]
    saved: dict[str, Any] = {
        "points": np.concatenate([np.empty((0, 2)), *rings]),
        "ring_sizes": np.array([len(ring) for ring in rings], np.int64),
        "hole_counts": np.array([len(outline.holes) for outline in outlines], np.int64),
    }
    if painted := [outline.runs.ravel() for outline in outlines if outline.runs is not None]:
        shapes = [(0, 0) if outline.runs is None else outline.runs.shape for outline in outlines]
        saved |= {"runs": np.concatenate(painted), "run_shapes": np.array(shapes, np.int64)}
    if any(outline.class_name for outline in outlines):
        saved["class_names"] = [outline.class_name for outline in outlines]
    if any(outline.paint for outline in outlines):
        saved["paints"] = [outline.paint for outline in outlines]
    if any(outline.label for outline in outlines):
        saved["labels"] = [outline.label for outline in outlines]
    if any(outline.z is not None for outline in outlines):
        saved["slices"] = [outline.z for outline in outlines]
    return {name: pack_value(value, f"{place}/{name}", put) for name, value in saved.items()}


def unpack_outlines(saved: dict[str, Any], get: Get = no_archive) -> tuple[Outline, ...]:
    """The outlines that `pack_outlines` was given. Raises ValueError if the parts do not fit."""
    points, sizes, holes = (
        unpack_value(saved[name], get) for name in ("points", "ring_sizes", "hole_counts")
    )
    if (holes + 1).sum() != len(sizes) or points.shape[1:] != (2,):
        raise ValueError("the outlines do not match their vertices")
    rings = iter(_split(points, sizes))
    runs: list[Array | None] = [None] * len(holes)
    if "runs" in saved:
        shapes = unpack_value(saved["run_shapes"], get)
        parts = _split(unpack_value(saved["runs"], get), shapes.prod(axis=1))
        runs = [
            part.reshape(shape) if shape[1] else None
            for part, shape in zip(parts, shapes.tolist(), strict=True)
        ]
    names = saved.get("class_names", [""] * len(holes))
    slices = saved.get("slices", [None] * len(holes))
    paints = saved.get("paints", [""] * len(holes))
    labels = map(int, saved.get("labels", [0] * len(holes)))
    return tuple(
        Outline(next(rings), tuple(islice(rings, count)), *rest)
        for count, *rest in zip(holes, runs, names, slices, paints, labels, strict=True)
    )


def _split(values: Array, sizes: Array) -> list[Array]:
    if sizes.sum() != len(values):
        raise ValueError("the outlines do not match their vertices or runs")
    ends = np.cumsum(sizes).tolist()
    return [values[end - size : end] for size, end in zip(sizes.tolist(), ends, strict=True)]


def _pack_table(table: "DataFrame", place: str, put: Put) -> list[dict[str, Any]]:
    columns = []
    for index, (name, column) in enumerate(table.items()):
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            values = pack_value(column.to_numpy(), f"{place}/{index}", put)
        else:
            values = column.astype(object).where(column.notna(), None).tolist()
        columns.append({"name": name, "dtype": str(column.dtype), "values": values})
    return columns


def _unpack_table(columns: list[dict[str, Any]], get: Get) -> "DataFrame":
    import pandas as pd

    series = {}
    for column in columns:
        values = column["values"]
        values = values if isinstance(values, list) else unpack_value(values, get)
        series[column["name"]] = pd.Series(values, dtype=column["dtype"])
    return pd.DataFrame(series)
