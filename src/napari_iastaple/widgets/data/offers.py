"""The user's layers as workers."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from napari.layers import Image, Layer
from qtpy.QtCore import QObject, Signal

from napari_iastaple.errors import InputError, OptionError, size_text
from napari_iastaple.io.annotations.amendments import Share
from napari_iastaple.io.annotations.options import ReadingOptions
from napari_iastaple.io.images.sources import whole_images
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import ImageSource
from napari_iastaple.plugin.layers import LAYER_SOURCE, Drawing, is_volume, read_layers
from napari_iastaple.widgets.common.layer_picker import LayerWatch, follow_layer_list, is_drawing
from napari_iastaple.widgets.state.workspace import Workspace
from napari_iastaple.widgets.timers import delayed

_KEY = "annotation layers"


@dataclass(eq=False)
class Offer:
    """A layer that could be a worker."""

    layer: Layer
    ticked: bool
    by_user: bool = False
    """The user ticked it, and so vouches for it."""
    problem: str = ""
    question: OptionError | None = None
    refused: bool = False
    """It is left out for its `problem`. One that is merely empty is not."""
    namesake: bool = False
    """It was left unticked because the crowd holds the work of another layer of its name."""
    share: Share = field(default_factory=Share)


class LayerOffers(QObject):
    """Keeps the crowd in step with the ticked layers. A deleted layer's work stays in it."""

    changed = Signal()

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.offers: dict[Hashable, Offer] = {}
        self.watch = LayerWatch(self)
        self.watch.changed.connect(self.read)
        # Layers are taken up after napari has finished adding them.
        self._timer = delayed(self, self._take_stock)
        follow_layer_list(workspace.viewer, self, self._note_change)
        workspace.files.outdated.connect(self.read)
        workspace.files.forgotten.connect(self._let_go)
        workspace.layers.claimed.connect(self._on_claimed)
        self._take_stock(tick=not workspace.job.crowd.tasks)

    @property
    def busy(self) -> bool:
        return self._timer.isActive() or self._workspace.background.awaits(_KEY)

    def tick(self, layer: Layer, ticked: bool) -> None:
        offer = self.offers.setdefault(layer.unique_id, Offer(layer, ticked))
        offer.ticked, offer.by_user, offer.problem, offer.question = ticked, ticked, "", None
        offer.refused = offer.namesake = False
        if not ticked:
            self._withdraw(offer)
        self.read()

    def _let_go(self) -> None:
        """Untick every layer, and leave the crowd as it is."""
        self.offers = {}
        self._take_stock(tick=False)

    def read(self) -> None:
        workspace = self._workspace
        self._take_arrivals(tick=True)
        images, options = whole_images(workspace.project.images), workspace.project.reading_options
        ticked = [offer for offer in self.offers.values() if offer.ticked]
        self.watch.watch([offer.layer for offer in ticked])
        workspace.background.cancel(_KEY)
        if ticked and images:
            drawings = {
                each: Drawing.of(each.layer, workspace.layers.borrowed, images) for each in ticked
            }
            workspace.background.run(
                _KEY,
                lambda: {
                    offer: _read(drawing, images, options, vouched=offer.by_user)
                    for offer, drawing in drawings.items()
                },
                self._adopt,
                owner=self,
            )
        self.changed.emit()

    def _note_change(self) -> None:
        self._timer.start()

    def _take_stock(self, *, tick: bool = True) -> None:
        earlier = set(self.offers)
        self._take_arrivals(tick=tick)
        if set(self.offers) != earlier or not tick:
            self.read()
        self.changed.emit()

    def _take_arrivals(self, *, tick: bool) -> None:
        workspace, earlier = self._workspace, self.offers
        sources = {task.source for task in workspace.job.crowd.tasks}
        self.offers = {}
        for layer in workspace.viewer.layers:
            offer = earlier.get(layer.unique_id)
            if not is_drawing(workspace, layer):
                if offer is not None:  # It has become the image.
                    self._withdraw(offer)
                continue
            if offer is None:
                parent = layer.source.parent
                copy_of_ours = parent is not None and workspace.layers.role_of(parent())
                # After a fusion, a new layer is as likely a reference or a sketch.
                fused = workspace.job.fused
                offer = Offer(layer, tick and not copy_of_ours and not fused)
                if LAYER_SOURCE + layer.name in sources:
                    offer.ticked, offer.namesake = False, tick
                    offer.problem = (
                        f"The crowd already has the work of a layer named {layer.name}. Tick this "
                        "one to replace that, or rename it first to keep both."
                    )
            self.offers[layer.unique_id] = offer

    def _adopt(self, outcomes: dict[Offer, Crowd | OptionError | str]) -> None:
        crowd = before = self._workspace.job.crowd
        for offer, outcome in outcomes.items():
            offer.question = outcome if isinstance(outcome, OptionError) else None
            offer.refused = isinstance(outcome, str)
            offer.problem = outcome if isinstance(outcome, str) else ""
            if isinstance(outcome, Crowd) and not outcome.tasks:
                offer.problem = f"The layer {offer.layer.name} has no outlines on the image yet."
            read = outcome if isinstance(outcome, Crowd) and outcome.tasks else Crowd()
            if offer.share.matches(read):
                continue
            if isinstance(offer.layer, Image) and not offer.share.read.tasks:
                offer.layer.visible = False  # It is opaque, and would hide the image.
            if offer.by_user and not offer.share.read.tasks:
                # A project may hold an earlier state of the same layer.
                others = (task for task in crowd.tasks if task.source != read.tasks[0].source)
                crowd = replace(crowd, tasks=tuple(others))
            crowd = offer.share.renew(crowd, read)
        if crowd is not before:
            self._workspace.project.set_crowd(crowd)
        self.changed.emit()

    def _withdraw(self, offer: Offer) -> None:
        share, offer.share = offer.share, Share()
        if share.read.tasks:
            self._workspace.project.set_crowd(share.renew(self._workspace.job.crowd, Crowd()))

    def _on_claimed(self, layer: Layer) -> None:
        """A reference is no worker, but a worker who was fused may well serve as one."""
        offer, job = self.offers.get(layer.unique_id), self._workspace.job
        own = {task.worker for task in offer.share.tasks_in(job.crowd)} if offer else set()
        fused = any(own & set(work.result.workers.worker) for work in job.images if work.result)
        if is_drawing(self._workspace, layer) and not fused and not (offer and offer.by_user):
            self.tick(layer, False)


def _read(
    drawing: Drawing, images: Sequence[ImageSource], options: ReadingOptions, *, vouched: bool
) -> Crowd | OptionError | str:
    """A layer's tasks, or else a question or the reason why it does not fit."""
    if not vouched and not is_volume(images[0]) and drawing.has_other_size(images[0].shape):
        return (
            f"The layer {drawing.name} is {size_text(drawing.data.shape[-2:])} and the image is "
            f"{size_text(images[0].shape)}. Tick it if it lies at the top left corner."
        )
    try:
        return read_layers([drawing], images, options)
    except OptionError as error:
        return error
    except InputError as error:
        return str(error)
