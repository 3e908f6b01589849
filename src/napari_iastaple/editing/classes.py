"""The classes of corrected cells: those that the user set, and those that edits pass on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from napari_iastaple.editing.patches import among, dilated, ids_in
from napari_iastaple.geometry.labels import most_overlapped, overlaps, totals
from napari_iastaple.model.arrays import Labels, Mask
from napari_iastaple.model.result import Result, class_dtype, class_values

if TYPE_CHECKING:
    from pandas import DataFrame

COLUMNS = ["class", "class_probability", "class_votes"]


@dataclass(frozen=True)
class CellClass:
    """One cell's values in `COLUMNS`."""

    name: str
    probability: float
    votes: str


def classes_by_cell(table: "DataFrame") -> dict[int, str]:
    """The class of each cell of a cell table that has one."""
    if "class" not in table:
        return {}
    named = table[table["class"] != ""]
    return dict(zip(named["cell"].tolist(), named["class"].tolist(), strict=True))


def inherited_choices(chosen: dict[int, str], before: Labels, after: Labels) -> dict[int, str]:
    """The user's classes after an edit, of which both arrays hold the changed cells whole.

    The parts of a split cell get its class, and so does the cell that it is merged into.
    """
    if not chosen:
        return chosen
    new, old, shared = overlaps(after, before)
    smaller = np.minimum(totals(new, shared), totals(old, shared))
    heirs = np.flatnonzero((new > 0) & among(old, chosen) & (2 * shared > smaller))
    heirs = heirs[np.argsort(shared[heirs], kind="stable")]
    kept = without_cells(chosen, set(old.tolist()) - set(new.tolist()))
    return kept | {int(new[at]): chosen[int(old[at])] for at in heirs}


def without_cells(chosen: dict[int, str], cells: Collection[int]) -> dict[int, str]:
    return {cell: name for cell, name in chosen.items() if cell not in cells}


def inherit_classes(fused: Result, edited: Result, changed: Collection[int]) -> Result:
    """Give each `changed` cell the class of the fused cell that it shares most pixels with."""
    if fused.classes is None:
        return edited
    old, table = fused.cell_table.set_index("cell")[COLUMNS], edited.cell_table.set_index("cell")
    classed = fused.cells * among(fused.cells, classes_by_cell(fused.cell_table))
    ids = table.index.intersection(list(changed))
    sources = most_overlapped(edited.cells, classed)
    # A patch of the target "classes" is nothing without one, and a lone class leaves no choice.
    needed = fused.parameters.kind.by_pixel or len(fused.class_names) == 1
    commonest = [*old["class"].mode(), *fused.class_names] * needed
    rows = old.reindex([sources.get(cell, 0) for cell in ids]).set_axis(ids)
    table.loc[ids, COLUMNS] = rows.fillna({"class": [*commonest, ""][0], "class_votes": ""})
    table = table.reset_index()
    edited = cleared(replace(edited, cell_table=table), fused.cells != edited.cells)
    names = {cell: name for cell, name in classes_by_cell(table).items() if cell in changed}
    return _with_class_image(edited, names)


def cleared(result: Result, area: Mask) -> Result:
    """The same result with a new class image, in which an area is background."""
    if result.classes is None:
        return result
    result = replace(result, classes=result.classes.copy())
    _write_class(result, area, 0)
    return result


def with_chosen_classes(result: Result, chosen: Mapping[int, str]) -> Result:
    """The same result, in which these cells surely have these classes."""
    table = result.cell_table
    if result.classes is None or not (rows := table["cell"].isin(list(chosen))).any():
        return result
    table = table.copy()
    table.loc[rows, "class"] = table["cell"][rows].map(chosen)
    table.loc[rows, "class_probability"] = 1.0
    # The only worker who used a class may have been excluded since the user chose it.
    names = tuple(dict.fromkeys((*result.class_names, *table["class"][rows])))
    values = class_values(names)
    classes = np.zeros(result.classes.shape, class_dtype(names))
    for name, value in result.class_values.items():
        classes[result.classes == value] = values[name]
    result = replace(result, cell_table=table, class_names=names, classes=classes)
    return _with_class_image(result, {cell: chosen[cell] for cell in table["cell"][rows]})


def _with_class_image(result: Result, names: Mapping[int, str]) -> Result:
    """Write some cells' classes into the class image, in place."""
    for name in set(names.values()):
        own = among(result.cells, [cell for cell in names if names[cell] == name])
        _write_class(result, own, result.class_values[name])
    return result


def _write_class(result: Result, area: Mask, value: int) -> None:
    """Older results of classes have walls with a class. Those that only the area had go with it."""
    classes = result.classes
    assert classes is not None
    classes[area] = value
    if result.parameters.kind.by_pixel:
        walls = dilated(area, diagonally=True) & (result.cells == 0)
        for other in ids_in(classes[walls]) - {value}:
            own = classes == other
            classes[walls & own & ~dilated(own & (result.cells > 0), diagonally=True)] = value


def with_parents(inner: Result, fused: Result, cells: Labels, fused_cells: Labels) -> Result:
    """An inner result with each `parent` as it is after edits of the `fused` one and its cells."""
    changed = (cells != fused_cells) | (inner.cells != fused.cells)
    if not changed.any():
        return inner
    was = dict(fused.cell_table[["cell", "parent"]].to_numpy(int).tolist())
    edited, touched = ids_in(fused_cells[changed]), ids_in(inner.cells[changed])
    holders, heirs = most_overlapped(inner.cells, cells), most_overlapped(fused_cells, cells)

    def parent(each: int) -> int:
        if each not in touched and was[each] not in edited:
            return was[each]
        # In a painted mask, a nucleus is a hole in its cell.
        return holders.get(each) or heirs.get(was.get(each, 0), 0)

    table = inner.cell_table
    return replace(inner, cell_table=table.assign(parent=[*map(parent, table["cell"].tolist())]))
