"""Viewers and workspaces for the tests of the dock."""

import os
import sys
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial

import pytest

# Long enough for the first compilation on a busy machine.
PATIENCE_MS = 300_000


def pytest_collection_finish():
    # No sooner, since pytest-xvfb may set DISPLAY after this file is imported.
    if sys.platform == "linux":
        os.environ["QT_QPA_PLATFORM"] = "xcb" if os.environ.get("DISPLAY") else "offscreen"


@pytest.fixture
def screen():
    if os.environ.get("QT_QPA_PLATFORM") == "offscreen":
        pytest.skip("needs a display, or Xvfb")


@pytest.fixture
def qtbot(qtbot):
    """Its own limit of 5 s on a wait would fail tests on a busy machine."""
    qtbot.waitUntil = partial(qtbot.waitUntil, timeout=PATIENCE_MS)
    qtbot.waitSignal = partial(qtbot.waitSignal, timeout=PATIENCE_MS)
    return qtbot


def _wind_down(qtbot):
    """End the runs, background work and timers of the workspaces of all viewers."""
    from qtpy.QtCore import QCoreApplication, QEvent, QObject, QTimer

    from napari_iastaple.widgets.state.workspace import _WORKSPACES

    # The docks that were closed go now, and their timers with them.
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    QCoreApplication.processEvents()
    workspaces = list(_WORKSPACES.values())

    def at_rest():
        for workspace in workspaces:
            workspace.fusion.abandon()
            parts = (each for each in vars(workspace).values() if isinstance(each, QObject))
            for part in (workspace, *parts):
                for timer in part.findChildren(QTimer):
                    timer.stop()
        return all(workspace.background.idle for workspace in workspaces)

    qtbot.waitUntil(at_rest, timeout=PATIENCE_MS)


@pytest.fixture(autouse=True)
def nothing_outlives_the_test(qtbot, dialogs, recovery_folder):
    """A workspace lasts until it is collected, and would autosave in the middle of a later test."""
    yield
    _wind_down(qtbot)


@pytest.fixture
def viewer():
    """A viewer without a window, behind the proxy that napari gives to docks."""
    from napari.components import ViewerModel
    from napari.utils._proxies import PublicOnlyProxy

    return PublicOnlyProxy(ViewerModel())


@pytest.fixture
def window_viewer(screen, make_napari_viewer_proxy, qtbot):
    """A real window with a canvas. To use it in a whole module, override `viewer` with it."""
    yield make_napari_viewer_proxy(show=True)
    _wind_down(qtbot)  # Before napari closes the window.


@pytest.fixture
def workspace(viewer):
    from napari_iastaple.widgets.state.workspace import workspace_for

    return workspace_for(viewer)


@pytest.fixture
def settle(qtbot, workspace):
    """A function that returns once nothing runs in the background, and no fusion either."""

    def wait():
        for _ in range(2):  # A timer that is about to fire may start more work.
            qtbot.wait(1)
            qtbot.waitUntil(lambda: workspace.idle, timeout=PATIENCE_MS)

    return wait


@pytest.fixture
def guide(qtbot, viewer):
    """The content of the dock, on show. `guide.open("Review")` shows a page and returns it."""
    from napari_iastaple.widgets.dock import GuideDock

    dock = GuideDock(viewer)
    qtbot.addWidget(dock)
    dock.show()
    yield dock.guide  # noqa: PT022, since the dock must live as long as the test.


@pytest.fixture(scope="session")
def sample():
    from napari_iastaple.simulate.sample import make_sample

    return make_sample(shape=(128, 160), workers=6)


@pytest.fixture
def loaded(workspace, settle, sample):
    """The workspace with the sample's image and crowd."""
    from napari_iastaple.model.job import ArrayImage, ImageWork, Job
    from napari_iastaple.project.project import Project

    workspace.set_project(
        Project.from_job(Job([ImageWork(ArrayImage("sample", sample.image))], sample.crowd))
    )
    settle()
    return workspace


@pytest.fixture(scope="session")
def results_by_crowd():
    return {}


@pytest.fixture
def fused(loaded, settle, results_by_crowd):
    """The workspace with the result of the sample, which is fused once for all tests."""
    pending = loaded.project.start_fusion()
    key = loaded.job.crowd.workers, loaded.job.parameters
    if key not in results_by_crowd:
        results_by_crowd[key] = pending.run()
    loaded.project.adopt(pending, deepcopy(results_by_crowd[key]))
    loaded.fusion.finished.emit()
    settle()
    return loaded


@pytest.fixture(autouse=True)
def recovery_folder(tmp_path_factory, monkeypatch):
    """Keeps autosaves out of the user's own folder."""
    folder = tmp_path_factory.mktemp("recovery")
    monkeypatch.setenv("IASTAPLE_RECOVERY_DIR", str(folder))
    return folder


@dataclass
class Dialogs:
    paths: list = field(default_factory=list)
    """What the next file dialogs answer, in turn. Once it is empty they are cancelled."""
    agree: bool = True
    """Yes or No; and where unsaved work would be closed, Discard or Cancel."""
    save: bool = False
    """Answer Save wherever that is offered."""
    questions: list = field(default_factory=list)


@pytest.fixture(autouse=True)
def dialogs(monkeypatch):
    """Answers the dialogs of `widgets.common.dialogs`, which would otherwise wait for ever."""
    from qtpy.QtWidgets import QFileDialog, QMessageBox

    script = Dialogs()

    def take():
        return script.paths.pop(0) if script.paths else ""

    def take_many(*_):
        answer = take() or []
        return [str(each) for each in (answer if isinstance(answer, list) else [answer])], ""

    def answer(box):
        script.questions.append(box.text())
        buttons = QMessageBox.StandardButton
        if box.standardButtons() & buttons.Save:
            otherwise = buttons.Discard if script.agree else buttons.Cancel
            return buttons.Save if script.save else otherwise
        return buttons.Yes if script.agree else buttons.No

    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(take()), ""))
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(take()), ""))
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", take_many)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(take()))
    monkeypatch.setattr(QMessageBox, "exec", answer)
    return script
