"""What a user does with a crowd job: start it, add answers, and ask for the next round."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from napari_iastaple.crowdsourcing import folder
from napari_iastaple.crowdsourcing.folder import JobFolder, JobImage, Setup
from napari_iastaple.crowdsourcing.handout import write_handout
from napari_iastaple.crowdsourcing.ledger import (
    Ledger,
    RecordedAnswers,
    Round,
    record_answers,
)
from napari_iastaple.crowdsourcing.passes import next_in_pass
from napari_iastaple.crowdsourcing.pictures import (
    CellEstimate,
    estimate_cells,
    estimate_objects,
    gray_image,
)
from napari_iastaple.crowdsourcing.rules import Rules, rules_for
from napari_iastaple.crowdsourcing.sharing import as_names, share_out
from napari_iastaple.crowdsourcing.status import describe_waiting
from napari_iastaple.crowdsourcing.worker_pages import write_pages
from napari_iastaple.editing.corrections import collect_corrections
from napari_iastaple.errors import (
    InputError,
    OptionError,
    Remedy,
    refuse_volume,
    size_text,
    some_of,
)
from napari_iastaple.fusion.engine import Fusion
from napari_iastaple.geometry.masks import interpret_masks
from napari_iastaple.geometry.trace import as_polygons
from napari_iastaple.io.annotations.files import read_files, recognise
from napari_iastaple.io.annotations.formats import ANSWERS, files_in, open_annotations
from napari_iastaple.io.annotations.options import DEFAULTS, ReadingOptions
from napari_iastaple.io.annotations.reading import Reading, summarise
from napari_iastaple.io.annotations.tiles import place_on_tile
from napari_iastaple.io.atomic import drafting, reserving
from napari_iastaple.io.names import stem_of
from napari_iastaple.io.text import parse_json
from napari_iastaple.model.arrays import Array, Mask, Shape
from napari_iastaple.model.crowd import MOST_CLASSES, Crowd, Exclusions, Task, Tile
from napari_iastaple.model.job import ImageSource, Job
from napari_iastaple.model.parameters import TARGET_KINDS, Parameters, Target
from napari_iastaple.model.result import Corrections, Result
from napari_iastaple.runtime.progress import finish

Show = Callable[[str, float], object]
"""Takes the current phase, and the fraction of it that is done."""


_MOST_MEASURED = 5
"""Of a job's images, to find the width of its cells."""


def silent(phase: str, fraction: float) -> None:
    """Show no progress."""


@dataclass(frozen=True, eq=False)
class Feedback:
    """What the user knows about the answers on an image. The next round heeds it."""

    exclusions: Exclusions = field(default_factory=Exclusions)
    corrections: Corrections | None = None
    image: str | None = None
    """The name by which `exclusions` knows the image."""

    @classmethod
    def of(cls, job: Job, index: int) -> "Feedback":
        """The exclusions and corrections on one image of a project's snapshot."""
        work = job.images[index]
        return cls(job.exclusions, collect_corrections(work), work.image.name)


FeedbackOn = Callable[[int], Feedback]
"""Takes the index of one of the job's images."""


def no_feedback(index: int) -> Feedback:
    """Nothing is excluded or corrected."""
    return Feedback()


