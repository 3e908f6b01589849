"""What the review offers in place of a doubtful cell."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from napari_iastaple.editing.alternatives import reason_for
from napari_iastaple.editing.patches import EditError
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.job import ArrayImage, Job
from napari_iastaple.model.result import TIME_REASONS
from napari_iastaple.project.project import Project
from tests.editing.scenes import (
    assert_valid,
    discs,
    grid,
    ids,
    merged_grid,
    middle,
    patched,
    tissue,
    work_on,
)


def entry_of(editor, cell):
    return editor.queue[editor.queue.position_of(cell)]


def box(worker, left, top, right, bottom):
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)
    return Task(worker, "1", (Outline(corners),))


def project_of(work, *tasks):
    return Project.from_job(Job([work], Crowd(tasks)))


def test_choosing_is_one_step_that_marks_the_place():
    editor = project_of(work_on(merged_grid(), truth=grid(), fix="split")).editor()
    entry = entry_of(editor, 6)
    first = editor.alternatives(entry)[0]
    assert (first.title, first.workers) == ("Two cells", ())
    editor.choose(entry, first)
    assert_valid(editor.cells)
    assert editor.reviewed == {editor.cells[middle(6)], editor.cells[middle(7)]} == {6, 13}
    assert editor.progress().cell_count == 12
    editor.undo()
    np.testing.assert_array_equal(editor.cells, merged_grid())
    assert not editor.reviewed


def test_a_wall_that_only_workers_saw_is_offered_in_their_names_until_they_are_excluded():
    left, whole = (12.5, 12.5, 21.5, 24.5), (12.5, 12.5, 36.5, 24.5)
    work = work_on(merged_grid(), fix="split")  # As a fusion marks a cell that some cut in two.
    project = project_of(work, box("a", *left), box("b", *left), box("c", *whole))
    editor = project.editor()
    entry = entry_of(editor, 6)
    first = editor.alternatives(entry)[0]
    assert (first.title, first.workers) == ("Two cells", ("a", "b"))
    after = patched(editor.cells, first.patch)
    assert 0 != after[18, 16] != after[18, 26] != 0
    editor.choose(entry, first)
    assert editor.reviewed == {editor.cells[18, 16], editor.cells[18, 26]}
    editor.undo()
    project.exclude("a")
    assert {name for each in editor.alternatives(entry) for name in each.workers} == {"b"}


def test_one_clear_wall_is_offered_without_filler():
    editor = project_of(work_on(merged_grid(), truth=grid(), fix="split")).editor()
    assert [each.title for each in editor.alternatives(entry_of(editor, 6))] == ["Two cells"]


def test_the_reason_agrees_with_the_first_alternative():
    editor = project_of(work_on(merged_grid(), truth=grid(), fix="split")).editor()
    entry = entry_of(editor, 6)
    offered = editor.alternatives(entry)
    assert reason_for(entry, offered) == reason_for(entry, []) == entry.reason
    assert "more than one" in reason_for(replace(entry, fix="merge"), offered)
    for reason in TIME_REASONS:
        assert reason_for(replace(entry, fix="merge", reason=reason), offered) == reason


def test_alternatives_worked_out_together_can_be_chosen_in_turn():
    cells = merged_grid()
    cells[1:12, 1:24] = 1
    editor = project_of(work_on(cells, truth=grid(), fix="split")).editor()
    entries = [entry_of(editor, cell) for cell in (1, 6)]
    offers = [editor.alternatives(entry) for entry in entries]
    for entry, offered in zip(entries, offers, strict=True):
        editor.choose(entry, offered[0])
    assert_valid(editor.cells)
    assert len({editor.cells[middle(cell)] for cell in range(1, 13)}) == 12
    with pytest.raises(EditError, match="have changed"):
        editor.choose(entries[0], offers[0][0])
    editor.delete(1)
    assert editor.alternatives(entries[0]) == []


def test_long_objects_that_lie_side_by_side_are_parted_at_their_notches():
    rows, columns = np.mgrid[:50, :50]
    left, right = (np.hypot((rows - 25) / 18, (columns - at) / 9) <= 1 for at in (19, 31))
    work = work_on((left | right).astype(np.int32), "objects")
    work.image = ArrayImage("scene", (left | right) * 200.0)
    editor = project_of(work).editor()
    editor.split(1)
    assert ids(editor.cells[:, :23]).isdisjoint(ids(editor.cells[:, 28:]))


def test_an_object_that_was_drawn_too_small_is_offered_as_large_as_it_looks():
    small = discs() * (np.arange(70) > 58)
    work = work_on(small, "objects")
    work.image = ArrayImage("scene", (discs() > 0) * 200.0)
    editor, truth = project_of(work).editor(), discs() == 3
    areas = [
        patched(small, each.patch, walls=False) != 0
        for each in editor.alternatives(editor.queue[0])
    ]
    assert max((area & truth).sum() / (area | truth).sum() for area in areas) > 0.5


@pytest.mark.parametrize("target", ["cells", "objects"])
@pytest.mark.parametrize("seed", range(3))
def test_any_alternative_is_a_valid_mesh_that_differs_from_the_rest(seed, target):
    rng = np.random.default_rng(seed)
    tasks = [
        box(f"w{at}", *start, *(start + rng.uniform(1, 20, 2)))
        for at, start in enumerate(rng.uniform(-2, 46, (20, 2)))
    ]
    editor = project_of(work_on(tissue(seed), target, truth=tissue(seed + 1)), *tasks).editor()
    with ThreadPoolExecutor(1) as pool:
        for position in range(len(editor.queue)):
            entry = editor.queue[position]
            offered = pool.submit(editor.alternatives, entry).result()
            meshes = [
                editor.cells,
                *(patched(editor.cells, each.patch, editor.walls) for each in offered),
            ]
            assert len(offered) <= 3
            assert not any(np.array_equal(*pair) for pair in combinations(meshes, 2))
            if offered:
                editor.choose(entry, offered[rng.integers(len(offered))])
                if editor.walls:
                    assert_valid(editor.cells)
                assert entry.cell in editor.reviewed
                assert editor.progress().cell_count == len(ids(editor.cells))


def test_a_cell_that_is_hardly_in_doubt_gets_only_the_best_alternative():
    editor = project_of(work_on(grid(), truth=np.ones_like(grid()))).editor()
    doubtful, sound = (
        [each.title for each in editor.alternatives(replace(entry_of(editor, 6), suspicion=chance))]
        for chance in (0.5, 0.01)
    )
    assert len(doubtful) > 1
    assert sound == doubtful[:1]
