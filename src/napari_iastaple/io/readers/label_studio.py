"""Label Studio exports: JSON, the flat JSON-MIN and CSV, and single stored annotations."""

from contextlib import suppress
from json import JSONDecodeError
from typing import Any

from napari_iastaple.io.limits import parse_json
from napari_iastaple.io.names import file_name
from napari_iastaple.io.readers.masks import brush_counts, from_counts, from_png
from napari_iastaple.io.reading import CUT_SHORT, UNTOUCHED, Answer, Reading, as_points, canvas_of
from napari_iastaple.io.tables import Sheet, tidy_name
from napari_iastaple.io.tiles import moved_outlines

Json = dict[str, Any]

_GEOMETRY = ("points", "vertices", "rle", "imageDataURL")


def read_label_studio(content: str | Sheet, reading: Reading) -> None:
    if isinstance(content, Sheet):
        tasks = _tasks_of_table(content, reading)
    else:
        data = parse_json(content, reading.source)
        tasks = data if isinstance(data, list) else data.get("tasks", [data])
    for number, task in enumerate(tasks, 1):
        with reading.record(f"entry {number}"):
            _read_task(_full_form(task), f"task {task.get('id', number)}", reading)


def _tasks_of_table(sheet: Sheet, reading: Reading) -> list[Json]:
    tasks = []
    for number, row in sheet.records({h: i for i, h in enumerate(sheet.headings) if h}):
        task: Json = {**row, "annotation_id": row["annotationid"]}
        try:
            cells = {name: text for name, text in row.items() if text.startswith("[{")}
            tasks.append(task | {name: parse_json(t, sheet.source) for name, t in cells.items()})
        except JSONDecodeError:
            reading.drop(f"row {number}", CUT_SHORT)
    return tasks


def _full_form(entry: Json) -> Json:
    if "result" in entry:
        task = entry["task"] if isinstance(entry.get("task"), dict) else {}
        return {"data": {"id": f"task {entry.get('task')}"}, **task, "annotations": [entry]}
    if entry.keys() & {"annotations", "completions", "data"}:
        return entry
    regions = (each for value in entry.values() if isinstance(value, list) for each in value)
    results = [{**region, "value": region} for region in regions if isinstance(region, dict)]
    annotation = {"id": entry.get("annotation_id"), "completed_by": entry.get("annotator")}
    answered = results or annotation["completed_by"] not in (None, "")
    return {"data": entry, "annotations": [{**annotation, "result": results}] if answered else []}


def _read_task(task: Json, place: str, reading: Reading) -> None:
    for kind, reason in (
        ("predictions", "predictions are nobody's answer"),
        ("drafts", "a draft was never submitted"),
    ):
        if task.get(kind):
            reading.drop(place, reason)
    annotations = task.get("annotations") or task.get("completions") or []
    if not annotations:
        reading.drop(place, UNTOUCHED)
    image = _picture(task, reading) or place
    for number, annotation in enumerate(annotations, 1):
        with reading.record(f"{place}, annotation {number}"):
            name = annotation.get("id")
            name = f"{place}, {number}" if name is None else tidy_name(name)
            here = f"{place}, annotation {name}"
            if annotation.get("was_cancelled") or annotation.get("skipped"):
                reading.drop(here, "the worker skipped the task")
                continue
            answer = Answer(reading, here, _worker(annotation.get("completed_by")), name, image)
            for index, region in enumerate(_regions(annotation.get("result") or []), 1):
                with answer.shape(spot := f"{here}, region {index}"):
                    _read_region(region, spot, answer)
            answer.finish()


def _picture(task: Json, reading: Reading) -> str | None:
    data = task.get("data") or {}
    texts = [data.get("tile"), *data.values(), task.get("file_upload")]
    names = [file_name(t) for t in texts if isinstance(t, str) and not t.startswith("data:")]
    return reading.picture(reading.unprefixed(name) for name in names)


def _worker(author: Any) -> str:
    if isinstance(author, dict):
        author = author.get("email") or author.get("username") or author.get("id")
    return "" if author is None else tidy_name(author)


def _regions(results: list[Any]) -> list[Any]:
    """A region that has labels or choices of its own is listed once for each."""
    regions: list[Any] = []
    by_id: dict[str, Json] = {}
    for result in results:
        with suppress(KeyError, TypeError, AttributeError):
            first = by_id.setdefault(result["id"], result)
            same = all(first["value"].get(key) == result["value"].get(key) for key in _GEOMETRY)
            if first is not result and same:
                first["value"] = result["value"] | first["value"]
                continue
        regions.append(result)
    return regions


def _read_region(region: Json, place: str, answer: Answer) -> None:
    value = region.get("value") or {}
    if not any(key in value for key in _GEOMETRY):
        answer.skip(place, "the region is not a polygon or a brush mask")
        return
    labels = (name for key, names in value.items() if key.endswith("labels") for name in names)
    if not answer.wants(place, *labels):
        return
    canvas = canvas_of(region.get("original_width"), region.get("original_height"))
    if canvas is None or region.get("item_index"):
        cause = "it is on a further picture of the task" if canvas else "it lacks the image's size"
        answer.skip(place, cause)
        return
    answer.canvas = answer.canvas or canvas
    height, width = answer.canvas
    before = len(answer.outlines)
    if "rle" in value:
        counts = brush_counts(value["rle"], canvas[0] * canvas[1])
        mask, top = from_counts(counts, *canvas, answer.reading.source)
        answer.add_mask(place, mask, top=top)
        scale = width / canvas[1], height / canvas[0]
        answer.outlines[before:] = moved_outlines(answer.outlines[before:], scale)
    elif "imageDataURL" in value:
        answer.add_mask(place, from_png(value["imageDataURL"], answer.reading.source))
    else:
        points = (
            as_points(value["points" if "points" in value else "vertices"]) * (width, height) / 100
        )
        is_line = "vertices" in value and not value.get("closed")
        (answer.add_line if is_line else answer.add_polygon)(place, points)
    if region.get("origin") == "prediction":
        answer.reading.preloaded.update(answer.outlines[before:])
