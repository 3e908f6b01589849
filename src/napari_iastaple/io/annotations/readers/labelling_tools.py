"""CVAT XML 1.1 for images and video, Aperio's XML, COCO instances, and LabelMe JSON."""

import re
from collections import Counter
from pathlib import PurePath
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from napari_iastaple.errors import InputError
from napari_iastaple.io import limits
from napari_iastaple.io.annotations import shapes
from napari_iastaple.io.annotations.credits import author_in, person
from napari_iastaple.io.annotations.readers.masks import coco_counts, from_counts, from_png
from napari_iastaple.io.annotations.reading import (
    UNTOUCHED,
    Answer,
    Reading,
    as_points,
    canvas_of,
    platform_ids,
)
from napari_iastaple.io.names import file_name, frame_reference
from napari_iastaple.io.tables import tidy_name
from napari_iastaple.io.text import parse_json
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import PlatformIds

# An arrow and a ruler are lines. HALO writes the same XML, with names for these numbers.
_APERIO_TYPES = dict(
    zip("012345", ["polygon", "rectangle", "ellipse", "line", "line", "point"], strict=True)
)
_LABELME_BOXES = ("rectangle", "oriented_rectangle", "rotation")


def read_cvat(text: str, reading: Reading) -> None:
    root = _parse_xml(text, reading.source)
    for image in root.iterfind("image"):
        name = reading.picture_at(image.get("name", "")) or None
        canvas = canvas_of(image.get("width"), image.get("height"))
        answer = Answer(reading, f"image {name}", image=name, canvas=canvas)
        answer.ids = _cvat_ids(root, image)
        for number, shape in enumerate(image, 1):
            _read_cvat_shape(shape, shape, f"{answer.place}, shape {number}", answer)
        answer.finish(UNTOUCHED)
    _read_cvat_tracks(root, reading)


def _read_cvat_tracks(root: Element, reading: Reading) -> None:
    tasks = {task.findtext("id"): task for task in root.iterfind("meta/project/tasks/task")}
    offsets = _frame_offsets(tasks)
    movies = {key: file_name(task.findtext("source") or "") for key, task in tasks.items()}
    several_movies = len(set(movies.values())) > 1
    frames: dict[tuple[str | None, int], Answer] = {}
    for track in root.iterfind("track"):
        key = track.get("task_id")
        meta = tasks.get(key, root)
        canvas = canvas_of(*(meta.findtext(f".//original_size/{s}") for s in ("width", "height")))
        ids = _cvat_ids(root, track)
        movie = PurePath(movies.get(key, "")).stem if several_movies else None
        for shape in track:
            place = f"track {track.get('id')}, frame {shape.get('frame')}"
            # A shape that is `outside` only marks the end of its track.
            if shape.get("outside") == "1":
                continue
            if shape.get("keyframe") == "0":
                reading.drop(place, "the shape was interpolated, not drawn")
                continue
            with reading.record(place):
                frame = int(shape.attrib["frame"]) - offsets.get(key, 0)
                if frame < 0:
                    raise ValueError(frame)
                image = frame_reference(movie, frame)
                name = f"task {key}, {image}" if len(tasks) > 1 else ""
                new = Answer(reading, place, name=name, image=image, canvas=canvas, ids=ids)
                _read_cvat_shape(shape, track, place, frames.setdefault((key, frame), new))
    for answer in frames.values():
        answer.finish(UNTOUCHED)


def _cvat_ids(root: Element, owner: Element) -> PlatformIds:
    """The ids of an image or a track, and to whom its job, or else its task, was assigned."""
    task_id = owner.get("task_id")
    listed = root.iterfind("meta/project/tasks/task")
    tasks = [*root.iterfind("meta/task"), *(t for t in listed if t.findtext("id") == task_id)]
    return platform_ids(
        platform="CVAT",
        user_id=root.findtext("meta/job/assignee/username")
        or next((task.findtext("assignee/username") for task in tasks), None),
        platform_task_id=task_id or root.findtext("meta/task/id"),
        job_id=owner.get("job_id") or root.findtext("meta/job/id"),
    )


def _frame_offsets(tasks: dict[str | None, Element]) -> dict[str | None, int]:
    """A project numbers the frames of each subset's tasks in one run."""
    offsets = {}
    ends: Counter[str | None] = Counter()
    for key, task in tasks.items():
        start, size = (int(task.findtext(name) or 0) for name in ("start_frame", "size"))
        step = re.search(r"step\s*=\s*(\d+)", task.findtext("frame_filter") or "")
        offsets[key] = ends[subset := task.findtext("subset")]
        ends[subset] += start + size * (int(step[1]) if step else 1)
    return offsets


