"""The first tab of Results: what there is, what to export, and the report."""

from pathlib import Path

import numpy as np
from qtpy.QtCore import QRegularExpression, Qt
from qtpy.QtGui import QRegularExpressionValidator
from qtpy.QtWidgets import QCheckBox, QLabel, QLineEdit, QWidget

from napari_iastaple.editing.readiness import shortfall
from napari_iastaple.errors import count, some_of
from napari_iastaple.io.exports.kinds import EXPORTS, KINDS, TRAINERS, TRAINING_CELLS
from napari_iastaple.model.arrays import Spacing
from napari_iastaple.project.analysis import Analysis
from napari_iastaple.widgets.common import dialogs
from napari_iastaple.widgets.common.controls import (
    PlainLabel,
    button,
    choice_box,
    heading,
    row,
    stack,
    tooltip,
)
from napari_iastaple.widgets.common.page import Page
from napari_iastaple.widgets.results.cell_filter import CellFilterForm
from napari_iastaple.widgets.results.new_images import NewImages
from napari_iastaple.widgets.state.workspace import Workspace


class SummaryPage(Page):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.headline, self.details = PlainLabel(), PlainLabel()
        self.headline.setStyleSheet("font-weight: bold; font-size: 13pt;")
        self.details.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.details.setMinimumHeight(5 * self.fontMetrics().lineSpacing())
        self.cell_filter = CellFilterForm(workspace)
        self.export = ExportForm(workspace)
        self.new_images = NewImages(workspace)
        self.report = button("Save report…", self._save_report)
        self.pseudonyms = QCheckBox("Hide workers' names")
        for widget in (
            self.headline,
            self.details,
            self.cell_filter,
            self.new_images,
            heading("Files to export"),
            self.export,
            heading("Report"),
            PlainLabel("One web page with the result, any workers and a methods paragraph."),
            row(self.report, self.pseudonyms, stretch=self.report),
        ):
            self.body.addWidget(widget)
        self.body.addStretch()
        for signal in (self.on_show_changed, workspace.result_changed, workspace.modified):
            signal.connect(self._refresh)

    def _refresh(self) -> None:
        if not self.on_show:
            self.cancel("describe")
            return
        project = self.workspace.project
        self.report.setEnabled(project.job.fused)
        self.pseudonyms.setVisible(not project.job.draft_alone)
        analysis, outdated = project.frozen().analysis(), project.outdated
        self.run("describe", lambda: _describe(analysis, outdated), self._show)

    def _show(self, lines: list[str]) -> None:
        self.headline.setText(lines[0])
        self.details.setText("\n".join(lines[1:]))

    def _save_report(self) -> None:
        path = dialogs.ask_save(self, "Save the report", "report.html", "Web pages (*.html)")
        if path is None:
            return
        job, pseudonyms = self.workspace.project.snapshot(), self.pseudonyms.isChecked()

        def write() -> None:
            # Imported here, so that the dock opens without the template engine.
            from napari_iastaple.reports.report import write_report

            write_report(job, path, pseudonyms=pseudonyms)

        self.workspace.report(f"Writing {path.name}…")
        self.run(f"report {path}", write, lambda _: self.workspace.report(f"Wrote {path}."))


