"""What two parts of the dock both tell, they tell alike."""

import numpy as np
import pandas as pd

from napari_iastaple.project.project import Project


def squares(number, side=12):
    """A row of squares, of which the first is at the edge."""
    labels = np.zeros((40, 140), np.int32)
    for at in range(number):
        labels[10 : 10 + side, 20 * at : 20 * at + side] = at + 1
    return labels


def show(workspace, settle, crowds):
    images = {name: (squares(6) > 0) * np.uint8(200) for name in crowds}
    project = Project(images, crowds, method="vote", target="objects")
    project.fuse(progress=False)
    workspace.set_project(project)
    settle()
    return project


def test_the_filter_reaches_the_summary_the_table_the_queue_and_the_export(
    guide, workspace, settle, dialogs, tmp_path
):
    show(workspace, settle, {"one": {"a": squares(6), "b": squares(6)}})
    results = guide.open("Results")
    results.summary.cell_filter.edge.click()
    settle()
    assert results.summary.headline.text() == "5 objects"
    assert "1 left out" in results.summary.details.text()
    assert guide.steps["Fuse"].state.text() == "5 objects, and 1 left out"
    results.tabs.setCurrentWidget(results.measure)
    dialogs.paths = [tmp_path]
    guide.run_bar.main.click()
    settle()
    assert results.measure.cell_filter.edge.isChecked()
    assert len(results.measure.table.frame) == len(workspace.review.editor.queue) == 5
    assert pd.read_csv(tmp_path / "cell_counts.csv").cells.tolist() == [5]
    results.measure.cell_filter.min_pixels.setValue(1000)
    guide.open("Review")
    settle()
    assert len(workspace.review.editor.queue) == 0


def test_the_step_counts_the_workers_who_are_flagged_on_any_image(guide, workspace, settle):
    good = dict.fromkeys("abc", squares(6))
    project = show(workspace, settle, {"one": good, "two": good | {"d": squares(6, side=3)}})
    assert guide.steps["Workers"].state.text() == "1 flagged"
    page = guide.open("Workers")
    settle()
    assert (page.flagged.workers, guide.steps["Workers"].state.text()) == (["d"], "1 flagged")
    project.exclude("d")
    settle()
    assert guide.steps["Workers"].state.text() == "None flagged, 1 excluded"


def test_the_headline_of_agreement_is_about_the_image_in_view(guide, workspace, settle):
    crowds = {"one": {"a": squares(5), "b": squares(6)}, "two": {"a": squares(2), "b": squares(6)}}
    project = show(workspace, settle, crowds)
    results = guide.open("Results")
    results.tabs.setCurrentWidget(tab := results.agreement)
    settle()
    assert tab.headline.text() == "2 workers counted 5 to 6 objects on one."
    project.set_current("two")
    settle()
    assert tab.headline.text() == "2 workers counted 2 to 6 objects on two."
