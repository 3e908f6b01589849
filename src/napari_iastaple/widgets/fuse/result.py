"""How the fusion settles, what came of it, and what it learned."""

from dataclasses import replace

import numpy as np
import pandas as pd
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QLabel, QVBoxLayout, QWidget
from scipy.ndimage import zoom

from napari_iastaple.arrays import Array, Shape
from napari_iastaple.errors import count
from napari_iastaple.fusion.models import FieldModel, IastapleModel, PlusModel
from napari_iastaple.job import Job
from napari_iastaple.plugin.styles import ORANGE, SKY_BLUE
from napari_iastaple.result import LearnedModel, Result
from napari_iastaple.scoring import job_workers
from napari_iastaple.widgets.common.controls import (
    MessageLine,
    PlainLabel,
    button,
    folded,
    heading,
    row,
)
from napari_iastaple.widgets.common.plot import Plot, Series
from napari_iastaple.widgets.common.table import Table
from napari_iastaple.widgets.workers.columns import ACCURACY, FLAG, OVERLAP, RANK, WORKER, decorate
from napari_iastaple.widgets.workspace import Workspace

_RANKING = "ranking"
_MOST_POINTS = 500


class ResultView(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.heading = heading("Result")
        self.summary = PlainLabel()
        self.messages = MessageLine()
        self.spammers = MessageLine()
        self.convergence = Plot(
            "Sweep", "How much each sweep changes", height=112, y_format="{:g}%"
        )
        self.workers = Table(
            (RANK, WORKER, OVERLAP, ACCURACY, replace(FLAG, title="Flag")), "worker"
        )
        self.workers.setMinimumHeight(130)
        self.workers.selected.connect(workspace.select_worker)
        self.model = ModelView(workspace)
        self.model_section = folded("Learned model", self.model)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.heading, self.summary, self.messages, self.convergence, self.spammers):
            layout.addWidget(widget)
        layout.addWidget(self.workers, 1)
        layout.addWidget(self.model_section)
        layout.addStretch()
        workspace.fusion.progressed.connect(self._plot)
        workspace.fusion.state_changed.connect(self._plot)
        workspace.fusion.ranked.connect(self._show_workers)
        workspace.result_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        workspace, work = self._workspace, self._workspace.work
        result = None if work is None else work.result
        self._plot()
        self.model_section.setVisible(result is not None)
        self.summary.setVisible(result is not None)
        self.summary.setText("" if result is None else _summary(result))
        self.messages.say("" if result is None else "\n".join(result.messages), "warning")
        job = workspace.job.copy()
        workspace.background.run(_RANKING, lambda: _ranking(job), self._show_workers, owner=self)

    def _show_workers(self, workers: pd.DataFrame | None) -> None:
        exclusions = self._workspace.job.exclusions
        workers = None if workers is None else decorate(workers, exclusions)
        self.workers.set_frame(workers)
        self.workers.setVisible(workers is not None)
        flagged = 0 if workers is None else int((workers.status == "flagged").sum())
        self.spammers.say(
            f"{count(flagged, 'flagged worker')}: see the Workers dock." * bool(flagged), "warning"
        )

    def _plot(self) -> None:
        workspace = self._workspace
        fused = any(work.result for work in workspace.job.images)
        changes = np.array(workspace.fusion.changes if fused or workspace.fusion.running else [])
        sweeps = np.arange(len(changes))[:: len(changes) // _MOST_POINTS + 1]
        least_extent = Series([0, 10], [0, 1], colour="transparent")
        self.convergence.set_series(Series(sweeps + 1, 100 * changes[sweeps]), least_extent)
        self.convergence.setVisible(len(changes) > 1 or workspace.fusion.running)
        self.heading.setVisible(fused or workspace.fusion.running)
        if not fused and not workspace.fusion.running:
            self._show_workers(None)


def _ranking(job: Job) -> pd.DataFrame | None:
    if not any(work.result for work in job.images):
        return None

    return job_workers(job)


def _summary(result: Result) -> str:
    text = f"{result.count_text} by {result.parameters.method}"
    if seconds := sum(result.timings.values()):
        text += f", in {seconds:.1f} s"
    return f"{text}." + " Stopped early: this is the estimate so far." * result.stopped


SHADING = "shading"
_SHADING_SIDE = 512
_COUPLINGS_SIDE = 117


class ModelView(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.scales = PlainLabel()
        self.couplings = QLabel()
        caption = PlainLabel(
            "Couplings between the middle pixel and its neighbours. Orange ones tend to have the "
            "same label, and blue ones the other."
        )
        self._prior = row(self.couplings, caption, stretch=caption)
        self.mixture = Plot("Gray value less the shading", "Mixture", y_format="")
        self.shading = button(
            "Show the shading as a layer", self._show_shading, "The uneven lighting, as learned."
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.scales, self._prior, self.mixture, self.shading):
            layout.addWidget(widget)
        workspace.result_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        work = self._workspace.work
        self._workspace.layers.remove(SHADING)
        if work is None or work.result is None:
            return
        model, packed = work.result.model, work.result.parameters.target == "cells"
        self.scales.setText(_description(model, packed))
        self._prior.setVisible(isinstance(model, FieldModel))
        self.mixture.setVisible(isinstance(model, IastapleModel))
        self.shading.setVisible(self._learned_shading() is not None)
        if isinstance(model, FieldModel):
            self.couplings.setPixmap(_coupling_picture(model.offsets, model.couplings))
        if isinstance(model, IastapleModel):
            names = ("cell", "membrane") if packed else ("background", "object")
            self.mixture.set_series(*_mixture_curves(model, names))

    def _learned_shading(self) -> Array | None:
        work = self._workspace.work
        model = work and work.result and work.result.model
        return model.shading if isinstance(model, IastapleModel) else None

    def _show_shading(self) -> None:
        work, shading = self._workspace.work, self._learned_shading()
        if work is not None and shading is not None:
            field, step = _spread(shading, work.image.shape)
            self._workspace.layers.show(SHADING, "image", field, step=step, colormap="cividis")


def _description(model: LearnedModel, packed: bool) -> str:
    sizes = f"Object width {model.cell_width:g} px"
    if packed:
        sizes = f"Membrane width {model.membrane_width:g} px, cell width {model.cell_width:g} px"
    if isinstance(model, IastapleModel):
        return f"{sizes}, shading scale {model.shading_scale:g} px."
    if isinstance(model, PlusModel) and model.network is not None:
        return (
            f"{sizes}. A small network learned the look of this image from the outlines. For a "
            "mixture and a shading field instead, choose the method iastaple."
        )
    return f"{sizes}. This method learns only how well each worker draws."


def _coupling_picture(offsets: Array, couplings: Array) -> QPixmap:
    reach = int(np.abs(offsets).max())
    grid = np.zeros((2 * reach + 1,) * 2)
    grid[tuple((reach + offsets).T)] = grid[tuple((reach - offsets).T)] = couplings
    # The square root lets the weak, distant couplings show beside the strong, near ones.
    strength = np.sqrt(np.abs(grid) / (np.abs(grid).max() or 1))[..., None]
    colours = np.where(
        grid[..., None] > 0, *(list(bytes.fromhex(c[1:])) for c in (ORANGE, SKY_BLUE))
    )
    pixels = (strength * colours).astype(np.uint8).tobytes()
    image = QImage(pixels, len(grid), len(grid), 3 * len(grid), QImage.Format.Format_RGB888)
    size = _COUPLINGS_SIDE
    return QPixmap.fromImage(image.scaled(size, size, Qt.AspectRatioMode.KeepAspectRatio).copy())


def _mixture_curves(model: IastapleModel, names: tuple[str, str]) -> list[Series]:
    means, sigma, weights = model.mixture_means, model.mixture_sigma, model.mixture_weights
    if not sigma:
        return []
    gray = np.linspace(means.min() - 3 * sigma, means.max() + 3 * sigma, 120)
    bells = np.exp(-0.5 * ((gray - means[:, None]) / sigma) ** 2)
    looks = zip(weights @ bells, (SKY_BLUE, ORANGE), names, strict=True)
    return [Series(gray, density, colour, name) for density, colour, name in looks]


def _spread(coarse: Array, shape: Shape) -> tuple[Array, int]:
    """A grid that spans the image, resampled to square pixels, and their width."""

    step = -(-max(shape) // _SHADING_SIDE)
    factors = np.ceil(np.divide(shape, step)) / coarse.shape
    return zoom(coarse, factors, order=1, mode="nearest", grid_mode=True), step
