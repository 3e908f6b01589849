"""YOLO's polygons: a line for each object, with its class and x y x y ... as shares of the size."""

from pathlib import Path

import numpy as np
import yaml

from napari_iastaple.errors import InputError
from napari_iastaple.io.annotations.reading import Answer, Reading
from napari_iastaple.io.images.formats import picture_format
from napari_iastaple.io.text import as_text, read_bytes
from napari_iastaple.model.arrays import Shape
from napari_iastaple.model.crowd import Task

# A label file lies at most this deep in its data set, as in labels/train/wing.txt.
_DEPTH = 3
# A tile is scaled to its box later, so any size serves.
_TILE_CANVAS = (4096, 4096)
_BOX_NUMBERS = 4


def read_yolo(text: str, reading: Reading) -> None:
    path = Path(reading.source).absolute()
    lines = {number: line.split() for number, line in enumerate(text.splitlines(), 1)}
    # A model adds its confidence to each line.
    is_box = {n: len(line) <= _BOX_NUMBERS + 2 for n, line in lines.items() if line}
    if is_box and all(is_box.values()):
        raise InputError(
            f"{reading.source} holds YOLO's boxes for detection, which do not show an object's "
            "outline. Export polygons, in YOLO's format for segmentation."
        )
    in_data_set = "labels" in path.parts[-_DEPTH:]
    image = reading.pictures.find(path.stem) or (path.stem if in_data_set else None)
    canvas, names = _size(path, image, reading), _class_names(path)
    if not is_box:
        empty = Task("", "", (), image=image, painted=True, canvas=canvas, source=reading.source)
        reading.tasks.append(empty)
        return
    answer = Answer(reading, "", image=image, canvas=canvas)
    for number in is_box:
        kind, *numbers = lines[number]
        part = answer.part(machine=len(numbers) % 2 == 1 and not is_box[number])
        with part.shape(place := f"line {number}"):
            if is_box[number]:
                part.skip(place, "a box for detection is not an outline")
            elif part.wants(place, names.get(kind := f"{float(kind):.0f}", kind)):
                shares = np.array(numbers[: len(numbers) // 2 * 2], float).reshape(-1, 2)
                part.add_polygon(place, shares * canvas[::-1])
    if answer.with_parts[1:]:
        reading.keep("", "its lines end with a confidence, as only a program's predictions do")
    answer.finish()


def _size(path: Path, image: str | None, reading: Reading) -> Shape:
    sizes = {each.name: each.shape[-2:] for each in reading.images}
    if image in sizes:
        return sizes[image]
    if image in reading.pictures.names:
        return _TILE_CANVAS
    twin = Path(*("images" if part == "labels" else part for part in path.parts[-_DEPTH:-1]))
    for folder in (path.parents[min(_DEPTH, len(path.parents)) - 1] / twin, path.parent):
        for file in sorted(folder.glob("*.*")):
            if file.stem == path.stem and (kind := picture_format(file)):
                layout = kind.layouts(file)[0]
                return layout.size("Y"), layout.size("X")
    if sizes:
        return next(iter(sizes.values())) if len({*sizes.values()}) == 1 else _TILE_CANVAS
    raise InputError(
        f"{reading.source} gives its polygons as shares of the size of an image that is not known. "
        "Open the image first, or put it beside this file under the same name."
    )


def _class_names(path: Path) -> dict[str, str]:
    """From the nearest data.yaml or classes.txt."""
    for folder in path.parents[:_DEPTH]:
        for file in (folder / "data.yaml", folder / "dataset.yaml", folder / "classes.txt"):
            if not file.is_file():
                continue
            text = as_text(read_bytes(file)) or ""
            try:
                # This loader makes nothing but text, lists and dictionaries.
                is_list = file.suffix == ".txt"
                names = text.splitlines() if is_list else yaml.load(text, yaml.BaseLoader)["names"]
            except (yaml.YAMLError, KeyError, TypeError) as error:
                raise InputError(f"{file} does not list the classes under `names`.") from error
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return {str(number): name for number, name in pairs if isinstance(name, str)}
    return {}
