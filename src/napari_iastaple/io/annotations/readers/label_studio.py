"""Label Studio exports: JSON, the flat JSON-MIN and CSV, and single stored annotations."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from json import JSONDecodeError
from typing import Any

import numpy as np

from napari_iastaple.io.annotations import shapes
from napari_iastaple.io.annotations.credits import person
from napari_iastaple.io.annotations.readers.masks import brush_counts, from_counts, from_png
from napari_iastaple.io.annotations.reading import (
    CUT_SHORT,
    UNTOUCHED,
    Answer,
    Reading,
    as_points,
    canvas_of,
    platform_ids,
)
from napari_iastaple.io.annotations.tiles import moved_outlines
from napari_iastaple.io.names import PICTURE_SUFFIX, file_name
from napari_iastaple.io.tables import Sheet, tidy_name
from napari_iastaple.io.text import parse_json
from napari_iastaple.model.arrays import Array

_Json = dict[str, Any]

_GEOMETRY = ("points", "vertices", "rle", "imageDataURL", "radiusX", "height")
# Where a curve has no control point, Label Studio puts one this far along the chord.
_DEFAULT_CONTROL = 0.3


def read_label_studio(content: str | Sheet, reading: Reading) -> None:
    if isinstance(content, Sheet):
        tasks = _tasks_of_table(content, reading)
    else:
        data = parse_json(content, reading.source)
        tasks = data if isinstance(data, list) else data.get("tasks", [data])
    for number, task in enumerate(tasks, 1):
        with reading.record(f"entry {number}"):
            _read_task(_full_form(task), f"task {task.get('id', number)}", reading)


def _tasks_of_table(sheet: Sheet, reading: Reading) -> list[_Json]:
    tasks = []
    for number, row in sheet.records({h: i for i, h in enumerate(sheet.headings) if h}):
        task: _Json = {**row, "annotation_id": row["annotationid"]}
        try:
            cells = {name: text for name, text in row.items() if text.startswith("[{")}
            tasks.append(task | {name: parse_json(t, sheet.source) for name, t in cells.items()})
        except JSONDecodeError:
            reading.drop(f"row {number}", CUT_SHORT)
    return tasks


def _full_form(entry: _Json) -> _Json:
    if "result" in entry:
        task = entry["task"] if isinstance(entry.get("task"), dict) else {}
        return {"data": {"id": f"task {entry.get('task')}"}, **task, "annotations": [entry]}
    if entry.keys() & {"annotations", "completions", "predictions", "data"}:
        return entry
    regions = (each for value in entry.values() if isinstance(value, list) for each in value)
    results = [{**region, "value": region} for region in regions if isinstance(region, dict)]
    annotation = {"id": entry.get("annotation_id"), "completed_by": entry.get("annotator")}
    answered = results or annotation["completed_by"] not in (None, "")
    annotations = [{**annotation, "task": entry.get("id"), "result": results}] if answered else []
    return {"data": entry, "annotations": annotations}


def _read_task(task: _Json, place: str, reading: Reading) -> None:
    if task.get("drafts"):
        reading.drop(place, "a draft was never submitted")
    for number, prediction in enumerate(task.get("predictions") or [], 1):
        with reading.record(here := f"{place}, prediction {number}"):
            if isinstance(prediction, dict):
                template = Answer(reading, here, image=place, machine=True)
                _read_results(prediction.get("result") or [], task, template)
            else:
                reading.drop(here, "the export gives only the number of the prediction")
    annotations = task.get("annotations") or task.get("completions") or []
    if not annotations:
        reading.drop(place, UNTOUCHED)
    for number, annotation in enumerate(annotations, 1):
        with reading.record(f"{place}, annotation {number}"):
            name = annotation.get("id")
            name = f"{place}, {number}" if name is None else tidy_name(name)
            here = f"{place}, annotation {name}"
            if annotation.get("was_cancelled") or annotation.get("skipped"):
                reading.drop(here, "the worker skipped the task")
                continue
            author = annotation.get("completed_by")
            template = Answer(reading, here, person(author), name, place)
            template.ids = platform_ids(
                platform="Label Studio",
                user_id=author.get("id") if isinstance(author, dict) else author,
                annotation_id=annotation.get("id"),
                platform_task_id=task.get("id", annotation.get("task")),
            )
            _read_results(annotation.get("result") or [], task, template)


def _read_results(results: list[Any], task: _Json, template: Answer) -> None:
    """Make an answer like `template` for each picture of the task that was drawn on."""
    reading, data = template.reading, task.get("data") or {}
    fields = {key: each for key, each in data.items() if _holds_pictures(each)}
    texts = [data.get("tile"), *data.values(), task.get("file_upload")]
    main = reading.picture(texts) or template.image
    regions = _regions(results)
    tags = {str(each.get("to_name")) for each in regions if _is_drawn(each)}
    answers: dict[str | None, Answer] = {}

    def on(image: str | None) -> Answer:
        return answers.setdefault(image, replace(template, image=image, outlines=[]))

    for index, region in enumerate(regions, 1):
        place = f"{template.place}, region {index}"
        with reading.record(place, lambda *cause: on(main).skip(*cause)):
            field = _field(str(region.get("to_name")), fields)
            item = region.get("item_index") or 0
            if not _is_drawn(region):
                on(main).skip(
                    place, "the region is no outline, but a point, a choice or a text", lost=False
                )
                continue
            if isinstance(field, list):
                answer = on(reading.picture_at(field[item]))
            elif item or (len(fields) > 1 and len(tags) > 1 and field is None):
                on(main).skip(
                    place, "the export does not say which of the task's pictures it is on"
                )
                continue
            else:
                own = field and len(fields) > 1 and not data.get("tile")
                answer = on(reading.picture_at(field) if own else main)
            # A prediction that a worker edits becomes "prediction-changed".
            answer = answer.part(machine=region.get("origin") == "prediction")
            with answer.shape(place, region.get("id") or None):
                _read_region(region, place, answer)
    for answer in answers.values() or [on(main)]:
        answer.finish()


def _holds_pictures(field: Any) -> bool:
    first = field[0] if isinstance(field, list) and field else field
    return isinstance(first, str) and PICTURE_SUFFIX.search(file_name(first[:4096])) is not None


def _field(tag: str, fields: _Json) -> Any:
    """What an Image tag shows. Exports omit the link, but `img-left` mostly shows `$left`."""

    def words(name: str) -> set[str]:
        return set(re.findall(r"[a-z]+|\d+", name.casefold())) - {"image", "img", "url"}

    if tag in fields:
        return fields[tag]
    alike = [each for key, each in fields.items() if len(fields) == 1 or words(key) == words(tag)]
    return alike[0] if len(alike) == 1 else None


def _is_drawn(region: Any) -> bool:
    value = region.get("value") if isinstance(region, dict) else None
    return isinstance(value, dict) and any(key in value for key in _GEOMETRY)


def _regions(results: list[Any]) -> list[Any]:
    """A region that has labels or choices of its own is listed once for each."""
    regions: list[Any] = []
    by_id: dict[str, _Json] = {}
    for result in results:
        with suppress(KeyError, TypeError, AttributeError):
            first = by_id.setdefault(result["id"], result)
            same = all(first["value"].get(key) == result["value"].get(key) for key in _GEOMETRY)
            if first is not result and same:
                first["value"] = result["value"] | first["value"]
                continue
        regions.append(result)
    return regions


def _read_region(region: _Json, place: str, answer: Answer) -> None:
    value = region["value"]
    labels = (name for key, names in value.items() if key.endswith("labels") for name in names)
    paths = (": ".join(path) for path in value.get("taxonomy") or ())
    if not answer.wants(place, *labels, *value.get("choices") or (), *paths):
        return
    canvas = canvas_of(region.get("original_width"), region.get("original_height"))
    if canvas is None:
        answer.skip(place, "it lacks the image's size")
        return
    answer.canvas = answer.canvas or canvas
    height, width = answer.canvas
    before = len(answer.outlines)
    if value.keys() & {"rle", "imageDataURL"}:
        # The brush adds each stroke to the selected region, so one region holds many objects.
        answer.object_id = None
    if "rle" in value:
        counts = brush_counts(value["rle"], canvas[0] * canvas[1])
        mask, top = from_counts(counts, canvas[0], canvas[1], answer.reading.source)
        answer.add_mask(place, mask, top=top)
        scale = width / canvas[1], height / canvas[0]
        answer.outlines[before:] = moved_outlines(answer.outlines[before:], scale)
    elif "imageDataURL" in value:
        answer.add_mask(place, from_png(value["imageDataURL"], answer.reading.source))
    else:
        ring = _ring(value, np.array([width, height]) / 100)
        answer.add_path(place, ring, closed=value.get("closed", "vertices" not in value))


def _ring(value: _Json, percent: Array) -> Array:
    """A drawn shape in pixels, given the size of one per cent along x and y."""
    if "points" in value:
        return as_points(value["points"]) * percent
    if "vertices" in value:
        return _path(value["vertices"], bool(value.get("closed"))) * percent
    origin, angle = percent * (value["x"], value["y"]), float(value.get("rotation") or 0)
    if "radiusX" in value:
        # The editor draws an ellipse round (x, y), though its manual calls that a corner.
        return shapes.ellipse(origin, percent * (value["radiusX"], value["radiusY"]), angle)
    size = percent * (value["width"], value["height"])
    return shapes.rotated(shapes.rectangle(origin, size), angle, about=origin)


def _path(vertices: list[_Json], closed: bool) -> Array:
    vertices = _in_order(vertices)
    if not any(vertex.get("isBezier") for vertex in vertices):
        return as_points(vertices)
    nodes = [as_points(vertices[:1])[0]]
    for pair in pairwise(vertices + vertices[:1] * closed):
        ends = as_points(pair)
        for side, key in enumerate(("controlPoint2", "controlPoint1")):
            control = pair[side].get("isBezier") and pair[side].get(key)
            default = ends[side] + _DEFAULT_CONTROL * (ends[1 - side] - ends[side])
            nodes.append(as_points([control])[0] if control else default)
        nodes.append(ends[1])
    return shapes.bezier(nodes, 3)


def _in_order(vertices: list[_Json]) -> list[_Json]:
    """Each vertex names the one before it, so a vertex that was put in later may be listed last."""
    ids = {vertex.get("id") for vertex in vertices} - {None}
    after = {vertex.get("prevPointId"): vertex for vertex in vertices}
    starts = (vertex for vertex in vertices if vertex.get("prevPointId") not in ids)
    chain = [*starts, *vertices][:1]
    while 0 < len(chain) < len(vertices) and chain[-1].get("id") in after:
        chain.append(after[chain[-1].get("id")])
    return chain if len({vertex.get("id") for vertex in chain}) == len(vertices) else vertices
