"""Label images, masks and skeletons, all turned into numbered cells."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_iastaple.errors import InputError, size_text
from napari_iastaple.geometry.labels import (
    Geometry,
    cells_from_membranes,
    components,
    fill_walls,
    measure,
    part_cells,
    slice_by_slice,
    wall_pixels,
)
from napari_iastaple.geometry.masks import shows_membranes
from napari_iastaple.geometry.photographs import is_photograph
from napari_iastaple.geometry.slices import as_sheet
from napari_iastaple.model.arrays import Array, Labels, Mask
from napari_iastaple.model.parameters import TARGET_KINDS, Target

# A piece at the image's edge that is this many times the largest cell is the space around a mesh.
OUTSIDE_RATIO = 3
# Higher ids are numbered afresh, which leaves room in an int32 to number empty areas too.
_HIGHEST_KEPT_ID = 2**30


def as_cells(array: Array, target: Target | None, name: str = "The reference") -> Labels:
    """Number the cells or objects of a reference. It is 0 wherever a partial one has no say.

    A label image stays as it is. A two-valued image is a membrane mask or skeleton if it consists
    of lines, and otherwise a mask of the cells or objects themselves.
    """
    cells = _numbered(array, target, name, partial=True)
    if is_photograph(cells):
        raise InputError(
            f"{name} looks like a gray-value image: most of its pixels differ from their "
            "neighbour. Use a label image or a mask."
        )
    return cells


def as_result(array: Array, target: Target | None, name: str = "The result") -> Labels:
    """As `as_cells`, but the open space beyond a mesh is a cell: a leak there is an error."""
    return _numbered(array, target, name, partial=False)


def as_region(array: Array, name: str = "The region") -> Mask:
    return _numbers(array, name) != 0


def common_region(*regions: Mask | None) -> Mask | None:
    """Where all of them apply. None stands for everywhere."""
    given = [each for each in regions if each is not None]
    return np.logical_and.reduce(given) if given else None


def check_shapes(shapes: dict[str, tuple[int, ...]]) -> None:
    """Refuse images of different sizes, by name."""
    (first, wanted), *others = shapes.items()
    for name, shape in others:
        if shape != wanted:
            raise InputError(
                f"Images of different shapes cannot be compared. {first} is {size_text(wanted)}. "
                f"{name} is {size_text(shape)}."
            )


def _numbered(array: Array, target: Target | None, name: str, *, partial: bool) -> Labels:
    values = _whole_numbers(_numbers(array, name), name)
    marked = values != 0
    if marked.all() or not np.array_equal(marked, values == values.max()):
        return values
    if target in ("objects", "classes") or not shows_membranes(
        as_sheet(marked, marked.shape), target
    ):
        return _instances(marked, target)
    if marked.ndim > 2:
        return part_cells(fill_walls(components(~marked)))
    # A skeleton's lines are the walls already, and stay exactly where they are.
    skeleton = is_skeleton(marked)
    cells = components(~_to_the_edge(marked)) if skeleton else cells_from_membranes(marked)
    return _without_outside(cells, ~marked) if partial else cells


def is_skeleton(lines: Mask) -> bool:
    """Whether an image's lines are one pixel wide, whatever their slope."""
    blocks = lines[1:, 1:] & lines[1:, :-1] & lines[:-1, 1:] & lines[:-1, :-1]
    return bool(np.count_nonzero(blocks) < np.count_nonzero(lines) / 10)


def _instances(marked: Mask, target: Target | None) -> Labels:
    """Pixels that meet at a corner are one object, but packed cells meet so across their walls."""
    cells = components(marked)
    if TARGET_KINDS[target].packed or (target is None and Segmentation(cells).packed):
        return cells
    return ndimage.label(marked, np.ones((3,) * marked.ndim))[0].astype(np.int32, copy=False)


def _numbers(array: Array, name: str) -> Array:
    values = np.asarray(array)
    if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be an image or a volume of numbers, but it holds {values.dtype} values "
            f"in the shape {values.shape}."
        )
    return values


def _whole_numbers(values: Array, name: str) -> Labels:
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == values.round())).all():
        raise InputError(
            f"{name} holds values that are not whole numbers, as a probability image does. "
            "Use a label image or a mask."
        )
    if values.min() < 0:
        raise InputError(f"{name} holds negative values. Labels count from 1, and 0 is no cell.")
    if values.max() > _HIGHEST_KEPT_ID:
        ids, values = np.unique(values, return_inverse=True)
        values += ids[0] != 0
    return values.astype(np.int32, copy=False)