def _describe(analysis: Analysis, outdated: bool) -> list[str]:
    """A headline, and then short sentences on the cells that an export would hold."""
    job = analysis.job
    results = [work.result for work in job.images if work.result]
    if not results:
        return ["No result yet", "Choose the data, and fuse it."]
    table, left_out = analysis.kept_cells()
    workers = {worker for result in results for worker in result.workers.worker}
    headline = count(len(table), results[0].noun)
    lines = [
        headline + f" in {len(results):,} images" * (len(results) > 1),
        *[f"Fused from the outlines of {count(len(workers), 'worker')}."] * bool(workers),
        f"{table.reviewed.sum() or 'None'} accepted or corrected by you.",
    ]
    if job.cell_filter:
        lines.insert(1, f"{left_out:,} left out, as chosen below.")
    lacking = {work.image.name: lack for work in job.images if (lack := shortfall(job, work))}
    if lacking:
        lines[0] += ", not to be relied on yet"
        first = next(iter(lacking.values()))
        alike = [name for name, lack in lacking.items() if lack == first]
        lines.insert(1, f"{some_of(alike)}: " * (len(job.images) > 1) + str(first))
    if unseen := (table.support == "image").sum():
        lines.append(f"{unseen:,} found from the image alone, with no outline.")
    if drafted := (table.support == "draft").sum():
        lines.append(f"{drafted:,} from the draft, with no outline.")
    if missing := len(job.images) - len(results):
        lines.append(f"No result for {count(missing, 'image')}.")
    if outdated:
        lines.append("Your latest changes count only once you fuse again.")
    elif any(result.stopped for result in results):
        lines.append("The fusion was stopped early.")
    return lines


_WITHOUT_WALL = "Each outline encloses a cell's own pixels, so it is smaller than the table's area."
_TIPS = {
    "rois": _WITHOUT_WALL,
    "geojson": _WITHOUT_WALL,
    "table": "Size, shape and intensities. Areas reach to the middle of the wall.",
    "counts": "How many cells each image has, and between which numbers the true count lies.",
    "junctions": "Each wall's length and intensity, and a movie's neighbour exchanges.",
    "tracks": "A mask for each frame and a list of the tracks, for other tracking programs.",
    "workers": "Scores, the platform's own ids, and whether to approve or reject each task.",
    "training": "Images and labels to train a model on, in the folder training.",
    "coco": "Images and masks with their classes, for detectron2 and others, in the folder coco.",
    "yolo": "Images and polygons with their classes, for Ultralytics, in the folder yolo.",
}


