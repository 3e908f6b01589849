"""COCO and YOLO data sets: 8-bit pictures, and each object with its class.

Their trainers take every unmarked pixel for background. So what is not known, such as a cell that
was left out, is painted over in the picture.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from PIL import Image

from napari_iastaple.errors import InputError, count
from napari_iastaple.geometry.labels import measure
from napari_iastaple.geometry.trace import trace_labels
from napari_iastaple.io.exports.kinds import Finished, TrainingCells
from napari_iastaple.io.exports.training import IGNORED, NO_CELLS, PAIRS, training_labels
from napari_iastaple.io.tables import write_csv
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.parameters import TARGET_KINDS

_BLANK = 114
"""The gray with which Ultralytics pads its pictures."""
_CONTRAST = 0.1, 99.9
"""The percentiles that become 0 and 255, so that a hot pixel does not darken a picture."""
_INSET = 0.02
"""In pixels. Ultralytics rounds vertices down, so on the very edge they would add a pixel."""

_OnNote = Callable[[str], object]


@dataclass(frozen=True, eq=False)
class _Layer:
    """Objects that do not overlap each other. Nuclei and their cells are two layers."""

    labels: Labels
    classes: dict[int, str]


def write_coco(
    path: Path, images: Mapping[str, Finished], cells: TrainingCells, on_note: _OnNote
) -> None:
    """Masks are run lengths, since COCO's polygons cannot have holes. `images` are by file stem."""
    names = _class_names(images)
    pictures: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    rows = []
    for stem, layers in _write_pictures(path.parent / "images", images, cells, on_note):
        height, width = images[stem].shape
        number = len(pictures) + 1
        pictures.append(
            {"id": number, "file_name": f"{stem}.png", "width": width, "height": height}
        )
        for layer in layers:
            found = measure(layer.labels)
            for cell, box in zip(found.ids.tolist(), found.box.tolist(), strict=True):
                top, left, bottom, right = box
                x, y = np.nonzero(cell == layer.labels[top:bottom, left:right].T)
                counts = _run_lengths((x + left) * height + y + top, height * width)
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": number,
                        "category_id": names.index(layer.classes[cell]) + 1,
                        "segmentation": {"size": [height, width], "counts": _compressed(counts)},
                        "area": len(x),
                        "bbox": [left, top, right - left, bottom - top],
                        "iscrowd": 0,
                        "cell": cell,
                    }
                )
        rows.append((f"images/{stem}.png", path.name, images[stem].name))
    document = {
        "info": {"description": "Exported by napari-iastaple"},
        "licenses": [],
        "images": pictures,
        "categories": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
        "annotations": annotations,
    }
    path.write_text(json.dumps(document, separators=(",", ":")), encoding="utf-8")
    _write_pairs(path.parent, rows)


def _run_lengths(pixels: Array, size: int) -> list[int]:
    """The lengths of the runs of 0 and 1 in turn, from the rising places of the 1s."""
    edges = np.setxor1d(pixels, pixels + 1, assume_unique=True)
    return np.diff(edges[edges < size], prepend=0, append=size).tolist()


def _compressed(counts: list[int]) -> str:
    """COCO's text for run lengths: signed differences, five bits to a character, lowest first."""
    codes = []
    for at, length in enumerate(counts):
        rest = length - counts[at - 2] if at > 2 else length
        while not -16 <= rest < 16:
            codes.append(rest % 32 + 32)
            rest //= 32
        codes.append(rest % 32)
    return "".join(chr(ord("0") + code) for code in codes)


