"""The steps of the dock: how far each has come, and where its main button leads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from napari_iastaple.editing.queue import count_text
from napari_iastaple.editing.readiness import shortfall
from napari_iastaple.errors import count
from napari_iastaple.widgets.state.review import FEW_ERRORS, about
from napari_iastaple.widgets.state.workspace import Workspace

DATA, FUSE, WORKERS, REVIEW, RESULTS = "Data", "Fuse", "Workers", "Review", "Results"
TASKS = "Tasks"
"""A page beside the steps."""
EXPORT, DRAW = "Export", "Draw"


@dataclass(frozen=True)
class State:
    """One short line. "warning" marks a step that wants the user's attention."""

    text: str
    level: Literal["waiting", "done", "warning"] = "waiting"


@dataclass(frozen=True)
class Lead:
    """A main button. It opens a page, the drawing or the export, and may start a fusion."""

    text: str
    to: str
    fuses: bool = False
    enabled: bool = True


def _data(workspace: Workspace) -> State:
    job = workspace.job
    if workspace.unanswered:
        return State("Answer the question", "warning")
    if not job.images:
        return State("Choose the image" if job.crowd.tasks else "Choose an image and its outlines")
    if job.draft_alone:
        return State(f"{count(len(job.images), 'image')}, and a draft", "done")
    if not job.crowd.tasks and job.learned is not None:
        return State(f"{count(len(job.images), 'image')}, and a learned model", "done")
    if not job.crowd.tasks:
        return State("Draw some cells, or add outlines")
    if workspace.placed is None and not workspace.placing:
        return State("The outlines do not fit the image", "warning")
    workers = count(len(job.crowd.workers), "worker")
    outlines = count(job.crowd.polygon_count, "outline")
    return State(f"{count(len(job.images), 'image')}, {workers}, {outlines}", "done")


def _fuse(workspace: Workspace) -> State:
    work = workspace.work
    if workspace.fusion.running:
        return State("Running…")
    if work is None or work.result is None:
        return State("Not fused yet")
    if workspace.project.outdated:
        return State("Fuse again to apply your changes", "warning")
    if work.result.stopped:
        return State("Stopped early", "warning")
    if lack := shortfall(workspace.job, work):
        return State(lack.reason, "warning")
    return State(count_text(work, workspace.job.cell_filter), "done")


def _workers(workspace: Workspace) -> State:
    excluded = workspace.job.exclusions.workers
    if workspace.job.draft_alone:
        return State("None: the draft is alone")
    if workspace.result is None:
        return State("Ranked once fused")
    if workspace.flagged is None and workspace.job.crowd.tasks:
        return State("Ranking…")
    flagged = len(workspace.flagged or ())
    text = f"{flagged or 'None'} flagged" + f", {len(excluded)} excluded" * bool(excluded)
    return State(text, "warning" if flagged else "done")


def _review(workspace: Workspace) -> State:
    if (editor := workspace.review.editor) is None:
        return State("Suspect cells, once fused")
    if shortfall(workspace.job, workspace.work):
        return State("Cannot tell yet how many are wrong", "warning")
    left = editor.progress().errors_left
    text = workspace.worded(f"{about(left).capitalize()} left")
    return State(text, "done" if left < FEW_ERRORS else "waiting")


def _results(workspace: Workspace) -> State:
    if workspace.job.fused:
        # Looking at the pixels of every image would take too long here.
        unlike = (work for work in workspace.job.images if work.result and work.result.unlike)
        if any(shortfall(workspace.job, work) for work in (workspace.work, *unlike)):
            return State("Not to be relied on yet", "warning")
        if workspace.review.editor is not None and _review(workspace).level != "done":
            return State("Review first, or export as it is")
        return State("Ready to export")
    several = workspace.job.images and len(workspace.job.crowd.workers) > 1
    return State("Agreement between workers" if several else "Nothing yet")


def _state(step: Callable[[Workspace], State], workspace: Workspace) -> State:
    """No step is green while the result has too little to go on."""
    state = step(workspace)
    if state.level == "done" and shortfall(workspace.job, workspace.work):
        return State(state.text)
    return state


STEPS: dict[str, Callable[[Workspace], State]] = {
    DATA: partial(_state, _data),
    FUSE: partial(_state, _fuse),
    WORKERS: partial(_state, _workers),
    REVIEW: partial(_state, _review),
    RESULTS: partial(_state, _results),
}


def lead(workspace: Workspace, page: str) -> Lead:
    """The main button of a page."""
    job = workspace.job
    if workspace.fusion.running:
        return Lead("Fusing…", page, enabled=False)
    if not workspace.job.fused:
        given = job.crowd.tasks or job.crowd.drafts or job.learned or workspace.unanswered
        if page == DATA and job.images and not given:
            return Lead("Draw some cells", DRAW)
        if page == DATA or (job.images and (job.crowd.tasks or job.draft_alone)):
            return Lead("Fuse", FUSE, fuses=True)
        return Lead("← Choose the data", DATA)
    if workspace.project.outdated and page != RESULTS:
        return Lead("Fuse again", FUSE if page in (DATA, TASKS) else page, fuses=True)
    if page == RESULTS:
        return Lead("Export…", EXPORT)
    if page == REVIEW:
        return Lead("See the results →", RESULTS)
    if page == WORKERS or len(job.crowd.workers) < 2:  # A lone worker is not ranked.
        return Lead(workspace.worded("Review the cells →"), REVIEW)
    return Lead("Check the workers →", WORKERS)
