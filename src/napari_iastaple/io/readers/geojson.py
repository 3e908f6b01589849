"""GeoJSON in pixels, as QuPath writes it."""

from typing import Any

from napari_iastaple.io.documents import parse_json
from napari_iastaple.io.reading import Answer, FrameAnswers, Reading


def read(text: str, reading: Reading) -> None:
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
                if answer.wants(place, *_classes(feature.get("properties") or {})):
                    _read_geometry(geometry, place, answer)
    frames.finish()


def _classes(properties: dict[str, Any]) -> list[Any]:
    given = properties.get("classification")
    if not isinstance(given, dict):
        return [given or properties.get("name")]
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