def write_yolo(
    path: Path, images: Mapping[str, Finished], cells: TrainingCells, on_note: _OnNote
) -> None:
    """Ultralytics' layout for segmentation, with one polygon for each object."""
    names, folder, rows = _class_names(images), path.parent, []
    (folder / "labels/train").mkdir(parents=True)
    for stem, layers in _write_pictures(folder / "images/train", images, cells, on_note):
        file = f"labels/train/{stem}.txt"
        with (folder / file).open("w", encoding="utf-8", newline="\n") as lines:
            for layer in layers:
                for cell, parts in trace_labels(layer.labels).items():
                    points = _joined([_inset(ring) for part in parts for ring in part.rings])
                    shares = (points / layer.labels.shape[::-1]).ravel().tolist()
                    text = " ".join(f"{share:.7f}" for share in shares)
                    lines.write(f"{names.index(layer.classes[cell])} {text}\n")
        rows.append((f"images/train/{stem}.png", file, images[stem].name))
    # Without `path`, Ultralytics looks beside this file, so the folder can be moved.
    settings = {"train": "images/train", "val": "images/train", "names": dict(enumerate(names))}
    advice = "# For a fair score, move some images and their labels to folders val, and set val.\n"
    path.write_text(advice + yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
    _write_pairs(folder, rows)


def _inset(ring: Array) -> Array:
    """A traced ring, moved by `_INSET` into its object, which lies on its right."""
    onward = np.sign(np.roll(ring, -1, axis=0) - ring)
    dx, dy = (onward + np.roll(onward, 1, axis=0)).T
    return ring + _INSET * np.c_[-dy, dx]


def _joined(rings: list[Array]) -> Array:
    """One polygon for all parts and holes, by way of bridges that enclose no area."""

    def nearest(points: Array, to: Array) -> int:
        return int(np.abs(points - to).sum(axis=1).argmin())

    path, *others = rings
    for ring in others:
        ring = np.roll(ring, -nearest(ring, path[nearest(path, ring[0])]), axis=0)
        at = nearest(path, ring[0])
        # A bridge follows the pixels' edges, so that it meets no pixel's centre.
        bend = [ring[0, 0], path[at, 1]]
        path = np.vstack([path[: at + 1], bend, ring, ring[0], bend, path[at:]])
    return path


def _write_pairs(folder: Path, rows: list[tuple[str, str, str]]) -> None:
    write_csv(pd.DataFrame(rows, columns=["file", "labels", "image"]), folder / PAIRS)


def _class_names(images: Mapping[str, Finished]) -> list[str]:
    parts = (part for image in images.values() for part in (image, *image.inner.values()))
    return list(dict.fromkeys(name for part in parts for name in _own_names(part)))


def _own_names(image: Finished) -> tuple[str, ...]:
    assert image.target is not None
    return image.class_names or (TARGET_KINDS[image.target].noun,)


def _write_pictures(
    folder: Path, images: Mapping[str, Finished], cells: TrainingCells, on_note: _OnNote
) -> Iterator[tuple[str, list[_Layer]]]:
    """Write the picture of each image of which anything is known, and yield its objects."""
    folder.mkdir(parents=True)
    taught = left_out = painted = 0
    for stem, image in images.items():
        assert image.pixels is not None
        layers, unknown, objects = _known_objects(image, cells)
        kept = sum(len(measure(layer.labels).ids) for layer in layers)
        taught, left_out = taught + kept, left_out + objects - kept
        painted += bool(unknown.any())
        if unknown.all():
            continue
        channels = np.atleast_3d(image.pixels())
        if channels.shape[2] > 3:
            on_note("Pictures for COCO and YOLO hold only the first three channels.")
        picture = _as_rgb(channels[..., :3])
        picture[unknown] = _BLANK
        Image.fromarray(picture).save(folder / f"{stem}.png", compress_level=1)
        yield stem, layers
    if not taught:
        why = NO_CELLS[cells]
        if left_out and any(image.class_names for image in images.values()):
            why += " An object also needs a class, and all objects inside it must be chosen too."
        raise InputError(f"There is nothing to train on: {why}")
    if painted:
        what = f"{count(left_out, 'object')} that you did not choose or that have no class, and "
        on_note(
            f"COCO and YOLO would teach as background {what * bool(left_out)}areas that too few "
            f"workers saw. These are painted gray in {count(painted, 'image')}."
        )


def _known_objects(image: Finished, cells: TrainingCells) -> tuple[list[_Layer], Mask, int]:
    """The objects to teach, the pixels to hide, and the number of all objects."""
    layers, objects = [], 0
    unknown = training_labels(image, cells) == IGNORED
    dropped = np.zeros(image.shape, np.bool_)
    for part in (image, *image.inner.values()):
        labels, names, rows = part.all_cells(), _own_names(part), part.class_rows()
        ids = measure(labels).ids.tolist()
        classes = {cell: rows[cell]["class"] if rows else names[0] for cell in ids}
        classed = np.isin(labels, [cell for cell, name in classes.items() if name in names])
        dropped |= (labels > 0) & ~(classed & (training_labels(part, cells) > 0))
        unknown &= labels == 0
        layers.append(_Layer(labels.copy(), classes))
        objects += len(ids)
    # Hiding a nucleus spoils its cell, and hiding a cell hides its nucleus.
    while spoiled := [layer.labels for layer in layers if layer.labels[dropped].any()]:
        for labels in spoiled:
            gone = np.isin(labels, labels[dropped]) & (labels > 0)
            dropped |= gone
            labels[gone] = 0
    return layers, unknown | dropped, objects


def _as_rgb(channels: Array) -> Array:
    """One channel becomes gray, and two become red and green."""
    planes = [_as_bytes(plane) for plane in np.moveaxis(channels, 2, 0)]
    return np.dstack(planes * 3 if len(planes) == 1 else [*planes, np.zeros_like(planes[0])][:3])


def _as_bytes(plane: Array) -> Array:
    if plane.dtype == np.uint8:
        return plane
    values = plane.astype(np.float64)
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, _CONTRAST) if finite.size else (0, 1)
    if low == high:
        low, high = finite.min(), finite.max()
    shares = np.nan_to_num(((values - low) / (high - low or 1)).clip(0, 1))
    return np.rint(255 * shares).astype(np.uint8)