def _to_the_edge(skeleton: Mask) -> Mask:
    """Thinning leaves lines a pixel short of the image's edge, which would join the cells there."""
    closed = skeleton.copy()
    for turn in range(4 if min(skeleton.shape) > 2 else 0):
        rows = np.rot90(skeleton, turn)[:3]
        around = np.convolve(rows.sum(axis=0), [1, 1, 1], "same")
        np.rot90(closed, turn)[0] |= rows[1] & (around == 2)
    return closed


def _without_outside(cells: Labels, interior: Mask) -> Labels:
    """Clear the space around a mesh that covers only a part of the image."""
    areas = np.bincount(cells[interior], minlength=cells.max() + 1)
    at_edge = np.zeros(areas.size, bool)
    at_edge[np.r_[cells[0], cells[-1], cells[:, 0], cells[:, -1]]] = True
    areas[0] = 0
    if not areas[~at_edge].any():
        return cells
    usual = np.quantile(areas[areas > 0], 0.5, method="lower")
    if areas[at_edge].max() <= OUTSIDE_RATIO * max(areas[~at_edge].max(), usual):
        return cells
    # The smaller pieces at the edge may be cells or pockets of the outside, so none is judged.
    return np.where(at_edge[cells], 0, cells)


# A gap is a wall if it is narrower than this share of a typical cell.
WIDEST_WALL = 0.4


class Segmentation:
    """A label image, with what is worked out once however often it is compared."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        size = max(labels.shape[-2:]) + 1
        across, down = _run_lengths(labels, size), _run_lengths(labels.swapaxes(-1, -2), size)
        chords, gaps, margins = across + down
        widest = int(max(2.0, WIDEST_WALL * _median(chords))) if chords.any() else 0
        narrow = int(gaps[: widest + 1].sum())
        edges = max(int(gaps.sum() + margins[widest + 1 :].sum()), 1)
        self.contact = 1.0 if labels.all() else narrow / edges
        """The share of the cells' edges that face another cell, across a wall at most."""
        self.packed = self.contact > 0.5
        self.touching = bool(gaps[0])
        """Some cells meet with no wall between them."""
        walls = np.r_[0, gaps[1 : widest + 1]]
        self.wall = int(_median(walls)) if walls.sum() > narrow / 10 else 0
        """The usual width of a wall in pixels; 0 where cells touch."""

    @cached_property
    def whole(self) -> Geometry:
        return measure(self.labels)

    @cached_property
    def extent(self) -> Mask:
        """The cells with their walls, which is where a partial reference of cells applies."""
        if not self.wall:
            return self.labels != 0
        return _closed(self.labels, self.wall)

    @property
    def walls(self) -> Mask:
        """The zeros that part cells, unlike those of the background."""
        return self.extent & (self.labels == 0)


@slice_by_slice
def _closed(labels: Labels, wall: int) -> Mask:
    """The cells, their rims and the gaps up to twice as wide as a wall."""
    side = 2 * wall + 1
    near = ndimage.maximum_filter(labels != 0, side, mode="constant", cval=True)
    return ndimage.minimum_filter(near, side) | wall_pixels(labels)


def guess_target(result: Segmentation, reference: Segmentation) -> Target:
    """Tell packed cells from separate objects."""
    if reference.packed:
        return "cells"
    # A few cells picked here and there are still a reference for a whole mesh.
    mesh = result.packed and len(result.whole.ids) > 1
    picked = mesh and result.whole.area.sum() > 2 * reference.whole.area.sum() > 0
    return "cells" if picked else "objects"


def _median(counts: Array) -> float:
    """The median of the values that a histogram counts."""
    total = counts.sum()
    return float(np.searchsorted(counts.cumsum(), [(total - 1) // 2, total // 2], "right").mean())


def _run_lengths(labels: Labels, size: int) -> Array:
    """Along the last axis, histograms of the lengths of cells, gaps and closing margins.

    A gap lies between two different cells, and has the length 0 where they touch. A margin lies
    between the last cell of a line and its end.
    """
    ends = np.full((*labels.shape[:-1], 1), -1, np.int32)
    flat = np.concatenate([labels, ends], axis=-1).reshape(-1)
    lasts = np.flatnonzero(flat[1:] != flat[:-1])
    lengths, value, after = np.diff(lasts, prepend=-1), flat[lasts], flat[lasts + 1]
    before = np.r_[-1, value[:-1]]
    follows_cell = (value == 0) & (before > 0) & (before != after)
    kinds = value > 0, follows_cell & (after > 0), follows_cell & (after < 0)
    counts = np.array([np.bincount(lengths[kind], minlength=size) for kind in kinds])
    counts[1, 0] = np.count_nonzero((value > 0) & (after > 0))
    return counts
