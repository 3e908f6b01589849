"""The edits. Each takes valid cells and a gesture, and returns the patch that leaves them valid.

None changes its arguments, or looks further than the cells that the gesture touches. A path is the
track of the mouse, as (n, 2) rows and columns. In a volume it is (n, 3), and lies on one slice.
`fresh` supplies the ids of new cells. Merging and deleting act on every part of a cell. The other
edits change only the parts that they touch.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import combinations, count, groupby

import numpy as np
from scipy import ndimage
from skimage.draw import polygon2mask
from skimage.segmentation import watershed

from napari_iastaple.editing.patches import (
    SMALLEST_PIECE,
    EditError,
    Patch,
    among,
    close_seam,
    commonest_id,
    dilated,
    enclose,
    enclose_parts,
    fill_holes,
    filled_slices,
    ids_in,
    join,
    largest_piece,
    mend,
    parts_under,
    pieces_of,
    pixel_mask,
    taken_by,
    thin_walls,
    window_around,
)
from napari_iastaple.geometry.labels import pieces
from napari_iastaple.model.arrays import (
    Array,
    Labels,
    Mask,
    Shape,
    Window,
    box_of_points,
    corner,
    widened,
)

WIDEST_GAP = 256
"""A click fills a gap between cells that reaches no further than this, in pixels."""
SWALLOWED = 0.7
"""A cell's part that lies this much inside a new outline becomes part of the new cell."""


def merge(cells: Labels, path: Array, *, walls: bool = True) -> Patch:
    """Merge the cells at the path's ends. Packed cells that others part take those in too."""
    pixels = trace(path, cells.shape)
    crossed = cells_along(cells, pixels)
    if len(set(crossed)) < 2:
        raise EditError("To merge, drag from one cell into its neighbour.")
    window = enclose(cells, crossed, box_of_points(pixels))
    if crossed[0] != crossed[-1]:
        with suppress(EditError):
            return merge_cells(cells, window, [crossed[0], crossed[-1]], walls=walls)
    return merge_cells(cells, window, list(dict.fromkeys(crossed)), walls=walls)


def merge_cells(cells: Labels, window: Window, chain: list[int], *, walls: bool = True) -> Patch:
    """Merge cells that lie in the window, under the largest's id. Packed ones must adjoin."""
    before, labels = cells[window], cells[window].copy()
    largest = max(chain, key=lambda cell: np.count_nonzero(labels == cell))
    if walls:
        for cell in chain[1:]:
            if not join(labels, labels == chain[0], labels == cell, chain[0]):
                raise EditError("Those cells are not neighbours, so they cannot be merged.")
    else:
        for first, second in combinations(chain, 2):
            close_seam(labels, before == first, before == second, largest)
    labels[among(labels, chain)] = largest
    return Patch(window, labels)


def merge_across(cells: Labels, path: Array, *, walls: bool = True) -> Patch:
    """Merge a volume's clicked cell with the one that covers most of it on a slice beside."""
    cell, z, window = _clicked(cells, path)
    labels = cells[window]
    beside = labels[max(z - 1, 0) : z + 2][:, labels[z] == cell]
    other = commonest_id(beside[beside != cell])
    if not other:
        raise EditError("No other cell touches this one on the slice before or after.")
    return merge_cells(cells, enclose(cells, [cell, other], window), [cell, other], walls=walls)


def split_after(cells: Labels, path: Array, fresh: Iterator[int], *, walls: bool = True) -> Patch:
    """Split a volume's clicked cell between this slice and the next."""
    cell, z, window = _clicked(cells, path)
    labels = cells[window].copy()
    slices = np.arange(len(labels))[:, None, None]
    own = labels == cell
    beyond = np.any(parts_under(own, own & (slices == z), walls), axis=0) & (slices > z)
    if not beyond.any():
        raise EditError("The cell ends on this slice. Click it where its first part should end.")
    labels[beyond] = next(fresh)
    return Patch(window, labels)


def _clicked(cells: Labels, path: Array) -> tuple[int, int, Window]:
    """The cell at a path's start, that slice as counted in the cell's window, and the window."""
    pixels = trace(path[:1], cells.shape)
    cell = commonest_id(cells[tuple(pixels.T)])
    if not cell:
        raise EditError("There is no cell there. Click inside a cell.")
    window = enclose(cells, [cell], box_of_points(pixels))
    return cell, int(pixels[0, 0]) - window[0].start, window


