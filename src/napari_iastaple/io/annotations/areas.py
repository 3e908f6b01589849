"""Joining outlines and cutting holes in them. It is imported only for files that need it.

An object in several parts is kept as pixels, since a polygon has one outer ring.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import shapely

from napari_iastaple.errors import InputError
from napari_iastaple.geometry.outlines import pack
from napari_iastaple.geometry.trace import as_polygons
from napari_iastaple.io import limits
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd, Outline, Task

# On one level, an outline with this share of its area in a background shape lies on top of that.
_ON_TOP = 0.9


def covered(shapes: Sequence[Outline], source: str) -> Array | None:
    """The runs of the pixels in any of the shapes, with the slice of those that have one."""
    if len({each.z is None for each in shapes}) > 1:
        raise InputError(f"What {source} ignores has a slice in some places, and none in others.")
    found = []
    for z in sorted({each.z for each in shapes}, key=lambda z: z or 0):
        own = [each for each in shapes if each.z == z]
        for each in _as_outline(shapely.union_all(_areas(own)), own[0], source, painted=True):
            assert each.runs is not None
            found.append(each.runs if z is None else np.insert(each.runs, 0, z, axis=1))
    return np.concatenate(found) if found else None


def one_object(parts: list[Outline], source: str) -> list[Outline]:
    areas = _areas(parts)
    # Tools group an object's bounding box with its outline.
    largest = int(shapely.area(areas).argmax())
    if len(parts[largest].points) == 4 and areas[largest].contains(shapely.centroid(areas)).all():
        areas = np.delete(areas, largest)
    painted = any(each.runs is not None for each in parts)
    return _as_outline(shapely.union_all(areas), parts[0], source, painted=painted)


def cut(
    outlines: list[Outline], background: list[Outline], levels: Mapping[Outline, int], source: str
) -> list[Outline]:
    """The outlines, less the background shapes that lie on top of them."""
    holes, kept = shapely.STRtree(_areas(background)), []
    for outline, area in zip(outlines, _areas(outlines), strict=True):
        own = []
        for at in holes.query(area, "intersects"):
            hole, above = holes.geometries[at], levels.get(background[at], 0) - levels[outline]
            within = (area & hole).area >= _ON_TOP * area.area and not area.contains_properly(hole)
            if background[at].z == outline.z and (above > 0 if above else not within):
                own.append(hole)
        rest, painted = area - shapely.union_all(own), outline.runs is not None
        kept += _as_outline(rest, outline, source, painted=painted) if own else [outline]
    return kept


def _areas(outlines: Sequence[Outline]) -> Array:
    def area(outline: Outline) -> shapely.Geometry:
        parts = [shapely.Polygon(each.points, each.holes) for each in as_polygons([outline])]
        # The buffer drops the lines that are left of a spike.
        return shapely.union_all(shapely.buffer(shapely.make_valid(parts), 0))

    return np.array([area(each) for each in outlines], object)


def _as_outline(
    area: shapely.Geometry, like: Outline, source: str, *, painted: bool
) -> list[Outline]:
    """One outline, or none if the area holds no pixel."""
    if not area.area:
        return []
    parts = shapely.get_parts(area)
    outer, *others = (shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(parts))
    if len(parts) == 1 and not painted:
        return [replace(like, points=outer, holes=tuple(others), runs=None)]
    low, high = np.reshape(area.bounds, (2, 2)).clip(0).astype(int)
    width, height = (high - low + 1).tolist()
    limits.check_pixels(height, width, f"A shape in {source}")
    # The even-odd rule fills further outer rings as it empties holes.
    rings = Outline(outer - low, tuple(ring - low for ring in others))
    runs = pack(Crowd((Task("", "", (rings,)),)), (height, width)).spans[1]
    runs = runs + low[[1, 0, 0]].astype(np.int32)
    return [Outline(runs=runs, class_name=like.class_name, z=like.z)] if len(runs) else []
