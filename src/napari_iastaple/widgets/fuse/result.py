"""How the fusion settles, what came of it, and what it learned."""

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QLabel, QWidget
from scipy.ndimage import zoom

from napari_iastaple.editing.queue import count_text
from napari_iastaple.editing.readiness import shortfall
from napari_iastaple.errors import count
from napari_iastaple.model.arrays import Array, Shape
from napari_iastaple.model.learned import FieldModel, IastapleModel, PlusModel
from napari_iastaple.model.result import LearnedModel, Result
from napari_iastaple.plugin.styles import ORANGE, SKY_BLUE
from napari_iastaple.widgets.common.controls import (
    MessageLine,
    PlainLabel,
    Section,
    button,
    rgb_image,
    row,
    stack,
)
from napari_iastaple.widgets.common.plot import Plot, Series
from napari_iastaple.widgets.state.workspace import Workspace

_MOST_POINTS = 500


class ResultView(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.heading = PlainLabel()
        self.heading.setStyleSheet("font-weight: bold; margin-top: 8px;")
        self.summary = PlainLabel()
        self.messages = MessageLine()
        self.convergence = Plot("Pass over the image", "Pixels that still change", y_format="{:g}%")
        self.model = ModelView(workspace)
        self.model_section = Section("What was learned", self.model)
        stack(self, self.heading, self.summary, self.messages, self.convergence, self.model_section)
        workspace.fusion.progressed.connect(self._plot)
        workspace.fusion.state_changed.connect(self._refresh)
        workspace.result_changed.connect(self._refresh)
        workspace.cells_edited.connect(self._refresh)
        workspace.cell_filter_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        work, running = self._workspace.work, self._workspace.fusion.running
        result = None if work is None or running else work.result
        self._plot()
        self.model_section.setVisible(result is not None)
        lack = shortfall(self._workspace.job, work)
        lines = () if result is None else (lack, *result.messages)
        self.messages.say("\n".join(str(line) for line in lines if line), "warning")
        if work is not None and result is not None:
            # With too little to go on, the interval of the count means little too.
            self.heading.setText(
                count_text(work, self._workspace.job.cell_filter, interval=not lack)
            )
            self.summary.setText(_summary(result, self._workspace.job.draft_alone))
        elif running:
            self.heading.setText("Fusing…")
            self.summary.setText("The estimate has settled once hardly any pixels change.")
        else:
            self.heading.setText("Not fused yet")
            self.summary.setText("These settings suit most images.")

    def _plot(self) -> None:
        changes = np.array(self._workspace.fusion.changes)
        sweeps = np.arange(len(changes))[:: len(changes) // _MOST_POINTS + 1]
        least_extent = Series([0, 10], [0, 1], colour="transparent")
        self.convergence.set_series(Series(sweeps + 1, 100 * changes[sweeps]), least_extent)
        self.convergence.setVisible(self._workspace.fusion.running)


def _summary(result: Result, draft_alone: bool) -> str:
    text = f"Fused by {result.parameters.method}"
    if draft_alone:
        text = "Ranked the draft for review"
    if workers := len(result.workers):
        text += f" from {count(workers, 'worker')}"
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
        stack(self, self.scales, self._prior, self.mixture, self.shading)
        workspace.result_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self._workspace.layers.remove(SHADING)
        if (result := self._workspace.result) is None:
            return
        model, packed = result.model, result.parameters.kind.packed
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
        model = self._workspace.result and self._workspace.result.model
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
        return f"{sizes}. A small network learned the look of this image from the outlines."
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
    image = rgb_image(strength * colours)
    size = _COUPLINGS_SIDE
    return QPixmap.fromImage(image.scaled(size, size, Qt.AspectRatioMode.KeepAspectRatio))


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
