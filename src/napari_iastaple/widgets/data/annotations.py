"""Choosing the files, folders and layers of the crowd, and answering questions about them."""

from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_iastaple.errors import Remedy
from napari_iastaple.io.annotations.files import is_manifest_file
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.parameters import SETTINGS
from napari_iastaple.widgets.common.controls import PlainLabel, Section, button, row, stack
from napari_iastaple.widgets.common.dialogs import ask_file, ask_files, ask_folder, confirm
from napari_iastaple.widgets.common.reading_form import ReadingForm
from napari_iastaple.widgets.data.offers import LayerOffers
from napari_iastaple.widgets.data.question import Choice, Question, remedy_text
from napari_iastaple.widgets.data.roster import Roster
from napari_iastaple.widgets.state.background import DRAWN_HERE, READING
from napari_iastaple.widgets.state.workspace import Workspace

_HINT = (
    "Drop exports, crowd tables or masks anywhere on this panel. Labels and Shapes layers are "
    "listed here as workers."
)


class CrowdChoice(QWidget):
    """Tasks from elsewhere, such as a project or the Tasks page, stay in the crowd."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        files = self._files = workspace.files
        self._classes: set[str] = set()
        self._asked: object = None

        self.files = button("Add files…", self._ask_files, "Exports, crowd tables or masks.")
        self.folder = button("Add folder…", self._ask_folder, "Every annotation file in a folder.")
        self.clear = button("Clear", self._clear, "Take all outlines out of the project.")
        self.hint = PlainLabel(_HINT)
        self.question = Question()
        self.layers = LayerOffers(workspace, self)
        self.roster = Roster(workspace, self.layers)
        buttons = row(self.files, self.folder, self.clear)
        stack(self, buttons, self.hint, self.question, self.roster)

        self.form = ReadingForm()
        self.form.changed.connect(files.set_options)
        self.form.refused.connect(workspace.report_error)
        self.tiles_name = PlainLabel()
        self.tiles = button(
            "Tiles…", self._ask_tiles, "If the workers saw tiles, tiles.csv says where each lies."
        )
        tiles = row(self.tiles_name, self.tiles, stretch=self.tiles_name)
        self.reading = Section(READING, self.form, tiles)
        """For the page to place."""
        workspace.crowd_changed.connect(self._refresh)
        self.layers.changed.connect(self._refresh)
        files.changed.connect(self._show_files)
        files.forgotten.connect(self._forget_classes)
        self._show_files()

    def _forget_classes(self) -> None:
        self._classes = set()

    def _refresh(self) -> None:
        crowd, offers = self._workspace.job.crowd, self.layers.offers.values()
        self.hint.setHidden(bool(crowd.tasks or offers or self._files.question))
        self.clear.setEnabled(bool(crowd.tasks or self._files.paths))
        reading = self._files.question or next(
            (offer.question for offer in offers if offer.question), None
        )
        remedies = reading.remedies if reading else self._workspace.remedies
        placed = self._workspace.placed
        question = placed.question if placed and not reading else None
        remedies = question.remedies if question else remedies
        if self._asked == (asked := (crowd, reading, remedies)):
            return
        self._asked = asked
        self._classes |= {o.class_name for task in crowd.tasks for o in task.outlines} - {""}
        self.form.offer_classes(self._classes)
        choices = [choice for remedy in remedies for choice in self._choices(remedy)]
        if reading is not None:
            cause = reading.cause
            for path in self._files.paths:
                cause = cause.replace(str(path), path.name)
            leave_out = self._files.give_up if self._files.question else self._untick_questioned
            self.question.ask(cause, choices, leave_out)
        elif choices:
            # Of outlines that do not fit, the message line has the cause.
            self.question.ask(question.cause if question else "", choices)
        else:
            self.question.hide()

    def _choices(self, remedy: Remedy) -> list[Choice]:
        if remedy.option == "tiles":
            return [Choice("They were drawn on tiles", self._ask_tiles, verb="Tiles…")]
        if remedy.option == "drawn_on":
            return [Choice(DRAWN_HERE, self._files.place_here)]
        return [Choice(remedy_text(remedy), partial(self._answer, remedy), remedy.preview)]

    def _answer(self, remedy: Remedy) -> None:
        project = self._workspace.project
        change: dict[str, Any] = {remedy.option: remedy.value}
        if remedy.option in SETTINGS:
            project.set_parameters(**change)
        else:
            self._files.set_options(replace(project.reading_options, **change))

    def _untick_questioned(self) -> None:
        for layer in [offer.layer for offer in self.layers.offers.values() if offer.question]:
            self.layers.tick(layer, False)

    def _clear(self) -> None:
        crowd = self._workspace.job.crowd
        shares = [self._files.share, *(offer.share for offer in self.layers.offers.values())]
        ours = sum(len(share.tasks_in(crowd)) for share in shares)
        question = "Take all outlines out of the project? The files that they came from stay."
        if len(crowd.tasks) == ours or confirm(self, question):
            self._workspace.project.set_crowd(Crowd())
            self._workspace.project.include_all()
            waiting = [offer.layer for offer in self.layers.offers.values() if offer.namesake]
            self._files.forget()
            for layer in waiting:
                self.layers.tick(layer, True)

    def _show_files(self) -> None:
        tiles = self._files.tiles
        self.tiles_name.setText(f"Placed by {tiles.name}" if tiles else "If workers drew on tiles:")
        self.form.show_options(self._workspace.project.reading_options)
        self._refresh()

    def _ask_files(self) -> None:
        if paths := ask_files(self, "Add annotations"):
            tiles = next(filter(is_manifest_file, paths), None)
            self._files.add([path for path in paths if path != tiles], tiles)

    def _ask_folder(self) -> None:
        if path := ask_folder(self, "Add a folder of annotations"):
            self._files.add([path])

    def _ask_tiles(self) -> None:
        if path := ask_file(self, "Choose tiles.csv", "Tables (*.csv *.tsv *.txt);;All files (*)"):
            self._files.add([], path)