def split_along(cells: Labels, path: Array, fresh: Iterator[int], *, walls: bool = True) -> Patch:
    """Cut the cell that the line runs through, on all its slices. The larger part keeps the id."""
    pixels = _wall_to_wall(cells, trace(path, cells.shape))
    if cell := _cell_under(cells, pixels, walls):
        window = enclose_parts(cells, [cell], box_of_points(pixels))
        line = pixel_mask(pixels, window)
        if cells.ndim == 3:
            parts = parts_under(cells[window] == cell, _four_connected(line), walls)
            line = _through(np.any(parts, axis=0), (pixels - corner(window))[:, 1:])
        if patch := cut_cell(cells, window, cell, line, fresh, walls=walls):
            return patch
    raise EditError("To split a cell, draw a line right across it.")


def _cell_under(cells: Labels, pixels: Array, walls: bool) -> int:
    """The cell on which most of a line lies, or 0."""
    if not len(pixels):
        return 0
    line = pixel_mask(pixels, box := box_of_points(pixels))
    return commonest_id(cells[box][line if walls else _four_connected(line)])


def _four_connected(line: Mask) -> Mask:
    """A line with its diagonal steps filled in, so that no diagonal shape slips through it."""
    beside = np.zeros_like(line)
    beside[..., 1:] |= line[..., :-1]
    beside[..., :-1] |= line[..., 1:]
    sealed = line.copy()
    sealed[..., :-1, :] |= beside[..., :-1, :] & line[..., 1:, :]
    return sealed


def _through(inside: Mask, line: Array) -> Mask:
    """A line on every slice, carried on at both ends as far as the cell reaches on any."""
    shadow = dilated(inside.max(axis=0), diagonally=True).astype(np.int32)
    ends = [_extension(shadow, each) for each in (line, line[::-1]) if shadow[tuple(each[0])]]
    wall = np.zeros_like(inside)
    wall[:, *np.concatenate([line, *ends]).T] = True
    return wall & dilated(inside, diagonally=True)


def cut_cell(
    cells: Labels, window: Window, cell: int, line: Mask, fresh: Iterator[int], *, walls: bool
) -> Patch | None:
    """Split a cell along a line, or return None if that parts nothing."""
    labels = cells[window].copy()
    for part in parts_under(labels == cell, line if walls else _four_connected(line), walls):
        if len(sides := _sides(part, line, walls)) > 1:
            _share_out(labels, part, sides, cell, fresh, walls)
    return None if np.array_equal(labels, cells[window]) else Patch(window, labels)


def divide(
    cells: Labels,
    window: Window,
    cell: int,
    basins: Array,
    ridge: Mask,
    fresh: Iterator[int],
    *,
    walls: bool,
) -> Patch | None:
    """Make a cell of each numbered basin in a cell, or return None if fewer than two are fit.

    Packed cells get a wall on the `ridge` between the basins, except between slices.
    """
    whole, sides = basins != 0, []
    for own in (basins == basin for basin in sorted(ids_in(basins[whole]))):
        others = dilated(whole & ~own, diagonally=not walls)
        side = largest_piece(own & ~(ridge & others)) if walls else own
        # A part that lay apart already may be of any size.
        apart = not (own & dilated(others, across=True)).any()
        if side.sum() >= (1 if apart else SMALLEST_PIECE):
            sides.append(side)
    if len(sides) < 2:
        return None
    labels = cells[window].copy()
    sides.sort(key=np.count_nonzero, reverse=True)
    _share_out(labels, whole, sides, cell, fresh, walls)
    return Patch(window, labels)


def _sides(part: Mask, line: Mask, walls: bool) -> list[Mask]:
    """What a line cuts a part into, largest first. Without `walls`, they hold all its pixels."""
    if walls:
        return pieces_of(part & ~line)
    sides = pieces_of(part & ~_four_connected(line), walls=False)
    if len(sides) < 2:
        return [part]
    numbers = list(range(1, len(sides) + 1))
    nearest = nearest_seed(np.select(sides, numbers), part)
    return [nearest == number for number in numbers]


def nearest_seed(seeds: Array, zone: Mask) -> Labels:
    """Give each pixel of a zone to the seed that is nearest within the zone."""
    labels, used = np.zeros(zone.shape, np.int32), filled_slices(zone)
    labels[used] = watershed(~zone[used], seeds[used], connectivity=zone.ndim, mask=zone[used])
    return labels


def _share_out(
    labels: Labels, whole: Mask, sides: list[Mask], cell: int, fresh: Iterator[int], walls: bool
) -> None:
    """Make a cell of each side of an area, in place. The first keeps the id."""
    labels[whole] = 0 if walls else cell
    for rank, side in enumerate(sides):
        labels[side] = next(fresh) if rank else cell
    if walls:
        thin_walls(labels, whole)


