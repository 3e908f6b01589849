"""Gathering the crowd from files, folders and layers, and saying what was read."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from qtpy.QtWidgets import QWidget

from napari_iastaple.crowd import Crowd, Note
from napari_iastaple.errors import OptionError, count
from napari_iastaple.io.annotations import is_manifest_file, joined, read_files, without
from napari_iastaple.io.options import DEFAULTS, OPTIONS, ReadingOptions
from napari_iastaple.io.placement import assign_image
from napari_iastaple.io.tiles import read_tiles
from napari_iastaple.job import ImageSource
from napari_iastaple.plugin.layers import Drawing, read_layers
from napari_iastaple.widgets.background import DRAWN_HERE, READING, explain
from napari_iastaple.widgets.common.controls import PlainLabel, button, folded, row, stack
from napari_iastaple.widgets.common.dialogs import ask_file, ask_files, ask_folder, confirm
from napari_iastaple.widgets.common.layer_picker import LayerList, LayerWatch, is_drawing
from napari_iastaple.widgets.common.reading_form import ReadingForm
from napari_iastaple.widgets.common.table import Column, Table
from napari_iastaple.widgets.workspace import Workspace

_FILES, _LAYERS = "annotation files", "annotation layers"


@dataclass(frozen=True)
class _Files:
    paths: tuple[Path, ...] = ()
    tiles: Path | None = None
    options: ReadingOptions = DEFAULTS

    def read(self, images: list[ImageSource]) -> Crowd:
        if self.paths:
            return read_files(self.paths, self.options, tiles=self.tiles, images=images)
        if self.tiles:
            read_tiles(self.tiles)  # So that a wrong file is refused now, and not with the next.
        return Crowd()


class CrowdChoice(QWidget):
    """Tasks from elsewhere, such as a project or the Tasks dock, stay in the crowd."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._files = self._wanted = _Files(options=workspace.project.reading_options)
        self._shares = {_FILES: Crowd(), _LAYERS: Crowd()}
        self._crowd = workspace.job.crowd

        self.files = button("Files…", self._ask_files, "Add exports, crowd tables or masks.")
        self.folder = button("Folder…", self._ask_folder, "Add every annotation file in a folder.")
        self.clear = button("Clear", self._clear, "Take all annotations out of the job.")
        self.layers = LayerList(workspace.viewer, lambda layer: is_drawing(workspace, layer))
        self.layers.changed.connect(self._read_layers)
        self.watch = LayerWatch(self)
        self.watch.changed.connect(self._read_layers)
        self.tiles_name = PlainLabel()
        self.tiles = button(
            "Tiles…", self._ask_tiles, "If the workers saw tiles, tiles.csv says where each lies."
        )
        self.place_here = button(DRAWN_HERE, self._place_here)
        self.form = ReadingForm()
        self.form.changed.connect(self._on_options)
        self.form.refused.connect(workspace.report_error)
        self.reading = folded(READING, self.form)
        self.more = folded("Use layers", self.layers)
        buttons = row(self.files, self.folder, self.tiles, self.clear)
        stack(self, buttons, self.tiles_name, self.place_here, self.reading, self.more)
        workspace.crowd_changed.connect(self._offer_placing)
        self._offer_placing()
        workspace.project_replaced.connect(self._follow_job)
        self._show_files()

    @property
    def busy(self) -> bool:
        return any(map(self._workspace.background.awaits, (_FILES, _LAYERS)))

    def add(self, paths: list[Path], tiles: Path | None = None) -> None:
        """All files are read together again, since a manifest may come after its tiles."""
        every = tuple(dict.fromkeys([*self._wanted.paths, *(path.resolve() for path in paths)]))
        self._read_files(replace(self._wanted, paths=every, tiles=tiles or self._wanted.tiles))

    def _read_files(self, files: _Files) -> None:
        def read() -> Crowd | OptionError:
            try:
                return files.read(images)
            except OptionError as question:
                return question

        def done(outcome: Crowd | OptionError) -> None:
            if isinstance(outcome, Crowd):
                self._files = files
                self._show_files()
                self._set_share(_FILES, outcome)
            elif any(each.option in OPTIONS for each in outcome.remedies):
                # The files stay wanted, so that the answer in the form reads them.
                self.reading.toggle.setChecked(True)
                self._workspace.report_error(explain(outcome))
            else:
                failed(explain(outcome))

        def failed(reason: str) -> None:
            self._wanted = self._files
            self._show_files()
            self._workspace.report_error(reason)

        self._wanted = files
        images = self._workspace.project.images
        self._workspace.report("Reading the annotations…")
        self._workspace.background.run(_FILES, read, done, failed, owner=self)

    def _read_layers(self) -> None:
        workspace, layers = self._workspace, self.layers.ticked
        self.watch.watch(layers)
        images, options = workspace.project.images, self._wanted.options
        if layers and not images:
            workspace.report("Choose the image too, so that the layers can be laid over it.")
            return
        drawings = [Drawing.of(layer, workspace.layers.borrowed, images) for layer in layers]
        workspace.background.run(
            _LAYERS,
            lambda: read_layers(drawings, images, options),
            lambda crowd: self._set_share(_LAYERS, crowd),
            self._on_unusable_layer,
            owner=self,
        )

    def _on_unusable_layer(self, reason: str) -> None:
        self._set_share(_LAYERS, Crowd())
        self._workspace.report_error(reason)

    def _set_share(self, origin: str, crowd: Crowd) -> None:
        rest = without(self._workspace.job.crowd, self._shares[origin])
        if origin == _LAYERS:
            # A project may hold an earlier state of the same layers.
            sources = {task.source for task in crowd.tasks}
            rest = replace(rest, tasks=tuple(t for t in rest.tasks if t.source not in sources))
        self._crowd = joined(rest, crowd)
        self._shares[origin] = without(self._crowd, rest)
        self._workspace.project.set_crowd(self._crowd)
        self._crowd = self._workspace.job.crowd

    def _follow_job(self) -> None:
        self._workspace.project.reading_options = self._wanted.options
        if self._workspace.job.crowd.tasks is not self._crowd.tasks:
            # Files that are still being read were dropped together with the new image.
            unread = [path for path in self._wanted.paths if path not in self._files.paths]
            tiles = self._wanted.tiles
            self._forget()
            if unread:
                self.add(unread, tiles)
            return
        # File and folder names may refer to the images, and layers are laid over them.
        if self._wanted.paths:
            self._read_files(self._wanted)
        if self.layers.ticked:
            self._read_layers()

    def _place_here(self) -> None:
        """Settle the files read so far on the current image. Later ones are asked about anew."""
        workspace = self._workspace
        assert workspace.work is not None
        crowd = self._shares[_FILES] if self._files.paths else workspace.job.crowd
        if unplaced := tuple(task for task in crowd.tasks if task.image is None):
            crowd = Crowd(unplaced)
        placed = assign_image(crowd, workspace.work.image.name)
        self._crowd = joined(without(workspace.job.crowd, crowd), placed)
        self._shares[_FILES] = Crowd()
        self._files = self._wanted = replace(self._files, paths=())
        workspace.project.set_crowd(self._crowd)

    def _offer_placing(self) -> None:
        remedies = self._workspace.remedies
        self.place_here.setVisible(any(each.option == "drawn_on" for each in remedies))

    def _forget(self) -> None:
        for origin in self._shares:
            self._workspace.background.cancel(origin)
            self._shares[origin] = Crowd()
        self._files = self._wanted = _Files(options=self._wanted.options)
        self._crowd = self._workspace.job.crowd
        self.layers.untick_all()
        self.watch.watch([])
        self._show_files()

    def _clear(self) -> None:
        ours = sum(len(share.tasks) for share in self._shares.values())
        question = "Take all annotations out of the job? The files that they came from stay."
        if len(self._workspace.job.crowd.tasks) == ours or confirm(self, question):
            self._workspace.project.set_crowd(Crowd())
            self._workspace.project.include_all()
            self._forget()

    def _show_files(self) -> None:
        tiles = self._files.tiles
        self.tiles_name.setText(f"Tiles are placed by {tiles.name}." if tiles else "")
        self.tiles_name.setVisible(tiles is not None)
        self.form.show_options(self._wanted.options)
        self._workspace.project.reading_options = self._wanted.options

    def _on_options(self, options: ReadingOptions) -> None:
        self._workspace.project.reading_options = options
        self._read_files(replace(self._wanted, options=options))
        if self.layers.ticked:
            self._read_layers()

    def _ask_files(self) -> None:
        if paths := ask_files(self, "Add annotations"):
            tiles = next(filter(is_manifest_file, paths), None)
            self.add([path for path in paths if path != tiles], tiles)

    def _ask_folder(self) -> None:
        if path := ask_folder(self, "Add a folder of annotations"):
            self.add([path])

    def _ask_tiles(self) -> None:
        if path := ask_file(self, "Choose tiles.csv", "Tables (*.csv *.tsv *.txt);;All files (*)"):
            self.add([], path)


