"""Label images as polygons that follow the pixel edges exactly."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from napari_iastaple.arrays import Array
from napari_iastaple.crowd import Outline
from napari_iastaple.geometry.runs import decode, moved_outline
from napari_iastaple.parallel import kernel


def trace_labels(labels: Array) -> dict[int, list[Outline]]:
    """The outline, with its holes, of each 4-connected part of each label but 0.

    A pixel's centre lies inside an outline exactly if the pixel belongs to that part. No ring
    touches itself, so the polygons are valid for GIS libraries and QuPath.
    """
    corners, ends, owners = trace_rings(labels)
    points, start = corners.astype(np.float64), 0
    rings: dict[tuple[int, int], list[Array]] = {}
    for owner, part, end in zip(*owners.T.tolist(), ends.tolist(), strict=True):
        rings.setdefault((owner, part), []).append(points[start:end])
        start = end
    traced: dict[int, list[Outline]] = {}
    for (value, _), (outer, *holes) in sorted(rings.items()):
        traced.setdefault(int(value), []).append(Outline(outer, tuple(holes)))
    return traced


def trace_rings(labels: Array) -> tuple[Array, Array, Array]:
    """The (x, y) corners of all rings, where each ring ends, and its label and part's number."""
    from skimage.measure import label

    parts = np.pad(label(labels, connectivity=1).astype(np.int32), 1)
    edges = np.count_nonzero(parts[1:] != parts[:-1])
    # Every corner ends a horizontal edge, and each edge serves two parts at most.
    corners = np.empty((4 * edges, 2), np.int32)
    ends = _follow_edges(parts, corners)
    # A ring's last corner is the top-left one of a pixel in its part.
    columns, rows = corners[ends - 1].T
    owners = [labels[rows, columns], parts[rows + 1, columns + 1]]
    return corners[: ends.max(initial=0)], ends, np.array(owners, np.int64).T


@kernel
def _follow_edges(parts: Array, corners: Array) -> Array:
    """Walk round each ring with its part on the right; return where each ring's corners end."""
    walked = np.zeros(parts.shape, np.bool_)
    ends = []
    count = 0
    for row in range(1, parts.shape[0] - 1):
        for column in range(1, parts.shape[1] - 1):
            part = parts[row, column]
            if (
                part == 0
                or walked[row, column]
                or parts[row - 1, column] == part
                or (parts[row, column - 1] == part and parts[row - 1, column - 1] != part)
            ):
                continue
            x, y, dx, dy = column, row, 1, 0
            while True:
                if dx == 1:
                    walked[y, x] = True
                x, y = x + dx, y + dy
                left = parts[y + (dy - dx - 1) // 2, x + (dx + dy - 1) // 2] == part
                right = parts[y + (dy + dx - 1) // 2, x + (dx - dy - 1) // 2] == part
                if left or not right:
                    dx, dy = (dy, -dx) if left else (-dy, dx)
                    corners[count, 0], corners[count, 1] = x - 1, y - 1
                    count += 1
                if x == column and y == row and dx == 1:
                    break
            ends.append(count)
    return np.array(ends, np.int64)


def as_polygons(outlines: Iterable[Outline]) -> list[Outline]:
    """Outlines for a screen or a file that needs vertices: painted ones follow their edges.

    One that was painted in a volume gives polygons on each of its slices.
    """
    polygons = []
    for outline in outlines:
        if outline.runs is None:
            polygons.append(outline)
        elif len(outline.runs):
            mask, corner = decode(outline.runs)
            for at, plane in enumerate(mask.reshape(-1, *mask.shape[-2:])):
                z = int(corner[0]) + at if mask.ndim == 3 else outline.z
                for part in trace_labels(plane.view(np.uint8)).get(1, []):
                    traced = moved_outline(part, (1, 1), corner[::-1][:2].tolist())
                    polygons.append(replace(traced, class_name=outline.class_name, z=z))
    return polygons
