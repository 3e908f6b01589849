"""The Review page: how many errors are left, the tools, and the pictures to choose from."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.components import ViewerModel
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractButton, QProgressBar, QTabWidget, QWidget

from napari_iastaple.editing.queue import ReviewProgress, next_image, review_progress
from napari_iastaple.editing.readiness import shortfall
from napari_iastaple.errors import count
from napari_iastaple.widgets.common.controls import PlainLabel, button, row, stack, tooltip
from napari_iastaple.widgets.common.page import Page
from napari_iastaple.widgets.review.choices import CHOICE_KEYS, KEEP_KEY, Choices, WorkerLegend
from napari_iastaple.widgets.review.classes import ClassBar, InnerChooser
from napari_iastaple.widgets.review.frames import CUT_KEY, LINK_KEY, FrameStrip, LinkBar
from napari_iastaple.widgets.review.gallery import Gallery
from napari_iastaple.widgets.review.learning import Learning
from napari_iastaple.widgets.review.overlay import ReviewOverlay
from napari_iastaple.widgets.review.toolbar import IMAGE_ONLY_KEY, Toolbar
from napari_iastaple.widgets.review.tools import TOOLS, Gestures
from napari_iastaple.widgets.state.review import FEW_ERRORS, ReviewSession, about
from napari_iastaple.widgets.state.workspace import Workspace
from napari_iastaple.widgets.timers import delayed

_SLIDER_REST_MS = 200
"""While a movie plays, no cell is brought into focus."""


class ReviewPage(Page):
    """Leads through the suspect cells of the current image, and corrects them."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        session = self.session = workspace.review
        self.overlay = ReviewOverlay(session, self)
        self.gestures = Gestures(session, self)
        self.progress = ProgressPanel(session)
        self.toolbar = Toolbar(session, self.gestures, self.overlay)
        self.choices, self.gallery = Choices(session), Gallery(session)
        self.inner, self.classes = InnerChooser(session), ClassBar(session)
        self.legend, self.learning = WorkerLegend(session), Learning(session)
        self.frames, self.links = FrameStrip(session), LinkBar(session)
        self.tabs = QTabWidget()
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tabs.addTab(self.choices, "One by one")
        self.tabs.addTab(self.gallery, "Many at once")
        self.body.setSpacing(4)
        self.body.addWidget(self.inner)
        self.body.addWidget(self.progress)
        self.body.addWidget(self.toolbar)
        self.body.addWidget(self.classes)
        self.body.addWidget(self.links)
        self.body.addWidget(self.frames)
        self.body.addWidget(self.tabs, 1)
        self.body.addWidget(self.legend)
        self.footer.addWidget(self.learning)

        fixed = self.toolbar, self.gallery, self.learning, self.legend, self.links, self.frames
        parts: list[Any] = [self.choices.keep, *self.toolbar.menu.actions()]
        parts += [part for each in fixed for part in each.findChildren(QAbstractButton)]
        self._tips = [(part, tip) for part in parts if (tip := part.toolTip())]
        """As they are for cells. Those that come and go with the cell in focus word themselves."""

        self.gestures.drawing.connect(self.overlay.show_stroke)
        self.choices.previewed.connect(self.overlay.show_preview)
        self.tabs.currentChanged.connect(self._spread_gallery)
        self.gestures.armed_changed.connect(self._uncover_canvas)
        self.gallery.opened.connect(self._open)
        for picture in (*self.choices.pictures, *self.gallery.tiles, *self.frames.pictures):
            self.overlay.image_only_changed.connect(picture.set_bare)
        # Not at once, because napari may be in the middle of changing layers.
        self._resume_timer = delayed(self, self._resume)
        for signal in (session.restarted, workspace.fusion.state_changed):
            signal.connect(self._show_state)
        self._show_state()
        self.on_show_changed.connect(self._on_show_changed)

    def take_keys(self) -> None:
        """A button that kept the focus would use the arrow keys to pass it on."""
        if self.on_show:
            self.setFocus()

    def _keys(self) -> dict[str, Callable[[], object]]:
        session = self.session
        decisions: dict[str, Callable[[], object]]
        decisions = {KEEP_KEY: session.accept, "N": session.next, "Shift+N": session.previous}
        decisions |= {key: partial(session.choose, at) for at, key in enumerate(CHOICE_KEYS)}
        decisions |= {"Down": partial(self.choices.step, 1), "Up": partial(self.choices.step, -1)}
        return {
            **{key: partial(self._decide, act) for key, act in decisions.items()},
            **{tool.key: partial(self.gestures.toggle, tool) for tool in TOOLS},
            LINK_KEY: session.links.toggle,
            CUT_KEY: session.links.cut,
            IMAGE_ONLY_KEY: self.overlay.toggle_image_only,
        }

    def _decide(self, act: Callable[[], object]) -> None:
        """In the gallery, a key first shows the pictures that it would choose from."""
        if self.tabs.currentWidget() is self.choices:
            act()
        self.tabs.setCurrentWidget(self.choices)

    def _spread_gallery(self) -> None:
        spread = self.on_show and self.tabs.currentWidget() is self.gallery
        self.gallery.set_spread(spread)
        self.legend.setVisible(not spread and not self.workspace.job.draft_alone)

    def _uncover_canvas(self) -> None:
        if self.gestures.armed is not None:
            self.tabs.setCurrentWidget(self.choices)

    def _open(self, position: int) -> None:
        self.tabs.setCurrentWidget(self.choices)
        self.session.go_to(position)

    def _on_show_changed(self) -> None:
        """Behind another page, a stray key or right click must not change any cell."""
        if not self.on_show:
            self.workspace.select_inner(None)
            self.session.links.finish()
        self.overlay.set_shown(self.on_show)
        self.learning.set_shown(self.on_show)
        self.workspace.display.set_workers_shown(self.on_show and self.legend.switch.isChecked())
        self._spread_gallery()
        self.gestures.listen(self.on_show)
        self.classes.listen(self.on_show)
        for key, act in self._keys().items():
            handler = _key_handler(act) if self.on_show else None
            self.workspace.viewer.bind_key(key, handler, overwrite=True)
        self.take_keys()
        self.session.set_offering(self.on_show)
        if self.on_show:
            self.session.resume(move=True)

    def _resume(self) -> None:
        if self.on_show and not self.session.follow_track() and not self.session.links.origin:
            self.session.resume(move=False)

    def _show_state(self) -> None:
        ready = self.session.editor is not None and not self.workspace.fusion.running
        self.toolbar.setEnabled(ready)
        self.classes.setEnabled(ready)
        self.tabs.setEnabled(ready)
        self.links.setEnabled(ready)
        for part, tip in self._tips:
            part.setToolTip(self.workspace.worded(tip))
        self._resume_timer.start(_SLIDER_REST_MS if self.workspace.movie else 0)


