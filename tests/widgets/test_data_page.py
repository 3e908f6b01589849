from dataclasses import replace

import numpy as np
import pytest
import tifffile
from napari.layers import Labels
from napari.layers._source import layer_source
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QLabel, QLineEdit
from scipy.ndimage import gaussian_filter

from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.plugin.styles import OUTLINES
from napari_iastaple.project.project import Project
from napari_iastaple.project.storage.project_file import save_project
from napari_iastaple.widgets.common.layer_picker import WatchedPicker
from napari_iastaple.widgets.data.page import DataPage
from tests.widgets.clicks import click, click_row, drop, row_of
from tests.widgets.conftest import PATIENCE_MS


@pytest.fixture
def files(tmp_path, sample):
    tifffile.imwrite(tmp_path / "wing.tif", sample.image)
    write_crowd(sample.crowd, tmp_path / "crowd.csv")
    return tmp_path / "wing.tif", tmp_path / "crowd.csv"


def tick(guide, name, state=Qt.CheckState.Checked):
    row_of(guide.data.crowd.roster, name).setCheckState(0, state)


def is_ticked(guide, name):
    return row_of(guide.data.crowd.roster, name).checkState(0) == Qt.CheckState.Checked


def square(shape, at=10):
    mask = np.zeros(shape, np.uint8)
    mask[at : at + 12, at : at + 12] = 1
    return mask


def test_run_waits_for_files_that_are_still_being_read(guide, files, settle, qtbot):
    drop(guide, *files)
    with qtbot.waitSignal(guide.workspace.fusion.finished, timeout=PATIENCE_MS):
        click(guide.run_bar.main)
    settle()
    assert guide.workspace.work.result is not None


def test_an_image_dropped_with_its_crowd_replaces_the_job(guide, loaded, settle, sample, tmp_path):
    few = sample.crowd.by({sample.crowd.workers[0]})
    write_crowd(few, tmp_path / "few.csv")
    tifffile.imwrite(tmp_path / "next.tif", sample.image[::-1])
    drop(guide, tmp_path / "few.csv", tmp_path / "next.tif")
    settle()
    assert loaded.work.image.name == "next.tif"
    assert len(loaded.job.crowd.tasks) == len(few.tasks)


def test_a_dropped_label_image_is_one_more_worker(guide, loaded, settle, sample, tmp_path):
    tifffile.imwrite(tmp_path / "ada.tif", sample.reference)
    drop(guide, tmp_path / "ada.tif")
    settle()
    assert loaded.work.image.name == "sample"
    assert set(loaded.job.crowd.workers) == {"ada", *sample.crowd.workers}


@pytest.mark.parametrize("crowd_read_first", [True, False])
def test_the_sample_makes_way_for_files_dropped_on_the_canvas(
    guide, viewer, files, settle, sample, crowd_read_first
):
    theirs = Crowd(tuple(replace(task, worker="stranger") for task in sample.crowd.tasks[:1]))
    viewer.add_image(sample.image[::-1], metadata={"iastaple_crowd": theirs})
    settle()
    guide.open_paths([files[1]])
    if crowd_read_first:
        settle()
    own = viewer.add_image(sample.image)
    settle()
    assert guide.workspace.layers.image == own
    assert set(guide.workspace.job.crowd.workers) == set(sample.crowd.workers)


def test_masks_of_nuclei_dropped_with_their_image_are_taken_for_objects(guide, settle, tmp_path):
    rows, columns = np.mgrid[:120, :120] % 40 - 20
    nuclei = np.hypot(rows, columns) < 6
    noise = np.random.default_rng(0).integers(0, 90, nuclei.shape)
    tifffile.imwrite(
        tmp_path / "dapi.tif", (gaussian_filter(100.0 * nuclei, 1.5) + noise).astype(np.uint8)
    )
    for name in ("ada", "ben"):
        tifffile.imwrite(tmp_path / f"{name}.tif", nuclei.astype(np.uint8))
    drop(guide, *tmp_path.iterdir())
    settle()
    assert (guide.workspace.work.image.name, len(guide.workspace.crowd.workers)) == ("dapi.tif", 2)
    assert guide.workspace.target == "objects"


