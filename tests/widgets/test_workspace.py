import os
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest
from napari.components import ViewerModel
from napari.utils._proxies import PublicOnlyProxy

from napari_iastaple.errors import InputError
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.plugin.styles import CELLS, IMAGE, PROBABILITY
from napari_iastaple.widgets.dock import GuideDock
from napari_iastaple.widgets.state.workspace import workspace_for
from tests.widgets.conftest import PATIENCE_MS

ENDLESS = Parameters(method="iastaple", learning_sweeps=10_000, averaging_sweeps=10_000)


def start_endless_run(qtbot, workspace):
    workspace.project.set_parameters(**vars(ENDLESS))
    with qtbot.waitSignal(workspace.fusion.estimated, timeout=PATIENCE_MS):
        workspace.fuse()


def fuse_quickly(workspace, settle):
    workspace.project.set_parameters(method="vote")
    workspace.fuse()
    settle()


def test_the_dock_opens_while_the_kernels_are_still_compiling(qtbot, viewer, settle, monkeypatch):
    started, gate = threading.Event(), threading.Event()
    monkeypatch.setattr(
        "napari_iastaple.project.project._load_kernels",
        lambda *_: started.set() or gate.wait(PATIENCE_MS / 1000),
    )
    interval = sys.getswitchinterval()
    qtbot.addWidget(dock := GuideDock(viewer))
    dock.guide.open("Fuse")
    assert started.wait(PATIENCE_MS / 1000)
    assert sys.getswitchinterval() == interval
    assert dock.workspace.background.awaits("warm up")
    gate.set()
    settle()


def test_proxies_of_one_viewer_share_a_workspace(qtbot):
    one, other = ViewerModel(), ViewerModel()
    shared = id(workspace_for(PublicOnlyProxy(one)))
    assert id(workspace_for(PublicOnlyProxy(one))) == id(workspace_for(one)) == shared
    assert id(workspace_for(other)) != shared


def test_the_probability_streams_and_stop_keeps_the_estimate(qtbot, loaded, settle):
    start_endless_run(qtbot, loaded)
    layer = loaded.layers.get(PROBABILITY)
    first = layer.data
    qtbot.waitUntil(lambda: not np.array_equal(layer.data, first), timeout=PATIENCE_MS)
    assert layer.visible
    loaded.fusion.stop()
    settle()
    assert loaded.work.result.stopped
    assert len(loaded.work.result.cell_table) > 10
    assert layer not in loaded.viewer.layers


@pytest.mark.parametrize("role", [IMAGE, PROBABILITY])
def test_deleting_a_layer_ends_the_run_and_the_next_one_works(qtbot, loaded, settle, role):
    start_endless_run(qtbot, loaded)
    loaded.viewer.layers.remove(loaded.layers.get(role))
    assert not loaded.fusion.running
    settle()
    assert loaded.work.result is None
    assert loaded.layers.get(role) is None
    fuse_quickly(loaded, settle)
    loaded.display.show_probability()
    assert loaded.layers.get(role) in loaded.viewer.layers
    assert loaded.layers.cells.data is loaded.work.cells


def test_an_abandoned_run_leaves_the_earlier_result_on_show(qtbot, fused, settle):
    result = fused.work.result
    start_endless_run(qtbot, fused)
    assert not fused.layers.cells.editable
    fused.fusion.abandon()
    settle()
    assert fused.work.result is result
    assert fused.layers.get(PROBABILITY).data is result.probability
    assert fused.layers.cells.visible
    assert fused.layers.cells.editable


def test_the_run_ends_with_the_dock_and_the_job_stays(qtbot, loaded, settle, viewer):
    dock = GuideDock(viewer)
    dock.guide.open("Workers")
    start_endless_run(qtbot, loaded)
    with qtbot.waitSignal(dock.guide.destroyed, timeout=PATIENCE_MS):
        dock.deleteLater()
    assert not loaded.fusion.running
    settle()
    assert viewer.mouse_drag_callbacks == ViewerModel().mouse_drag_callbacks
    viewer.add_labels(np.zeros((4, 4), int))  # No callback of a closed dock may be left.
    assert loaded.crowd.tasks


def test_an_error_in_mid_run_is_shown_and_nothing_sticks(loaded, settle, monkeypatch):
    def fail(*_):
        raise RuntimeError("out of luck")

    heard = []
    loaded.message.connect(lambda text, level: heard.append((level, text)))
    with monkeypatch.context() as patch:
        patch.setattr("napari_iastaple.fusion.engine.build_result", fail)
        fuse_quickly(loaded, settle)
    assert heard[-1][0] == "error"
    assert "out of luck" in heard[-1][1]
    fuse_quickly(loaded, settle)
    assert loaded.work.result is not None


