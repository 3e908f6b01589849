"""CVAT XML 1.1 for images and video, COCO instances, and LabelMe JSON."""

from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from napari_iastaple.errors import InputError
from napari_iastaple.io import limits
from napari_iastaple.io.limits import parse_json
from napari_iastaple.io.names import file_name, frame_reference
from napari_iastaple.io.readers.masks import coco_counts, from_counts, from_png
from napari_iastaple.io.reading import UNTOUCHED, Answer, Reading, canvas_of
from napari_iastaple.io.tables import tidy_name


def read_cvat(text: str, reading: Reading) -> None:
    root = _parse_xml(text, reading.source)
    for image in root.iterfind("image"):
        name = file_name(image.get("name", "")) or None
        canvas = canvas_of(image.get("width"), image.get("height"))
        answer = Answer(reading, f"image {name}", image=name, canvas=canvas)
        for number, shape in enumerate(image, 1):
            _read_cvat_shape(shape, shape.get("label"), f"{answer.place}, shape {number}", answer)
        answer.finish(UNTOUCHED)

    size = (root.findtext(f"meta//original_size/{side}") for side in ("width", "height"))
    canvas = canvas_of(*size)
    frames: dict[int, Answer] = {}
    for track in root.iterfind("track"):
        for shape in track:
            place = f"track {track.get('id')}, frame {shape.get('frame')}"
            # A shape that is `outside` only marks the end of its track.
            if shape.get("outside") == "1":
                continue
            if shape.get("keyframe") == "0":
                reading.drop(place, "the shape was interpolated, not drawn")
                continue
            with reading.record(place):
                frame = int(shape.attrib["frame"])
                new = Answer(reading, place, image=frame_reference(None, frame), canvas=canvas)
                _read_cvat_shape(shape, track.get("label"), place, frames.setdefault(frame, new))
    for answer in frames.values():
        answer.finish(UNTOUCHED)


def _parse_xml(text: str, source: str) -> Element:
    try:
        root: Element = ElementTree.fromstring(text.lstrip())
    except DefusedXmlException as error:
        raise InputError(f"{source} declares XML entities, which are never expanded.") from error
    except ParseError as error:
        raise ValueError(error) from error
    limits.check_nesting(root, iter, source)
    return root


def _read_cvat_shape(shape: Element, label: str | None, place: str, answer: Answer) -> None:
    with answer.shape(place):
        if shape.tag not in ("polygon", "polyline", "mask"):
            answer.skip(place, f"a shape of type {shape.tag} is not an outline")
        elif not answer.wants(place, label):
            return
        elif shape.tag == "mask":
            left, top, width, height = (
                round(float(shape.attrib[key])) for key in ("left", "top", "width", "height")
            )
            counts = [int(count) for count in shape.attrib["rle"].split(",")]
            mask, first = from_counts(counts, height, width, answer.reading.source)
            answer.add_mask(place, mask, left, top + first)
        else:
            points = [pair.split(",") for pair in shape.attrib["points"].strip("; ").split(";")]
            (answer.add_polygon if shape.tag == "polygon" else answer.add_line)(place, points)


def read_coco(text: str, reading: Reading) -> None:
    data = parse_json(text, reading.source)
    if isinstance(data, list):
        # A results file is just the annotations.
        data = {"annotations": data}
    labels = {tidy_name(each.get("id")): each.get("name") for each in data.get("categories") or ()}
    answers: dict[str, Answer] = {}
    repeated = set()
    for number, image in enumerate(data.get("images") or (), 1):
        with reading.record(f"image {number}"):
            key = tidy_name(image["id"])
            name = reading.unprefixed(file_name(image.get("file_name") or f"image {key}"))
            canvas = canvas_of(image.get("width"), image.get("height"))
            answer = Answer(reading, f"image {name}", image=name, canvas=canvas)
            if answers.setdefault(key, answer).image != name:
                repeated.add(key)
    listed = bool(answers)
    for number, annotation in enumerate(data["annotations"], 1):
        with reading.record(place := f"annotation {number}"):
            key = tidy_name(annotation.get("image_id"))
            if key in repeated or (listed and key not in answers):
                reading.drop(place, "its image_id does not name exactly one image")
                continue
            answer = answers.setdefault(key, Answer(reading, place, image=f"image {key}"))
            category = tidy_name(annotation.get("category_id"))
            with answer.shape(place):
                if answer.wants(place, labels.get(category, category)):
                    _read_segmentation(annotation.get("segmentation"), place, answer)
    for answer in answers.values():
        if not listed and len(answers) == 1:
            answer.image = None
        answer.finish(UNTOUCHED)


def _read_segmentation(segmentation: Any, place: str, answer: Answer) -> None:
    if not segmentation:
        answer.skip(place, "the annotation has no segmentation, only a box or points")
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
    image = file_name(data.get("imagePath") or "") or None
    canvas = canvas_of(data.get("imageWidth"), data.get("imageHeight"))
    answer = Answer(reading, "", image=image, canvas=canvas)
    for number, shape in enumerate(data["shapes"], 1):
        with answer.shape(place := f"shape {number}"):
            _read_labelme_shape(shape, place, answer)
    answer.finish()


def _read_labelme_shape(shape: dict[str, Any], place: str, answer: Answer) -> None:
    kind = shape.get("shape_type") or "polygon"
    if kind not in ("polygon", "linestrip", "mask"):
        answer.skip(place, f"a shape of type {kind} is not an outline")
    elif not answer.wants(place, shape.get("label")):
        return
    elif kind == "mask":
        left, top = (int(value) for value in shape["points"][0])
        answer.add_mask(place, from_png(shape["mask"], answer.reading.source), left, top)
    else:
        (answer.add_polygon if kind == "polygon" else answer.add_line)(place, shape["points"])