def test_a_question_about_the_background_is_answered_by_a_choice(guide, settle, tmp_path):
    spots = (np.mgrid[:60, :60] % 30 > 15).all(axis=0)
    tifffile.imwrite(tmp_path / "spots.tif", np.random.default_rng(0).normal(9 * spots))
    tifffile.imwrite(tmp_path / "ann.tif", np.uint8(2 - spots))
    drop(guide, tmp_path / "spots.tif")
    settle()
    guide.workspace.files.add([tmp_path / "ann.tif"])
    settle()
    assert not guide.workspace.job.crowd.tasks
    question = guide.data.crowd.question
    assert question.text.text().startswith("ann.tif has no 0")
    first, second = (
        each.pixmap().toImage() for each in question.findChildren(QLabel) if each.toolTip()
    )
    assert first.pixelColor(2, 2).name() == "#000000" != second.pixelColor(2, 2).name()
    click(guide.run_bar.main)
    assert "Answer the question" in guide.message_line.text()

    click(question.buttons[0])
    settle()
    assert guide.workspace.job.crowd.polygon_count == 4
    guide.workspace.project.set_reference(tmp_path / "ann.tif")
    np.testing.assert_array_equal(guide.workspace.work.reference > 0, spots)


def test_a_layer_or_a_file_is_the_draft_and_no_worker(
    guide, files, viewer, sample, settle, dialogs
):
    workspace = guide.workspace
    drop(guide, *files)
    settle()
    layer = viewer.add_labels(sample.reference.copy(), name="machine")
    settle()
    guide.data.draft.picker.pick(layer)
    settle()
    assert workspace.job.crowd.workers == sample.crowd.workers
    cells = workspace.crowd.draft.polygon_count
    layer.data = layer.data * (layer.data != layer.data.max())
    guide.data.draft.watch.flush()
    settle()
    assert workspace.crowd.draft.polygon_count == cells - 1
    assert guide.data.draft.picker.currentText() == "machine"

    tifffile.imwrite(file := files[0].with_name("cellpose.tif"), sample.reference)
    dialogs.paths.append(str(file))
    click(guide.data.draft.file)
    settle()
    assert guide.data.draft.picker.currentText() == "cellpose.tif"
    guide.workspace.project.set_parameters(method="vote")
    click(guide.run_bar.main)
    settle()
    assert "set Method to “iastaple-plus" in guide.message_line.text()
    guide.open("Data")
    click(guide.data.draft.remove)
    assert not workspace.job.crowd.drafts


def test_annotations_show_before_their_image_and_count_once(guide, files, settle, sample, viewer):
    drop(guide, files[1])
    settle()
    assert guide.workspace.layers.get(OUTLINES).data.any()
    viewer.add_image(sample.image)
    drop(guide, files[1])
    settle()
    assert guide.workspace.crowd.polygon_count == sample.crowd.polygon_count


def test_a_bad_file_is_named_and_the_crowd_stays(guide, files, settle, tmp_path, sample):
    drop(guide, *files)
    settle()
    (tmp_path / "<b>notes.txt").write_text("Buy more flies")
    drop(guide, tmp_path / "<b>notes.txt")
    settle()
    assert "<b>notes.txt" in guide.message_line.text()
    assert guide.message_line.textFormat() == Qt.TextFormat.PlainText
    (tmp_path / "more.csv").write_text(
        "worker,task,polygon,x,y\nz,1,1,5,5\nz,1,1,25,5\nz,1,1,5,25\nz,1,2,9,9\n"
    )
    drop(guide, tmp_path / "more.csv")
    settle()
    assert guide.workspace.crowd.polygon_count == sample.crowd.polygon_count + 1
    assert "1 dropped" in guide.data.summary.section.title
    notes = guide.data.summary.notes.frame
    assert list(notes.source[notes.outcome == "dropped"]) == ["more.csv"]


