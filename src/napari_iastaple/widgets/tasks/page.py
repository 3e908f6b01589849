"""The Tasks page."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QCheckBox, QProgressBar

from napari_iastaple.crowdsourcing import steps
from napari_iastaple.crowdsourcing.folder import JobFolder, open_folder, pixel_hash
from napari_iastaple.crowdsourcing.rules import CHANGEABLE
from napari_iastaple.crowdsourcing.status import describe_round, describe_waiting
from napari_iastaple.errors import InputError
from napari_iastaple.io.annotations.placement import crowd_for_image
from napari_iastaple.io.atomic import safe_name
from napari_iastaple.io.names import stem_of
from napari_iastaple.model.job import ArrayImage, ImageWork, Job
from napari_iastaple.project.project import Project
from napari_iastaple.widgets.common import dialogs
from napari_iastaple.widgets.common.controls import (
    PlainLabel,
    button,
    column,
    heading,
    row,
    tooltip,
)
from napari_iastaple.widgets.common.page import Page
from napari_iastaple.widgets.state.workspace import Workspace
from napari_iastaple.widgets.tasks import planning

T = TypeVar("T")

_WELCOME = (
    "No outlines yet? A job cuts your images into tiles, for colleagues or volunteers to outline. "
    "Choose the images under Data, then start a job here."
)
_NOT_FOR_VOLUMES = (
    "Tasks are for 2D images, and this is a volume. Let each worker paint it in a Labels layer, "
    "or outline some of its slices."
)


class TasksPage(Page):
    """Starts or opens a job for the project's images, and gives its answers to the project."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.folder: JobFolder | None = None
        self._works: list[ImageWork] = []
        """The project's image for each of the job's."""
        self._build()
        self.form.changed.connect(self._on_form)
        self.all_images.toggled.connect(self._refresh)
        self.show_tiles.toggled.connect(self._refresh)
        self.on_show_changed.connect(self._refresh)
        self.workspace.project_replaced.connect(self._forget_folder)
        self.workspace.image_changed.connect(self._refresh)
        self.workspace.images_added.connect(self._refresh)
        self._forget_folder()

    def takes(self, paths: list[Path]) -> bool:
        """Whether these are answers files, and a job is open to take them."""
        return self.folder is not None and all(map(steps.answers_files, paths))

    def import_answers(self, paths: list[Path]) -> None:
        if (job := self.folder) and paths:
            self._work(lambda: steps.import_batches(job.path, paths), lambda x: self._adopt(*x))

    def _build(self) -> None:
        self.new_button = button("New job…", self._new_job, "Write the first round to a folder.")
        self.open_button = button("Open job…", self._open_job, "Go on with the job in a folder.")
        self.place, self.state, self.cost = PlainLabel(), PlainLabel(), PlainLabel()
        self.form = planning.RulesForm()
        self.show_tiles = QCheckBox("Show tiles and coverage")
        self.all_images = QCheckBox()
        self.all_images.setChecked(True)
        self.legend = PlainLabel(planning.TILE_LEGEND)
        self.files_button = button(
            "Show files", self._show_files, "Open the latest round's folder."
        )
        self.import_button = button(
            "Import answers…", self._import, "Add answers files or exports. Nothing counts twice."
        )
        self.next_button = button(
            "Next round", self._next_round, "Write the next tasks, if more are needed."
        )
        self.on_job = row(self.files_button, self.import_button, self.next_button)
        self.busy = QProgressBar()
        self.busy.setMaximum(0)
        self.body.addWidget(
            column(
                row(self.new_button, self.open_button),
                self.place,
                self.form,
                self.all_images,
                self.on_job,
                heading("Overview"),
                self.state,
                self.cost,
                self.show_tiles,
                self.legend,
            )
        )
        self.body.addStretch()
        self.footer.addWidget(self.busy)
        self._set_busy(False)

    def _work(self, function: Callable[[], T], on_done: Callable[[T], object]) -> None:
        """Change the folder in the background. The dock takes no other order meanwhile."""

        def done(value: T) -> None:
            self._set_busy(False)
            on_done(value)

        def failed(message: str) -> None:
            self._set_busy(False)
            self.workspace.report_error(message)

        self.workspace.report("")
        self._set_busy(True)
        self.run("folder", function, done, failed)

    def _set_busy(self, busy: bool) -> None:
        self.busy.setVisible(busy)
        self.scroll_area.setEnabled(not busy)

    def _forget_folder(self) -> None:
        self.cancel("folder")
        self._set_busy(False)
        self.folder, self._works = None, []
        self.form.show_job(None)
        self._refresh()

    def _on_form(self) -> None:
        if self.folder is None:
            self._refresh()

    def _refresh(self) -> None:
        volume = self.workspace.layers.volume
        job, work = self.folder, None if volume else self.workspace.work
        images = len(self.workspace.job.images)
        self.all_images.setText(f"All {images:,} images, and not just this one")
        self.all_images.setVisible(images > 1)
        self.on_job.setVisible(job is not None)
        self.new_button.setEnabled(work is not None)
        for control in self.open_button, self.form, self.show_tiles:
            control.setEnabled(not volume)
        welcome = _NOT_FOR_VOLUMES if volume else _WELCOME
        self.place.setText(welcome if job is None else f"Job: {job.path.name}")
        self.place.setToolTip(tooltip(str(job.path) if job else ""))
        wanted = self.form.people.text().strip() if self.form.for_pages else True
        if job is not None and self.on_show:
            index = self._works.index(work) if work in self._works else None
            self.run("overview", partial(planning.overview_of, job, index), self._show_overview)
        elif work is not None and self.on_show and wanted:
            works = self._chosen_works()
            plan = partial(
                planning.preview,
                [each.image for each in works],
                works.index(work),
                tissue=[each.tissue for each in works],
                **self.form.values(),
            )
            # A form that is half filled in is no error yet.
            self.run("overview", plan, self._show_overview, self._show_text)
        else:
            self.cancel("overview")
            self._show_text("Name the workers to see how long it will take them." * bool(work))

    def _chosen_works(self) -> list[ImageWork]:
        job = self.workspace.job
        return list(job.images) if self.all_images.isChecked() else [job.images[job.current]]

    def _show_text(self, text: str) -> None:
        self._show_overview(planning.Overview(text, "", None, None))

    def _show_overview(self, found: planning.Overview) -> None:
        self.state.setText(found.state)
        self.cost.setText(found.cost)
        self.legend.setVisible(self.show_tiles.isChecked() and self.folder is not None)
        if self.show_tiles.isChecked() and found.ledger and found.uncovered is not None:
            planning.draw_overview(self.workspace.layers, found.ledger, found.uncovered)
        else:
            self.workspace.layers.remove(*planning.ROLES)

    def _adopt(self, job: JobFolder, message: str = "") -> None:
        """Show a job as it now is, and give its answers to the project."""
        workspace, crowd = self.workspace, self.workspace.job.crowd
        self.folder, several = job, len(workspace.job.images) > 1
        names = {job.token, *(Path(tile.name).stem for tile in job.tiles)}
        answers = [
            replace(task, image=work.image.name if several else None)
            for work, ledger in zip(self._works, job.ledgers, strict=True)
            for task in ledger.votes
        ]
        if any(ledger.answers for ledger in job.ledgers):
            others = (task for task in crowd.tasks if task.name not in names)
            workspace.project.set_crowd(replace(crowd, tasks=(*others, *answers)))
            if job.setup.people and workspace.job.parameters.target == "auto":
                workspace.project.set_parameters(target=job.setup.target)
        self.form.show_job(job)
        self.show_tiles.setChecked(True)
        self._refresh()
        workspace.report(message)

    def _feedback(self, works: list[ImageWork]) -> steps.FeedbackOn:
        snapshot = self.workspace.project.snapshot()
        places = [self.workspace.job.images.index(work) for work in works]
        return lambda index: steps.Feedback.of(snapshot, places[index])

    def _lacks_names(self) -> bool:
        if lacking := self.form.for_pages and not self.form.people.text().replace(",", "").strip():
            self.workspace.report("Name the workers, with commas between them.", "warning")
        return lacking

    def _new_job(self) -> None:
        if self._lacks_names() or not (path := dialogs.ask_folder(self, "Where to keep the job")):
            return
        works, project = self._chosen_works(), self.workspace.project
        if any(path.iterdir()):
            path /= safe_name(f"{stem_of(works[0].image.name)}-tasks")
        form, feedback = self.form.values(), self._feedback(works)
        crowd, every = project.crowd, project.images
        images, tissue = [work.image for work in works], [work.tissue for work in works]

        def start() -> JobFolder:
            earlier = [crowd_for_image(crowd, image, every) for image in images]
            return steps.start_job(
                images, path, tissue=tissue, earlier=earlier, feedback=feedback, **form
            )

        def started(job: JobFolder) -> None:
            self._works = works
            self._announce((job, ""))

        self._work(start, started)

    def _open_job(self) -> None:
        if not (path := dialogs.ask_folder(self, "The job's folder")):
            return
        present = list(self.workspace.job.images)

        def read() -> tuple[JobFolder, list[ImageWork]]:
            job = open_folder(path)
            return job, _works_among(present, job) or _works_from(job)

        def opened(found: tuple[JobFolder, list[ImageWork]]) -> None:
            job, works = found
            if works[0] not in present:
                if not dialogs.may_replace_job(self, self.workspace):
                    return
                self.workspace.set_project(Project.from_job(Job(list(works), job.crowd)))
            self._works = works
            self._adopt(job)

        self._work(read, opened)

    def _show_files(self) -> None:
        if job := self.folder:
            place = job.round_path(job.round_number).resolve()
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(place)))

    def _import(self) -> None:
        self.import_answers(dialogs.ask_files(self, "Answers files, or a platform's exports"))

    def _next_round(self) -> None:
        if (job := self.folder) and not self._lacks_names():
            # Colleagues may have answered since the folder was read.
            self._work(lambda: open_folder(job.path), self._confirm_next_round)

    def _confirm_next_round(self, job: JobFolder) -> None:
        form = self.form.values()
        changed: dict[str, Any] = {name: form.get(name) for name in (*CHANGEABLE, "url", "people")}
        question = f"{describe_waiting(job)} Go on without them?"
        if job.waiting and not dialogs.confirm(self, question):
            self._adopt(job)
            return
        feedback = self._feedback(self._works)
        self._work(
            lambda: steps.next_round(job.path, skip_unanswered=True, feedback=feedback, **changed),
            self._announce,
        )

    def _announce(self, outcome: tuple[JobFolder, str]) -> None:
        job, ending = outcome
        self._adopt(job, ending or describe_round(job))


def _works_among(works: list[ImageWork], job: JobFolder) -> list[ImageWork]:
    """The project's image for each of the job's, or none if it lacks any."""
    left = {}
    for work in works:
        with suppress(InputError):
            left[work] = pixel_hash(work.image.load())
    found = []
    for image in job.setup.images:
        alike = [work for work, pixels in left.items() if pixels == image.fingerprint]
        if not alike:
            return []
        found.append(next((work for work in alike if work.image.name == image.name), alike[0]))
        del left[found[-1]]
    return found


def _works_from(job: JobFolder) -> list[ImageWork]:
    """The job's own copies, under their first names."""
    works = []
    for index, (known, ledger) in enumerate(zip(job.setup.images, job.ledgers, strict=True)):
        copy = job.open_image(index)
        works.append(
            ImageWork(ArrayImage(known.name, copy.load(), copy.spacing), tissue=ledger.tissue)
        )
    return works
