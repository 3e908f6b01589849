"""What a user does with a crowd job: start it, add answers, and ask for the next round."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_iastaple.arrays import Array, Mask
from napari_iastaple.crowd import Crowd, Exclusions, Task, Tile
from napari_iastaple.crowdsourcing import folder
from napari_iastaple.crowdsourcing.cell_size import guess_cells
from napari_iastaple.crowdsourcing.coverage import wanted_area
from napari_iastaple.crowdsourcing.doubt import next_in_doubt
from napari_iastaple.crowdsourcing.folder import JobFolder, Setup
from napari_iastaple.crowdsourcing.handout import write_handout
from napari_iastaple.crowdsourcing.intake import Intake, take_in
from napari_iastaple.crowdsourcing.ledger import Ledger, Round
from napari_iastaple.crowdsourcing.passes import next_in_pass, uncovered_area
from napari_iastaple.crowdsourcing.rules import Rules, rules_for
from napari_iastaple.errors import InputError, some_of
from napari_iastaple.fusion import engine
from napari_iastaple.fusion.scales import to_gray
from napari_iastaple.geometry.masks import interpret_masks
from napari_iastaple.io.annotations import read_crowd
from napari_iastaple.io.names import stem_of
from napari_iastaple.io.summary import summarise
from napari_iastaple.io.tiles import place_on_tile
from napari_iastaple.job import ImageSource
from napari_iastaple.parameters import Parameters
from napari_iastaple.result import Corrections

Show = Callable[[str, float], object]
"""Takes the current phase, and the fraction of it that is done."""


def silent(phase: str, fraction: float) -> None:
    pass


@dataclass(frozen=True, eq=False)
class Judgement:
    """What the user knows about the answers so far, which the next round takes into account."""

    exclusions: Exclusions = field(default_factory=Exclusions)
    corrections: Corrections | None = None


def gray_image(pixels: Array, channel: int | None) -> Array:
    """The chosen channel, or the mean of all."""
    count = np.atleast_3d(pixels).shape[2]
    if channel is not None and not 0 <= channel < count:
        raise InputError(f"There is no channel {channel}: the image has {count}, counted from 0.")
    return to_gray(pixels, np.full(count, 1 / count) if channel is None else np.eye(count)[channel])


def start_job(
    image: ImageSource,
    path: str | Path,
    *,
    tissue: Mask | None = None,
    earlier: Crowd | None = None,
    cell_width: float | None = None,
    channel: int | None = None,
    url: str = "",
    judgement: Judgement | None = None,
    show: Show = silent,
    **chosen: Any,
) -> JobFolder:
    """Make a job folder that holds the first round. `chosen` are fields of `Rules`."""
    path, pixels = Path(path), image.load()
    if tissue is not None and tissue.shape != image.shape:
        raise InputError(
            f"The tissue mask is {tissue.shape[1]} × {tissue.shape[0]} pixels, but {image.name} "
            f"is {image.shape[1]} × {image.shape[0]}."
        )
    with folder.new_folder(path) as draft:
        show("Measuring the cells", 0)
        gray = gray_image(pixels, channel)
        if gray.min() == gray.max():
            raise InputError(f"{image.name} is blank, so there is nothing to outline.")
        guess = guess_cells(gray)
        rules = rules_for(guess.cell_width if cell_width is None else cell_width, **chosen)
        drawn = interpret_masks(earlier or Crowd(), image.shape, "cells").tasks
        ledger = Ledger(
            image.shape,
            rules,
            tissue,
            _prefix(image.name),
            earlier=tuple(replace(task, image=None, canvas=None) for task in drawn),
        )
        setup = Setup(
            image=image.name,
            fingerprint=folder.fingerprint(pixels),
            channel=channel,
            dark=guess.dark,
            url=_checked_url(url),
        )
        job = JobFolder(draft, setup, ledger)
        folder.write_start(job, pixels, image.pixel_size)
        planned = plan_round(ledger, pixels, Parameters(channel=channel), judgement, show)
        if isinstance(planned, str):
            raise InputError(f"There are no tasks to hand out for {image.name}. {planned}")
        job = _publish(job, planned, gray, show)
    return replace(job, path=path)


def add_answers(path: str | Path, tasks: Iterable[Task]) -> tuple[JobFolder, Intake]:
    job = folder.open_folder(path)
    intake = take_in(job.ledger, tasks)
    job = replace(job, ledger=intake.ledger)
    folder.write_answers(job, intake.entered)
    return job, intake


def import_batches(path: str | Path, batches: Sequence[Path]) -> tuple[JobFolder, str]:
    """Add the answers in the platforms' exports. The text says what became of them."""
    ledger = folder.open_folder(path).ledger
    zoom = ledger.rules.zoom
    # Some exports do not say how large the picture was, so they are read in its own pixels.
    pictures = {
        Tile(tile.name, 0, 0, tile.width * zoom, tile.height * zoom): tile
        for tile in (request.tile for request in ledger.requests)
    }
    crowd = read_crowd(batches, tiles=pictures, keep_empty=True)
    placed = (
        place_on_tile(replace(task, canvas=(shown.height, shown.width)), pictures[shown])
        if (shown := task.tile) and shown in pictures
        else task
        for task in crowd.tasks
    )
    job, intake = add_answers(
        path, interpret_masks(Crowd(tuple(placed)), ledger.shape, "cells").tasks
    )
    if intake.foreign and intake.foreign == len(crowd.tasks):
        raise InputError(
            f"No answer in {some_of(batches)} is for a tile of this job. Their names are like "
            f"{ledger.requests[0].tile.name}."
        )
    troubles = tuple(note for note in crowd.notes if note.outcome != "kept")
    return job, f"{summarise(replace(crowd, notes=troubles), 2)}\n{intake}"