def test_tiles_are_placed_once_their_manifest_is_chosen(guide, files, settle, tmp_path, dialogs):
    corners = ((1, 1), (21, 1), (1, 21))
    rows = [f"w,{tile},1,{x},{y},{tile}.png" for tile in "ab" for x, y in corners]
    (tmp_path / "answers.csv").write_text("\n".join(["worker,task,polygon,x,y,image", *rows]))
    (tmp_path / "tiles.csv").write_text("tile,x,y,width,height\na.png,0,0,40,40\nb.png,60,50,40,40")
    drop(guide, files[0], tmp_path / "answers.csv")
    settle()
    assert "Tiles… button" in guide.message_line.text()
    dialogs.paths = [tmp_path / "tiles.csv"]
    click(guide.data.crowd.question.buttons[0])
    settle()
    starts = [tuple(task.outlines[0].points[0]) for task in guide.workspace.crowd.tasks]
    assert starts == [(1, 1), (61, 51)]
    assert not guide.message_line.isVisible()


def test_layers_are_workers_and_their_latest_edits_count(guide, viewer, settle, qtbot):
    viewer.add_image(np.zeros((40, 40)), scale=(2, 2), translate=(10, 10))
    painted = viewer.add_labels(np.zeros((40, 40), int), scale=(2, 2), translate=(10, 10), name="A")
    viewer.add_labels(np.ones((10, 20), int), translate=(19.5, 29.5), name="B")
    settle()
    guide.workspace.project.set_parameters(method="vote")
    guide.workspace.project.set_parameters(target="objects")
    settle()
    assert guide.workspace.job.crowd.workers == ("B",)
    expected = np.zeros((40, 40), bool)
    expected[5:10, 10:20] = True
    painted.data_setitem(np.nonzero(expected), 1)
    with qtbot.waitSignal(guide.workspace.fusion.finished, timeout=PATIENCE_MS):
        click(guide.run_bar.main)
    result = guide.workspace.work.result
    np.testing.assert_array_equal(result.mask, expected)
    assert list(result.workers.accuracy) == [1, 1]
    tick(guide, "B", Qt.CheckState.Unchecked)
    settle()
    assert guide.workspace.job.crowd.workers == ("A",)


@pytest.mark.parametrize("source", ["layer", "file"])
def test_no_cell_lies_outside_the_tissue(guide, loaded, settle, source, tmp_path, dialogs):
    tissue = np.zeros(loaded.work.image.shape, np.uint8)
    tissue[:, :80] = 1
    if source == "layer":
        guide.data.tissue.picker.pick(loaded.viewer.add_labels(tissue))
    else:
        tifffile.imwrite(tmp_path / "tissue.tif", tissue)
        dialogs.paths = [tmp_path / "tissue.tif"]
        guide.data.tissue.file.click()
    settle()
    click(guide.run_bar.main)
    settle()
    assert loaded.work.cells[:, :80].any()
    assert not loaded.work.cells[:, 80:].any()
    guide.data.tissue.remove.click()
    assert loaded.work.tissue is None


def test_another_image_closes_an_unsaved_result_only_with_consent(
    guide, fused, files, settle, dialogs
):
    job, dialogs.agree = fused.job, False
    drop(guide, files[0])
    settle()
    assert fused.job is job
    dialogs.agree = True
    drop(guide, files[0])
    settle()
    assert fused.work.image.name == "wing.tif"
    assert fused.job.crowd.tasks == job.crowd.tasks
    assert guide.data.image.kept.isVisible()


def test_a_dropped_project_opens(guide, fused, settle, tmp_path):
    cells, job = fused.work.cells.copy(), fused.job
    save_project(job, tmp_path / "wing.iastaple")
    drop(guide, tmp_path / "wing.iastaple")
    settle()
    assert fused.job is not job
    np.testing.assert_array_equal(fused.layers.cells.data, cells)


