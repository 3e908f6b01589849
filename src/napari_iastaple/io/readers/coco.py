"""COCO instance annotations: polygons, and masks in either run-length code."""

from typing import Any

from napari_iastaple.io.documents import parse_json
from napari_iastaple.io.names import file_name
from napari_iastaple.io.readers.mask_codes import coco_counts, from_counts
from napari_iastaple.io.reading import UNTOUCHED, Answer, Reading, canvas_of
from napari_iastaple.io.spreadsheet import tidy_name


def read(text: str, reading: Reading) -> None:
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