def _key_handler(act: Callable[[], object]) -> Callable[[ViewerModel], None]:
    def on_key(_: ViewerModel) -> None:
        act()

    return on_key


def _advice(progress: ReviewProgress) -> str:
    places = " and empty places" * bool(progress.places)
    done = f"Reviewed {progress.reviewed:,} of {count(progress.cells, 'cell')}{places}."
    if progress.reviewed == progress.cells:
        return done
    low, high = progress.errors_interval
    left = f"{about(progress.errors_left).capitalize()} left"
    left += f" (probably {low} to {high})." * (low < high) or "."
    return f"{left}\n{done}" + " You can stop here." * (progress.errors_left < FEW_ERRORS)


class ProgressPanel(QWidget):
    """The estimate of the errors left, on this image and in the whole job."""

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self._session = session
        self._by_image: list[ReviewProgress] = []
        self.text = PlainLabel()
        self.text.setMinimumHeight(2 * self.fontMetrics().lineSpacing() + 2)
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.bar.setFixedHeight(5)
        self.bar.setToolTip(tooltip("The share of the expected errors that you have looked at."))
        self.job_text = PlainLabel()
        self.worst_button = button(
            "Worst image",
            self._go_to_worst,
            "Go to an image that is unlike those learned from, or else to the one with the most "
            "errors left.",
        )
        self._job_row = row(self.job_text, self.worst_button, stretch=self.job_text)
        stack(self, self.text, self.bar, self._job_row)
        session.restarted.connect(self._count_job)
        session.corrected.connect(self._show)
        self._count_job()

    def _count_job(self) -> None:
        workspace = self._session.workspace
        images = list(workspace.job.images)
        self._on_counted([])
        workspace.background.cancel((id(self), "progress"))
        if len(images) > 1:
            workspace.background.run(
                (id(self), "progress"),
                lambda: [review_progress(work, workspace.job.cell_filter) for work in images],
                self._on_counted,
                owner=self,
            )

    def _on_counted(self, by_image: list[ReviewProgress]) -> None:
        self._by_image = by_image
        self._show()

    def _show(self) -> None:
        session, workspace = self._session, self._session.workspace
        self.bar.setVisible(session.editor is not None)
        if session.editor is None:
            self.text.setText("Fuse an image first. Its suspect cells will be shown here.")
        else:
            progress = session.editor.progress()
            lack = shortfall(workspace.job, workspace.work)
            self.text.setText(str(lack) if lack else workspace.worded(_advice(progress)))
            self.bar.setValue(
                round(100 - 100 * progress.errors_left / (progress.errors_at_first or 1))
            )
            if self._by_image and workspace.inner is None:
                self._by_image[workspace.job.current] = progress
        left = sum(progress.errors_left for progress in self._by_image)
        fused = sum(progress.cells > 0 for progress in self._by_image)
        self.job_text.setText(
            workspace.worded(f"In all {count(fused, 'fused image')}: {about(left)} left.")
        )
        self._job_row.setVisible(fused > 1)

    def _go_to_worst(self) -> None:
        workspace = self._session.workspace
        workspace.project.set_current(next_image(workspace.job, self._by_image))
        self._session.resume(move=True)
