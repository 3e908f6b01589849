"""Zooniverse's classification export, from the old classifier and the new."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from json import JSONDecodeError
from typing import Any

import numpy as np

from napari_iastaple.io.annotations import shapes
from napari_iastaple.io.annotations.reading import (
    CUT_SHORT,
    MALFORMED,
    Answer,
    Reading,
    as_points,
    canvas_of,
    platform_ids,
)
from napari_iastaple.io.names import PICTURE_SUFFIX, file_name, natural_order
from napari_iastaple.io.tables import Sheet
from napari_iastaple.io.text import parse_json
from napari_iastaple.model.arrays import Array, Shape

_Json = dict[str, Any]
_Tool = tuple[str, str, str]
"""A workflow, one of its tasks, and the number of one of that task's tools."""

_JSON_COLUMNS = ("annotations", "subject_data", "metadata")
_NAME_COLUMNS = ("user_name", "classification_id", "subject_ids", "workflow_id", "workflow_name")
_ANONYMOUS = "not-logged-in-"

# Polygons do half of their turning at every second point, and smooth curves all of it.
_TURNING_AT_CONTROLS = 0.65
# Two steps are equal if they differ by no more than rounding to 0.01 px can cause.
_MIDWAY = 0.03
_MARKS_SAMPLED = 500
# A path is open if its ends are this many of its longest steps apart.
_OPEN_STEPS = 2


@dataclass(frozen=True)
class _Classification:
    place: str
    row: dict[str, str]
    marks: list[tuple[_Tool, Any]]
    subject: _Json
    subject_id: str
    metadata: _Json

    @property
    def workflow(self) -> tuple[str, str]:
        return self.row.get("workflow_id", ""), self.row.get("workflow_name", "")


def read_zooniverse(sheet: Sheet, reading: Reading) -> None:
    classifications = _classifications(sheet, reading)
    curved = _curve_tools(classifications)
    for workflow, task, tool in sorted(curved):
        reason = "every second point of the marks is a control, so they are read as Bézier curves"
        reading.repair(f"workflow {workflow}, task {task}, tool {tool}", reason)
    workflows = _workflow_names(classifications)
    for each in classifications:
        with reading.record(each.place):
            _read_classification(each, workflows.get(each.workflow[0]), curved, reading)


def _classifications(sheet: Sheet, reading: Reading) -> list[_Classification]:
    """The rows that have a drawing task."""
    found, questions = [], set()
    columns = sheet.find(dict.fromkeys((*_NAME_COLUMNS, "user_id", *_JSON_COLUMNS), ()))
    for number, row in sheet.records(columns):
        place = f"row {number}"
        if not row["user_name"]:
            reading.drop(place, "the row names no worker")
            continue
        try:
            annotations, subjects, metadata = (
                parse_json(row.get(name) or "{}", reading.source) for name in _JSON_COLUMNS
            )
        except JSONDecodeError:
            reading.drop(place, CUT_SHORT)
            continue
        with reading.record(place):
            marks, could_draw = [], False
            for task in _tasks(annotations):
                name, value = str(task.get("task", "")), task.get("value")
                if isinstance(value, list) and all(_is_mark(each) for each in value):
                    marks += [((row.get("workflow_id", ""), name, _tool(m)), m) for m in value]
                    could_draw = True
                else:
                    questions.add(name.partition(".")[0])
            key, subject = next(iter(subjects.items()), (row.get("subject_ids", ""), {}))
            if could_draw:
                found.append(_Classification(place, row, marks, subject or {}, key, metadata))
            else:
                reading.drop(place, "the classification has no drawing task")
    for task_name in sorted(questions):
        reading.drop(f"task {task_name}", "answers to questions are not outlines")
    return found


def _workflow_names(classifications: list[_Classification]) -> dict[str, str]:
    """A distinct name for each workflow's number, if there are several."""
    names = dict(each.workflow for each in classifications if each.marks)
    if len(names) < 2:
        return {}
    titled = all(names.values()) and len(set(names.values())) == len(names)
    return names if titled else {number: f"workflow {number}" for number in names}


def _read_classification(
    each: _Classification, workflow: str | None, curved: set[_Tool], reading: Reading
) -> None:
    worker, name = _worker(each.row["user_name"]), each.row.get("classification_id") or each.place
    pictures = _frame_pictures(each, reading)
    answers: dict[int, Answer] = {}
    ids = platform_ids(
        platform="Zooniverse",
        user_id=each.row.get("user_id"),
        classification_id=each.row.get("classification_id"),
        subject_id=each.subject_id,
    )

    def on(frame: int) -> Answer:
        size = _size_shown(each, frame)
        new = Answer(reading, each.place, worker, name, pictures[frame], size, ids=ids)
        return answers.setdefault(frame, new)

    for number, (tool, mark) in enumerate(each.marks, 1):
        frame = (mark or {}).get("frame") or 0
        # Frames without names of their own are views of one scene, so their marks are one answer.
        answer = on(frame if frame in range(len(pictures)) else 0)
        with answer.shape(place := f"{each.place}, mark {number}"):
            size, label = _size_shown(each, frame), mark.get("tool_label")
            both = ": ".join(filter(None, (workflow, label))) or None
            if len(pictures) > 1 and frame not in range(len(pictures)):
                answer.skip(place, "the subject does not name the picture that the mark is on")
            elif size and answer.canvas and size != answer.canvas:
                answer.skip(place, "the mark is on a further picture of another size")
            elif answer.wants(place, both, workflow, label, name=label):
                _read_mark(mark, tool in curved, place, answer)
    for answer in answers.values() or [on(0)]:
        answer.finish()


