"""Asking for files, for consent and whether to save. Each returns nothing if the user cancels."""

import itertools
from pathlib import Path

from napari.utils.history import get_open_history
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_iastaple.io.atomic import safe_name
from napari_iastaple.project.project import Project
from napari_iastaple.widgets.state.workspace import Workspace

PROJECT_FILTER = f"iaSTAPLE projects (*{Project.SUFFIX})"
IMAGE_FILTER = (
    "Images (*.tif *.tiff *.png *.jpg *.jpeg *.bmp *.nii *.nii.gz *.nrrd *.czi *.nd2 *.lif)"
    ";;All files (*)"
)
_Button = QMessageBox.StandardButton
_FOLDERS: list[Path] = []
"""Where the last dialog ended. The first opens where napari's own would."""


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
    return _ask(parent, question, _Button.Yes | _Button.No, _Button.No) == _Button.Yes


def save(parent: QWidget, workspace: Workspace) -> None:
    """Save the project in the background, after asking for a name if it has none."""
    if (path := workspace.saver.path) is None:
        save_as(parent, workspace)
    else:
        _save(parent, workspace, path)


def save_as(parent: QWidget, workspace: Workspace) -> None:
    earlier = workspace.saver.path
    first = safe_name(Path(workspace.job.images[0].image.name).stem)
    name = earlier.name if earlier else first + Project.SUFFIX
    if path := ask_save(parent, "Save the project", name, PROJECT_FILTER):
        _save(parent, workspace, path)


def _save(parent: QWidget, workspace: Workspace, path: Path, *, overwrite: bool = False) -> None:
    def offer_another_name() -> None:
        question = (
            f"{path.name} has changed on disk since you opened or saved it, so your work is not "
            "saved yet. Save it under another name, and keep both?"
        )
        if not confirm(parent, question):
            return
        names = (path.with_stem(f"{path.stem} ({number})") for number in itertools.count(2))
        unused = next(name for name in names if not name.exists())
        if other := ask_save(parent, "Save the project", str(unused), PROJECT_FILTER):
            # Whoever picks the changed file again has been told, and has agreed to replace it.
            _save(parent, workspace, other, overwrite=True)

    workspace.saver.save(path, offer_another_name, overwrite=overwrite)


def may_replace_job(parent: QWidget, workspace: Workspace) -> bool:
    """Offer to save unsaved work first. False if the user cancels, or if the save fails."""
    saver, project = workspace.saver, workspace.project
    saver.wait()
    if not (project.unsaved and (saver.path or project.job.fused)):
        return True
    question = f"Save your work on {project.images[0].name} before it is closed?"
    answer = _ask(parent, question, _Button.Save | _Button.Discard | _Button.Cancel, _Button.Save)
    if answer == _Button.Discard:
        saver.give_up()
        return True
    if answer == _Button.Save:
        save(parent, workspace)
        saver.wait()
    return not project.unsaved


def _ask(parent: QWidget, question: str, buttons: _Button, default: _Button) -> int:
    box = QMessageBox(QMessageBox.Icon.Question, "iaSTAPLE", question, parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setStandardButtons(buttons)
    box.setDefaultButton(default)
    return box.exec()


def _last_folder() -> str:
    return str((_FOLDERS or get_open_history())[0])


def _remember(name: str) -> Path | None:
    if not name:
        return None
    _FOLDERS[:] = [Path(name).parent]
    return Path(name)