def on_slice(
    edit: Callable[..., Patch],
    cells: Labels,
    path: Array,
    fresh: Iterator[int],
    *,
    walls: bool = True,
) -> Patch:
    """Make an edit of images, which adds one cell at most, on the path's slice of a volume."""
    if cells.ndim == 2:
        return edit(cells, path, fresh, walls=walls)
    if not 0 <= (z := round(path[0, 0])) < len(cells):
        raise EditError("Go to a slice of the volume first.")
    if not walls:
        patch = edit(cells[z], path[:, 1:], fresh, walls=False)
        return Patch((slice(z, z + 1), *patch.window), patch.labels[None])
    sections = pieces(cells[z])
    new = int(sections.max()) + 1
    patch, ids = edit(sections, path[:, 1:], count(new), walls=True), np.zeros(new + 1, np.int32)
    ids[sections], ids[new] = cells[z], next(fresh)
    painted = cells.copy()
    # A further piece that the edit cut off may still hang on its cell through other slices.
    np.copyto(painted[z][patch.window], ids[patch.labels.clip(max=new)], where=patch.labels <= new)
    painted = mend(cells, painted, fresh).applied_to(painted)
    window = window_around(painted != cells)
    return Patch(window, painted[window])


def redraw_wall(cells: Labels, path: Array, *, walls: bool = True) -> Patch:
    """Move a wall onto the line. The smaller side of each cell that it cuts goes to a neighbour.

    On the rim of a cell, what is cut off is dropped, and a loop outwards is added to the cell.
    """
    drawn = trace(path, cells.shape)
    crossed = cells_along(cells, drawn)
    if crossed:
        pixels = _wall_to_wall(cells, drawn)
        start = widened(box_of_points(np.concatenate([drawn, pixels])), 2, cells.shape)
        # The neighbours that take over the offcuts must be in the window as a whole, too.
        near = enclose_parts(cells, crossed, start)
        window = enclose_parts(cells, ids_in(cells[near]), near)
        labels = cells[window].copy()
        (_move_walls if walls else _move_borders)(labels, pixel_mask(pixels, window))
        if crossed[0] == crossed[-1]:
            _add_loop(labels, pixel_mask(drawn, window), crossed[0], walls)
        if (labels != cells[window]).any():
            return Patch(window, labels)
    raise EditError("To redraw a wall, draw where it should run, from one wall to another.")


def add(cells: Labels, path: Array, fresh: Iterator[int], *, walls: bool = True) -> Patch:
    """Add the cell that the path encircles or, after a click, the one that fills a gap."""
    pixels = trace(path, cells.shape)
    if not len(pixels):
        raise EditError("To add a cell, draw round it within the image.")
    if np.ptp(path, axis=0).max() < 2:
        return _fill_gap(cells, pixels[:1], fresh, walls)
    corners = np.clip(np.round(path), 0, np.subtract(cells.shape, 1)).astype(int)
    box = widened(box_of_points(corners), 1, cells.shape)
    window = enclose_parts(cells, ids_in(cells[box]), box)
    before = cells[window]
    area = largest_piece(polygon2mask(before.shape, path - corner(window)), walls)
    if area.sum() < SMALLEST_PIECE:
        raise EditError("To add a cell, draw right round it, or click in a gap between cells.")
    for cell in ids_in(before[area]):
        for part in parts_under(before == cell, area, walls):
            if area[part].mean() >= SWALLOWED:
                area |= part
    labels = np.where(area, np.int32(next(fresh)), before)
    return Patch(window, mend(before, labels, fresh, walls=walls).applied_to(labels))


def delete(cells: Labels, path: Array) -> Patch:
    """Delete the cell at the start of the path."""
    cell, _, window = _clicked(cells, path)
    return Patch(window, cells[window] * (cells[window] != cell))


def _facing_neighbour(labels: Labels, offcut: Mask, cell: int, open_space: Mask) -> int:
    """The neighbour that a cell's offcut faces most, or 0 for the background."""
    around = dilated(dilated(offcut))
    contact = Counter(labels[around & (labels != 0) & (labels != cell)].tolist())
    contact[0] = int(np.count_nonzero(around & open_space))
    return int(contact.most_common(1)[0][0])


def _move_borders(labels: Labels, line: Mask) -> None:
    before = labels.copy()
    open_space = ~dilated(before != 0, diagonally=True)
    for cell in sorted(ids_in(before[line])):
        for part in parts_under(before == cell, line, walls=False):
            for offcut in _sides(part, line, walls=False)[1:]:
                labels[offcut] = heir = _facing_neighbour(before, offcut, cell, open_space)
                if heir:
                    close_seam(labels, offcut, before == heir, heir)


