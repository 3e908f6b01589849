"""What image viewers save: ImageJ ROIs, QuPath's GeoJSON, and napari's CSV of shapes."""

import struct
from typing import Any

import numpy as np
import shapely
from roifile import ROI_TYPE, ImagejRoi

from napari_iastaple.arrays import Array
from napari_iastaple.errors import InputError
from napari_iastaple.io.limits import parse_json
from napari_iastaple.io.reading import Answer, FrameAnswers, Reading, as_points, is_usable
from napari_iastaple.io.tables import Sheet, read_numbers, texts

_AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
_LINES = (ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE)

_AXES = ("axis-0", "axis-1", "axis-2", "axis-3")
_SHAPES_COLUMNS = dict.fromkeys(("index", "shape-type", "vertex-index", *_AXES), ())


def read_imagej(rois: list[tuple[str, bytes]], reading: Reading) -> None:
    frames = FrameAnswers(reading)
    for name, content in rois:
        try:
            roi = ImagejRoi.frombytes(content)
        except (struct.error, TypeError, ValueError):
            reading.drop(name, "the ROI is damaged")
            continue
        # ImageJ counts from 1, and 0 means no position.
        position = roi.t_position or roi.z_position or (0 if roi.c_position else roi.position)
        answer = frames.on(position - 1 if position > 0 else None)
        with answer.shape(name):
            _read_roi(roi, name, answer)
    frames.finish()


def _read_roi(roi: ImagejRoi, place: str, answer: Answer) -> None:
    if roi.multi_coordinates is not None:
        try:
            rings = roi.coordinates(multi=True)
        except RuntimeError:
            answer.skip(place, "the composite ROI has curved segments")
            return
        _add_composite([as_points(ring) for ring in rings], place, answer)
    elif roi.roitype in _AREAS:
        answer.add_polygon(place, roi.coordinates())
    elif roi.roitype in _LINES:
        # The line tools put whole numbers on pixel centres, the area tools on pixel corners.
        answer.add_line(place, as_points(roi.coordinates()) + 0.5)
    else:
        answer.skip(place, f"a shape of type {roi.roitype.name.lower()} is not an outline")


def _add_composite(rings: list[Array], place: str, answer: Answer) -> None:
    """A ring that lies inside an odd number of others is a hole in the smallest of them."""
    rings = [ring for ring in rings if len(ring) >= 3 and is_usable(ring).all()]
    if not rings:
        raise ValueError("no rings")
    areas = shapely.make_valid([shapely.Polygon(ring) for ring in rings])
    sizes = shapely.area(areas)
    around: list[list[int]] = [[] for _ in rings]
    for inner, outer in shapely.STRtree(areas).query(areas, "within").T.tolist():
        if sizes[outer] > sizes[inner]:
            around[inner].append(outer)
    holes: list[list[Array]] = [[] for _ in rings]
    for ring, outers in zip(rings, around, strict=True):
        if len(outers) % 2:
            holes[min(outers, key=lambda outer: sizes[outer])].append(ring)
    for ring, outers, own_holes in zip(rings, around, holes, strict=True):
        if len(outers) % 2 == 0:
            answer.add_polygon(place, ring, own_holes)


def read_geojson(text: str, reading: Reading) -> None:
    data = parse_json(text, reading.source)
    features = data if isinstance(data, list) else data.get("features", [data])
    # QuPath leaves out the plane of whatever lies on the first.
    frames = FrameAnswers(reading, unstated=0)
    for number, feature in enumerate(features, 1):
        with reading.record(place := f"feature {number}"):
            geometry = feature.get("geometry", feature)
            plane = geometry.get("plane") or {}
            answer = frames.on(plane.get("t") or plane.get("z") or None)
            with answer.shape(place):
                properties = feature.get("properties") or {}
                given = properties.get("classification")
                name = None if given else properties.get("name")
                if answer.wants(place, *_classes(given), name=name):
                    _read_geometry(geometry, place, answer)
    frames.finish()


def _classes(given: Any) -> list[Any]:
    if not isinstance(given, dict):
        return [given]
    return given.get("names") or [given.get("name")]


def _read_geometry(geometry: dict[str, Any], place: str, answer: Answer) -> None:
    kind = geometry["type"]
    if kind == "GeometryCollection":
        for part in geometry["geometries"]:
            _read_geometry(part, place, answer)
    elif kind in ("Polygon", "MultiPolygon"):
        parts = [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]
        for outer, *holes in parts:
            answer.add_polygon(place, outer, holes)
    elif kind == "LineString":
        answer.add_line(place, geometry["coordinates"])
    else:
        answer.skip(place, f"a shape of type {kind} is not an outline")


def read_napari_shapes(sheet: Sheet, reading: Reading) -> None:
    table = sheet.read(sheet.find(_SHAPES_COLUMNS), numeric=_AXES)
    if "axis-3" in table:
        raise InputError(f"{sheet.source} has four or more axes, so it is not clear which is time.")
    positions = read_numbers(sheet, table, [axis for axis in _AXES if axis in table])
    order = np.arange(len(table))
    if "vertex-index" in table:
        vertex = read_numbers(sheet, table, ["vertex-index"], whole=True)[:, 0]
        order = np.argsort(vertex, kind="stable")
    shapes: dict[int, list[int]] = {}
    for row, shape in zip(order.tolist(), texts(table["index"])[0][order].tolist(), strict=True):
        shapes.setdefault(shape, []).append(row)
    kind_of, kinds = texts(table["shape-type"])
    frames = FrameAnswers(reading)
    for rows in sorted(shapes.values(), key=min):
        with reading.record(place := f"row {table.index[min(rows)]}"):
            kind = kinds[kind_of[rows[0]]].casefold()
            answer = frames.on(round(positions[rows[0], 0]) if "axis-2" in table else None)
            # napari gives (row, column), with whole numbers on pixel centres.
            points = positions[rows][:, [-1, -2]] + 0.5
            if kind in ("polygon", "path"):
                (answer.add_polygon if kind == "polygon" else answer.add_line)(place, points)
            else:
                answer.skip(place, f"a shape of type {kind or 'unknown'} is not an outline")
    frames.finish()
