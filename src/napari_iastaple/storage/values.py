"""Arrays, tables and dataclasses as JSON, with the arrays set aside as members of the archive."""

from collections.abc import Callable, Collection
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from napari_iastaple.arrays import Array

if TYPE_CHECKING:
    from pandas import DataFrame

Put = Callable[[str, Array], None]
"""Stores an array under a member's name."""
Get = Callable[[str], Array]
Record = TypeVar("Record")


def pack(value: Any, place: str, put: Put) -> Any:
    """Make a value fit for JSON. `place` is the path under which its arrays are stored."""
    import pandas as pd

    if isinstance(value, np.ndarray):
        put(f"{place}.npy", value)
        return {"array": f"{place}.npy"}
    if isinstance(value, pd.DataFrame):
        return {"table": _pack_table(value, place, put)}
    if isinstance(value, dict):
        return {"map": {key: pack(item, f"{place}/{key}", put) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [pack(item, f"{place}/{index}", put) for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def unpack(value: Any, get: Get) -> Any:
    match value:
        case {"array": name}:
            return get(name)
        case {"table": columns}:
            return _unpack_table(columns, get)
        case {"map": items}:
            return {key: unpack(item, get) for key, item in items.items()}
        case list():
            return tuple(unpack(item, get) for item in value)
    return value


def pack_fields(record: Any, place: str, put: Put, skip: Collection[str] = ()) -> dict[str, Any]:
    return {
        field.name: pack(getattr(record, field.name), f"{place}/{field.name}", put)
        for field in fields(record)
        if field.name not in skip
    }


def unpack_fields(kind: type[Record], saved: dict[str, Any], get: Get, **given: Any) -> Record:
    """Fields that the file lacks take their defaults, and those that `kind` lacks are ignored."""
    names = {field.name for field in fields(kind)} - given.keys()  # type: ignore[arg-type]
    return kind(**{name: unpack(saved[name], get) for name in names & saved.keys()}, **given)


def _pack_table(table: "DataFrame", place: str, put: Put) -> list[dict[str, Any]]:
    columns = []
    for index, (name, column) in enumerate(table.items()):
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            values = pack(column.to_numpy(), f"{place}/{index}", put)
        else:
            values = column.astype(object).where(column.notna(), None).tolist()
        columns.append({"name": name, "dtype": str(column.dtype), "values": values})
    return columns


def _unpack_table(columns: list[dict[str, Any]], get: Get) -> "DataFrame":
    import pandas as pd

    series = {}
    for column in columns:
        values = column["values"]
        values = values if isinstance(values, list) else unpack(values, get)
        series[column["name"]] = pd.Series(values, dtype=column["dtype"])
    return pd.DataFrame(series)