def _frame_pictures(each: _Classification, reading: Reading) -> list[str]:
    """The picture of each frame if the subject names them all, and else one for all frames."""
    fields = {
        key: text
        for key, text in each.subject.items()
        if isinstance(text, str) and PICTURE_SUFFIX.search(file_name(text))
    }
    frames = len(each.metadata.get("subject_dimensions") or ())
    # The export may reorder the manifest's columns, but image1 still comes before image2.
    numbered = len({re.sub(r"\d+", "", key) for key in fields}) == 1
    keys = sorted(fields, key=natural_order) if numbered else list(fields)
    names = [fields[key] for key in keys]
    if len(set(names)) > 1 and (len(names) == frames or (numbered and frames != 1)):
        return [reading.picture_at(name) for name in names]
    return [reading.picture(each.subject.values()) or f"subject {each.subject_id}"]


def _read_mark(mark: _Json, curved: bool, place: str, answer: Answer) -> None:
    if mark.keys() & {"points", "pathX"}:
        points = _points(mark)
        if curved or mark.get("toolType") == "bezier":
            points = shapes.bezier(points, 2)
        answer.add_path(place, points, closed=not _is_line(mark, points))
        return
    new = "x_center" in mark
    origin = np.array([mark.get(f"{axis}_center" if new else axis) for axis in "xy"], float)
    angle = float(mark.get("angle") or 0)
    if mark.keys() >= {"rx", "ry"}:
        # The old classifier turns its ellipses anticlockwise.
        ring = shapes.ellipse(origin, (mark["rx"], mark["ry"]), angle if new else -angle)
    elif "r" in mark:
        ring = shapes.ellipse(origin, (mark["r"], mark["r"]))
    elif mark.keys() >= {"width", "height"}:
        size = np.array([mark["width"], mark["height"]], float)
        ring = shapes.rectangle(origin - size / 2 if new else origin, size, angle)
    else:
        answer.skip(place, "a point or a straight line is not an outline", lost=False)
        return
    answer.add_polygon(place, ring)


def _points(mark: _Json) -> Array:
    if mark.get("points") is None:
        return as_points(list(zip(mark["pathX"], mark["pathY"], strict=True)))
    return as_points(mark["points"])


def _is_line(mark: _Json, points: Array) -> bool:
    if len(points) < 3 or (points[0] == points[-1]).all():
        return False
    if "closed" in mark:
        return not mark["closed"]
    if "toolType" in mark:
        return bool(mark["toolType"] == "freehandLine")
    # The old classifier's freehand lines and shapes have the same fields.
    steps = np.hypot(*np.diff(points, axis=0).T)
    return bool(np.hypot(*(points[0] - points[-1])) > _OPEN_STEPS * steps.max())


def _curve_tools(classifications: list[_Classification]) -> set[_Tool]:
    """The Bézier tools. The export names no tool's type, and gives them a polygon's fields."""
    rings: dict[_Tool, list[Array]] = defaultdict(list)
    for tool, mark in (pair for each in classifications for pair in each.marks):
        if mark and mark.get("closed") and len(rings[tool]) < _MARKS_SAMPLED:
            with suppress(*MALFORMED):
                rings[tool].append(as_points(mark["points"]))
    return {tool for tool, drawn in rings.items() if _are_curves(drawn)}


def _are_curves(rings: list[Array]) -> bool:
    paired = [ring for ring in rings if len(ring) > 4 and len(ring) % 2 == 0]
    if len(paired) <= 0.8 * len(rings):
        return False
    steps = [np.roll(ring, -1, axis=0) @ (1, 1j) - ring @ (1, 1j) for ring in paired]
    # The control of a side that was not bent lies on its middle, where no click falls exactly.
    midway = np.concatenate([np.abs(s - np.roll(s, 1)) < _MIDWAY for s in steps])
    if midway[1::2].sum() > max(1, 4 * midway[::2].sum(), len(midway) / 100):
        return True
    turns = np.concatenate([np.abs(np.angle(s * np.roll(s, 1).conj())) for s in steps])
    # Among few points, chance alone makes the two halves differ.
    needed = max(_TURNING_AT_CONTROLS, 0.5 + 1.2 / np.sqrt(len(turns)))
    return bool(np.nansum(turns[1::2]) > needed * np.nansum(turns))


def _tasks(annotations: Any) -> Iterator[_Json]:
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
    keys = {"tool", "toolIndex", "toolType", "points", "pathX", "x", "x_center"}
    return item is None or (isinstance(item, dict) and bool(item.keys() & keys))


def _tool(mark: _Json | None) -> str:
    return str(mark.get("tool", mark.get("toolIndex", 0))) if mark else ""


def _size_shown(each: _Classification, frame: Any) -> Shape | None:
    """Marks are in the picture's own pixels, whatever its size in the browser."""
    sizes = each.metadata.get("subject_dimensions") or []
    size = (sizes[frame] if frame in range(len(sizes)) else None) or {}
    stated = canvas_of(each.subject.get("#width"), each.subject.get("#height"))
    return canvas_of(size.get("naturalWidth"), size.get("naturalHeight")) or stated


def _worker(user_name: str) -> str:
    """The name of an anonymous volunteer repeats `user_ip`, which must not be kept."""
    if not user_name.startswith(_ANONYMOUS):
        return user_name
    return _ANONYMOUS + hashlib.sha256(user_name.encode()).hexdigest()[:8]
