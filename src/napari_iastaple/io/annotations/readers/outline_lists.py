"""Cellpose's outlines as text, and the files of the VGG Image Annotator (VIA) 1 and 2."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from napari_iastaple.errors import InputError
from napari_iastaple.io.annotations import shapes
from napari_iastaple.io.annotations.credits import author_in, names_author
from napari_iastaple.io.annotations.reading import UNTOUCHED, Answer, Reading
from napari_iastaple.io.names import file_name
from napari_iastaple.io.tables import Sheet
from napari_iastaple.io.text import parse_json

_VIA_ID = re.compile(r"(object|instance|group)[ _-]?id", re.IGNORECASE)
_VIA_CLASS = re.compile(r"class|label|type|categor|name", re.IGNORECASE)


def read_cellpose_outlines(text: str, reading: Reading) -> None:
    """A line for each object, with x,y,x,y,... of the pixels along its inner edge."""
    stem = re.sub(r"(_cp)?_outlines$", "", Path(reading.source).stem)
    answer = Answer(reading, "", image=reading.pictures.find(stem))
    for number, line in enumerate(text.splitlines(), 1):
        # Cellpose leaves the line of a speck blank.
        if line.strip():
            with answer.shape(place := f"line {number}"):
                answer.add_pixel_ring(place, np.array(line.split(","), float).reshape(-1, 2))
    answer.finish()


def read_via(content: str | Sheet, reading: Reading) -> None:
    """A saved project, or its annotations as JSON or CSV."""
    if isinstance(content, Sheet):
        data = _via_table(content)
    elif content.lstrip().startswith("#") or "project" in (
        data := parse_json(content, reading.source)
    ):
        raise InputError(
            f"{reading.source} is from VIA 3, whose files are not read. Those of VIA 1 and 2 are."
        )
    entries = _values(data.get("_via_img_metadata", data) if isinstance(data, dict) else data)
    for number, entry in enumerate(entries, 1):
        with reading.record(f"image {number}"):
            name = file_name(entry["filename"])
            answer = Answer(reading, f"image {name}", image=name)
            for index, region in enumerate(_values(entry["regions"]), 1):
                with reading.record(place := f"{answer.place}, region {index}", answer.skip):
                    stated = region.get("region_attributes") or {}
                    part = answer.part(author=author_in(stated, entry.get("file_attributes")))
                    ids = (v for k, v in stated.items() if _VIA_ID.fullmatch(k) and v != "")
                    with part.shape(place, next(ids, None)):
                        if part.wants(place, *_via_classes(stated)):
                            _read_via_shape(region["shape_attributes"], place, part)
            answer.finish(UNTOUCHED)


def _via_table(sheet: Sheet) -> Any:
    """The CSV has a row for each region, with JSON in its cells."""
    entries: dict[str, Any] = {}
    names = ("file_attributes", "region_shape_attributes", "region_attributes")
    for _, row in sheet.records(
        sheet.find({"filename": ("#filename",)} | dict.fromkeys(names, ()))
    ):
        about, shape, stated = (parse_json(row.get(name) or "{}", sheet.source) for name in names)
        new = {"filename": row["filename"], "file_attributes": about, "regions": []}
        regions = entries.setdefault(row["filename"], new)["regions"]
        regions += [{"shape_attributes": shape, "region_attributes": stated}] if shape else []
    return list(entries.values())


def _values(items: Any) -> list[Any]:
    return list(items.values() if isinstance(items, dict) else items)


def _via_classes(attributes: dict[str, Any]) -> list[str]:
    """The texts, the choices and the ticked boxes of a region, with its class first."""
    names = []
    fields = (key for key in attributes if not (names_author(key) or _VIA_ID.fullmatch(key)))
    for value in map(attributes.get, sorted(fields, key=lambda key: not _VIA_CLASS.search(key))):
        names += [key for key in value if value[key]] if isinstance(value, dict) else [value]
    return [name for name in names if isinstance(name, str) and name.strip()]


def _read_via_shape(shape: dict[str, Any], place: str, answer: Answer) -> None:
    def numbers(*keys: str) -> Any:
        return np.array([shape[key] for key in keys], float)

    kind = shape["name"]
    if kind in ("polygon", "polyline"):
        points = list(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
        answer.add_path(place, points, closed=kind == "polygon")
    elif kind == "rect":
        answer.add_polygon(place, shapes.rectangle(numbers("x", "y"), numbers("width", "height")))
    elif kind in ("circle", "ellipse"):
        radii = numbers("r", "r") if kind == "circle" else numbers("rx", "ry")
        angle = np.degrees(float(shape.get("theta", 0)))
        answer.add_polygon(place, shapes.ellipse(numbers("cx", "cy"), radii, angle))
    else:
        answer.skip_type(place, kind)
