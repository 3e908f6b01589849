"""Cells as polygons along their pixels' edges: an ImageJ RoiSet, and GeoJSON for QuPath."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from roifile import ROI_TYPE, ImagejRoi

from napari_iastaple.arrays import Array
from napari_iastaple.crowd import Outline
from napari_iastaple.geometry.trace import trace_labels
from napari_iastaple.io.export.finished import Finished

_MOVE_TO, _LINE_TO, _CLOSE = 0, 1, 4
"""The steps of a path in a composite ROI."""


def write_roi_set(path: Path, images: Sequence[Finished]) -> None:
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for image in images:
            for cell, parts in trace_labels(image.cells()).items():
                roi = _roi(parts)
                roi.name = f"cell-{cell}"
                if image.frame is not None:
                    roi.name = f"t{image.frame:03}-{roi.name}"
                    # A plain stack goes by the first, and a hyperstack by the second.
                    roi.position = roi.t_position = image.frame + 1
                archive.writestr(f"{roi.name}.roi", roi.tobytes())


def _roi(parts: list[Outline]) -> ImagejRoi:
    rings = [ring for part in parts for ring in (part.points, *part.holes)]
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
            for cell, parts in trace_labels(image.cells()).items():
                feature = _feature(cell, parts, image.frame)
                file.write(separator + json.dumps(feature, separators=(",", ":")))
                separator = ",\n"
        file.write("\n]}\n")


def _feature(cell: int, parts: list[Outline], frame: int | None) -> dict[str, Any]:
    polygons = [[_closed(ring) for ring in (part.points, *part.holes)] for part in parts]
    geometry: dict[str, Any] = {"type": "MultiPolygon", "coordinates": polygons}
    if len(polygons) == 1:
        geometry = {"type": "Polygon", "coordinates": polygons[0]}
    if frame is not None:
        geometry["plane"] = {"c": -1, "z": 0, "t": frame}
    properties = {"objectType": "detection", "name": str(cell), "measurements": {"cell": cell}}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _closed(ring: Array) -> list[list[int]]:
    corners = ring.astype(int).tolist()
    return [*corners, corners[0]]
