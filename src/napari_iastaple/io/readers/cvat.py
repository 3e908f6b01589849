"""CVAT XML 1.1, for images and for video."""

from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from napari_iastaple.errors import InputError
from napari_iastaple.io import limits
from napari_iastaple.io.names import file_name, frame_reference
from napari_iastaple.io.readers.mask_codes import from_counts
from napari_iastaple.io.reading import UNTOUCHED, Answer, Reading, canvas_of


def read(text: str, reading: Reading) -> None:
    root = _parse(text, reading.source)
    for image in root.iterfind("image"):
        name = file_name(image.get("name", "")) or None
        canvas = canvas_of(image.get("width"), image.get("height"))
        answer = Answer(reading, f"image {name}", image=name, canvas=canvas)
        for number, shape in enumerate(image, 1):
            _read_shape(shape, shape.get("label"), f"{answer.place}, shape {number}", answer)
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
                _read_shape(shape, track.get("label"), place, frames.setdefault(frame, new))
    for answer in frames.values():
        answer.finish(UNTOUCHED)


def _parse(text: str, source: str) -> Element:
    try:
        root: Element = ElementTree.fromstring(text.lstrip())
    except DefusedXmlException as error:
        raise InputError(f"{source} declares XML entities, which are never expanded.") from error
    except ParseError as error:
        raise ValueError(error) from error
    level = [root]
    for _ in range(limits.NESTING):
        if not (level := [child for element in level for child in element]):
            return root
    raise limits.too_deep(source)


def _read_shape(shape: Element, label: str | None, place: str, answer: Answer) -> None:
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