def test_a_run_that_must_compile_says_so(loaded, settle, monkeypatch):
    def uncached():
        return 1

    def compile_and_stop(*_):
        numba.njit(uncached)()
        phases.append(loaded.fusion.phase)
        raise InputError("That will do.")

    phases, uncached.__module__ = [], "napari_iastaple.fusion.engine"
    monkeypatch.setattr("napari_iastaple.fusion.engine.prepare", compile_and_stop)
    fuse_quickly(loaded, settle)
    assert "only the first time" in phases[0]


def test_edits_and_their_undoing_reach_the_job(qtbot, fused):
    layer, before = fused.layers.cells, fused.work.cells.copy()
    with qtbot.waitSignal(fused.cells_edited):
        layer.fill(np.argwhere(before == before.max())[0], 0)
    assert before.max() not in fused.work.cells
    with qtbot.waitSignal(fused.cells_edited):
        layer.undo()
    np.testing.assert_array_equal(fused.work.cells, before)


def test_an_edit_through_the_layer_is_announced_once(fused, settle):
    windows, editor = [], fused.project.editor()
    editor.write_pixels = fused.layers.cells.data_setitem
    fused.project.cells_edited.connect(windows.append)
    editor.delete(int(editor.cells.max()))
    settle()
    assert len(windows) == 1


def test_undo_after_a_new_fusion_changes_nothing(fused, settle):
    layer = fused.layers.cells
    layer.fill(np.argwhere(layer.data == layer.data.max())[0], 0)
    fuse_quickly(fused, settle)
    fresh = fused.work.cells.copy()
    layer.undo()
    np.testing.assert_array_equal(layer.data, fresh)
    assert layer.editable


def test_a_result_is_outdated_only_while_its_inputs_differ(fused, sample):
    assert not fused.project.outdated
    fused.project.exclude(sample.crowd.workers[0])
    assert fused.project.outdated
    fused.project.include_all()
    assert not fused.project.outdated
    fused.project.set_parameters(seed=1)
    assert fused.project.outdated


def test_our_layers_and_the_camera_follow_a_moved_image(fused, viewer, sample, settle):
    image = viewer.add_image(sample.image, scale=(2, 0.5), translate=(100, -7))
    fused.set_project(fused.project, image)
    settle()
    fused.display.show_probability()
    image.rotate = 30
    for role in (CELLS, PROBABILITY):
        placed = fused.layers.get(role).data_to_world((10, 20))
        assert placed == pytest.approx(image.data_to_world((10, 20)))
    fused.layers.centre_on((10, 20, 31, 61))
    assert fused.layers.to_pixel(viewer.scene.camera.center) == pytest.approx((20, 40))
    top, left, bottom, right = fused.layers.view_box()
    assert top < 10 < 31 < bottom
    assert left < 20 < 61 < right


def test_the_camera_finds_its_place_on_a_transposed_image(fused, viewer):
    viewer.dims.transpose()
    fused.layers.centre_on((10, 50, 31, 91))
    assert viewer.scene.camera.center[-2:] == pytest.approx((70, 20))
    top, left, bottom, right = fused.layers.view_box()
    assert ((top + bottom) / 2, (left + right) / 2) == pytest.approx((20.5, 70.5))


_BESIDE_NAPARI = """
import numba, numpy as np
from napari.components import ViewerModel
from qtpy.QtWidgets import QApplication
from napari_iastaple.widgets.state.workspace import workspace_for
from napari_iastaple.project.project import Project
from napari_iastaple.simulate.sample import make_sample

application, viewer = QApplication([]), ViewerModel()
sample, workspace = make_sample(shape=(128, 160), workers=6), workspace_for(viewer)
labels = viewer.add_labels(np.arange(10**6, dtype=np.int32).reshape(1000, 1000))
workspace.set_project(Project(sample.image, sample.crowd))
workspace.fuse()
while workspace.fusion.running:
    labels.refresh()
    application.processEvents()
print(numba.threading_layer(), len(workspace.work.result.cell_table) > 10)
"""


def test_a_fusion_survives_naparis_own_kernels_under_the_workqueue_layer(fused):
    settings = {"NUMBA_THREADING_LAYER": "workqueue", "QT_QPA_PLATFORM": "offscreen"}
    command = [sys.executable, "-c", _BESIDE_NAPARI]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["workqueue", "True"]), done.stderr
