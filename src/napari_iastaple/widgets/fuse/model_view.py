"""A look at what the fusion learned: couplings, mixture and shading."""

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QLabel, QVBoxLayout, QWidget

from napari_iastaple.arrays import Array, Shape
from napari_iastaple.fusion.models import FieldModel, IastapleModel, PlusModel
from napari_iastaple.plugin.styles import ORANGE, SKY_BLUE
from napari_iastaple.result import LearnedModel
from napari_iastaple.widgets.common.controls import button, row
from napari_iastaple.widgets.common.plot import Plot, Series
from napari_iastaple.widgets.common.text import PlainLabel
from napari_iastaple.widgets.workspace import Workspace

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
    from scipy.ndimage import zoom

    step = -(-max(shape) // _SHADING_SIDE)
    factors = np.ceil(np.divide(shape, step)) / coarse.shape
    return zoom(coarse, factors, order=1, mode="nearest", grid_mode=True), step
