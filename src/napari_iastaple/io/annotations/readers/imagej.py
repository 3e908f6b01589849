"""ImageJ's ROIs: single files, RoiSets, and the overlay of a TIFF."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import shapely
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from napari_iastaple.errors import InputError
from napari_iastaple.io.annotations import shapes
from napari_iastaple.io.annotations.credits import author_in
from napari_iastaple.io.annotations.label_names import are_classes, is_typed, meaning
from napari_iastaple.io.annotations.nesting import names_region, with_regions_named
from napari_iastaple.io.annotations.overlays import Rois
from napari_iastaple.io.annotations.planes import PlaneAnswers
from napari_iastaple.io.annotations.reading import Answer, Reading, as_points, is_usable
from napari_iastaple.io.images.sources import stack_axis
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Outline
from napari_iastaple.model.job import ImageSource

_AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
_LINES = (ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE)

# The steps of a composite ROI's path. Steps 1 to 3 are curves of that degree.
_MOVE_TO, _LINE_TO, _CLOSE = 0, 1, 4

# ImageJ gives these names to the parts of a scale bar and of a calibration bar.
_BARS = ("|SB|", "|CB|")


def read_imagej(contents: Rois, reading: Reading) -> None:
    rois = []
    for name, content in contents:
        try:
            rois.append((name, ImagejRoi.frombytes(content)))
        except (struct.error, TypeError, ValueError):
            reading.lose(name, "the ROI is damaged")
    last = max((roi.position for _, roi in rois), default=0)
    on_channels = last > 1 and last <= _channels_of_still(reading.images)
    planes = PlaneAnswers(reading)
    titled = are_classes(
        ((roi.position, roi.z_position, roi.t_position), roi.name)
        for _, roi in rois
        if roi.name not in _BARS
    )
    said: set[Outline] = set()
    for name, roi in rois:
        # A hyperstack gives channel, slice and frame. A plain stack gives one `position`.
        frame, z = roi.t_position, roi.z_position
        if not (frame or z or roi.c_position or on_channels):
            frame = roi.position
        # ImageJ counts from 1, and 0 means none.
        answer = planes.on(frame - 1 if frame > 0 else None, z - 1 if z > 0 else None)
        properties = dict(line.partition(":")[::2] for line in roi.props.splitlines())
        answer = answer.part(author=author_in(properties))
        title = roi.name or name.removesuffix(".roi")
        answer.class_name = title if meaning(title) in ("background", "ignore") else ""
        before = len(answer.outlines)
        with answer.shape(name):
            if not titled or answer.wants(name, title if is_typed(title) else None):
                _read_roi(roi, name, answer)
        if names_region(title):
            said.update(answer.outlines[before:])
    for answer in planes.answers:
        answer.outlines = with_regions_named(answer.outlines, said)
    planes.finish()


def _channels_of_still(images: Sequence[ImageSource]) -> int:
    """0 unless the job's images are stills."""
    with suppress(InputError):
        if images and not stack_axis(images):
            # Loading merges channels that are alike, so the file's layout goes first.
            layout = getattr(images[0], "layout", None)
            return int(layout.size("CS") if layout else np.atleast_3d(images[0].load()).shape[2])
    return 0


def _read_roi(roi: ImagejRoi, place: str, answer: Answer) -> None:
    if roi.name in _BARS:
        answer.skip(place, "a scale bar is not an outline", lost=False)
    elif roi.multi_coordinates is not None:
        _add_composite(list(_rings(roi.multi_coordinates.tolist())), place, answer)
    elif roi.roitype == ROI_TYPE.FREEHAND and _is_pixel_ring(_vertices(roi)):
        answer.add_pixel_ring(place, _vertices(roi))
    elif roi.roitype in _AREAS:
        # Ellipses and rotated rectangles are saved with their vertices, as freehand ROIs.
        answer.add_polygon(place, _vertices(roi))
    elif roi.roitype in _LINES:
        # The line tools put whole numbers on pixel centres, the area tools on pixel corners.
        answer.add_path(place, _vertices(roi) + 0.5, closed=False)
    elif roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL) and not roi.subtype:
        answer.add_polygon(place, _in_bounds(roi))
    else:
        kind = roi.subtype or roi.roitype
        answer.skip_type(place, kind.name.lower())


def _is_pixel_ring(points: Array) -> bool:
    """Cellpose lists every pixel along an object's inner edge, which no hand does."""
    steps = np.abs(points - np.roll(points, 1, axis=0)).max(axis=1)
    return len(points) > 4 and bool((steps == 1).all() and (points % 1 == 0).all())


def _vertices(roi: ImagejRoi) -> Array:
    points = as_points(roi.coordinates())
    if roi.options & ROI_OPTIONS.SPLINE_FIT and len(points) > 2 and is_usable(points).all():
        return shapes.spline(points, closed=roi.roitype in _AREAS)
    return points


def _in_bounds(roi: ImagejRoi) -> Array:
    box: Sequence[float] = (roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top)
    if roi.subpixelrect:
        box = (roi.xd, roi.yd, roi.widthd, roi.heightd)
    corner, size = np.reshape(box, (2, 2))
    if roi.roitype == ROI_TYPE.OVAL:
        return shapes.ellipse(corner + size / 2, size / 2)
    return shapes.rectangle(corner, size, corner_radius=roi.rounded_rect_arc_size / 2)


def _rings(path: list[float]) -> Iterator[Array]:
    ring: list[tuple[float, float]] = []
    at = 0
    while at < len(path):
        step = int(path[at])
        end = at + 1 + 2 * (1, 1, 2, 3, 0)[range(_CLOSE + 1).index(step)]
        points = list(zip(path[at + 1 : end : 2], path[at + 2 : end : 2], strict=True))
        if step == _MOVE_TO:
            yield as_points(ring)
            ring = points
        elif step == _LINE_TO:
            ring += points
        elif step != _CLOSE:
            ring += shapes.bezier([ring[-1], *points], step)[1:].tolist()
        at = end
    yield as_points(ring)


def _add_composite(rings: list[Array], place: str, answer: Answer) -> None:
    """A ring that lies inside an odd number of others is a hole."""
    filled = [shapely.Polygon(ring) for ring in rings if len(ring) >= 3 and is_usable(ring).all()]
    # This repair follows the even-odd rule, and the buffer drops the lines that it leaves.
    area = shapely.make_valid(shapely.MultiPolygon(filled), method="linework").buffer(0)
    if area.is_empty:
        raise ValueError("no area")
    for part in shapely.get_parts(area):
        outer, *holes = map(shapely.get_coordinates, shapely.get_rings(part))
        answer.add_polygon(place, outer, holes)
