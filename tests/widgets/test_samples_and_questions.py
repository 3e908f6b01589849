import tifffile
from qtpy.QtWidgets import QLabel

from tests.io.test_questions import IMAGE, PAGES
from tests.jobs.test_samples import write_samples
from tests.widgets.clicks import click, drop


def test_a_dropped_folder_of_samples_opens_with_its_workers(guide, settle, tmp_path):
    drop(guide, write_samples(tmp_path))
    settle()
    project = guide.workspace.project
    assert (project.crowd.images, project.crowd.workers) == (("s1.tif", "s2.tif"), ("ann", "bob"))


def test_a_file_for_each_object_is_a_choice_with_previews(guide, settle, tmp_path):
    tifffile.imwrite(tmp_path / "spots.tif", IMAGE)
    (tmp_path / "ann").mkdir()
    for number, page in enumerate(PAGES):
        tifffile.imwrite(tmp_path / "ann" / f"cell{number}.tif", page)
    drop(guide, tmp_path / "spots.tif")
    settle()
    guide.workspace.files.add([tmp_path / "ann"])
    settle()
    question = guide.data.crowd.question
    assert "one object each" in question.text.text()
    assert sum(bool(each.toolTip()) for each in question.findChildren(QLabel)) == 2
    click(question.buttons[0])
    settle()
    (task,) = guide.workspace.job.crowd.tasks
    assert (task.worker, len(task.outlines), guide.workspace.unanswered) == ("ann", 12, False)