def test_an_image_and_a_crowd_file_take_one_click_each(guide, files, settle, dialogs, sample):
    dialogs.paths = list(files)
    click(guide.data.image.file)
    click(guide.data.crowd.files)
    settle()
    assert guide.workspace.crowd.polygon_count == sample.crowd.polygon_count
    assert tuple(each.worker for each in guide.data.crowd.roster.entries) == sample.crowd.workers


def test_a_layer_that_does_not_fit_says_why_and_blocks_nobody(guide, viewer, settle, sample):
    shape = sample.image.shape
    viewer.add_labels(square(shape), name="early")
    viewer.add_image(sample.image)
    viewer.add_labels(square((40, 50)), name="small")
    viewer.add_labels(np.stack([square(shape)] * 2), name="stack")
    viewer.add_labels(sample.reference, metadata={"iastaple_reference": True})
    settle()
    viewer.add_image(np.dstack([255 * square(shape, 30)] * 3), name="late")
    settle()
    assert guide.workspace.job.crowd.workers == ("early", "late")
    assert not viewer.layers["late"].visible
    assert [is_ticked(guide, name) for name in ("early", "small", "stack")] == [True, False, False]
    assert "small is 50 × 40 px" in guide.data.crowd.roster.problems.text()
    assert "stack is a stack" in guide.data.crowd.roster.problems.text()
    tick(guide, "small")
    settle()
    assert guide.workspace.job.crowd.workers == ("early", "late", "small")


def test_a_mask_that_was_opened_first_makes_way_for_the_image(guide, viewer, settle, sample):
    viewer.add_image(square(sample.image.shape), name="ada")
    settle()
    viewer.add_image(sample.image, name="wing")
    settle()
    assert (guide.workspace.work.image.name, guide.workspace.crowd.workers) == ("wing", ("ada",))


def test_a_deleted_layers_work_is_saved_until_it_is_removed(guide, loaded, settle, tmp_path):
    viewer, shape = loaded.viewer, loaded.work.image.shape
    layer = viewer.add_labels(square(shape), name="ada")
    settle()
    viewer.layers.remove(layer)
    settle()
    viewer.add_labels(square(shape, 40), name="ada")
    viewer.add_labels(square(shape, 60), name="ben")
    settle()
    loaded.project.save(tmp_path / "wing.iastaple")
    (task,) = Project.open(tmp_path / "wing.iastaple").crowd.by({"ada"}).tasks
    assert tuple(task.outlines[0].bounds[0]) == (10, 10)
    guide.data.crowd.roster.table.selectAll()
    click(guide.data.crowd.roster.remove)
    settle()
    assert not loaded.job.crowd.tasks
    assert not is_ticked(guide, "ben")


def test_a_layer_that_is_chosen_as_the_reference_is_no_worker(guide, loaded, settle, sample):
    layer = loaded.viewer.add_labels(sample.reference, name="truth")
    settle()
    assert "truth" in loaded.job.crowd.workers
    WatchedPicker(loaded, (Labels,), "none").pick(layer)
    settle()
    assert loaded.job.crowd.workers == sample.crowd.workers


def test_corrections_outlast_a_new_reading(guide, files, settle, sample, tmp_path):
    first, second, third, fourth, *rest = sample.crowd.workers
    roster, workspace = guide.data.crowd.roster, guide.workspace
    drop(guide, *files)
    settle()
    workspace.project.exclude(first)
    for worker, name in ((first, "ada"), (second, third)):
        row_of(roster, worker).setText(0, name)
        settle()
    row_of(roster, fourth).setSelected(True)
    click(roster.remove)
    tifffile.imwrite(tmp_path / "ben.tif", sample.reference)
    drop(guide, tmp_path / "ben.tif")
    settle()
    crowd = workspace.job.crowd
    assert set(crowd.workers) == {"ada", "ben", third, *rest}
    assert crowd.by({third}).polygon_count == sample.crowd.by({second, third}).polygon_count
    assert len({task.key for task in crowd.tasks}) == len(crowd.tasks)
    assert workspace.job.exclusions.workers == {"ada"}
    drop(guide, files[1])
    settle()
    assert set(workspace.job.crowd.workers) == {fourth, *crowd.workers}