class ExportForm(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.boxes = {key: QCheckBox(f"{k.title} ({k.file_name})") for key, k in EXPORTS.items()}
        self._suited: dict[str, bool] = {}
        others = [box for key, box in self.boxes.items() if key not in TRAINERS]
        training, coco, yolo = (self.boxes[key] for key in TRAINERS)
        for key, kind in TRAINERS.items():
            self.boxes[key].setText(kind.title)
            self.boxes[key].toggled.connect(self._offer_training_cells)
        tip = "Which cells to train on. The rest are left out."
        self.training_cells = choice_box(TRAINING_CELLS, tip)
        self.training_cells.setEnabled(False)
        self.pixel_size = PixelSize(workspace)
        trainers = row(training, self.training_cells, stretch=training), row(coco, yolo)
        stack(self, *others, *trainers, self.pixel_size)
        workspace.result_changed.connect(self._offer_formats)
        self._offer_formats()

    def _offer_training_cells(self) -> None:
        self.training_cells.setEnabled(any(self.boxes[key].isChecked() for key in TRAINERS))

    def _offer_formats(self) -> None:
        """Tick the usual files that suit the job. The user's ticks stay while that holds."""
        result, movie = self._workspace.result, bool(self._workspace.movies)
        packed = bool(result and result.parameters.kind.packed)
        for key, box in self.boxes.items():
            fits = EXPORTS[key].holds_volumes or not self._workspace.layers.volume
            unfit = "This format cannot hold a volume."
            if key == "tracks":
                fits, unfit = movie, "This format needs a movie."
            # Tissue Analyzer knows only a sheet of cells that share their walls.
            suits = fits and key in (*KINDS, "counts") and (packed or key != "tissue-analyzer")
            if suits != self._suited.get(key) or not fits:
                box.setChecked(suits)
            self._suited[key] = suits
            box.setEnabled(fits)
            tip = _TIPS.get(key) if fits else unfit
            box.setToolTip(tooltip(tip) if tip else "")

    def start(self) -> None:
        """Ask for a folder, and write the ticked files there in the background."""
        workspace = self._workspace
        kinds = [key for key, box in self.boxes.items() if box.isChecked()]
        if not kinds:
            workspace.report("Tick at least one file to export.", "warning")
            return
        if (folder := dialogs.ask_folder(self, "Export into this folder")) is None:
            return
        project, cells = workspace.project.frozen(), self.training_cells.currentData()
        existing = project.analysis().existing_exports(folder, kinds)
        if existing and not dialogs.confirm(
            self, f"Replace {count(len(existing), 'file')} there, such as {existing[0].name}?"
        ):
            return

        notes: list[str] = []

        def done(paths: list[Path]) -> None:
            written = f"Exported {count(len(paths), 'file')} to {folder}"
            if notes:
                workspace.report(" ".join([f"{written}.", *notes]), "warning")
            else:
                workspace.report(written)

        workspace.report("Exporting…")
        workspace.background.run(
            ("export", folder),
            lambda: project.export(
                folder, kinds, training_cells=cells, overwrite=bool(existing), on_note=notes.append
            ),
            done,
        )


# A spin box would take the comma of "0,21" for a separator of thousands.
_DECIMAL = r"\d{0,6}([.,]\d{0,17})?"


class PixelSize(QWidget):
    """The project's pixel size. One side alone stands for a square."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.across, self.down, self.deep = QLineEdit(), QLineEdit(), QLineEdit()
        for field, side in (self.across, "width"), (self.down, "height"), (self.deep, "depth"):
            field.setValidator(QRegularExpressionValidator(QRegularExpression(_DECIMAL), field))
            field.setToolTip(tooltip(f"The {side} of a pixel. One number will do for a square."))
            field.textEdited.connect(self._on_typed)
        self.deep.setToolTip(tooltip("The distance from one slice to the next."))
        self._depth_row = row(QLabel("Distance between slices in µm"), self.deep)
        self.source = PlainLabel()
        sides = self.across, QLabel("wide,"), self.down, QLabel("high")
        stack(self, row(QLabel("Pixel size in µm"), *sides), self._depth_row, self.source)
        workspace.modified.connect(self._follow)
        workspace.image_changed.connect(self._follow)
        self._follow()

    def _typed(self) -> Spacing | None:
        fields = self.deep, self.down, self.across
        depth, height, width = (float("0" + each.text().replace(",", ".")) for each in fields)
        plane = (height or width, width or height) if height or width else None
        known = plane or self._own()
        return (depth, *known[-2:]) if depth and known else plane

    def _own(self) -> Spacing | None:
        return self._workspace.work.image.spacing if self._workspace.work else None

    def _on_typed(self) -> None:
        self._workspace.project.set_pixel_size(self._typed())

    def _follow(self) -> None:
        given, own = self._workspace.job.spacing, self._own()
        volume = self._workspace.layers.volume
        self._depth_row.setVisible(volume)
        if given != self._typed():
            depth, height, width = _texts(given)
            self.deep.setText(depth)
            self.across.setText(width)
            self.down.setText("" if height == width else height)
        shown = zip(_texts(given, 4), _texts(own, 4), strict=True)
        for field, (typed, stored) in zip((self.deep, self.down, self.across), shown, strict=True):
            field.setPlaceholderText(typed or stored)
        if volume and given and len(given) == 2 and not own:
            self.source.setText("Give the distance between slices too.")
        elif given:
            self.source.setText("As you typed it. It is saved with the project.")
        else:
            self.source.setText("From the image." if own else "Unknown, so sizes are in pixels.")


def _texts(spacing: Spacing | None, digits: int | None = None) -> list[str]:
    """Depth, height and width; empty where unknown."""
    known = [
        np.format_float_positional(n, digits, fractional=False, trim="-") for n in spacing or ()
    ]
    return ["", "", "", *known][-3:]
