"""Asking for files and for consent. Each returns nothing if the user cancels."""

from pathlib import Path

from napari.utils.history import get_open_history, update_open_history
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_iastaple.widgets.workspace import Workspace


def ask_files(parent: QWidget, title: str, kinds: str = "") -> list[Path]:
    names, _ = QFileDialog.getOpenFileNames(parent, title, _last_folder(), kinds)
    return [path for name in names if (path := _remember(name))]


def ask_file(parent: QWidget, title: str, kinds: str = "") -> Path | None:
    return _remember(QFileDialog.getOpenFileName(parent, title, _last_folder(), kinds)[0])


def ask_folder(parent: QWidget, title: str) -> Path | None:
    return _remember(QFileDialog.getExistingDirectory(parent, title, _last_folder()))


def ask_save(parent: QWidget, title: str, name: str, kinds: str = "") -> Path | None:
    """A path with the suffix of `name`. The user has agreed to replace any file there."""
    start = Path(_last_folder()) / name
    path = _remember(QFileDialog.getSaveFileName(parent, title, str(start), kinds)[0])
    if path is None or path.suffix.lower() == start.suffix.lower():
        return path
    # The dialog asked about replacing the name as typed, which is not this one.
    path = path.with_name(path.name + start.suffix)
    if path.exists() and not confirm(parent, f"{path.name} already exists. Replace it?"):
        return None
    return path


def confirm(parent: QWidget, question: str) -> bool:
    buttons = QMessageBox.StandardButton
    box = QMessageBox(QMessageBox.Icon.Question, "iaSTAPLE", question, parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setStandardButtons(buttons.Yes | buttons.No)
    box.setDefaultButton(buttons.No)
    return box.exec() == buttons.Yes


def may_replace_job(parent: QWidget, workspace: Workspace) -> bool:
    """Ask first if that would close a result that is not saved."""
    at_stake = workspace.project.unsaved and any(work.result for work in workspace.job.images)
    return not at_stake or confirm(
        parent, "The current result is not saved in a project. Close it all the same?"
    )


def _last_folder() -> str:
    return str(get_open_history()[0])


def _remember(name: str) -> Path | None:
    if not name:
        return None
    update_open_history(name)
    return Path(name)