def plan_tasks(
    images: Sequence[ImageSource],
    *,
    people: str | Sequence[str] = (),
    target: Target = "cells",
    classes: str | Sequence[str] = (),
    note: str = "",
    tissue: Sequence[Mask | None] = (),
    earlier: Sequence[Crowd] = (),
    cell_width: float | None = None,
    channel: int | None = None,
    url: str = "",
    feedback: FeedbackOn = no_feedback,
    show: Show = silent,
    **chosen: Any,
) -> JobFolder:
    """A job with its first round. Nothing is written.

    Parameters
    ----------
    images
        What the workers will outline.
    people
        The workers who get a page. With none, the tasks are for a platform.
    target, classes, note
        What the pages ask for, the classes that they offer, and the owner's own instructions.
    tissue
        For each image, where there are cells to outline; everywhere by default.
    earlier
        For each image, outlines that exist already. In the doubt mode they steer the first round.
    cell_width
        In pixels. By default it is estimated from the images.
    channel
        The channel that the workers see; by default all.
    url
        The web address from which Label Studio loads the tiles. By default its tasks hold them.
    feedback
        The user's exclusions and corrections.
    show
        Takes reports of progress.
    chosen
        Further fields of `Rules`.
    """
    names = as_names(people, "workers")
    for image in images:
        refuse_volume(image.shape, image.name, "Handing out tasks")
    measure = estimate_cells if TARGET_KINDS[target].packed else estimate_objects
    known: list[JobImage] = []
    estimates: list[CellEstimate] = []
    for index, image in enumerate(images):
        show("Measuring the cells", index / len(images))
        pixels = image.load()
        gray = gray_image(pixels, channel)
        known.append(JobImage(image.name, folder.pixel_hash(pixels)))
        if len(estimates) < _MOST_MEASURED and gray.min() < gray.max():
            estimates.append(measure(gray))
    if not estimates:
        raise InputError(f"{images[0].name} is blank, so there is nothing to outline.")
    estimate = sorted(estimates, key=lambda each: each.cell_width)[len(estimates) // 2]
    if names and chosen.get("passes") is None:
        chosen["passes"] = min(Rules.passes, len(names))
    width = estimate.cell_width if cell_width is None else cell_width
    rules = rules_for(width, whole_tiles=bool(names), **chosen)
    setup = Setup(
        images=tuple(known),
        channel=channel,
        dark=estimate.dark,
        url=_checked_url(url),
        people=names,
        target=target,
        classes=as_names(classes, "classes"),
        note=note.strip(),
    )
    _check_setup(setup, rules)
    if names and rules.copies > len(names):
        raise InputError(
            f"Each place is to go to {rules.copies} different workers, but you named "
            f"{len(names)}. Name more, or choose fewer passes."
        )
    token, ledgers = secrets.token_hex(3), []
    for index, image in enumerate(images):
        mask = tissue[index] if tissue else None
        if mask is not None and mask.shape != image.shape:
            raise InputError(
                f"The tissue mask is {size_text(mask.shape)}, but {image.name} is "
                f"{size_text(image.shape)}."
            )
        name = image.name if len(images) > 1 else None
        drawn = earlier[index].tasks if earlier else ()
        drawn = _as_polygons(drawn, image.shape, target)
        drawn = tuple(replace(task, image=name, canvas=None) for task in drawn if task.outlines)
        prefix = _prefix(image.name, f"{token}-{index + 1}" if name else token)
        ledgers.append(Ledger(image.shape, rules, mask, prefix, earlier=drawn, image=name))
    job = JobFolder(Path(), setup, tuple(ledgers))
    files = [job.file_of(index).name.casefold() for index in range(len(images))]
    if len(set(files)) < len(files):
        alike = [e.name for e, file in zip(images, files, strict=True) if files.count(file) > 1]
        raise InputError(f"The names {some_of(alike)} are too alike to keep apart. Rename them.")
    job, ending = _with_next_round(job, images.__getitem__, feedback, show)
    if ending:
        guessed = (
            f" The cells were measured as {rules.cell_width:.0f} px wide. If that is wrong, "
            "set the cell width."
        ) * (cell_width is None)
        listed = some_of([image.name for image in images])
        raise InputError(f"There are no tasks to hand out for {listed}. {ending}{guessed}")
    return job


def start_job(
    images: Sequence[ImageSource], path: str | Path, *, show: Show = silent, **settings: Any
) -> JobFolder:
    """Make a job in a new or empty folder, which keeps a copy of the images. See `plan_tasks`."""
    with drafting(Path(path), last="job.json", new=True) as draft:
        job = replace(plan_tasks(images, show=show, **settings), path=draft)
        folder.write_start(job, images)
        _publish(job, show)
    return replace(job, path=Path(path))


def _check_setup(setup: Setup, rules: Rules) -> None:
    by_pixel = TARGET_KINDS[setup.target].by_pixel
    if not setup.people and (setup.target != "cells" or setup.classes or setup.note):
        raise OptionError(
            "Tasks for a platform ask for packed cells, with no classes and no note.",
            Remedy("To write a page for each worker,", "people", "ann,bob,cy"),
        )
    if by_pixel and not setup.classes:
        raise OptionError(
            "The workers need classes to choose from.",
            Remedy("To name them,", "classes", "axon,myelin"),
        )
    if len(setup.classes) > MOST_CLASSES:
        raise InputError(f"A job can have at most {MOST_CLASSES} classes.")
    if by_pixel and rules.mode == "doubt":
        raise InputError("The doubt mode asks for single cells or objects, and not for classes.")


def add_answers(path: str | Path, tasks: Iterable[Task]) -> tuple[JobFolder, RecordedAnswers]:
    """Save answers, whose outlines are in their image's coordinates, in a job's folder."""
    # Colleagues take turns, or the table would lack the answers of one of them.
    with reserving(Path(path, "crowd.csv")):
        job = folder.open_folder(path)
        home = {r.tile.name: at for at, each in enumerate(job.ledgers) for r in each.requests}
        offered: list[list[Task]] = [[] for _ in job.ledgers]
        for task in tasks:
            offered[home.get(task.tile.name, 0) if task.tile else 0].append(job.with_target(task))
        ledgers, records = zip(
            *(
                record_answers(ledger, _as_polygons(own, ledger.shape, job.setup.target))
                for ledger, own in zip(job.ledgers, offered, strict=True)
            ),
            strict=True,
        )
        counts = "known", "copied", "foreign", "outranked"
        recorded = RecordedAnswers(
            tuple(task for each in records for task in each.entered),
            *(sum(getattr(e, name) for e in records) for name in counts),
        )
        job = replace(job, ledgers=ledgers)
        folder.write_answers(job, recorded.entered)
    return job, recorded


def import_batches(
    path: str | Path, batches: Sequence[Path], options: ReadingOptions = DEFAULTS
) -> tuple[JobFolder, str]:
    """Add the workers' answers files and the platforms' exports. The text says what came of it."""
    job, exports, lines = folder.open_folder(path), [], []
    tasks: list[Task] = []
    received: list[Path] = []
    for batch in batches:
        received += (saved := answers_files(batch))
        tasks += chain.from_iterable(_read_answers(file, job) for file in saved)
        if not saved:
            exports.append(batch)
    if exports:
        crowd = _read_exports(exports, options, job)
        troubles = tuple(note for note in crowd.notes if note.outcome != "kept")
        lines.append(summarise(replace(crowd, notes=troubles), 2))
        tasks += crowd.tasks
    for file in received:
        folder.keep_received(job, file)
    job, recorded = add_answers(path, tasks)
    return job, "\n".join([*lines, str(recorded)])


def answers_files(path: Path) -> list[Path]:
    """The files that pages saved, at a path or in its folder. A damaged one is told by its name."""
    return [
        file
        for file in (files_in(path) if path.is_dir() else [path])
        if file.match("*.answers*.json") or recognise(file) == ANSWERS.name
    ]


def _read_answers(path: Path, job: JobFolder) -> list[Task]:
    reading = Reading(str(path))
    for kind, content in open_annotations(path):
        if kind is not ANSWERS:
            raise InputError(f"{path} is damaged: it is not as an outlining page saves it.")
        kind.read(content, reading)
        if parse_json(content, path)["job"] != job.token:
            raise InputError(f"{path} holds answers to another job than {job.path}.")
    asked = {request.tile.name: request for each in job.ledgers for request in each.requests}
    for task in reading.tasks:
        assert task.tile is not None
        request = asked.get(task.tile.name)
        if not request or task.tile.box != request.box or task.core not in (None, request.core):
            raise InputError(f"{path} is damaged: this job has no such tile as {task.name}.")
    return reading.tasks


def _read_exports(paths: Sequence[Path], options: ReadingOptions, job: JobFolder) -> Crowd:
    zoom, tiles = job.rules.zoom, job.tiles
    # Some exports do not say how large the picture was, so they are read in its own pixels.
    pictures = {
        Tile(tile.name, 0, 0, tile.width * zoom, tile.height * zoom): tile for tile in tiles
    }
    crowd = read_files(paths, options, tiles=pictures, keep_empty=True)
    placed = tuple(
        place_on_tile(replace(task, canvas=(shown.height, shown.width)), pictures[shown])
        if (shown := task.tile) and shown in pictures
        else task
        for task in crowd.tasks
    )
    if placed and {tile.name for tile in tiles}.isdisjoint(t.tile.name for t in placed if t.tile):
        raise InputError(
            f"No answer in {some_of(paths)} is for a tile of this job. Their names are like "
            f"{tiles[0].name}."
        )
    return replace(crowd, tasks=placed)


def next_round(
    path: str | Path,
    *,
    skip_unanswered: bool = False,
    feedback: FeedbackOn = no_feedback,
    people: str | Sequence[str] | None = None,
    url: str | None = None,
    show: Show = silent,
    **changed: Any,
) -> tuple[JobFolder, str]:
    """Write the next round. The text is empty, or says why none is needed.

    `people` replace the job's workers, and `changed` may give new values for `CHANGEABLE` rules.
    """
    job = folder.open_folder(path)
    if job.waiting and not skip_unanswered:
        raise OptionError(
            f"{describe_waiting(job)} Import them first.",
            Remedy("To go on without them,", "skip_unanswered"),
        )
    rules = replace(job.rules, **{k: v for k, v in changed.items() if v is not None})
    setup = replace(
        job.setup,
        url=job.setup.url if url is None else _checked_url(url),
        people=as_names(people or (), "workers") or job.setup.people,
    )
    _check_setup(setup, rules)
    job = JobFolder(job.path, setup, tuple(replace(each, rules=rules) for each in job.ledgers))
    job, ending = _with_next_round(job, job.open_image, feedback, show)
    if not ending:
        _publish(job, show)
    folder.write_settings(job)
    return job, ending


def _with_next_round(
    job: JobFolder, image_at: Callable[[int], ImageSource], feedback: FeedbackOn, show: Show
) -> tuple[JobFolder, str]:
    parameters = Parameters(target=job.setup.target, channel=job.setup.channel)
    planned = [
        plan_round(ledger, image_at(index).load(), parameters, feedback(index), show)
        for index, ledger in enumerate(job.ledgers)
    ]
    if job.setup.people:
        excluded = feedback(0).exclusions.workers
        people = [name for name in job.setup.people if name not in excluded]
        planned = share_out(job.ledgers, planned, people)
    if not any(isinstance(each, Round) for each in planned):
        return job, "\n".join(dict.fromkeys(map(str, planned)))
    number = job.round_number + 1
    ledgers = tuple(
        ledger.with_round(replace(each, number=number)) if isinstance(each, Round) else ledger
        for ledger, each in zip(job.ledgers, planned, strict=True)
    )
    return replace(job, ledgers=ledgers), ""


def plan_round(
    ledger: Ledger,
    pixels: Array,
    parameters: Parameters,
    feedback: Feedback | None = None,
    show: Show = silent,
) -> Round | str:
    """The next round by the ledger's mode, or the reason why the job needs no more."""
    feedback = feedback or Feedback()
    ledger = ledger.without(feedback.exclusions, feedback.image)
    if ledger.rules.mode == "passes" or not ledger.crowd.polygon_count:
        return next_in_pass(ledger)
    # The fusion cannot suspect a cell that neither the image nor a worker has shown it.
    if ledger.rounds and ledger.rounds[-1].pass_number == 1:
        planned = next_in_pass(ledger)
        if isinstance(planned, Round) and planned.pass_number == 1:
            return planned
    # Rounds in passes need neither, and start sooner without them.
    from napari_iastaple.crowdsourcing.suspects import next_for_suspects

    def fused(crowd: Crowd) -> Result:
        fusing = Fusion(pixels, crowd, parameters, corrections=feedback.corrections).steps()
        return finish(fusing, lambda progress: show(progress.phase, progress.fraction))

    # The image cannot add to a complete annotation, so it is asked again as if none were.
    complete = any(task.is_complete for task in ledger.crowd.tasks)
    unbound = fused(ledger.crowd.declared(False)) if complete else None
    gray = gray_image(pixels, parameters.channel)
    return next_for_suspects(ledger, fused(ledger.crowd), gray, unbound)


def _as_polygons(tasks: Iterable[Task], shape: Shape, target: Target) -> tuple[Task, ...]:
    """Later tiles show the outlines, and copies are found by their vertices."""
    tasks = tuple(tasks)
    cells = interpret_masks(Crowd(tasks), shape, target)
    # A task asks for only some cells, even if it is answered with a brush.
    return tuple(
        replace(
            new, outlines=tuple(as_polygons(new.outlines)), painted=False, complete=old.complete
        )
        for old, new in zip(tasks, cells.tasks, strict=True)
    )


def _publish(job: JobFolder, show: Show) -> None:
    write = write_pages if job.setup.people else write_handout
    with drafting(job.round_path(job.round_number), new=True) as draft:
        write(job, draft, lambda done: show("Drawing the tiles", done))
        folder.write_round(job, draft)
    # This renews the tables from the folder, where answers may have arrived meanwhile.
    add_answers(job.path, ())


def _prefix(image_name: str, token: str) -> str:
    """Letters that survive every platform's upload, and a token that no other image has."""
    letters = "".join(c for c in stem_of(image_name).lower() if c.isascii() and c.isalnum())
    return f"{letters[:16] or 'tile'}-{token}"


def _checked_url(url: str) -> str:
    url = url.strip()
    if url and not url.lower().startswith(("https://", "http://")):
        raise InputError(f"The address of the tiles must start with https://, and {url} does not.")
    return url and url.rstrip("/") + "/"