def _parse_xml(text: str, source: str) -> Element:
    try:
        root: Element = ElementTree.fromstring(text.lstrip())
    except DefusedXmlException as error:
        raise InputError(f"{source} declares XML entities, which are never expanded.") from error
    except ParseError as error:
        raise ValueError(error) from error
    limits.check_nesting(root, iter, source)
    return root


def _read_cvat_shape(shape: Element, owner: Element, place: str, answer: Answer) -> None:
    """`owner` has the label and the source: the shape itself, or its track."""
    # CVAT turns "auto" into "semi-auto" once a worker edits the shape.
    stated = {each.get("name", ""): each.text for each in shape.iterfind("attribute")}
    author = author_in(stated) or dict(answer.ids).get("user_id", "")
    answer = answer.part(machine=owner.get("source") == "auto", author=author)
    group = owner.get("group_id")
    with answer.shape(place, None if group == "0" else group):
        answer.level = int(shape.get("z_order") or 0)
        if shape.tag not in ("polygon", "polyline", "mask", "box", "ellipse"):
            answer.skip_type(place, shape.tag)
        elif not answer.wants(place, owner.get("label")):
            return
        elif shape.tag == "mask":
            left, top, width, height = (
                round(float(shape.attrib[key])) for key in ("left", "top", "width", "height")
            )
            counts = [int(count) for count in shape.attrib["rle"].split(",")]
            mask, first = from_counts(counts, height, width, answer.reading.source)
            answer.add_mask(place, mask, left, top + first)
        elif shape.tag in ("box", "ellipse"):
            keys = ("xtl", "ytl", "xbr", "ybr") if shape.tag == "box" else ("cx", "cy", "rx", "ry")
            pairs = np.array([shape.attrib[key] for key in keys], float).reshape(2, 2)
            angle = float(shape.get("rotation") or 0)
            if shape.tag == "box":
                answer.add_polygon(place, _box(pairs, angle))
            else:
                answer.add_polygon(place, shapes.ellipse(pairs[0], pairs[1], angle))
        else:
            points = [pair.split(",") for pair in shape.attrib["points"].strip("; ").split(";")]
            answer.add_path(place, points, closed=shape.tag == "polygon")


def _box(corners: Array, angle: float = 0) -> Array:
    """The rectangle between two opposite corners, turned about its centre."""
    return shapes.rectangle(corners[0], corners[1] - corners[0], angle)


def read_aperio(text: str, reading: Reading) -> None:
    """ImageScope's layers of regions. A negative region is a hole in those of its own layer."""
    layers = _parse_xml(text, reading.source).findall("Annotation")
    whole = Answer(reading, "")
    for number, layer in enumerate(layers, 1):
        stated = {a.get("Name", ""): a.get("Value") for a in layer.iterfind("Attributes/Attribute")}
        name = layer.get("Name") or stated.get("Description")
        unnamed = f"layer {number}" if len(layers) > 1 else None
        answer = (own := Answer(reading, "")).part(author=author_in(stated))
        answer.layer = name
        for index, region in enumerate(layer.iterfind("Regions/Region"), 1):
            with answer.shape(place := f"layer {number}, region {index}"):
                label = "*background" if region.get("NegativeROA") == "1" else name or unnamed
                if answer.wants(place, label, name=region.get("Text")):
                    _read_aperio_region(region, place, answer)
        whole.absorb(own)
    whole.finish()


def _read_aperio_region(region: Element, place: str, answer: Answer) -> None:
    points = as_points([(each.get("X"), each.get("Y")) for each in region.iterfind("Vertices/*")])
    kind = _APERIO_TYPES.get(number := region.get("Type", "0"), number).casefold()
    if kind == "ellipse":
        # Its vertices are corners of the box round it.
        low, high = points.min(axis=0), points.max(axis=0)
        answer.add_polygon(place, shapes.ellipse((low + high) / 2, (high - low) / 2))
    elif kind in ("polygon", "rectangle"):
        is_box = kind == "rectangle" and len(points) == 2
        answer.add_polygon(place, _box(points) if is_box else points)
    else:
        answer.skip_type(place, kind)


