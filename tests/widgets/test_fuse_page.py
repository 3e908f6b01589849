from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtWidgets import QComboBox
from scipy.ndimage import gaussian_filter

from napari_iastaple.api import fuse
from napari_iastaple.model.parameters import SETTINGS
from napari_iastaple.project.project import Project
from napari_iastaple.widgets.data.annotations import CrowdChoice
from tests.widgets.clicks import click


@pytest.fixture
def page(guide):
    return guide.open("Fuse")


def words(field):
    widget = field.native
    return widget.currentText() if isinstance(widget, QComboBox) else widget.text()


def test_the_main_button_gives_the_cells_that_the_function_gives(
    page, guide, loaded, settle, sample
):
    assert "taken for packed cells" in page.target_hint.line.text()
    estimate = words(page.advanced.fields["membrane_width"])
    click(guide.run_bar.main)
    assert page.result.heading.text() == "Fusing…"
    assert page.result.convergence.isVisible()
    settle()
    expected = fuse(sample.image, sample.crowd)
    np.testing.assert_array_equal(loaded.layers.cells.data, expected.cells)
    assert estimate == f"As measured ({expected.model.membrane_width:g} px)"
    assert page.result.heading.text().startswith(f"{len(expected.cell_table)} cells")
    assert f"from {len(sample.crowd.workers)} workers" in page.result.summary.text()
    assert not page.result.convergence.isVisible()


def test_nuclei_are_taken_for_objects_and_another_choice_is_questioned(page, workspace, settle):
    nuclei = np.hypot(*(np.mgrid[:120, :120] % 40 - 20)) < 6
    noise = np.random.default_rng(0).integers(0, 90, nuclei.shape)
    image = (gaussian_filter(100.0 * nuclei, 1.5) + noise).astype(np.uint8)
    workspace.set_project(Project(image, dict.fromkeys("ab", nuclei.astype(np.uint8))))
    settle()
    assert "taken for separate objects" in page.target_hint.line.text()
    page.form.fields["target"].value = "cells"
    settle()
    assert "look like separate objects, not packed cells" in page.target_hint.line.text()
    click(page.target_hint.switch)
    settle()
    assert page.form.fields["target"].value == "auto"
    assert not page.target_hint.switch.isVisible()


def test_fusing_without_data_says_what_is_missing(guide, viewer, sample, settle):
    click(guide.run_bar.main)
    assert guide.message_line.text() == "Choose an image first."
    viewer.add_image(sample.image)
    settle()
    guide.fuse()  # The main button leads to drawing.
    assert "annotations" in guide.message_line.text()


def test_every_parameter_has_a_field_with_a_tooltip_that_sets_it(page, workspace):
    fields = page.form.fields | page.advanced.fields
    assert fields.keys() == SETTINGS.keys()
    assert all(field.tooltip for field in fields.values())
    assert not page.advanced.isVisible()
    assert list(page.form.fields) == ["target"]
    fields["membrane_width"].value, fields["threads"].value = 5, 1
    assert workspace.job.parameters.membrane_width == 5
    fields["membrane_width"].value = 0
    assert workspace.job.parameters.membrane_width is None
    assert workspace.job.parameters.threads == 1


def test_no_automatic_setting_shows_as_a_number(page, workspace):
    for name, field in page.advanced.fields.items():
        if getattr(workspace.job.parameters, name) is None:
            assert words(field)[0].isalpha(), name


def test_the_channels_on_offer_are_those_of_the_image(page, workspace, settle, sample):
    workspace.set_project(Project(np.dstack([sample.image] * 3), sample.crowd))
    settle()
    channel = page.advanced.fields["channel"].native
    assert channel.count() == 4
    channel.setCurrentIndex(channel.findText("Only channel 3 of 3"))
    assert workspace.job.parameters.channel == 2
    channel.setCurrentIndex(0)
    assert workspace.job.parameters.channel is None


def test_the_learned_model_and_the_messages_can_be_seen(page, guide, loaded, settle):
    page.advanced.fields["method"].value = "iastaple"
    click(guide.run_bar.main)
    settle()
    click(page.result.model_section.toggle)
    model = page.result.model
    assert not model.couplings.pixmap().isNull()
    cell, membrane = (np.average(each.x, weights=each.y) for each in model.mixture.series)
    assert membrane > cell
    model.shading.click()
    assert loaded.layers.get("shading").data.shape == loaded.work.image.shape
    loaded.work.result = replace(loaded.work.result, messages=("Too little to learn from.",))
    loaded.result_changed.emit()
    assert page.result.messages.text() == "Too little to learn from."


def test_masks_that_look_shared_out_are_one_choice(page, guide, workspace, settle):
    nuclei = np.hypot(*(np.mgrid[:80, :80] % 40 - 20)) < 6
    left = np.arange(80) < 40
    workspace.set_project(Project(nuclei * 200, {"a": nuclei & left, "b": nuclei & ~left}))
    question = guide.open("Data").findChild(CrowdChoice).question
    settle()
    assert "shared out" in question.text.text()
    click(guide.run_bar.main)
    assert (guide.current, workspace.fusion.running) == ("Data", False)
    assert guide.steps["Data"].state.text() == "Answer the question"
    click(question.buttons[0])
    settle()
    assert workspace.job.parameters.complete is False
    assert not question.isVisible()
    assert not any(task.is_complete for task in workspace.crowd.tasks)
    assert words(page.advanced.fields["complete"]).startswith("Only some")
    page.advanced.fields["complete"].value = 1
    assert workspace.job.parameters.complete is True
