"""The annotation files that were added, which are read again when the options or images change."""

from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, Signal

from napari_iastaple.errors import InputError, OptionError
from napari_iastaple.io.annotations.amendments import Share
from napari_iastaple.io.annotations.files import joined, read_files, without
from napari_iastaple.io.annotations.options import DEFAULTS, OPTIONS, ReadingOptions
from napari_iastaple.io.annotations.placement import assign_image
from napari_iastaple.io.annotations.tiles import read_tiles
from napari_iastaple.io.images.sources import whole_images
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import ImageSource
from napari_iastaple.widgets.state.background import explain

if TYPE_CHECKING:
    from napari_iastaple.widgets.state.workspace import Workspace

_KEY = "annotation files"


@dataclass(frozen=True)
class _Files:
    paths: tuple[Path, ...] = ()
    tiles: Path | None = None
    options: ReadingOptions = DEFAULTS

    def read(self, images: list[ImageSource]) -> Crowd:
        if not self.paths:
            if self.tiles:
                read_tiles(self.tiles)  # So that a wrong file is refused now, not with the next.
            return Crowd()
        return read_files(self.paths, self.options, tiles=self.tiles, images=images)


class AnnotationFiles(QObject):
    """Gives the project their tasks. Tasks from elsewhere, such as the Tasks page, stay."""

    changed = Signal()
    outdated = Signal()
    """The options or the images differ, so layers must be read again too."""
    forgotten = Signal()
    """The crowd follows no file any more, and should follow no layer."""

    def __init__(self, workspace: "Workspace") -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._readable = _Files()
        """The last that could be read."""
        self._added: list[Path] = []
        self.paths: tuple[Path, ...] = ()
        self.tiles: Path | None = None
        self.share = Share()
        self.question: OptionError | None = None
        """While it is open, a fusion would go without some files."""

    @property
    def busy(self) -> bool:
        return self._workspace.background.awaits(_KEY)

    def add(self, paths: list[Path], tiles: Path | None = None) -> None:
        """All files are read together again, since a manifest may come after its tiles."""
        self._added += [path.resolve() for path in paths]
        self.paths = tuple(dict.fromkeys([*self.paths, *self._added]))
        self.tiles = tiles or self.tiles
        self._read()

    def set_options(self, options: ReadingOptions) -> None:
        self._workspace.project.reading_options = options
        self.read_again()

    def read_again(self) -> None:
        """File and folder names may refer to the images, so new images call for this."""
        if self.paths:
            self._read()
        else:
            self._readable = self._wanted
            self.changed.emit()
        self.outdated.emit()

    def give_up(self, reason: str = "") -> None:
        """Go back to the files and options that could be read."""
        readable, project = self._readable, self._workspace.project
        self.paths, self.tiles = readable.paths, readable.tiles
        self.question, self._added = None, []
        if project.reading_options != readable.options:
            project.reading_options = readable.options
            self.outdated.emit()
        self.changed.emit()
        self._workspace.report_error(reason)

    def place_here(self) -> None:
        """Settle the files read so far on the current image. Later ones are asked about anew."""
        project = self._workspace.project
        assert project.work is not None
        tasks = self.share.tasks_in(project.crowd) or project.crowd.tasks
        crowd = Crowd(tuple(task for task in tasks if task.image is None) or tuple(tasks))
        placed = assign_image(crowd, whole_images([project.work.image])[0].name)
        self.share, self.paths = Share(), ()
        self._readable = self._wanted
        project.set_crowd(joined(without(project.crowd, crowd), placed))

    def forget(self) -> None:
        """Follow no file, and leave the crowd as it is."""
        self._workspace.background.cancel(_KEY)
        self.paths, self.tiles, self.question, self._added = (), None, None, []
        self.share, self._readable = Share(), self._wanted
        self.forgotten.emit()
        self.changed.emit()

    @property
    def _wanted(self) -> _Files:
        return _Files(self.paths, self.tiles, self._workspace.project.reading_options)

    def _read(self) -> None:
        workspace, files, self.question = self._workspace, self._wanted, None
        workspace.report("Reading the annotations…")
        read = partial(files.read, workspace.project.images)
        workspace.background.run(
            _KEY, read, partial(self._adopt, files), self.give_up, on_question=self._ask
        )
        self.changed.emit()

    def _adopt(self, files: _Files, crowd: Crowd) -> None:
        project = self._workspace.project
        # Adding a file again brings back whoever was removed from it.
        sources = {task.source for task in crowd.tasks}
        again = {each for each in sources if any(map(Path(each).is_relative_to, self._added))}
        earlier = self._readable, copy(self.share)
        self._readable, self._added = files, []
        try:
            project.set_crowd(self.share.renew(project.crowd, crowd, again))
        except InputError as error:  # A slide's regions may grow too large.
            self._readable, self.share = earlier
            self.give_up(explain(error))
        self.changed.emit()

    def _ask(self, question: OptionError) -> None:
        if any(each.option in OPTIONS for each in question.remedies):
            self.question = question  # The files stay wanted, so that the answer reads them.
            self._workspace.report("")
            self.changed.emit()
        else:
            self.give_up(explain(question))
