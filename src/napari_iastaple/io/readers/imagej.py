"""ImageJ ROIs, single or in a RoiSet."""

import struct

import shapely
from roifile import ROI_TYPE, ImagejRoi

from napari_iastaple.arrays import Array
from napari_iastaple.io.reading import Answer, FrameAnswers, Reading, as_points, is_usable

_AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
_LINES = (ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE)


def read(rois: list[tuple[str, bytes]], reading: Reading) -> None:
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
