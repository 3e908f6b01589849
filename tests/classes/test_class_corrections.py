"""Setting classes, editing cells that have them, and correcting inner classes."""

import tracemalloc

import numpy as np
import pytest

import napari_iastaple as ia
from napari_iastaple.editing.classes import inherited_choices
from napari_iastaple.editing.patches import EditError
from napari_iastaple.editing.queue import SUSPECT_CLASS
from tests.classes.scenes import (
    CORNERS,
    DOUBTFUL,
    TRUE,
    cell_at,
    class_masks,
    class_of,
    project_of_squares,
)


def check_class_image(project):
    result = project.result
    for cell, name in result.cell_table[["cell", "class"]].to_numpy():
        assert set(result.classes[result.cells == cell]) == {result.class_values.get(name, 0)}


def cut_in_two(project, square):
    x, y = CORNERS[square]
    cells = project.work.cells.copy()
    cells[y : y + 24, x + 15] = 0
    project.editor().set_cells(cells)
    return int(project.work.cells[y + 5, x + 20])


def join(project, square):
    """Paint a square's cell over its right neighbour, less some of that."""
    x, y = CORNERS[square]
    cells = project.work.cells.copy()
    cells[y : y + 24, x + 24 : x + 54] = 0
    cells[y : y + 24, x + 24 : x + 50] = cell_at(project, square)
    project.editor().set_cells(cells)


def test_a_doubtful_class_leads_the_queue_with_its_votes():
    project = project_of_squares()
    editor = project.editor()
    entry = editor.queue[0]
    assert (entry.cell, entry.reason) == (cell_at(project, DOUBTFUL), SUSPECT_CLASS)
    assert editor.class_of(entry.cell).votes == "immune: 1; tumour: 1"


def test_a_set_class_is_undone_saved_and_kept(tmp_path):
    project = project_of_squares()
    editor, cell = project.editor(), cell_at(project, 0)
    editor.set_class(cell, "stroma")
    editor.undo()
    assert (class_of(project, cell), editor.reviewed) == (TRUE[0], set())
    editor.redo()
    project.save(tmp_path / "work.iastaple")
    project = ia.Project.open(tmp_path / "work.iastaple")
    for _ in range(3):
        assert class_of(project, cell) == "stroma"
        check_class_image(project)
        project.fuse(progress=False)
    project.editor().release(cell)
    project.fuse(progress=False)
    assert class_of(project, cell_at(project, 0)) == TRUE[0]


def test_passing_on_a_class_takes_no_memory_in_proportion_to_the_ids():
    before, after = np.array([[7, 7, 7, 7]]), np.array([[7, 7, 10**7, 10**7]])
    tracemalloc.start()
    chosen = inherited_choices({7: "stroma"}, before, after)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert chosen == {7: "stroma", 10**7: "stroma"}
    assert peak < 10**7


def test_a_class_set_during_a_fusion_is_kept():
    project = project_of_squares()
    pending = project.start_fusion()
    results = pending.run()
    project.editor().set_class(cell_at(project, 0), "stroma")
    project.adopt(pending, results)
    assert class_of(project, cell_at(project, 0)) == "stroma"


def test_an_unknown_class_is_refused():
    project = project_of_squares()
    with pytest.raises(EditError, match="Choose from immune, stroma, tumour"):
        project.editor().set_class(cell_at(project, 0), "tumor")


@pytest.mark.parametrize("chosen", [None, "tumour"])
def test_the_parts_of_a_split_cell_keep_its_class(chosen):
    project = project_of_squares()
    if chosen:
        project.editor().set_class(cell_at(project, 0), chosen)
    part = cut_in_two(project, 0)
    for _ in range(2):
        assert (
            class_of(project, part) == class_of(project, cell_at(project, 0)) == (chosen or TRUE[0])
        )
        check_class_image(project)
        project.fuse(progress=False)


@pytest.mark.parametrize("chosen", [None, "tumour"])
def test_a_merged_cell_has_the_set_class_or_else_that_of_its_larger_part(chosen):
    project = project_of_squares()
    if chosen:
        project.editor().set_class(cell_at(project, 1), chosen)
    join(project, 0)
    assert class_of(project, cell_at(project, 0)) == (chosen or TRUE[0])
    check_class_image(project)


def test_patches_of_painted_classes_are_set_and_deleted():
    project = ia.Project(np.ones((60, 80)), class_masks(), target="classes", method="vote")
    before = project.fuse(progress=False)
    project.editor().set_class(before.cells[30, 20], "5")
    project.editor().delete(before.cells[30, 60])
    expected = np.array([0, 5, 2, 0, 0, 0])[before.classes]
    np.testing.assert_array_equal(project.result.classes, expected)
    np.testing.assert_array_equal(project.fuse(progress=False).classes, expected)


def parents(project):
    inner = project.result.inner["nucleus"]
    table = inner.cell_table.set_index("cell").parent
    return [table.get(inner.cells[y + 10, x + 5]) for x, y in CORNERS]


def test_nuclei_follow_the_edits_of_their_cells():
    project = project_of_squares(nuclei=True)
    join(project, 0)
    project.editor().delete(cell_at(project, 2))
    for _ in range(2):
        assert parents(project) == [cell_at(project, at) for at in range(len(CORNERS))]
        project.fuse(progress=False)
    assert parents(project)[:3] == [cell_at(project, 0)] * 2 + [0]


def test_corrected_nuclei_are_saved_and_kept(tmp_path):
    project = project_of_squares(nuclei=True)
    editor = project.editor("nucleus")
    (x, y), (left, top) = CORNERS[0], CORNERS[3]
    editor.delete(editor.cells[y + 10, x + 5])
    cells = editor.cells.copy()
    cells[top + 14 : top + 20, left + 14 : left + 20] = cells.max() + 1
    editor.set_cells(cells)
    project.save(tmp_path / "work.iastaple")
    project = ia.Project.open(tmp_path / "work.iastaple")
    for _ in range(3):
        inner = project.result.inner["nucleus"]
        assert parents(project)[0] is None
        assert (inner.cell_table.parent == cell_at(project, 3)).sum() == 2
        assert set(inner.cell_table["class"]) == {"nucleus"}
        project.fuse(progress=False)
    with pytest.raises(ia.InputError, match="Choose from nucleus"):
        project.editor("nuclei")
