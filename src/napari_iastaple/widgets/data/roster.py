"""The table of who drew what, in which the user corrects it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QComboBox, QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from napari_iastaple.errors import InputError, count, some_of
from napari_iastaple.model.crowd import Task
from napari_iastaple.plugin.layers import LAYER_SOURCE
from napari_iastaple.widgets.common.controls import (
    PlainLabel,
    button,
    hide_if,
    narrow,
    present,
    row,
    stack,
    tooltip,
)
from napari_iastaple.widgets.common.dialogs import confirm
from napari_iastaple.widgets.data.offers import LayerOffers, Offer
from napari_iastaple.widgets.state.workspace import Workspace

_TITLES = ("Worker", "From", "Image", "Class", "Outlines")
_WORKER, _FROM, _IMAGE, _CLASS, _OUTLINES = range(len(_TITLES))
_ROWS_IN_VIEW = 8
# In napari's dark theme an empty box would not show.
_STYLE = """
QTreeView::item { padding: 2px; }
QTreeView::indicator:unchecked { border: 1px solid gray; width: 10px; height: 10px; }
QLineEdit { padding: 0; min-height: 0; }
"""


@dataclass(frozen=True, eq=False)
class Entry:
    """One worker's tasks from one file or layer."""

    worker: str
    tasks: list[Task]
    offer: Offer | None = None

    @property
    def texts(self) -> list[str]:
        source = self.tasks[0].source if self.tasks else ""
        if self.offer is not None:
            source = "layer" if self.offer.layer.name == self.worker else self.offer.layer.name
        elif source.startswith(LAYER_SOURCE):
            source = "earlier layer"
        elif source:
            source = Path(source).name
        images = {task.image or "not said" for task in self.tasks}
        outlines = [outline for task in self.tasks for outline in task.outlines]
        return [
            self.worker,
            source,
            count(len(images), "image") if len(images) > 1 else "".join(images),
            some_of(sorted({outline.class_name for outline in outlines} - {""})),
            f"{len(outlines):,}" if self.tasks else "–",
        ]


