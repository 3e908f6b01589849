"""One layer for each of a few workers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, QTimer, Signal

from napari_iastaple.plugin.layers import LAYER_SOURCE
from napari_iastaple.plugin.styles import OUTLINES, PALETTE, WORKER

if TYPE_CHECKING:
    from napari_iastaple.widgets.workspace import Workspace

MOST_LAYERS = 20
"""A crowd of up to this many workers opens as one layer each."""


class WorkerLayers(QObject):
    """Adds one layer at a time, so that the window answers in between."""

    changed = Signal()

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__()
        self._workspace = workspace
        self._known: set[str] = set()
        self._wanted: dict[str, bool] = {}
        """The workers whose layers are yet to be drawn, and whether to make each visible."""
        self._timer = QTimer(self)
        self._timer.setInterval(30)
        self._timer.timeout.connect(self._draw_next)
        workspace.project_replaced.connect(self._forget)
        workspace.crowd_changed.connect(self._follow_crowd)

    @property
    def idle(self) -> bool:
        return not self._timer.isActive()

    def is_pinned(self, worker: str) -> bool:
        layer = self._workspace.layers.get(WORKER + worker)
        return self._wanted.get(worker) or (layer is not None and layer.visible)

    def pin(self, workers: Sequence[str]) -> None:
        self._wanted = dict.fromkeys(workers, True) | {
            name: visible for name, visible in self._wanted.items() if name not in workers
        }
        self._timer.start()
        self.changed.emit()

    def unpin(self, workers: Sequence[str]) -> None:
        for worker in workers:
            self._wanted.pop(worker, None)
            if len(self._workspace.job.crowd.workers) <= MOST_LAYERS:
                self._workspace.layers.set_visible(WORKER + worker, False)
            else:
                self._workspace.layers.remove(WORKER + worker)
        self.changed.emit()

    def _forget(self) -> None:
        self._known, self._wanted = set(), {}

    def _follow_crowd(self) -> None:
        layers, crowd = self._workspace.layers, self._workspace.job.crowd
        gone = self._known.difference(crowd.workers)
        layers.remove(*(WORKER + worker for worker in gone))
        for worker in gone:
            self._wanted.pop(worker, None)
        new = set()
        if len(crowd.workers) <= MOST_LAYERS:
            new = {task.worker for task in crowd.tasks if not task.source.startswith(LAYER_SOURCE)}
        for worker in crowd.workers:
            if worker in new - self._known or layers.get(WORKER + worker) is not None:
                self._wanted.setdefault(worker, False)
        self._known = set(crowd.workers)
        self._timer.start()

    def _draw_next(self) -> None:
        from napari_iastaple.plugin.drawing import outline_vectors

        workspace = self._workspace
        if not self._wanted or workspace.background.awaits("survey"):
            self._timer.stop()
            return
        worker, visible = next(iter(self._wanted.items()))
        if workspace.fusion.running and not visible:
            return
        del self._wanted[worker]
        outlines = [each for task in workspace.crowd.by({worker}).tasks for each in task.outlines]
        taken = sum(workspace.layers.get(WORKER + name) is not None for name in self._known)
        workspace.layers.show(
            WORKER + worker,
            "vectors",
            outline_vectors(outlines)[0],
            name=worker,
            edge_color=PALETTE[taken % len(PALETTE)],
            edge_width=0.6,
            vector_style="line",
            opacity=1.0,
            visible=visible,
        )
        if visible:
            workspace.layers.set_visible(WORKER + worker, True)
            workspace.layers.set_visible(OUTLINES, False)
