"""The Workers step's tab on who confuses which classes."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_iastaple.widgets.common.controls import PlainLabel, stack
from napari_iastaple.widgets.common.table import Column, Table
from napari_iastaple.widgets.state.workspace import Workspace

_COLUMNS = (
    Column("worker", "Worker", most_width=100),
    Column("class", "Took", "The class in the fused result.", most_width=90),
    Column("called", "For", "What the worker called it.", most_width=90),
    Column("share", "Share", "Of all of that class that the worker judged.", "{:.0%}"),
    Column("count", "Count", format="{:,.0f}"),
)


class ConfusionList(QWidget):
    filled = Signal(bool)
    """Whether there are classes."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.caption = PlainLabel()
        self.table = Table(_COLUMNS, "key")
        self.table.selected.connect(lambda key: workspace.select_worker(key[0]))
        stack(self, self.caption, self.table, margin=2)
        workspace.result_changed.connect(self.refresh)

    def refresh(self) -> None:
        table = self._workspace.project.analysis().confusions()
        self.filled.emit(table is not None)
        if table is None:
            self.table.set_frame(None)
            return
        result = next(work.result for work in self._workspace.job.images if work.result)
        self.table.set_frame(table.assign(key=list(zip(table.worker, table.index, strict=True))))
        unit = "pixel" if result.parameters.kind.by_pixel else result.noun
        self.caption.setText(
            f"Who took one class for another, most often first. Counts are of {unit}s."
            if len(table)
            else "Nobody took one class for another."
        )
