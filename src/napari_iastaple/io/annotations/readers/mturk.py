"""The batch results of Mechanical Turk's `crowd-polygon` and `crowd-bounding-box` elements."""

import html
from collections.abc import Iterator
from contextlib import suppress
from json import JSONDecodeError
from typing import Any

import numpy as np

from napari_iastaple.io.annotations import shapes
from napari_iastaple.io.annotations.reading import (
    CUT_SHORT,
    PRELOADED,
    Answer,
    Reading,
    as_points,
    canvas_of,
    platform_ids,
)
from napari_iastaple.io.tables import Sheet, read_numbers
from napari_iastaple.io.text import parse_json
from napari_iastaple.model.arrays import Array, Shape

_BOX = ("left", "top", "width", "height")
_MTURK_COLUMNS = dict.fromkeys(
    ("WorkerId", "HITId", "AssignmentId", "AssignmentStatus", "Reject"), ()
)


def read_mturk(sheet: Sheet, reading: Reading) -> None:
    own = {h: i for i, h in enumerate(sheet.headings) if h.startswith(("input.", "answer."))}
    sizes = _sizes(sheet, own)
    for number, row in sheet.records(sheet.find(_MTURK_COLUMNS) | own):
        place = f"row {number}"
        if not row["WorkerId"]:
            reading.drop(place, "the row names no worker")
        elif row.get("AssignmentStatus", "").casefold() == "rejected" or _to_be_rejected(row):
            reading.drop(place, "the answer was rejected")
        else:
            with reading.record(place):
                _read_assignment(row, sizes.get(number), place, reading)


def _sizes(sheet: Sheet, columns: dict[str, int]) -> dict[int, Shape | None]:
    """By row, the size of the picture, if the batch has columns for it."""
    sides = {
        side: position
        for side in ("width", "height")
        for heading, position in columns.items()
        if heading.endswith(f"inputimageproperties.{side}")
    }
    if len(sides) < 2:
        return {}
    frame = sheet.read(sides)
    sizes = read_numbers(sheet, frame, list(sides), whole=True)
    return {row: canvas_of(*size) for row, size in zip(frame.index, sizes, strict=True)}


def _to_be_rejected(row: dict[str, str]) -> bool:
    """Requesters fill in the Reject column before they upload their verdicts."""
    return bool(row.get("Reject")) and row.get("AssignmentStatus", "").casefold() != "approved"


def _read_assignment(
    row: dict[str, str], canvas: Shape | None, place: str, reading: Reading
) -> None:
    inputs = [text for name, text in row.items() if name.startswith("input.")]
    name = row.get("HITId") or row.get("AssignmentId") or place
    image = reading.picture(inputs) or next((t for t in inputs if 0 < len(t) < 200), name)
    answer = Answer(reading, place, row["WorkerId"], name, image, canvas)
    answer.ids = platform_ids(
        platform="Mechanical Turk",
        user_id=row["WorkerId"],
        assignment_id=row.get("AssignmentId"),
        hit_id=row.get("HITId"),
    )
    fields = {name: text for name, text in row.items() if name.startswith("answer.")}
    preloaded = _preloaded(inputs, reading.source)
    nodes: list[dict[str, Any]] = []
    for heading, text in fields.items():
        try:
            nodes += _objects(parse_json(text or "[]", reading.source), heading)
        except JSONDecodeError:
            if heading.endswith(("polygons", "boxes", "taskanswers")) or "vertices" in text:
                answer.skip(place, CUT_SHORT)
        if heading.endswith("pngimagedata") and text:
            nodes.append({"pngImageData": text})
    drawn = [node for node in nodes if node.keys() & {"vertices", "left", "pngImageData"}]
    for node in nodes:
        if isinstance(size := node.get("inputImageProperties"), dict):
            answer.canvas = canvas_of(size.get("width"), size.get("height"))
    for number, shape in enumerate(drawn, 1):
        with answer.shape(here := f"{place}, shape {number}"):
            if "pngImageData" in shape:
                answer.skip(here, "paintings are not read from MTurk, only polygons and boxes")
            elif _ring(shape).round(2).tobytes() in preloaded:
                answer.skip(here, PRELOADED, lost=False)
            elif answer.wants(here, shape.get("label")):
                # The element for polylines gives vertices too.
                answer.add_path(here, _ring(shape), closed=not shape.get("is_line"))
    if answer.outlines and not answer.canvas and any("imageproperties" in name for name in fields):
        reading.repair(place, "the picture's size is unreadable, so the outlines are not scaled")
    answer.finish()


def _ring(shape: dict[str, Any]) -> Array:
    if "vertices" in shape:
        return as_points(shape["vertices"])
    return shapes.rectangle(*np.array([shape[key] for key in _BOX], float).reshape(2, 2))


def _preloaded(inputs: list[str], source: str) -> set[bytes]:
    """The polygons that the requester passed in as the element's initial value."""
    found = set()
    for text in inputs:
        if "vertices" in text or "left" in text:
            with suppress(ValueError, TypeError, KeyError):
                nodes = _objects(parse_json(html.unescape(text), source))
                rings = (_ring(node) for node in nodes if node.keys() & {"vertices", "left"})
                found |= {ring.round(2).tobytes() for ring in rings}
    return found


def _objects(node: Any, name: str = "") -> Iterator[dict[str, Any]]:
    """Every JSON object above the vertices, since the requester chooses the names around them."""
    if isinstance(node, dict):
        yield node | {"is_line": name.endswith("polylines")}
        if "vertices" not in node:
            for key, child in node.items():
                yield from _objects(child, key)
    elif isinstance(node, list):
        for child in node:
            yield from _objects(child, name)