def read_coco(text: str, reading: Reading) -> None:
    data = parse_json(text, reading.source)
    if is_results := isinstance(data, list):
        # A model's results file is just the annotations.
        data = {"annotations": data}
    labels = {tidy_name(each.get("id")): each.get("name") for each in data.get("categories") or ()}
    answers: dict[str, Answer] = {}
    repeated, authors = set(), {}
    info = data["info"] if isinstance(data.get("info"), dict) else {}
    contributor = author_in(data, info) or person(info.get("contributor"))
    for number, image in enumerate(data.get("images") or (), 1):
        with reading.record(f"image {number}"):
            key = tidy_name(image["id"])
            name = reading.picture_at(image.get("file_name") or f"image {key}")
            canvas = canvas_of(image.get("width"), image.get("height"))
            answer = Answer(reading, f"image {name}", image=name, canvas=canvas)
            authors[key] = author_in(image)
            if answers.setdefault(key, answer).image != name:
                repeated.add(key)
    listed = bool(answers)
    records = (each for each in data["annotations"] if isinstance(each, dict) and not listed)
    unlisted = {tidy_name(each.get("image_id")) for each in records}
    for number, annotation in enumerate(data["annotations"], 1):
        with reading.record(place := f"annotation {number}"):
            key = tidy_name(annotation.get("image_id"))
            if key in repeated or (listed and key not in answers):
                reading.lose(place, "its image_id does not name exactly one image")
                continue
            answer = answers.setdefault(key, Answer(reading, place, image=f"image {key}"))
            if len(unlisted) == 1:
                answer.image = None
            # Some tools give workers' outlines a score of 1.
            score = annotation.get("score")
            machine = score is not None and (is_results or score != 1)
            author = author_in(annotation) or authors.get(key) or contributor
            answer = answer.part(machine=machine, author=author)
            category = tidy_name(annotation.get("category_id"))
            label = "ignore" if annotation.get("ignore") else labels.get(category, category)
            with answer.shape(place):
                if annotation.get("iscrowd"):
                    answer.object_id = None
                if answer.wants(place, label):
                    _read_coco_shape(annotation, place, answer)
    for answer in answers.values():
        answer.finish(UNTOUCHED)


def _read_coco_shape(annotation: dict[str, Any], place: str, answer: Answer) -> None:
    segmentation = annotation.get("segmentation")
    if not segmentation and (annotation.get("keypoints") or not annotation.get("bbox")):
        answer.skip(place, "the annotation has no segmentation, and is no box")
    elif not segmentation:
        corner, size = np.array(annotation["bbox"], float).reshape(2, 2)
        angle = float((annotation.get("attributes") or {}).get("rotation") or 0)
        answer.add_polygon(place, shapes.rectangle(corner, size, angle))
    elif isinstance(segmentation, dict):
        counts, (height, width) = segmentation["counts"], segmentation["size"]
        if answer.canvas not in (None, (height, width)):
            answer.skip(place, "the mask is not of its image's size")
            return
        answer.canvas = int(height), int(width)
        counts = coco_counts(counts) if isinstance(counts, str) else counts
        # The runs go down the columns.
        columns, left = from_counts(counts, int(width), int(height), answer.reading.source)
        answer.add_mask(place, columns.T, left=left)
    else:
        for part in segmentation if isinstance(segmentation[0], list) else [segmentation]:
            if len(part) % 2:
                answer.skip(place, "the polygon has an odd number of coordinates")
            else:
                answer.add_polygon(place, list(zip(part[::2], part[1::2], strict=True)))


def read_labelme(text: str, reading: Reading) -> None:
    data = parse_json(text, reading.source)
    # The folders are those of the worker's computer.
    image = file_name(data.get("imagePath") or "") or None
    canvas = canvas_of(data.get("imageWidth"), data.get("imageHeight"))
    answer = Answer(reading, "", image=image, canvas=canvas)
    for number, shape in enumerate(data["shapes"], 1):
        with reading.record(place := f"shape {number}", answer.skip):
            # Tools that run a model on LabelMe files give its shapes a score.
            part = answer.part(machine=bool(shape.get("score")), author=author_in(shape, data))
            with part.shape(place, shape.get("group_id")):
                _read_labelme_shape(shape, place, part)
    answer.finish()


def _read_labelme_shape(shape: dict[str, Any], place: str, answer: Answer) -> None:
    kind = shape.get("shape_type") or "polygon"
    if kind not in ("polygon", "linestrip", "mask", "circle", *_LABELME_BOXES):
        answer.skip_type(place, kind)
    elif not answer.wants(place, shape.get("label")):
        return
    elif kind == "mask":
        left, top = (int(value) for value in shape["points"][0])
        answer.add_mask(place, from_png(shape["mask"], answer.reading.source), left, top)
    else:
        points = as_points(shape["points"])
        if kind == "circle":
            centre, rim = points
            points = shapes.ellipse(centre, [np.hypot(*(rim - centre))] * 2)
        elif kind in _LABELME_BOXES and len(points) == 2:
            points = _box(points)
        answer.add_path(place, points, closed=kind != "linestrip")