class Roster(QWidget):
    def __init__(self, workspace: Workspace, layers: LayerOffers) -> None:
        super().__init__()
        self._workspace, self._layers = workspace, layers
        self.entries: list[Entry] = []
        self._shown: object = None
        self.table = QTreeWidget()
        self.table.setHeaderLabels(_TITLES)
        self.table.setRootIsDecorated(False)
        self.table.setUniformRowHeights(True)
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.table.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.table.setEditTriggers(QTreeWidget.EditTrigger.NoEditTriggers)
        self.table.setStyleSheet(_STYLE)
        header = present(self.table.header())
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        header.setSectionResizeMode(_OUTLINES, QHeaderView.ResizeMode.ResizeToContents)
        self.table.itemChanged.connect(self._on_edit)
        self.table.itemDoubleClicked.connect(self._start_renaming)
        self.table.itemSelectionChanged.connect(self._enable)
        self.rename = button(
            "Rename", self._start_renaming, "Type another worker's name to make the two one."
        )
        self.remove = button("Remove", self._remove, "Take the chosen workers out of the crowd.")
        self.move_to = QComboBox()
        narrow(self.move_to)
        self.move_to.activated.connect(self._move)
        self.problems = PlainLabel()
        actions = row(self.rename, self.remove, self.move_to)
        stack(self, self.table, actions, self.problems)
        workspace.crowd_changed.connect(self._refresh)
        layers.changed.connect(self._refresh)
        self._refresh()

    @property
    def _chosen(self) -> list[Entry]:
        rows = map(self.table.indexOfTopLevelItem, self.table.selectedItems())
        return [entry for at in rows if (entry := self.entries[at]).tasks]

    def _list_entries(self) -> list[Entry]:
        crowd, entries = self._workspace.job.crowd, []
        for offer in self._layers.offers.values():
            tasks = offer.share.tasks_in(crowd)
            entries.append(Entry(tasks[0].worker if tasks else offer.layer.name, tasks, offer))
        of_layers = {task for entry in entries for task in entry.tasks}
        groups = defaultdict(list)
        for task in crowd.tasks:
            if task not in of_layers:
                groups[task.worker, task.source].append(task)
        return entries + [Entry(key[0], groups[key]) for key in sorted(groups)]

    def _refresh(self) -> None:
        offers = self._layers.offers.values()
        names = [image.name for image in self._workspace.project.images]
        states = [(each, each.layer.name, each.ticked, each.problem) for each in offers]
        # Filling the table anew would end a renaming that is under way.
        if self._shown == (shown := (self._workspace.job.crowd, states, names)):
            return
        self._shown, chosen = shown, {entry.worker for entry in self._chosen}
        scroll = present(self.table.verticalScrollBar())
        position = scroll.value()
        self.table.clear()
        self.entries = self._list_entries()
        items = [_item(entry) for entry in self.entries]
        self.table.addTopLevelItems(items)
        for entry, item in zip(self.entries, items, strict=True):
            item.setSelected(entry.worker in chosen)
        self.table.setColumnHidden(_IMAGE, len(names) < 2)
        self.table.setColumnHidden(_CLASS, not any(item.text(_CLASS) for item in items))
        rows = min(len(items), _ROWS_IN_VIEW) * self.table.sizeHintForRow(0)
        self.table.setFixedHeight(present(self.table.header()).sizeHint().height() + rows + 4)
        scroll.setValue(position)
        self.move_to.clear()
        self.move_to.addItems(["Move to image…", *names])
        self.move_to.setHidden(len(names) < 2)
        problems = [offer.problem for offer in offers if offer.problem]
        more = [f"Point at the other {len(problems) - 2} rows for theirs."] * (len(problems) > 2)
        self.problems.setText("\n".join(problems[:2] + more))
        self.problems.setHidden(not problems)
        hide_if(self, not items)
        self._enable()

    def _enable(self) -> None:
        chosen = self._chosen
        self.rename.setEnabled(len({entry.worker for entry in chosen}) == 1)
        self.remove.setEnabled(bool(chosen))
        self.move_to.setEnabled(bool(chosen))

    def _start_renaming(self) -> None:
        if self._chosen:
            self.table.editItem(self.table.selectedItems()[0], _WORKER)

    def _on_edit(self, item: QTreeWidgetItem) -> None:
        entry = self.entries[self.table.indexOfTopLevelItem(item)]
        ticked = item.checkState(_WORKER) == Qt.CheckState.Checked
        # Qt still uses the item, which the change would delete.
        QTimer.singleShot(0, partial(self._apply, entry, item.text(_WORKER), ticked))

    def _apply(self, entry: Entry, name: str, ticked: bool) -> None:
        project, self._shown = self._workspace.project, None
        if name == entry.worker:
            if entry.offer is not None:
                self._layers.tick(entry.offer.layer, ticked)
        elif name.strip() not in set(project.crowd.workers) - {entry.worker} or confirm(
            self, f"Count the work of {entry.worker} as that of {name.strip()}, as one worker's?"
        ):
            try:
                project.rename_worker(entry.worker, name)
            except InputError as error:
                self._workspace.report_error(str(error))
        self._refresh()

    def _remove(self) -> None:
        workers = sorted({entry.worker for entry in self._chosen})
        if confirm(self, f"Take {some_of(workers)} out of the crowd? Files and layers stay."):
            offers = [each.offer for each in self.entries if each.worker in workers and each.tasks]
            self._workspace.project.remove_workers(workers)
            for offer in filter(None, offers):
                self._layers.tick(offer.layer, False)

    def _move(self, index: int) -> None:
        tasks = [task for entry in self._chosen for task in entry.tasks]
        images = {task.image for task in tasks}
        self.move_to.setCurrentIndex(0)
        question = f"These outlines lie on {len(images)} images. Move them all to one?"
        if index and (len(images) == 1 or confirm(self, question)):
            self._workspace.project.move_tasks(tasks, index - 1)


def _item(entry: Entry) -> QTreeWidgetItem:
    item, offer = QTreeWidgetItem(texts := entry.texts), entry.offer
    item.setTextAlignment(_OUTLINES, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    if entry.tasks:
        item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
        texts[_FROM] = entry.tasks[0].source
    for column, text in enumerate(texts):
        item.setToolTip(column, tooltip((offer and offer.problem) or text))
    if offer is not None:
        ticked = offer.ticked and not offer.refused
        item.setCheckState(_WORKER, Qt.CheckState.Checked if ticked else Qt.CheckState.Unchecked)
    return item