_COLUMNS = (
    Column("outcome", "Outcome"),
    Column("reason", "Reason"),
    Column("source", "File"),
    Column("place", "Where"),
)


class ImportSummary(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._listed: tuple[Note, ...] = ()
        self.counts = PlainLabel()
        self.notes = Table(_COLUMNS, "key")
        self.notes.setFixedHeight(130)
        self.notes.selected.connect(self._spell_out)
        self.note = PlainLabel()
        self.section = folded("Import summary", self.notes, self.note)
        stack(self, self.counts, self.section)
        workspace.crowd_changed.connect(self._refresh)
        workspace.coverage.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        workspace = self._workspace
        self.counts.setText("\n".join(self._lines()))
        # Laying the outlines over an image can add notes of its own.
        notes = workspace.job.crowd.notes
        notes += workspace.crowd.notes[len(notes) :]
        self.section.setVisible(bool(notes))
        if notes == self._listed:
            return
        self._listed = notes
        outcomes = Counter(note.outcome for note in notes)
        parts = [f"{outcomes[each]:,} {each}" for each in ("dropped", "repaired") if outcomes[each]]
        self.section.set_title(f"Import summary: {', '.join(parts) or 'all kept'}")
        rows = [(note.outcome, note.reason, Path(note.source).name, note.place) for note in notes]
        frame = pd.DataFrame(rows, columns=[column.name for column in _COLUMNS])
        frame = frame.sort_values("outcome", kind="stable", key=lambda each: each == "kept")
        self.notes.set_frame(frame.reset_index(names="key"))
        self.note.setText("")

    def _spell_out(self, key: int) -> None:
        note = self._listed[key]
        self.note.setText(f"{', '.join(filter(None, (note.source, note.place)))}: {note.reason}")

    def _lines(self) -> list[str]:
        workspace, measures = self._workspace, self._workspace.coverage.measures
        if not workspace.job.crowd.tasks:
            return ["Drop exports, crowd tables or masks here, or a folder of them."]
        lines = [f"{_counts(workspace.job.crowd)}."]
        if len(workspace.job.images) > 1 and workspace.placed is not None:
            here = f"On this image: {_counts(workspace.crowd)}."
            lines.append(here if workspace.crowd.tasks else "Nobody drew on this image.")
        if measures is not None:
            cell, membrane = measures.scales.cell_width, measures.scales.membrane_width
            sizes = f"Cells are {cell:.0f} px wide, and membranes {membrane:g} px."
            if workspace.target == "objects":
                sizes = f"Objects are {cell:.0f} px wide."
            cover = f"{measures.share:.0%} of the image, {measures.depth:.1f} times on average"
            lines.append(f"They cover {cover}. {sizes}")
        return lines


def _counts(crowd: Crowd) -> str:
    numbers = {
        "worker": len(crowd.workers),
        "task": len(crowd.tasks),
        "polygon": crowd.polygon_count,
    }
    return ", ".join(count(number, noun) for noun, number in numbers.items())
