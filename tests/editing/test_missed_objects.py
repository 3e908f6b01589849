"""Objects that the fusion left out, and what the review's findings do to the errors left."""

import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_iastaple import Project
from napari_iastaple.cli.main import main
from napari_iastaple.editing.queue import MAYBE_MISSED, ReviewQueue, review_progress
from napari_iastaple.evaluation.filtering import filtered_result
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import CellFilter
from tests.fusion.test_objects import BLANK, EVERY, centre, discs, masks

DISPUTED = 8


def disputed_project():
    """One of two workers drew the disputed disc."""
    crowd = Crowd((masks("a"), masks("b", set(EVERY) - {DISPUTED})))
    project = Project(BLANK, crowd, target="objects")
    project.fuse(progress=False)
    return project


def missing_entry(editor):
    (cell,) = editor.queue.cells[editor.queue.cells < 0]
    return editor.queue[editor.queue.position_of(cell)]


def test_a_likely_object_that_was_left_out_is_offered():
    project = disputed_project()
    editor = project.editor()
    entry, before = missing_entry(editor), editor.progress()
    assert entry.reason == MAYBE_MISSED
    assert before.errors_left == pytest.approx(
        project.result.cell_table.suspicion.sum() + entry.suspicion
    )
    (offer,) = editor.alternatives(entry)
    editor.choose(entry, offer)
    assert np.array_equal(editor.cells == editor.cells[centre(DISPUTED)], discs([DISPUTED]) > 0)
    assert (editor.progress().reviewed, editor.progress().cell_count) == (1, 30)
    assert editor.progress() == review_progress(project.work)
    editor.undo()
    assert editor.progress() == before


def test_a_refused_object_is_not_offered_again():
    project = disputed_project()
    editor = project.editor()
    entry = missing_entry(editor)
    editor.accept(entry.cell)
    assert editor.reviewed == {entry.cell}
    result = project.fuse(progress=False)
    assert (len(result.cell_table), result.missed, result.likely_missed) == (29, 0, None)


def test_missed_objects_survive_saving(tmp_path):
    project = disputed_project()
    project.save(tmp_path / "job.iastaple")
    files = {"image": BLANK, "a": discs(), "b": discs(set(EVERY) - {DISPUTED})}
    for name, pixels in files.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels)
    paths = [str(tmp_path / f"{name}.tif") for name in files]
    main(
        ["fuse", *paths, "--target", "objects", "--out", str(tmp_path / "results")],
        standalone_mode=False,
    )
    for path in ("job.iastaple", "results"):
        opened = Project.open(tmp_path / path)
        assert opened.result.missed == project.result.missed > 0
        assert missing_entry(opened.editor()) == missing_entry(project.editor())


def test_the_filter_holds_for_missing_objects():
    result, area = disputed_project().result, np.count_nonzero(discs([DISPUTED]))
    assert filtered_result(result, CellFilter(True, area)).likely_missed is not None
    assert filtered_result(result, CellFilter(True, area + 1)).likely_missed is None


def test_findings_at_the_head_of_the_queue_update_the_errors_left():
    queue = ReviewQueue(pd.DataFrame({"cell": range(1, 101), "suspicion": 0.1}), missed=3)
    head = set(range(1, 11))
    # Ten cells were expected to hold one error. The prior counts as two found of two expected.
    assert queue.progress(head, set()).errors_left == pytest.approx(12 * 2 / 3)
    assert queue.progress(head, {1, 2, 3, 4}).errors_left == pytest.approx(12 * 6 / 3)
    assert queue.progress({50, 60}, {50, 60}).errors_left == pytest.approx(12.8)
    assert queue.progress({101}, {101}).errors_left == pytest.approx(12)


@pytest.mark.parametrize("first", [[], [1, 2]])
def test_a_filter_keeps_what_the_review_found_and_only_takes_errors_away(first):
    queue = ReviewQueue(pd.DataFrame({"cell": range(1, 11), "suspicion": 0.5}))
    queue.keep_only(range(3, 10))
    progress = queue.progress({*first, 3, 4}, {3})
    assert (progress.reviewed, progress.cells) == (2, 7)
    # Five cells are left, and one error was found among those reviewed, left out or not.
    assert progress.errors_left == pytest.approx(2.5 * 3 / (3 + len(first) / 2))


def test_a_missing_object_that_is_left_out_is_no_error():
    project = disputed_project()
    assert missing_entry(project.editor()).suspicion > 0.1
    project.set_cell_filter(min_pixels=10_000)
    assert project.editor().progress().errors_left == pytest.approx(0)
