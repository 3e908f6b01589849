"""The job folder, which keeps a ledger for each image between rounds that may be days apart.

Each round and each answer has a file of its own, so that colleagues can add answers to one
folder on a shared drive without losing each other's.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import tifffile

from napari_iastaple.crowdsourcing.ledger import Ledger, Request, Round
from napari_iastaple.crowdsourcing.rules import Rules
from napari_iastaple.errors import InputError
from napari_iastaple.io.annotations.crowd_table import write_crowd
from napari_iastaple.io.annotations.tiles import write_tiles
from napari_iastaple.io.atomic import replacing, safe_name
from napari_iastaple.io.images.sources import open_images, read_labels
from napari_iastaple.io.names import stem_of
from napari_iastaple.io.values import pack_outlines, pack_tasks, unpack_outlines, unpack_tasks
from napari_iastaple.model.arrays import Array, Mask, Spacing
from napari_iastaple.model.crowd import Crowd, Outline, Task, Tile
from napari_iastaple.model.job import ImageSource
from napari_iastaple.model.parameters import Target

_VERSION = 3

_T = TypeVar("_T")


@dataclass(frozen=True)
class JobImage:
    """How a job knows one of its images again."""

    name: str
    fingerprint: str
    """Of its pixels."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What a job was started with, apart from its rules."""

    images: tuple[JobImage, ...]
    channel: int | None = None
    dark: bool = False
    url: str = ""
    """Where the tiles will be on the web, if that is known."""
    people: tuple[str, ...] = ()
    """The workers who get a page. With none, the tasks are for a platform."""
    target: Target = "cells"
    classes: tuple[str, ...] = ()
    note: str = ""


@dataclass(frozen=True, eq=False)
class JobFolder:
    """A folder, and its contents at the time that it was read."""

    path: Path
    setup: Setup
    ledgers: tuple[Ledger, ...]
    """One for each image. It lacks the rounds that asked nothing of that image."""

    @property
    def rules(self) -> Rules:
        return self.ledgers[0].rules

    @property
    def token(self) -> str:
        """A name that no other job has."""
        return self.ledgers[0].prefix

    @cached_property
    def round_number(self) -> int:
        return max((each.rounds[-1].number for each in self.ledgers if each.rounds), default=0)

    @cached_property
    def latest(self) -> dict[int, tuple[Request, ...]]:
        """The requests of the latest round, by the index of their image."""
        last = {at: each.rounds[-1] for at, each in enumerate(self.ledgers) if each.rounds}
        return {at: each.requests for at, each in last.items() if each.number == self.round_number}

    @property
    def requests(self) -> list[Request]:
        """Those of the latest round."""
        return [request for requests in self.latest.values() for request in requests]

    @property
    def waiting(self) -> list[Request]:
        return [request for index in self.latest for request in self.ledgers[index].waiting]

    @property
    def tiles(self) -> list[Tile]:
        """Those of all rounds."""
        return [request.tile for ledger in self.ledgers for request in ledger.requests]

    @cached_property
    def crowd(self) -> Crowd:
        return Crowd(tuple(task for ledger in self.ledgers for task in ledger.crowd.tasks))

    @property
    def images_path(self) -> Path:
        """What `fuse` takes: the job's image, or the folder of its images."""
        return self.path / ("image.tif" if len(self.ledgers) == 1 else "images")

    def with_target(self, answer: Task) -> Task:
        """The answer with what its page asked for, which older pages did not say."""
        return replace(answer, target=self.setup.target) if answer.saved else answer

    def round_path(self, number: int) -> Path:
        return self.path / f"round-{number:02}"

    def file_of(self, index: int, kind: str = "images") -> Path:
        """Where an image is kept, or with the kind "tissue" its mask."""
        if len(self.ledgers) == 1:
            return self.images_path if kind == "images" else self.path / f"{kind}.tif"
        return self.path / kind / f"{safe_name(stem_of(self.setup.images[index].name))}.tif"

    def open_image(self, index: int = 0) -> ImageSource:
        return open_images(self.file_of(index))[0]


