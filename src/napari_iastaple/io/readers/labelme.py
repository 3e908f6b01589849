"""LabelMe JSON, one file for each image."""

from typing import Any

from napari_iastaple.io.documents import parse_json
from napari_iastaple.io.names import file_name
from napari_iastaple.io.readers.mask_codes import from_png
from napari_iastaple.io.reading import Answer, Reading, canvas_of


def read(text: str, reading: Reading) -> None:
    data = parse_json(text, reading.source)
    image = file_name(data.get("imagePath") or "") or None
    canvas = canvas_of(data.get("imageWidth"), data.get("imageHeight"))
    answer = Answer(reading, "", image=image, canvas=canvas)
    for number, shape in enumerate(data["shapes"], 1):
        with answer.shape(place := f"shape {number}"):
            _read_shape(shape, place, answer)
    answer.finish()


def _read_shape(shape: dict[str, Any], place: str, answer: Answer) -> None:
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
