"""The switches for what lies over the image, and the legend of the classes."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QHBoxLayout, QMenu, QPushButton, QWidget

from napari_iastaple.plugin.styles import CELLS, COVERAGE, DRAFT, GRAY, OUTLINES, PROBABILITY
from napari_iastaple.widgets.common.controls import button, present, row, stack, tooltip
from napari_iastaple.widgets.common.plot import Legend
from napari_iastaple.widgets.state.workspace import Workspace

FILLED = "filled"
_MOST_KEYS = 12
_STYLE = """
QPushButton {
    background: transparent; border: 1px solid rgba(128, 128, 128, 110); border-radius: 9px;
    padding: 2px 3px;
}
QPushButton:hover { background: rgba(128, 128, 128, 40); }
QPushButton:checked { background: rgba(86, 180, 233, 70); border-color: #56b4e9; }
QPushButton:disabled { color: rgba(128, 128, 128, 150); border-color: rgba(128, 128, 128, 50); }
QPushButton::menu-indicator { width: 0; }
QMenu { menu-scrollable: 1; }
"""


class LayerToggles(QWidget):
    """Each switch follows its layer, which the user can also hide or delete in napari's list."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.setStyleSheet(_STYLE)
        self._layout = QHBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setSpacing(2)
        self.buttons: dict[str, QPushButton] = {}
        display = workspace.display
        self._add_layer(CELLS, "Cells", display.show_cells, "Show the fused cells.")
        self._add(FILLED, "Filled", self._fill, "Fill each cell with a colour of its own.")
        self._add_layer(
            PROBABILITY,
            "Probability",
            display.show_probability,
            "Show how likely each pixel is to be membrane, or part of an object.",
        )
        self._add_layer(
            OUTLINES,
            "Crowd",
            display.show_crowd,
            "Show everybody's outlines, brighter where they agree. Excluded work is left out.",
        )
        self._add_layer(DRAFT, "Draft", display.show_draft, "Show the draft as it was given.")
        self._add_layer(
            COVERAGE,
            "Coverage",
            workspace.coverage.show,
            "Show where workers drew: the bluer, the more of them.",
        )
        self.workers = button("Worker ▾", lambda: None, "Show a worker's outlines as a layer.")
        self.worker_menu = QMenu(self)
        self.worker_menu.aboutToShow.connect(self._list_workers)
        self.workers.setMenu(self.worker_menu)
        self.workers.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._layout.addWidget(self.workers)
        for signal in (
            workspace.layers.changed,
            workspace.coverage.changed,
            workspace.crowd_changed,
            workspace.result_changed,
        ):
            signal.connect(self._follow)
        self._follow()

    def _add(self, name: str, title: str, on_click: Callable[[], object], tip: str) -> None:
        switch = self.buttons[name] = button(title, on_click, tip)
        switch.setCheckable(True)
        switch.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # The keys stay with the canvas.
        self._layout.addWidget(switch)

    def _add_layer(self, role: str, title: str, show: Callable[[], object], tip: str) -> None:
        def toggle() -> None:
            if self._workspace.layers.is_visible(role):
                self._workspace.layers.set_visible(role, False)
            else:
                show()

        self._add(role, title, toggle, tip)

    def _fill(self) -> None:
        self._workspace.display.set_filled(not self._workspace.display.filled)

    def _follow(self) -> None:
        workspace, layers = self._workspace, self._workspace.layers
        fused = workspace.result is not None
        possible = {
            CELLS: fused,
            FILLED: fused,
            PROBABILITY: fused or layers.get(PROBABILITY) is not None,
            OUTLINES: bool(workspace.crowd.tasks),
            DRAFT: bool(workspace.crowd.drafts),
            COVERAGE: workspace.coverage.measures is not None,
        }
        for name, switch in self.buttons.items():
            switch.setEnabled(possible[name])
            switch.setChecked(
                workspace.display.filled if name == FILLED else layers.is_visible(name)
            )
        self.buttons[DRAFT].setVisible(bool(workspace.job.crowd.drafts))
        self.workers.setEnabled(bool(workspace.job.crowd.workers))

    def _list_workers(self) -> None:
        job, layers = self._workspace.job, self._workspace.worker_layers
        self.worker_menu.clear()
        for worker in job.crowd.workers:
            title = worker.replace("&", "&&") + " (excluded)" * (worker in job.exclusions.workers)
            action = present(self.worker_menu.addAction(title))
            action.setCheckable(True)
            action.setChecked(layers.is_pinned(worker))
            action.toggled.connect(partial(self._pin, worker))

    def _pin(self, worker: str, pinned: bool) -> None:
        layers = self._workspace.worker_layers
        (layers.pin if pinned else layers.unpin)([worker])


class ClassLegend(QWidget):
    """Hidden unless the result has classes."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        layers = self._layers = workspace.class_layers
        self.switch = QCheckBox("Classes")
        self.switch.setToolTip(tooltip("Colour the cells by class."))
        self.switch.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.switch.clicked.connect(layers.set_visible)
        self.keys = Legend()
        self._row = row(self.switch, self.keys, stretch=self.keys)
        stack(self, self._row)
        layers.changed.connect(self._follow)
        workspace.layers.changed.connect(self._follow)
        self._follow()

    def _follow(self) -> None:
        colours, counts = self._layers.colours, self._layers.counts
        keys = [(colour, f"{name} {counts.get(name, 0):,}") for name, colour in colours.items()]
        if keys and (unnamed := counts.get("")):
            keys.append((GRAY, f"no class {unnamed:,}"))
        self.keys.set_keys(keys[:_MOST_KEYS])
        self.keys.setToolTip(tooltip("\n".join(text for _, text in keys)))
        self.switch.setChecked(self._layers.visible)
        self._row.setVisible(bool(keys))