def _move_walls(labels: Labels, line: Mask) -> None:
    before = labels.copy()
    open_space = ~dilated(before != 0, diagonally=True)
    offcuts = []
    for cell in sorted(ids_in(before[line])):
        for part in parts_under(before == cell, line, walls=True):
            if sides := _sides(part, line, walls=True):
                labels[part & ~sides[0]] = 0
                offcuts += [(cell, side) for side in sides[1:]]
    dropped = np.zeros_like(line)
    for cell, offcut in offcuts:
        heir = _facing_neighbour(labels, offcut, cell, open_space)
        # Where two offcuts meet, the first may already have grown up to the second.
        piece = largest_piece(offcut & ~dilated((labels != 0) & (labels != heir)))
        if piece.any() and not (heir and join(labels, piece, labels == heir, heir)):
            dropped |= offcut
    lost = (before != 0) & (labels == 0)
    beside = dilated(line, diagonally=True) & ~dilated(open_space | dropped, diagonally=True)
    thin_walls(labels, beside & ~line & dilated(lost | (before != labels), diagonally=True))
    thin_walls(labels, lost & ~dropped)


def _add_loop(labels: Labels, line: Mask, cell: int, walls: bool) -> None:
    whole = labels == cell
    loop = fill_holes(whole | line) & ~fill_holes(whole)
    free = loop & ~taken_by((labels != 0) & ~whole, walls)
    if np.count_nonzero(free & ~line & ~dilated(whole)) >= SMALLEST_PIECE:
        parts, _ = ndimage.label(whole | free)
        labels[np.isin(parts, parts[whole])] = cell


def _fill_gap(cells: Labels, pixel: Array, fresh: Iterator[int], walls: bool) -> Patch:
    if cells[tuple(pixel[0])]:
        raise EditError("There is a cell there already. Draw round the new one to carve it out.")
    window = widened(box_of_points(pixel), WIDEST_GAP, cells.shape)
    gaps, _ = ndimage.label(~taken_by(cells[window] != 0, walls))
    number = gaps[tuple(pixel[0] - corner(window))]
    gap = gaps == number
    rim = gap[0].any() or gap[-1].any() or gap[:, 0].any() or gap[:, -1].any()
    if not number or rim:
        raise EditError("Cells do not enclose that spot. Draw round the new cell instead.")
    return Patch(window, np.where(gap, np.int32(next(fresh)), cells[window]))


HEADING_REACH = 6
"""A line's direction at its end is taken over this many pixels."""


def trace(path: Array, shape: Shape) -> Array:
    """The pixels under a path, in order and 8-connected. Those outside the image are left out."""
    path = np.asarray(path, float)
    steps = np.abs(np.diff(path, axis=0)).max(axis=1, initial=0)
    walked = np.concatenate([[0], np.cumsum(steps)])
    stations = np.linspace(0, walked[-1], int(walked[-1] * 1.001) + 2)
    pixels = np.floor(
        np.column_stack([np.interp(stations, walked, axis) for axis in path.T]) + 0.5
    ).astype(int)
    pixels = pixels[np.concatenate([[True], np.diff(pixels, axis=0).any(axis=1)])]
    return pixels[((pixels >= 0) & (pixels < shape)).all(axis=1)]


def cells_along(cells: Labels, pixels: Array) -> list[int]:
    """The cells that a traced path enters, in order."""
    under = cells[tuple(pixels.T)]
    return [cell for cell, _ in groupby(under[under != 0].tolist())]


def _wall_to_wall(cells: Labels, pixels: Array) -> Array:
    """Make a traced line end on walls, as the hand that drew it meant to.

    An end that stops short is carried on to the wall. One that overshoots into another cell is cut
    back.
    """
    under = cells[tuple(pixels.T)]
    if len(pixels) < 3:
        return pixels
    inside = bool((under == under[0]).all())
    ends = []
    for line, labels in ((pixels, under), (pixels[::-1], under[::-1])):
        depth = int(np.argmax(labels != labels[0])) if labels[0] else 0
        onward = _extension(cells, line) if labels[0] else line[:0]
        short = inside or len(onward) < depth
        ends.append((onward, 0) if short else (line[:0], depth))
    (head, first), (tail, last) = ends
    return np.concatenate([head[::-1], pixels[first : len(pixels) - last], tail])


def _extension(cells: Labels, line: Array) -> Array:
    """The pixels straight on from a line's first, up to the edge of the cell that it lies in."""
    heading = line[0] - line[min(HEADING_REACH, len(line) - 1)]
    if not heading.any():
        return line[:0]
    far = line[0] + heading / np.abs(heading).max() * max(cells.shape)
    ray = trace(np.array([line[0], far]), cells.shape)
    outside = cells[tuple(ray.T)] != cells[tuple(line[0])]
    return ray[1 : np.argmax(outside) if outside.any() else None]
