"""Finished cells for other programs: TIFF files, polygons along pixel edges, and a table."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import tifffile

from napari_iastaple.errors import InputError
from napari_iastaple.evaluation.filtering import kept_interval
from napari_iastaple.evaluation.measurements import measure_cells
from napari_iastaple.geometry.labels import (
    components,
    measure,
    overlaps,
    part_cells,
    pieces,
    wall_pixels,
)
from napari_iastaple.geometry.runs import moved_outline
from napari_iastaple.geometry.trace import trace_labels
from napari_iastaple.io.atomic import safe_name
from napari_iastaple.io.exports.kinds import Finished
from napari_iastaple.io.exports.slides import slide_labels, slide_table
from napari_iastaple.io.images.medical import write_nifti, write_nrrd
from napari_iastaple.io.tables import write_csv
from napari_iastaple.model.arrays import Array, Labels, Shape, Spacing
from napari_iastaple.model.crowd import Outline

if TYPE_CHECKING:
    from roifile import ImagejRoi


_FASTEST = {"level": 1}
_LARGEST_POCKET = 4

_MOVE_TO, _LINE_TO, _CLOSE = 0, 1, 4
"""The steps of a path in a composite ROI."""

_REVIEW_COLUMNS = ["support", "suspicion", "reviewed"]
_CLASS_COLUMNS = ["class", "class_probability", "class_votes", "parent"]


def _label_type(highest: int) -> np.dtype[Any]:
    return np.dtype(np.uint16 if highest < 2**16 else np.uint32)


def write_plane(path: Path, plane: Array, spacing: Spacing | None) -> None:
    """An image or a volume of one channel."""
    _write_frames(path, [plane], 1, plane.shape, plane.dtype, spacing)


def _write_frames(
    path: Path,
    arrays: Iterable[Array],
    frames: int,
    shape: Shape,
    dtype: np.dtype[Any],
    spacing: Spacing | None,
) -> None:
    """Write so many images or volumes of one shape, a plane at a time.

    tifffile's ImageJ mode refuses 32-bit integers, which Fiji opens, so the header is made here.
    """
    header = tifffile.imagej_description((frames, *shape), "T" + "ZYX"[-len(shape) :])
    if spacing:
        header += "unit=um\n" + f"spacing={spacing[0]}\n" * (len(shape) == 3)
    planes = (plane for array in arrays for plane in array.reshape(-1, *shape[-2:]))
    # Probabilities shrink little, and compressing them costs more than a whole STAPLE run.
    packed = dtype.kind != "f"
    large = frames * prod(shape) * dtype.itemsize > 2**32 - 2**25
    with tifffile.TiffWriter(path, bigtiff=large) as file:
        for page, plane in enumerate(planes):
            file.write(
                plane.astype(dtype, copy=False),
                photometric="minisblack",
                compression="zlib" if packed else None,
                compressionargs=_FASTEST if packed else None,
                resolution=(1 / spacing[-1], 1 / spacing[-2]) if spacing else None,
                resolutionunit="NONE",
                description=None if page else header,
                metadata=None,
            )


def write_labels(path: Path, cells: Labels, spacing: Spacing | None) -> None:
    """16 bits where the ids fit, and otherwise 32."""
    _write_frames(path, [cells], 1, cells.shape, _label_type(int(cells.max(initial=0))), spacing)


def write_label_tiff(path: Path, images: Sequence[Finished]) -> None:
    """One image, or the frames of a movie as a stack. A frame that is missing stays empty."""
    first = images[0]
    if first.frame is None:
        write_labels(path, slide_labels(first.cells(), first.on_slide), first.spacing)
        return
    kind = _label_type(max(int(image.cells().max(initial=0)) for image in images))
    by_frame = {image.frame: image for image in images}
    planes = (
        by_frame[frame].cells() if frame in by_frame else np.zeros(first.shape, kind)
        for frame in range(first.frames)
    )
    _write_frames(path, planes, first.frames, first.shape, kind, first.spacing)


def write_on_grid(path: Path, image: Finished) -> None:
    """The labels as NIfTI or NRRD, in the order and at the place of the image's own file."""
    assert image.grid is not None
    cells = image.cells()
    write = write_nifti if image.grid.format == "nifti" else write_nrrd
    write(path, cells.astype(_label_type(int(cells.max(initial=0)))), image.grid)