def pixel_hash(pixels: Array) -> str:
    """A short hash, by which a job knows its image again."""
    return hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()[:16]


def write_start(job: JobFolder, images: Iterable[ImageSource]) -> None:
    """The files that a job has before its first round."""
    for index, (image, ledger) in enumerate(zip(images, job.ledgers, strict=True)):
        _write_image(job.file_of(index), image.load(), image.spacing)
        if ledger.tissue is not None:
            _write_image(job.file_of(index, "tissue"), ledger.tissue.astype("u1"), None)
    earlier = [task for ledger in job.ledgers for task in ledger.earlier]
    _write_json(job.path / "earlier.json", pack_tasks(earlier))
    write_settings(job)


def _write_image(path: Path, pixels: Array, spacing: Spacing | None) -> None:
    path.parent.mkdir(exist_ok=True)
    resolution = (1e4 / spacing[-1], 1e4 / spacing[-2]) if spacing else None
    tifffile.imwrite(
        path,
        np.moveaxis(pixels, 2, 0) if pixels.ndim == 3 else pixels,
        photometric="minisblack",
        metadata={"axes": "CYX"[-pixels.ndim :]},
        resolution=resolution,
        resolutionunit=resolution and "centimeter",
        compression="zlib",
    )


def write_settings(job: JobFolder) -> None:
    """Write `job.json`."""
    settings = {
        "version": _VERSION,
        "ledgers": [{"shape": each.shape, "prefix": each.prefix} for each in job.ledgers],
        "setup": asdict(job.setup),
        "rules": asdict(job.rules),
    }
    _write_json(job.path / "job.json", settings, indent=2)


def write_round(job: JobFolder, folder: Path) -> None:
    """Write the latest round's requests to `round.json` in its folder."""
    images = [
        {
            "number": job.round_number,
            "pass": job.ledgers[index].rounds[-1].pass_number,
            "requests": [
                vars(each) | {"tile": asdict(each.tile), "shown": pack_outlines(each.shown)}
                for each in requests
            ],
        }
        for index, requests in job.latest.items()
    ]
    _write_json(folder / "round.json", {"images": images})


def write_answers(job: JobFolder, answers: Iterable[Task]) -> None:
    """Save these answers of the job's ledgers, and renew the two tables that `fuse` reads."""
    for task in answers:
        worker = hashlib.sha256(task.worker.encode()).hexdigest()[:12]
        _write_json(job.path / "answers" / f"{task.name}-{worker}.json", pack_tasks([task]))
    write_tiles(job.tiles, job.path / "tiles.csv")
    if job.crowd.tasks:
        write_crowd(job.crowd, job.path / "crowd.csv")
    else:
        (job.path / "crowd.csv").unlink(missing_ok=True)


def keep_received(job: JobFolder, file: Path) -> None:
    """Keep a copy of a worker's file, so that no later one can wipe out what it holds."""
    content = file.read_bytes()
    digest = hashlib.sha256(content).hexdigest()[:12]
    if not any(job.path.glob(f"received/*-{digest}.answers.json")):
        name = f"{safe_name(file.name.partition('.')[0])[:100]}-{digest}.answers.json"
        with replacing(job.path / "received" / name) as draft:
            draft.write_bytes(content)


