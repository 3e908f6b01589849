"""The Agreement tab: how far workers agree, who differs from whom, and where."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QGridLayout,
    QLabel,
    QLineEdit,
    QPlainTextEdit,
    QSizePolicy,
    QTabWidget,
    QWidget,
)

from napari_iastaple.errors import count
from napari_iastaple.evaluation.scores import AGREEMENT_TITLES, PAIR_MEASURES
from napari_iastaple.model.arrays import Array
from napari_iastaple.plugin.styles import GREEN, ORANGE, SKY_BLUE, VERMILION, YELLOW, classes
from napari_iastaple.project.analysis import Agreement, Analysis
from napari_iastaple.widgets.canvas.overlay import Overlay
from napari_iastaple.widgets.common import dialogs
from napari_iastaple.widgets.common.controls import (
    PlainLabel,
    button,
    choice_box,
    column,
    narrow,
    row,
    stack,
    tooltip,
)
from napari_iastaple.widgets.common.page import Page
from napari_iastaple.widgets.common.plot import HeatMap, Legend
from napari_iastaple.widgets.common.table import Column, Table
from napari_iastaple.widgets.state.workspace import Workspace

DIFFERENCE, DISAGREEMENT = "two workers", "disagreement"
_FOLDER = "agreement"
_PAIR_COLOURS = GREEN, ORANGE, SKY_BLUE
"""In the order of the values of `AnnotatedImage.difference`."""
_STYLES: dict[str, dict[str, Any]] = {
    DIFFERENCE: classes(DIFFERENCE, *_PAIR_COLOURS) | {"opacity": 0.85},
    DISAGREEMENT: {
        "colormap": {
            "name": f"iastaple {DISAGREEMENT}",
            "colors": [f"{YELLOW}00", f"{YELLOW}b0", VERMILION],
            "controls": [0, 0.3, 1],
        },
        "contrast_limits": (0, 1),
    },
}
_PLAIN = {
    "object_f1": "Same {}s found (object F1)",
    "dice": "Overlap (Dice)",
    "kappa": "Overlap beyond chance (kappa)",
    "alpha": "The same, for all at once (alpha)",
    "count_icc": "Counted alike (ICC)",
}
_SHORT = {"object_f1": "Object F1", "dice": "Dice", "kappa": "Kappa"}
_OTHERS = "Against the majority of the others. "
_WORKERS = (
    Column("worker", "Worker", most_width=110),
    Column("count", "Count", "How many they outlined, in the part that they annotated.", "{:,}"),
    *(Column(key, title, _OTHERS, "{:.2f}") for key, title in _SHORT.items()),
    Column("precision", "Precision", _OTHERS + "Low if they outline more than those.", "{:.2f}"),
    Column("recall", "Recall", _OTHERS + "Low if they miss what those outline.", "{:.2f}"),
)
_PAIRS = (
    Column("worker_a", "Worker", most_width=90),
    Column("worker_b", "And", most_width=90),
    *(Column(key, title, format="{:.2f}") for key, title in _SHORT.items()),
    Column("pixels", "Pixels", "The area that both annotated.", "{:,}"),
)
_CLASSES = (
    Column("class", "Class"),
    *(Column(key, title, format="{:.2f}") for key, title in _SHORT.items()),
)
_MOST_SQUARES = 10


class AgreementPage(Page):
    """Needs no fusion. It works only while on show, and only when the annotations have changed."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.agreement: Agreement | None = None
        self._basis: object = None
        """What `agreement` was, or is being, worked out from."""
        self._pair: tuple[str, ...] = ()
        self._analysis: Analysis | None = None
        self._overlay = Overlay(workspace.layers, self)
        self._build()
        self._connect()
        self._show(None)

    def _build(self) -> None:
        self.headline = PlainLabel()
        self.headline.setStyleSheet("font-weight: bold;")
        self.this_image = QCheckBox("This image only")
        self.figures = Figures()
        self.map = PairMap()
        self.workers = Table(_WORKERS, "worker")
        self.pairs = Table(_PAIRS, "key")
        self.search = QLineEdit()
        self.search.setPlaceholderText("Find a worker")
        pairs = column(self.search, self.pairs, margin=2)
        self.notes = QPlainTextEdit()
        self.notes.setReadOnly(True)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.map, "Heat map")
        self.tabs.addTab(self.workers, "Workers")
        self.tabs.addTab(pairs, "Pairs")
        self.classes, self.class_basis = Table(_CLASSES, "class"), PlainLabel()
        by_class = column(self.classes, self.class_basis, margin=2)
        self._class_tab = self.tabs.addTab(by_class, "Classes")
        self.tabs.addTab(self.notes, "Notes")
        self.tabs.setMinimumHeight(220)
        self.tabs.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self.legend = Legend()
        self.legend.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 6)
        self.disagreement = QCheckBox("Show where workers disagree")
        self.save = button("Save…", self._save, "Write the tables, and a figure for a paper.")
        self.body.setSpacing(3)
        for widget in self.headline, self.this_image, self.figures:
            self.body.addWidget(widget)
        # On their own, the scroll area would leave their least height out of its sum.
        self.body.addWidget(column(self.tabs), 1)
        self.footer.addWidget(self.legend)
        self.footer.addWidget(row(self.disagreement, self.save, stretch=self.disagreement))

    def _connect(self) -> None:
        workspace = self.workspace
        self.map.heat.clicked.connect(self._open_pair)
        self.pairs.selected.connect(self._on_pair_row)
        self.workers.selected.connect(self.map.centre_on)
        self.search.textChanged.connect(self.pairs.set_filter)
        self.disagreement.clicked.connect(self._on_switch)
        self._overlay.dismissed.connect(self._close_picture)
        workspace.project_replaced.connect(self._forget)
        workspace.tissue_changed.connect(self._forget)
        for signal in (
            self.on_show_changed,
            self.this_image.toggled,
            workspace.crowd_changed,
            workspace.exclusions_changed,
            workspace.parameters_changed,
        ):
            signal.connect(self._refresh)

    def _forget(self) -> None:
        self._basis = None
        self._refresh()

    def _refresh(self) -> None:
        if not self.on_show:
            self._close_picture()
            return
        analysis = self.workspace.project.analysis()
        job = analysis.job
        self.this_image.setVisible(len(job.images) > 1)
        index = job.current if self.this_image.isChecked() else None
        shifts = [np.asarray(work.crowd_shift).tolist() for work in job.images]
        basis = job.crowd, job.exclusions, job.parameters, shifts, index
        if not (job.images and job.crowd.tasks):
            self.cancel("agreement")
            self._basis = None
            self._refuse("Choose an image, and the outlines of two workers or more.")
            return
        self._analysis = analysis
        if basis == self._basis:
            self._draw()
            return
        self._basis = basis
        self._show(None)
        self.headline.setText("Comparing the workers…")
        self.run("agreement", partial(analysis.agreement, index), self._show, self._refuse)

    def _refuse(self, reason: str) -> None:
        self._close_picture()
        self._show(None)
        self.headline.setText(reason)

    def _show(self, agreement: Agreement | None) -> None:
        self.agreement = agreement
        self.figures.fill(agreement)
        self.map.fill(agreement)
        self.classes.set_frame(agreement.classes if agreement else None)
        self.class_basis.setText(agreement.class_basis if agreement else "")
        self.tabs.setTabVisible(self._class_tab, len(self.classes.frame) > 0)
        for control in self.tabs, self.disagreement, self.save:
            control.setEnabled(agreement is not None)
        if agreement is None:
            self.workers.set_frame(None)
            self.pairs.set_frame(None)
            self.notes.clear()
        else:
            workers, ranges = agreement.workers, agreement.count_ranges()
            counted = agreement.counts.groupby("worker")["count"].sum()
            self.workers.set_frame(workers.join(counted, on="worker"))
            self.pairs.set_frame(agreement.pairs.reset_index(names="key"))
            meanings = [
                f"{title}: {agreement.meaning(key)}" for key, title in AGREEMENT_TITLES.items()
            ]
            self.notes.setPlainText("\n\n".join([*agreement.notes, *meanings, "\n".join(ranges)]))
            if not set(self._pair) <= set(workers.worker):
                self._pair = ()
        self._draw()

    def _on_pair_row(self, key: int) -> None:
        if self.agreement is not None:
            self._open_pair(*self.agreement.pairs.loc[key, ["worker_a", "worker_b"]])

    def _open_pair(self, first: str, second: str) -> None:
        """Go to an image that both annotated, if the current one is none."""
        workspace = self.workspace
        assert self.agreement is not None
        assert workspace.work is not None
        counts = self.agreement.counts
        images = counts.image[counts.worker.isin((first, second))]
        shared = images[images.duplicated()].tolist()
        self._pair = first, second
        self.disagreement.setChecked(False)
        if workspace.work.image.name not in shared:
            workspace.project.set_current(shared[0])
        self._draw(visit=True)

    def _on_switch(self) -> None:
        self._pair = ()
        self._draw()

    def _close_picture(self) -> None:
        self.disagreement.setChecked(False)
        self._on_switch()

    def _draw(self, visit: bool = False) -> None:
        analysis, pair = self._analysis, self._pair
        self.map.heat.choose(*pair)
        if self.agreement is not None and (work := self.workspace.work) is not None:
            self.headline.setText(_headline(self.agreement, work.image.name))
        if (
            self.agreement is None
            or analysis is None
            or not (pair or self.disagreement.isChecked())
        ):
            self.cancel("picture")
            self._overlay.hide()
            self.legend.setText(
                "Click a square to see where two workers differ." * bool(self.agreement)
            )
        elif pair:
            show = partial(self._show_difference, visit=visit)
            self.run("picture", partial(analysis.difference, *pair), show)
        else:
            self.run("picture", analysis.disagreement, self._show_disagreement)

    def _show_difference(self, picture: Array, visit: bool) -> None:
        self._overlay.show(DIFFERENCE, picture, **_STYLES[DIFFERENCE])
        if not picture.any():
            self.legend.setText("On this image, these two drew nothing in the same area.")
            return
        names = "both", *(f"only {name}" for name in self._pair)
        self.legend.set_keys(zip(_PAIR_COLOURS, names, strict=True))
        if visit:
            self.workspace.layers.centre_on_mask(picture > 0, context=1.1)

    def _show_disagreement(self, picture: Array) -> None:
        self._overlay.show(DISAGREEMENT, picture, **_STYLES[DISAGREEMENT])
        self.legend.set_keys([(YELLOW, "a few differ"), (VERMILION, "split half and half")])

    def _save(self) -> None:
        agreement, report = self.agreement, self.workspace.report
        chosen = dialogs.ask_folder(self, f"Make the folder “{_FOLDER}” in this folder")
        if agreement is None or chosen is None:
            return
        # Results and exports have a workers.csv of their own.
        folder = chosen if chosen.name == _FOLDER else chosen / _FOLDER
        analysis = self.workspace.project.analysis()
        there = analysis.holds_agreement(folder)
        if there and not dialogs.confirm(self, f"Replace the agreement in {folder}?"):
            return

        def done(paths: list[Path]) -> None:
            report(f"Wrote the tables and the figure to {folder}")

        report("Saving the agreement…")
        write = partial(agreement.save, folder, overwrite=there)
        self.workspace.background.run((_FOLDER, folder), write, done)