def write_tissue_analyzer(path: Path, images: Sequence[Finished]) -> None:
    """One-pixel walls at 255 around 4-connected cells."""
    (image,) = images
    cells = part_cells(image.cells())
    walls = wall_pixels(cells)
    # Tissue Analyzer would count a few pixels left inside a junction as a cell.
    pockets = components((cells == 0) & ~walls)
    walls |= (np.bincount(pockets.ravel()) <= _LARGEST_POCKET)[pockets] & (pockets > 0)
    write_plane(path, walls.astype(np.uint8) * 255, image.spacing)


def lost_to_walls(cells: Labels) -> int:
    """How many cells are not one region once walls part them all."""
    regions, owners, _ = overlaps(pieces(part_cells(cells)), cells)
    _, counts = np.unique(owners[regions > 0], return_counts=True)
    return len(measure(cells).ids) - int(np.count_nonzero(counts == 1))


def write_roi_set(path: Path, images: Sequence[Finished]) -> None:
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for image in images:
            rows = image.class_rows(image.on_slide)
            for z, cell, parts in _traced(image):
                roi = _roi(parts)
                name = rows.get(cell, {}).get("class", "")
                roi.name = f"{name or 'cell'}-{cell}" + ("" if z is None else f"-z{z:03}")
                roi.group = image.class_names.index(name) + 1 if name else 0
                if image.frame is not None:
                    roi.name = f"t{image.frame:03}-{roi.name}"
                if z is not None and image.frame is not None:
                    roi.z_position, roi.t_position = z + 1, image.frame + 1
                elif (place := image.frame if z is None else z) is not None:
                    # A hyperstack takes this as its slice or frame too. With `t_position`, ImageJ
                    # would discard it, and a stack of one channel would stay on its current plane.
                    roi.position = place + 1
                # A class is the user's text, and no part of a path.
                entry = roi.name.replace(name, safe_name(name), 1) if name else roi.name
                archive.writestr(f"{entry}.roi", roi.tobytes())


def _traced(image: Finished) -> Iterator[tuple[int | None, int, list[Outline]]]:
    """The slice, which is None in an image, the id and the polygons of each section."""
    cells, place = image.cells(), image.on_slide
    for z, plane in enumerate(cells) if cells.ndim == 3 else [(None, cells)]:
        for cell, parts in trace_labels(plane).items():
            if place is None:
                yield z, cell, parts
            else:
                moved = [moved_outline(part, (1, 1), (place.x, place.y)) for part in parts]
                yield z, cell + place.id_offset, moved


def _roi(parts: list[Outline]) -> "ImagejRoi":
    from roifile import ROI_TYPE, ImagejRoi  # Only this export needs it.

    rings = [ring for part in parts for ring in part.rings]
    corners = np.concatenate(rings).astype(np.int32)
    if len(rings) == 1:
        roi = ImagejRoi.frompoints(corners, name="")
        roi.roitype = ROI_TYPE.TRACED
    else:
        path = np.concatenate([_path(ring) for ring in rings]).astype(np.float32)
        roi = ImagejRoi(roitype=ROI_TYPE.RECT, multi_coordinates=path, shape_roi_size=len(path))
    roi.left, roi.top = corners.min(axis=0).tolist()
    roi.right, roi.bottom = corners.max(axis=0).tolist()
    return roi


def _path(ring: Array) -> Array:
    steps = np.column_stack([np.full(len(ring), _LINE_TO), ring])
    steps[0, 0] = _MOVE_TO
    return np.append(steps, _CLOSE)


