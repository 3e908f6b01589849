"""Zooniverse classification exports."""

import hashlib
from collections.abc import Iterator
from typing import Any

from napari_iastaple.arrays import Shape
from napari_iastaple.errors import InputError
from napari_iastaple.io.documents import CUT_SHORT, parse_json
from napari_iastaple.io.reading import Answer, Reading, canvas_of
from napari_iastaple.io.spreadsheet import Sheet

_JSON_COLUMNS = ("annotations", "subject_data", "metadata")
_COLUMNS = dict.fromkeys(("user_name", "classification_id", "subject_ids", *_JSON_COLUMNS), ())
_ANONYMOUS = "not-logged-in-"


def read(sheet: Sheet, reading: Reading) -> None:
    others: set[str] = set()
    for number, row in sheet.records(sheet.find(_COLUMNS)):
        place = f"row {number}"
        if not row["user_name"]:
            reading.drop(place, "the row names no worker")
            continue
        try:
            cells = [parse_json(row.get(name) or "{}", reading.source) for name in _JSON_COLUMNS]
        except InputError:
            raise
        except ValueError:
            reading.drop(place, CUT_SHORT)
            continue
        with reading.record(place):
            others |= _read_row(row, cells, place, reading)
    for task in sorted(others):
        reading.drop(f"task {task}", "answers to questions are not outlines")


def _read_row(row: dict[str, str], cells: list[Any], place: str, reading: Reading) -> set[str]:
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
