import numpy as np
import pytest
import shapely
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_iastaple.crowdsourcing.steps import start_job
from napari_iastaple.model.job import ArrayImage, ImageWork, Job
from napari_iastaple.project.project import Project
from napari_iastaple.widgets.tasks import planning
from tests.crowdsourcing import browser
from tests.crowdsourcing import folders as scenes


@pytest.fixture
def dock(workspace, guide, settle):
    workspace.set_project(
        Project.from_job(Job([ImageWork(ArrayImage("wing.tif", scenes.tissue().image))]))
    )
    made = guide.open("Tasks")
    made.form.place.setCurrentIndex(1)
    made.form.numbers["cell_width"].setValue(16)
    made.form.numbers["passes"].setValue(1)
    settle()
    return made


@pytest.fixture
def press(settle):
    def click(button):
        assert button.isVisible()
        assert button.isEnabled()
        QTest.mouseClick(button, Qt.MouseButton.LeftButton)
        settle()

    return click


@pytest.fixture
def job(dock, press, dialogs, tmp_path):
    (tmp_path / "job").mkdir()
    dialogs.paths.append(tmp_path / "job")
    press(dock.new_button)
    return tmp_path / "job"


def tile_count(workspace):
    return len(workspace.layers.get(planning.TILES).data) // 8


def test_the_tiles_and_the_cost_follow_the_form(dock, workspace, settle):
    assert workspace.layers.get(planning.TILES) is None
    dock.show_tiles.setChecked(True)
    settle()
    assert tile_count(workspace) == 4
    dock.form.numbers["tile_size"].setValue(140)
    dock.form.numbers["price"].setValue(2)
    settle()
    assert tile_count(workspace) == 2
    assert "This round: 2 tasks, 4.00." in dock.cost.text()
    dock.form.numbers["overlap"].setValue(139)
    settle()
    assert "Overlap must be" in dock.state.text()


def test_a_round_goes_out_and_comes_back(dock, job, workspace, press, dialogs, tmp_path):
    assert "0 of 4 tasks answered" in dock.state.text()
    assert not dock.form.numbers["tile_size"].isEnabled()
    bare = workspace.layers.get(planning.UNCOVERED).data.sum()
    batch = scenes.mturk(job / "round-01", scenes.drawings(job), tmp_path / "batch")
    for _ in range(2):
        dialogs.paths.append(batch)
        press(dock.import_button)
        assert len(workspace.crowd.tasks) == 4
    assert workspace.layers.get(planning.UNCOVERED).data.sum() < bare / 2
    press(dock.next_button)
    assert "Round 2" in dock.state.text()
    assert not dialogs.questions


def test_going_on_without_answers_needs_consent(dock, job, press, dialogs):
    dialogs.agree = False
    press(dock.next_button)
    assert "lacks 4 of 4 answers" in dialogs.questions[0]
    assert not (job / "round-02").exists()
    dialogs.agree = True
    press(dock.next_button)
    assert (job / "round-02").exists()


def test_a_folder_in_use_gets_a_subfolder(guide, dock, press, dialogs, tmp_path):
    (tmp_path / "notes.txt").touch()
    for _ in range(2):
        dialogs.paths.append(tmp_path)
        press(dock.new_button)
    assert (tmp_path / "wing-tasks" / "job.json").exists()
    assert "already exists" in guide.message_line.text()
    assert dock.open_button.isEnabled()


def test_opening_a_job_brings_its_image(workspace, guide, press, dialogs, tmp_path):
    start_job([ArrayImage("wing.tif", scenes.tissue().image)], tmp_path / "job", cell_width=16)
    dock = guide.open("Tasks")
    assert not dock.new_button.isEnabled()
    dialogs.paths += [tmp_path, tmp_path / "job"]
    press(dock.open_button)
    assert "no job.json" in guide.message_line.text()
    press(dock.open_button)
    assert np.array_equal(workspace.pixels, scenes.tissue().image)
    assert tile_count(workspace) == 4


def test_pages_go_out_for_two_images_and_dropped_answers_come_back(
    workspace, guide, press, settle, dialogs, qtbot, tmp_path
):
    pixels = scenes.tissue().image
    images = [ArrayImage("wing.tif", pixels), ArrayImage("leg.tif", pixels[::-1])]
    workspace.set_project(Project(images))
    dock, job = guide.open("Tasks"), tmp_path / "job"
    press(dock.new_button)
    assert "Name the workers" in guide.message_line.text()
    dock.form.numbers["cell_width"].setValue(16)
    QTest.keyClicks(dock.form.people, "ann, <b>bob")
    # 130 x 170 px hold 87 cells of 16 x 16, twice over, at 10 s each.
    qtbot.waitUntil(lambda: "<b>bob: 2 tiles, about 29 minutes" in dock.cost.text())
    assert not dock.form.numbers["price"].isVisible()
    job.mkdir()
    dialogs.paths.append(job)
    press(dock.new_button)

    answers = browser.answers_to(job / "round-01/ann.html", [("", shapely.box(9, 9, 30, 30))])
    for _ in range(2):
        guide.open("Data")
        guide.open_paths([browser.save(answers, tmp_path)])
        settle()
        assert [task.image for task in workspace.job.crowd.tasks] == ["wing.tif", "leg.tif"]
    assert "ann: 2 of 2 tiles finished\n<b>bob: 0 of 2" in dock.state.text()
    guide.open_paths([browser.save(answers | {"job": "other"}, tmp_path)])
    settle()
    assert "another job" in guide.message_line.text()

    workspace.set_project(Project(images[::-1]))
    dialogs.paths.append(job)
    press(dock.open_button)
    assert workspace.project.images[0].name == "leg.tif"
    assert workspace.job.crowd.polygon_count == 2