def open_folder(path: str | Path) -> JobFolder:
    """Read a job's settings, rounds and answers."""
    path = Path(path)
    if not (path / "job.json").is_file():
        raise InputError(f"{path} is not the folder of a crowd job: it holds no job.json.")
    job = _read_json(path / "job.json", lambda settings: _job_from(settings, path))
    rounds: list[list[Round]] = []
    while (file := job.round_path(len(rounds) + 1) / "round.json").is_file():
        rounds.append(_read_json(file, _rounds_from))
    if not rounds or len(rounds) < len(list(path.glob("round-*/round.json"))):
        raise InputError(f"{file} is missing, and the job cannot go on without it.")
    # Hidden files are drafts, or what macOS leaves on a shared drive.
    files = sorted(path.glob("answers/[!.]*.json"))
    answers = [task for file in files for task in _read_json(file, _tasks_from)]
    answers = [job.with_target(task) for task in answers]
    earlier = _read_json(path / "earlier.json", _tasks_from)
    ledgers = (
        replace(
            ledger,
            tissue=_read_tissue(job.file_of(index, "tissue")),
            rounds=tuple(r for r in chain(*rounds) if r.requests[0].tile.image == ledger.image),
            answers=tuple(task for task in answers if task.image == ledger.image),
            earlier=tuple(task for task in earlier if task.image == ledger.image),
        )
        for index, ledger in enumerate(job.ledgers)
    )
    return replace(job, ledgers=tuple(ledgers))


def _read_tissue(path: Path) -> Mask | None:
    return read_labels(path) != 0 if path.exists() else None


def _write_json(path: Path, content: object, indent: int | None = None) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=indent), "utf-8")


def _read_json(path: Path, build: Callable[[Any], _T]) -> _T:
    try:
        return build(json.loads(path.read_bytes()))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (ValueError, AttributeError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}).") from error


def _job_from(settings: Any, path: Path) -> JobFolder:
    if settings["version"] > _VERSION:
        raise InputError("It was written by a newer version of napari-iastaple. Please update.")
    setup, rules = dict(settings["setup"]), Rules(**settings["rules"])
    # Versions 1 and 2 have one image.
    if settings["version"] < 3:
        setup["images"] = [{"name": setup.pop("image"), "fingerprint": setup.pop("fingerprint")}]
        settings["ledgers"] = [settings]
    images = setup["images"] = tuple(JobImage(**each) for each in setup["images"])
    setup |= {name: tuple(setup.get(name, ())) for name in ("people", "classes")}
    ledgers = tuple(
        Ledger(
            tuple(each["shape"]),
            rules,
            prefix=_plain(each["prefix"]),
            image=image.name if len(images) > 1 else None,
        )
        for each, image in zip(settings["ledgers"], images, strict=True)
    )
    return JobFolder(path, Setup(**setup), ledgers)


def _plain(name: str) -> str:
    """Names from the folder's files go into the names of new files."""
    if any(mark in name for mark in "/\\:"):
        raise ValueError(f"{name!r} is not a plain file name")
    return name


def _rounds_from(content: Any) -> list[Round]:
    return [_round_from(each) for each in content.get("images", [content])]


def _round_from(content: Any) -> Round:
    requests = tuple(
        Request(
            Tile(**each["tile"]),
            int(each["cells"]),
            _outlines_from(each["shown"]),
            tuple((float(x), float(y)) for x, y in each["marks"]),
            tuple(each["core"]) if each.get("core") else None,
            each.get("worker", ""),
        )
        for each in content["requests"]
    )
    if not requests:
        raise ValueError("the round has no tasks")
    return Round(int(content["number"]), content["pass"], requests)


def _outlines_from(saved: Any) -> tuple[Outline, ...]:
    if isinstance(saved, dict):
        return unpack_outlines(saved)
    # Version 1 lists each outline's rings.
    outlines = ([np.array(ring, float).reshape(-1, 2) for ring in rings] for rings in saved)
    return tuple(Outline(points, tuple(holes)) for points, *holes in outlines)


def _tasks_from(saved: Any) -> tuple[Task, ...]:
    if "tasks" in saved:
        return unpack_tasks(saved)
    # Version 1 has a task, or a list of them, each with its own outlines.
    return tuple(
        Task(
            str(each["worker"]),
            str(each["name"]),
            _outlines_from(each["outlines"]),
            each["tile"] and Tile(**each["tile"]),
        )
        for each in (saved if isinstance(saved, list) else [saved])
    )
