"""The CSV exports of Zooniverse, and of Mechanical Turk's `crowd-polygon` element."""

import hashlib
import html
from collections.abc import Iterator
from contextlib import suppress
from json import JSONDecodeError
from typing import Any

from napari_iastaple.arrays import Shape
from napari_iastaple.io.limits import parse_json
from napari_iastaple.io.reading import CUT_SHORT, PRELOADED, Answer, Reading, as_points, canvas_of
from napari_iastaple.io.tables import Sheet

_JSON_COLUMNS = ("annotations", "subject_data", "metadata")
_ZOONIVERSE_COLUMNS = dict.fromkeys(
    ("user_name", "classification_id", "subject_ids", *_JSON_COLUMNS), ()
)
_ANONYMOUS = "not-logged-in-"

_MTURK_COLUMNS = dict.fromkeys(
    ("WorkerId", "HITId", "AssignmentId", "AssignmentStatus", "Reject"), ()
)


def read_zooniverse(sheet: Sheet, reading: Reading) -> None:
    others: set[str] = set()
    for number, row in sheet.records(sheet.find(_ZOONIVERSE_COLUMNS)):
        place = f"row {number}"
        if not row["user_name"]:
            reading.drop(place, "the row names no worker")
            continue
        try:
            cells = [parse_json(row.get(name) or "{}", reading.source) for name in _JSON_COLUMNS]
        except JSONDecodeError:
            reading.drop(place, CUT_SHORT)
            continue
        with reading.record(place):
            others |= _read_classification(row, cells, place, reading)
    for task in sorted(others):
        reading.drop(f"task {task}", "answers to questions are not outlines")


def _read_classification(
    row: dict[str, str], cells: list[Any], place: str, reading: Reading
) -> set[str]:
    """Returns the tasks of this row that were not drawing tasks."""
    annotations, subjects, metadata = cells
    subject_id, subject = next(iter(subjects.items()), (row.get("subject_ids", ""), {}))
    worker, name = _worker(row["user_name"]), row.get("classification_id") or place
    # The frames of one subject are views of one scene, so their marks are one answer.
    image = reading.picture((subject or {}).values()) or f"subject {subject_id}"
    answer = Answer(reading, place, worker, name, image, _size_shown(metadata, subject or {}, 0))
    others, marks, could_draw = set(), [], False
    for task in _tasks(annotations):
        value = task.get("value")
        if isinstance(value, list) and all(_is_mark(each) for each in value):
            marks += value
            could_draw = True
        else:
            others.add(str(task.get("task", "")).partition(".")[0])
    for number, mark in enumerate(marks, 1):
        with answer.shape(here := f"{place}, mark {number}"):
            _read_mark(mark, here, answer, _size_shown(metadata, subject or {}, mark.get("frame")))
    if could_draw:
        answer.finish()
    else:
        reading.drop(place, "the classification has no drawing task")
    return others


def _read_mark(mark: dict[str, Any], place: str, answer: Answer, size: Shape | None) -> None:
    if not mark.keys() & {"points", "pathX"}:
        answer.skip(place, "the mark is not a polygon or a freehand outline")
    elif size and answer.canvas and size != answer.canvas:
        answer.skip(place, "the mark is on a further picture of the subject, of another size")
    elif answer.wants(place, mark.get("tool_label")):
        points = mark.get("points")
        if points is None:
            points = list(zip(mark["pathX"], mark["pathY"], strict=True))
        answer.add_polygon(place, points)


def _tasks(annotations: Any) -> Iterator[dict[str, Any]]:
    """A combo task holds further tasks."""
    for task in annotations:
        value = task.get("value")
        if isinstance(value, list) and value and all(_is_task(each) for each in value):
            yield from _tasks(value)
        else:
            yield task


def _is_task(item: Any) -> bool:
    return isinstance(item, dict) and {"task", "value"} <= item.keys()


def _is_mark(item: Any) -> bool:
    keys = {"tool", "toolIndex", "toolType", "points", "pathX", "x"}
    return item is None or (isinstance(item, dict) and bool(item.keys() & keys))


def _size_shown(metadata: Any, subject: dict[str, Any], frame: Any) -> Shape | None:
    """Marks are in the picture's own pixels, whatever its size in the browser."""
    sizes = metadata.get("subject_dimensions") or []
    size = (sizes[frame] if frame in range(len(sizes)) else None) or {}
    stated = canvas_of(subject.get("#width"), subject.get("#height"))
    return canvas_of(size.get("naturalWidth"), size.get("naturalHeight")) or stated


def _worker(user_name: str) -> str:
    """The name of an anonymous volunteer repeats `user_ip`, which must not be kept."""
    if not user_name.startswith(_ANONYMOUS):
        return user_name
    return _ANONYMOUS + hashlib.sha256(user_name.encode()).hexdigest()[:8]


def read_mturk(sheet: Sheet, reading: Reading) -> None:
    own = {h: i for i, h in enumerate(sheet.headings) if h.startswith(("input.", "answer."))}
    for number, row in sheet.records(sheet.find(_MTURK_COLUMNS) | own):
        place = f"row {number}"
        if not row["WorkerId"]:
            reading.drop(place, "the row names no worker")
        elif row.get("AssignmentStatus", "").casefold() == "rejected" or _to_be_rejected(row):
            reading.drop(place, "the answer was rejected")
        else:
            with reading.record(place):
                _read_assignment(row, place, reading)


def _to_be_rejected(row: dict[str, str]) -> bool:
    """Requesters fill in the Reject column before they upload their verdicts."""
    return bool(row.get("Reject")) and row.get("AssignmentStatus", "").casefold() != "approved"


def _read_assignment(row: dict[str, str], place: str, reading: Reading) -> None:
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
        except JSONDecodeError:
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