def write_geojson(path: Path, images: Sequence[Finished]) -> None:
    """Detections, not annotations, since QuPath draws thousands of those without slowing down."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        separator = "\n"
        for image in images:
            rows = image.class_rows(image.on_slide)
            for z, cell, parts in _traced(image):
                feature = _feature(cell, parts, image.frame, z)
                _classify(feature["properties"], rows.get(cell, {}))
                file.write(separator + json.dumps(feature, separators=(",", ":")))
                separator = ",\n"
        file.write("\n]}\n")


def _feature(cell: int, parts: list[Outline], frame: int | None, z: int | None) -> dict[str, Any]:
    polygons = [[_closed(ring) for ring in part.rings] for part in parts]
    geometry: dict[str, Any] = {"type": "MultiPolygon", "coordinates": polygons}
    if len(polygons) == 1:
        geometry = {"type": "Polygon", "coordinates": polygons[0]}
    if frame is not None or z is not None:
        geometry["plane"] = {"c": -1, "z": z or 0, "t": frame or 0}
    properties = {"objectType": "detection", "name": str(cell), "measurements": {"cell": cell}}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _classify(properties: dict[str, Any], row: dict[str, Any]) -> None:
    if name := row.get("class"):
        properties["classification"] = {"name": name}
    numbers = {key: value for key, value in row.items() if key != "class" and pd.notna(value)}
    properties["measurements"] |= {key: round(value, 4) for key, value in numbers.items()}


def _closed(ring: Array) -> list[list[int]]:
    corners = ring.astype(int).tolist()
    return [*corners, corners[0]]


def write_counts(path: Path, images: Sequence[Finished]) -> None:
    """A row for each image. A plain label image has no interval."""
    rows = []
    for image in images:
        kept = len(measure(image.cells()).ids)
        gone = len(measure(image.all_cells()).ids) - kept
        low, high = kept_interval(image.count_interval(), kept, gone) or (None, None)
        rows.append((image.name, kept, low, high, gone))
    table = pd.DataFrame(rows, columns=["image", "cells", "cells_low", "cells_high", "left_out"])
    write_csv(table.astype({"cells_low": "Int64", "cells_high": "Int64"}), path)


def write_measurements(path: Path, images: Sequence[Finished]) -> None:
    # Images may differ in their channels, and so in their columns.
    tables = [measurements(image) for image in images]
    write_csv(pd.concat([table for table in tables if len(table)] or tables[:1]), path)


def pixels_if_any(image: Finished) -> Array | None:
    """A result outlives its image's file."""
    with suppress(InputError):
        return image.pixels() if image.pixels else None
    return None


def measurements(image: Finished) -> pd.DataFrame:
    """A row for each cell. Whatever is not known, such as the pixel size, is left empty."""
    table = measure_cells(image.all_cells(), pixels_if_any(image), image.spacing, image.target)
    # A cell keeps its neighbours, and its share of the walls, when those are left out.
    if image.unfiltered:
        table = table[table["cell"].isin(measure(image.cells()).ids)].reset_index(drop=True)
    if image.review is None:
        review = table[["cell"]].assign(**dict.fromkeys(_REVIEW_COLUMNS))
    else:
        review = image.review().filter(["cell", *_REVIEW_COLUMNS, *_CLASS_COLUMNS])
        review = review.round({"suspicion": 4, "class_probability": 4})
    first, last = table.loc[:, :"at_edge"], table.loc[:, "pixels":]
    table = first.merge(review, how="left", on="cell").join(last)
    if image.tracks:
        # Nullable, or the rows of stills would turn the numbers into floats.
        table = table.join(image.tracks().set_index("cell").astype("Int64"), on="cell")
    table = slide_table(table, image.on_slide, image.spacing)
    frame = image.frame if image.time is None else image.time
    return table.assign(image=image.name, frame=pd.Series(frame, table.index, "Int64"))[
        ["image", "frame", *table]
    ]