def _headline(agreement: Agreement, image: str) -> str:
    """The counts on the image in view, if several workers counted all of it."""
    pairs = count(len(agreement.pairs), "pair")
    overlap = f"{len(agreement.workers):,} workers, compared in {pairs}."
    return next(iter(agreement.count_ranges(image)), overlap)


class Figures(QWidget):
    """The overall figures, each with its interval."""

    def __init__(self) -> None:
        super().__init__()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(1)
        grid.setColumnStretch(0, 1)
        self.titles = {key: PlainLabel() for key in _PLAIN}
        self.values = {key: QLabel() for key in _PLAIN}
        for line, key in enumerate(_PLAIN):
            self.values[key].setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            grid.addWidget(self.titles[key], line, 0)
            grid.addWidget(self.values[key], line, 1)
        scale = PlainLabel("1 is full agreement. Brackets hold 95% intervals.")
        grid.addWidget(scale, len(_PLAIN), 0, 1, 2)

    def fill(self, agreement: Agreement | None) -> None:
        for key, plain in _PLAIN.items():
            title, value = self.titles[key], self.values[key]
            title.setText(plain.format(agreement.noun if agreement else "cell"))
            value.setText(agreement.shown(key) if agreement else "–")
            for label in title, value:
                label.setToolTip(
                    tooltip(
                        f"{AGREEMENT_TITLES[key]}. {agreement.meaning(key)}" if agreement else ""
                    )
                )
                label.setVisible(key != "count_icc" or bool(agreement and agreement.icc_form))