def test_a_class_is_chosen_from_those_that_were_read(guide, files, settle, sample):
    def classed(task, name):
        return replace(task, outlines=tuple(replace(o, class_name=name) for o in task.outlines))

    first, second = sample.crowd.tasks[:2]
    write_crowd(Crowd((classed(first, "cell"), classed(second, "debris"))), files[1])
    drop(guide, *files)
    settle()
    box, everything = guide.data.crowd.form.label, len(first.outlines) + len(second.outlines)
    for name, outlines in (("debris", len(second.outlines)), ("all classes", everything)):
        box.setCurrentIndex(box.findText(name))
        box.activated.emit(box.currentIndex())
        settle()
        assert guide.workspace.job.crowd.polygon_count == outlines


def test_split_channels_are_used_together_until_unticked(guide, viewer, files, settle, sample):
    both = np.stack([sample.image, sample.image // 2])
    viewer.add_image(both, channel_axis=0)
    viewer.add_image(sample.image[:, ::-1], name="another")
    drop(guide, files[1])
    settle()
    channels = guide.data.image.channels
    np.testing.assert_array_equal(guide.workspace.pixels, np.dstack(both))
    assert [box.isChecked() for box in channels.boxes] == [True, True, False]
    channels.boxes[0].click()
    settle()
    np.testing.assert_array_equal(guide.workspace.pixels, both[1])
    assert guide.workspace.crowd.polygon_count == sample.crowd.polygon_count


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_layer_is_turned_as_its_file_would_be(guide, loaded, settle, tmp_path, orientation):
    shown = square(loaded.work.image.shape)
    picture, tags = Image.fromarray(np.rot90(shown, {3: 2, 6: 1}[orientation])), Image.Exif()
    tags[0x0112] = orientation
    picture.save(tmp_path / "ada.png", exif=tags)
    with layer_source(path=str(tmp_path / "ada.png")):
        loaded.viewer.add_labels(np.array(picture), name="ada")
    settle()
    (task,) = loaded.job.crowd.by({"ada"}).tasks
    assert np.array(task.outlines[0].bounds).tolist() == [[10, 10], [22, 22]]


def test_it_starts_from_the_layers_that_were_open(qtbot, viewer, workspace, settle, sample):
    viewer.add_image(sample.image)
    viewer.add_labels(square(sample.image.shape), name="ada")
    qtbot.addWidget(page := DataPage(workspace))
    settle()
    assert page.workspace.crowd.workers == ("ada",)


def test_clearing_makes_way_for_the_next_images_layers(guide, viewer, settle, sample):
    for at in (10, 40):
        viewer.layers.clear()
        viewer.add_image(sample.image)
        viewer.add_labels(square(sample.image.shape, at), name="ada")
        settle()
    assert guide.data.image.kept.isVisible()
    click(guide.data.crowd.clear)
    settle()
    (task,) = guide.workspace.job.crowd.tasks
    assert tuple(task.outlines[0].bounds[0]) == (40, 40)


def test_a_name_is_typed_in_place(guide, loaded, settle, sample):
    roster = guide.data.crowd.roster
    click_row(roster.table, 0)
    click(roster.rename)
    box = roster.table.findChild(QLineEdit)
    QTest.keyClicks(box, "Ada")
    QTest.keyClick(box, Qt.Key.Key_Return)
    settle()
    assert loaded.job.crowd.workers == ("Ada", *sample.crowd.workers[1:])


def test_a_layer_that_arrives_after_the_fusion_waits_for_its_tick(guide, fused, settle, sample):
    fused.viewer.add_labels(sample.reference, name="late")
    settle()
    assert not is_ticked(guide, "late")
    assert not fused.project.outdated
    tick(guide, "late")
    settle()
    assert "late" in fused.job.crowd.workers
