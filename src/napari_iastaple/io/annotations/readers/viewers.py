"""QuPath's GeoJSON, and napari's CSV of shapes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from napari_iastaple.errors import InputError
from napari_iastaple.io.annotations.credits import author_in
from napari_iastaple.io.annotations.label_names import are_classes
from napari_iastaple.io.annotations.nesting import find_regions, names_region, with_regions_named
from napari_iastaple.io.annotations.planes import PlaneAnswers
from napari_iastaple.io.annotations.reading import Answer, Reading
from napari_iastaple.io.annotations.shapes import ellipse_in_box
from napari_iastaple.io.tables import Sheet, read_numbers, texts
from napari_iastaple.io.text import parse_json
from napari_iastaple.model.crowd import Outline

_AXES = ("axis-0", "axis-1", "axis-2", "axis-3")
_SHAPES_COLUMNS = dict.fromkeys(("index", "shape-type", "vertex-index", *_AXES), ())


def read_geojson(text: str, reading: Reading) -> None:
    data = parse_json(text, reading.source)
    features = data if isinstance(data, list) else data.get("features", [data])
    planes = PlaneAnswers(reading, always_stated=True)
    unwanted: dict[int, tuple[Answer, Answer]] = {}
    said: set[Outline] = set()
    features = list(_with_children(features))
    titled = are_classes(_titles(features))
    for number, feature in enumerate(features, 1):
        with reading.record(place := f"feature {number}"):
            geometry = feature.get("geometry", feature)
            # QuPath leaves out the plane of whatever lies on the first.
            plane = geometry.get("plane") or {}
            answer = planes.on(int(plane.get("t") or 0), int(plane.get("z") or 0))
            properties = feature.get("properties") or {}
            answer = answer.part(author=author_in(properties, data))
            with answer.shape(place):
                given = properties.get("classification")
                name = None if given else properties.get("name")
                if not answer.wants(
                    place, *_classes(given or (name if titled else None)), name=name
                ):
                    aside = Answer(Reading(reading.source), "")
                    aside = unwanted.setdefault(id(answer), (answer, aside))[1]
                    aside.class_name, answer = answer.class_name, aside
                if _is_region(properties) or names_region(answer.class_name):
                    # Each part is a region of its own.
                    answer.object_id = None
                before = len(answer.outlines)
                _read_geometry(geometry, place, answer)
                if _is_region(properties):
                    said.update(answer.outlines[before:])
    # The region that was annotated bounds the task, whatever its class.
    for answer, others in unwanted.values():
        both = with_regions_named([*others.outlines, *answer.outlines], said)
        found = [both[at] for at in sorted(find_regions(both)) if at < len(others.outlines)]
        if find_regions([*found, *answer.outlines]).issuperset(range(len(found))):
            answer.outlines += [
                each
                if names_region(each.class_name)
                else replace(each, class_name=reading.label or "")
                for each in found
            ]
    for answer in planes.answers:
        answer.outlines = with_regions_named(answer.outlines, said)
    planes.finish()


def _titles(features: list[Any]) -> Iterator[tuple[str, str]]:
    """The plane and the name of each object that has no class."""
    for feature in features:
        match feature:
            case {"geometry": dict(geometry), "properties": {"name": str(name), **others}}:
                if not others.get("classification"):
                    yield str(geometry.get("plane")), name


def _is_region(properties: dict[str, Any]) -> bool:
    """Whether it is named as one, or is a parent: one with no class, or one of detections."""
    children = properties.get("childObjects") or []
    kinds = {(child.get("properties") or {}).get("objectType") for child in children}
    parent = not properties.get("classification") or not kinds.isdisjoint(("detection", "cell"))
    return bool(children and parent) or names_region(str(properties.get("name") or ""))


def _with_children(features: list[Any]) -> Iterator[Any]:
    for feature in features:
        match feature:
            case {"properties": {"childObjects": list(children)}}:
                yield feature
                yield from _with_children(children)
            case _:
                yield feature


def _classes(given: Any) -> list[Any]:
    """A derived class, such as "Tumor: Positive", and then the names that it is made of."""
    if isinstance(given, dict):
        given = ": ".join(given.get("names") or ()) or given.get("name")
    return [given, *given.split(": ")] if isinstance(given, str) else [given]


def _read_geometry(geometry: dict[str, Any], place: str, answer: Answer) -> None:
    kind = geometry["type"]
    if kind == "GeometryCollection":
        for part in geometry["geometries"]:
            _read_geometry(part, place, answer)
    elif kind in ("Polygon", "MultiPolygon"):
        parts = [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]
        for outer, *holes in parts:
            answer.add_polygon(place, outer, holes)
    elif kind in ("LineString", "MultiLineString"):
        for line in [geometry["coordinates"]] if kind == "LineString" else geometry["coordinates"]:
            answer.add_path(place, line, closed=False)
    else:
        answer.skip_type(place, kind)


def read_napari_shapes(sheet: Sheet, reading: Reading) -> None:
    table = sheet.read(sheet.find(_SHAPES_COLUMNS), numeric=_AXES)
    if "axis-3" in table and reading.stack != "Z":
        raise InputError(f"{sheet.source} has four or more axes, so it is not clear which is time.")
    positions = read_numbers(sheet, table, [axis for axis in _AXES if axis in table])
    vertices = pd.DataFrame({"shape": texts(table["index"])[0], "vertex": 0})
    if "vertex-index" in table:
        vertices["vertex"] = read_numbers(sheet, table, ["vertex-index"], whole=True)[:, 0]
    shapes = vertices.sort_values("vertex", kind="stable").groupby("shape").groups
    kind_of, kinds = texts(table["shape-type"])
    frames = PlaneAnswers(reading)
    for rows in sorted(map(list, shapes.values()), key=min):
        with reading.record(place := f"row {table.index[min(rows)]}"):
            kind = kinds[kind_of[rows[0]]].casefold()
            leading = positions[rows][:, :-2]
            answer = frames.on(*map(round, leading[0])) if leading.size else frames.on(None)
            if reading.stack == "Z" and np.ptp(leading, axis=0).max(initial=0) > 0.5:
                answer.skip(place, "a shape that crosses the slices is not an outline on one")
                continue
            # napari gives (row, column), with whole numbers on pixel centres.
            points = positions[rows][:, [-1, -2]] + 0.5
            if kind in ("polygon", "rectangle", "ellipse", "path"):
                ring = ellipse_in_box(points) if kind == "ellipse" else points
                answer.add_path(place, ring, closed=kind != "path")
            else:
                answer.skip_type(place, kind or "unknown")
    frames.finish()