class PairMap(QWidget):
    """Of a large crowd, it can show one worker with those who share most area with them."""

    def __init__(self) -> None:
        super().__init__()
        self._agreement: Agreement | None = None
        self.measure = choice_box({key: AGREEMENT_TITLES[key] for key in PAIR_MEASURES})
        self.around = QComboBox()
        narrow(self.around)
        self.around.setToolTip(tooltip("Show one worker, and those who share most area with them."))
        self.heat = HeatMap()
        choices = row(self.measure, self.around, stretch=self.around)
        stack(self, choices, self.heat, stretch=self.heat, margin=2)
        self.measure.activated.connect(self._draw)
        self.around.activated.connect(self._draw)

    def fill(self, agreement: Agreement | None) -> None:
        self._agreement = agreement
        workers = [] if agreement is None else agreement.workers.worker.tolist()
        self.around.clear()
        self.around.addItem("everyone")
        for worker in workers:
            self.around.addItem(f"around {worker}", worker)
        self.around.setVisible(len(workers) > _MOST_SQUARES)
        self._draw()

    def centre_on(self, worker: str) -> None:
        if not self.around.isHidden():
            self.around.setCurrentIndex(self.around.findData(worker))
            self._draw()

    def _draw(self) -> None:
        agreement, worker = self._agreement, self.around.currentData()
        square = agreement.matrix(self.measure.currentData()) if agreement else pd.DataFrame()
        if agreement and worker is not None:
            shared = agreement.matrix("pixels")[worker].dropna()
            names = [worker, *shared.nlargest(_MOST_SQUARES - 1).index]
            square = square.loc[names, names]
        self.heat.set_values(square.index.tolist(), square.to_numpy(float))
