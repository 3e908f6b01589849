"""Amazon Mechanical Turk batch results, from the `crowd-polygon` element."""

import html
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from napari_iastaple.errors import InputError
from napari_iastaple.io.documents import CUT_SHORT, parse_json
from napari_iastaple.io.reading import PRELOADED, Answer, Reading, as_points, canvas_of
from napari_iastaple.io.spreadsheet import Sheet

_COLUMNS = dict.fromkeys(("WorkerId", "HITId", "AssignmentId", "AssignmentStatus", "Reject"), ())


def read(sheet: Sheet, reading: Reading) -> None:
    own = {h: i for i, h in enumerate(sheet.headings) if h.startswith(("input.", "answer."))}
    for number, row in sheet.records(sheet.find(_COLUMNS) | own):
        place = f"row {number}"
        if not row["WorkerId"]:
            reading.drop(place, "the row names no worker")
        elif row.get("AssignmentStatus", "").casefold() == "rejected" or _to_be_rejected(row):
            reading.drop(place, "the answer was rejected")
        else:
            with reading.record(place):
                _read_row(row, place, reading)


def _to_be_rejected(row: dict[str, str]) -> bool:
    """Requesters fill in the Reject column before they upload their verdicts."""
    return bool(row.get("Reject")) and row.get("AssignmentStatus", "").casefold() != "approved"


def _read_row(row: dict[str, str], place: str, reading: Reading) -> None:
    inputs = [text for name, text in row.items() if name.startswith("input.")]
    name = row.get("HITId") or row.get("AssignmentId") or place
    image = reading.picture(inputs) or next((t for t in inputs if 0 < len(t) < 200), name)
    answer = Answer(reading, place, row["WorkerId"], name, image)
    fields = {name: text for name, text in row.items() if name.startswith("answer.")}
    width, height = (
        next((text for name, text in fields.items() if name.endswith(side) and text), None)
        for side in ("inputimageproperties.width", "inputimageproperties.height")
    )
    answer.canvas = canvas_of(width, height)
    preloaded = _preloaded(inputs, reading)
    nodes: list[dict[str, Any]] = []
    for heading, text in fields.items():
        try:
            nodes += _objects(parse_json(text or "[]", reading.source))
        except InputError:
            raise
        except ValueError:
            if heading.endswith(("polygons", "taskanswers")) or "vertices" in text:
                answer.skip(place, CUT_SHORT)
        if heading.endswith("pngimagedata") and text:
            nodes.append({"pngImageData": text})
    shapes = [node for node in nodes if node.keys() & {"vertices", "left", "pngImageData"}]
    for node in nodes:
        if isinstance(size := node.get("inputImageProperties"), dict):
            answer.canvas = canvas_of(size.get("width"), size.get("height"))
    for number, shape in enumerate(shapes, 1):
        with answer.shape(here := f"{place}, shape {number}"):
            if "vertices" not in shape:
                answer.skip(here, "only polygons are read from MTurk, not boxes or paintings")
            elif as_points(shape["vertices"]).round(2).tobytes() in preloaded:
                answer.skip(here, PRELOADED)
            elif answer.wants(here, shape.get("label")):
                answer.add_polygon(here, shape["vertices"])
    answer.finish()


def _preloaded(inputs: list[str], reading: Reading) -> set[bytes]:
    """The polygons that the requester passed in as the element's initial value."""
    found = set()
    for text in inputs:
        if "vertices" in text:
            with suppress(ValueError, TypeError, KeyError):
                nodes = _objects(parse_json(html.unescape(text), reading.source))
                rings = (as_points(node["vertices"]) for node in nodes if "vertices" in node)
                found |= {ring.round(2).tobytes() for ring in rings}
    return found


def _objects(node: Any) -> Iterator[dict[str, Any]]:
    """Every JSON object above the vertices, since the requester chooses the names around them."""
    if isinstance(node, dict):
        yield node
        node = [] if "vertices" in node else list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _objects(child)
