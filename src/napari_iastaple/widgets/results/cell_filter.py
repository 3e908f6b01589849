"""The controls of the project's filter of cells."""

from qtpy.QtWidgets import QCheckBox, QLabel, QSpinBox, QWidget
from superqt.utils import signals_blocked

from napari_iastaple.model.job import HIGHEST_MIN_PIXELS
from napari_iastaple.widgets.common.controls import row, stack, tooltip
from napari_iastaple.widgets.state.workspace import Workspace

_EFFECT = (
    "They are left out of the table, the count, the review and the exports. "
    "They stay in the project, with your corrections."
)


class CellFilterForm(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.edge = QCheckBox("Leave out cells at the edge")
        self.edge.setToolTip(tooltip(f"The image's edge cuts them. {_EFFECT}"))
        self.min_pixels = QSpinBox()
        self.min_pixels.setRange(0, HIGHEST_MIN_PIXELS)
        self.min_pixels.setSuffix(" pixels")
        self.min_pixels.setKeyboardTracking(False)
        self.min_pixels.setToolTip(tooltip(f"Cells with fewer pixels are specks. {_EFFECT}"))
        specks = row(QLabel("Leave out specks under"), self.min_pixels, stretch=self.min_pixels)
        stack(self, self.edge, specks)
        self.edge.toggled.connect(lambda on: workspace.project.set_cell_filter(edge=on))
        self.min_pixels.valueChanged.connect(
            lambda least: workspace.project.set_cell_filter(min_pixels=least)
        )
        workspace.cell_filter_changed.connect(self._follow)
        workspace.project_replaced.connect(self._follow)
        self._follow()

    def _follow(self) -> None:
        cell_filter = self._workspace.job.cell_filter
        with signals_blocked(self.edge), signals_blocked(self.min_pixels):
            self.edge.setChecked(cell_filter.edge)
            self.min_pixels.setValue(cell_filter.min_pixels)