def next_round(
    path: str | Path,
    *,
    skip_unanswered: bool = False,
    judgement: Judgement | None = None,
    url: str | None = None,
    show: Show = silent,
    **changed: Any,
) -> tuple[JobFolder, str]:
    """Write the next round. The text is empty, or says why none is needed.

    `changed` may give new values for the `CHANGEABLE` rules.
    """
    job = folder.open_folder(path)
    if job.ledger.waiting and not skip_unanswered:
        raise InputError(
            f"{describe_waiting(job.ledger)} Import the answers first, or go on without them by "
            "--skip-unanswered."
        )
    rules = replace(job.ledger.rules, **{k: v for k, v in changed.items() if v is not None})
    setup = job.setup if url is None else replace(job.setup, url=_checked_url(url))
    job = JobFolder(job.path, setup, replace(job.ledger, rules=rules))
    pixels = job.open_image().load()
    planned = plan_round(job.ledger, pixels, Parameters(channel=setup.channel), judgement, show)
    if isinstance(planned, Round):
        job = _publish(job, planned, gray_image(pixels, setup.channel), show)
    folder.write_settings(job)
    return job, planned if isinstance(planned, str) else ""


def plan_round(
    ledger: Ledger,
    pixels: Array,
    parameters: Parameters,
    judgement: Judgement | None = None,
    show: Show = silent,
) -> Round | str:
    """The next round by the ledger's mode, or the reason why the job needs no more."""
    judgement = judgement or Judgement()
    ledger = ledger.without(judgement.exclusions)
    if ledger.rules.mode == "passes" or not ledger.crowd.tasks:
        return next_in_pass(ledger)
    # The fusion cannot doubt a cell that neither the image nor a worker has shown it.
    if ledger.rounds and ledger.rounds[-1].pass_number == 1:
        planned = next_in_pass(ledger)
        if isinstance(planned, Round) and planned.pass_number == 1:
            return planned
    fusing = engine.run(pixels, ledger.crowd, parameters, corrections=judgement.corrections)
    result = engine.finish(fusing, lambda progress: show(progress.phase, progress.fraction))
    return next_in_doubt(ledger, result)


def describe_rules(rules: Rules) -> str:
    return (
        f"Cells are taken to be {rules.cell_width:.0f} px wide, and tiles are {rules.tile_size} px "
        f"with an overlap of {rules.overlap}. A tile should show 5 to 9 cells across."
    )


def describe_waiting(ledger: Ledger) -> str:
    latest = ledger.rounds[-1]
    return f"Round {latest.number} lacks {len(ledger.waiting)} of {len(latest.requests)} answers."


def describe_state(ledger: Ledger) -> str:
    latest, crowd, wanted = ledger.rounds[-1], ledger.crowd, wanted_area(ledger)
    covered = 1 - uncovered_area(ledger).sum() / max(wanted.sum(), 1)
    stage = f"pass {latest.pass_number} of {ledger.rules.passes}"
    if latest.pass_number is None:
        stage = "where the fusion is in doubt"
    elif ledger.rules.mode == "doubt":
        stage = "before asking where the fusion is in doubt"
    scope = "in this pass" if latest.pass_number else "so far"
    answered = len(latest.requests) - len(ledger.waiting)
    return (
        f"Round {latest.number} ({stage}): {answered} of {len(latest.requests)} tasks answered.\n"
        f"Covered {scope}: {covered:.0%}. Outlines: {crowd.polygon_count:,}. "
        f"Workers: {len(crowd.workers):,}."
    )


def _publish(job: JobFolder, planned: Round, gray: Array, show: Show) -> JobFolder:
    job = replace(job, ledger=job.ledger.with_round(planned))
    with folder.new_folder(job.round_path(planned.number)) as draft:
        write_handout(job, gray, draft, lambda done: show("Drawing the tiles", done))
        folder.write_round(planned, draft)
    folder.write_answers(job, ())
    return job


def _prefix(image_name: str) -> str:
    """Letters that survive every platform's upload, and a token that no other job has."""
    letters = "".join(c for c in stem_of(image_name).lower() if c.isascii() and c.isalnum())
    return f"{letters[:16] or 'tile'}-{secrets.token_hex(2)}"


def _checked_url(url: str) -> str:
    url = url.strip()
    if url and not url.lower().startswith(("https://", "http://")):
        raise InputError(f"The address of the tiles must start with https://, and {url} does not.")
    return url and url.rstrip("/") + "/"
