"""What `iastaple fuse` was asked to do, as `run.json` records it."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from napari_iastaple import __version__
from napari_iastaple.crowd import Crowd
from napari_iastaple.errors import InputError
from napari_iastaple.io.images import FileImage, KeptImage
from napari_iastaple.job import Job
from napari_iastaple.parameters import Parameters
from napari_iastaple.storage.run_record import (
    PROGRAM,
    Record,
    describe_path,
    file_hash,
    find_path,
    fingerprint,
)
from napari_iastaple.workflow.job import open_job, share_out
from napari_iastaple.workflow.job_masks import Masks, find_masks


@dataclass(frozen=True, kw_only=True)
class Request:
    image: Path
    annotations: tuple[Path, ...]
    parameters: Parameters = field(default_factory=Parameters)
    exclude: tuple[str, ...] = ()
    label: str | None = None
    axes: str | None = None
    drawn_on: str | None = None
    tiles: Path | None = None
    tissue: Path | None = None
    reference: Path | None = None
    region: Path | None = None

    @property
    def paths(self) -> list[tuple[str, Path]]:
        """Each file or folder that was named, after its role."""
        named = [("image", self.image), *(("annotations", path) for path in self.annotations)]
        others = [
            (role, getattr(self, role)) for role in ("tiles", "tissue", "reference", "region")
        ]
        return named + [(role, path) for role, path in others if path is not None]

    def open(self) -> "Inputs":
        if self.region and not self.reference:
            raise InputError("--region says where the reference applies, so it needs --reference.")
        job = open_job(
            self.image,
            self.annotations,
            tiles=self.tiles,
            label=self.label,
            axes=self.axes,
            drawn_on=self.drawn_on,
            exclude=self.exclude,
            masks=(self.tissue, self.region),
            reference=self.reference,
            parameters=self.parameters,
        )
        if len(job.images) == 1 and isinstance(only := job.images[0].image, FileImage):
            job.images[0].image = KeptImage(only.path, only.layout, only.frame)
        images = [work.image for work in job.images]
        masks = Masks(
            find_masks(self.tissue, images, shared=True),
            find_masks(self.reference, images, shared=False),
            find_masks(self.region, images, shared=True),
        )
        return Inputs(self, job, masks, *share_out(job))


@dataclass(frozen=True, eq=False)
class Inputs:
    """A request whose files have been opened."""

    request: Request
    job: Job
    masks: Masks
    crowds: dict[int, Crowd]
    """The tasks to fuse on each image that opens."""
    unreadable: dict[int, str]
    _hashes: dict[Path, str] = field(default_factory=dict)

    @property
    def crowd_as_placed(self) -> Crowd:
        """The whole crowd, with the notes from reading it and from placing it on each image."""
        crowd = self.job.crowd
        later = (note for each in self.crowds.values() for note in each.notes[len(crowd.notes) :])
        return replace(crowd, notes=(*crowd.notes, *later))

    def hash_of(self, path: Path) -> str:
        if path not in self._hashes:
            try:
                self._hashes[path] = file_hash(path)
            except OSError:
                # One image of many may be locked or gone; reading its pixels reports that.
                self._hashes[path] = ""
        return self._hashes[path]

    def image_file(self, index: int) -> Path:
        return self.job.images[index].image.path  # type: ignore[attr-defined]

    def files(self, role: str, path: Path) -> list[Path]:
        """The files that were read for one of the request's paths."""
        if not path.is_dir():
            return [path]
        if role == "image":
            used = {self.image_file(index) for index in range(len(self.job.images))}
        elif role == "annotations":
            used = {Path(note.source) for note in self.job.crowd.notes if note.outcome == "kept"}
        else:
            used = {mask.path for mask in getattr(self.masks, role).values()}
        return sorted(file for file in used if file.is_relative_to(path))

    def describe(self, folder: Path) -> Record:
        """The start of the `run.json` in `folder`."""
        request, entries = self.request, []
        for role, path in request.paths:
            entry = {"role": role, **describe_path(path, folder)}
            files = self.files(role, path)
            if files == [path]:
                entries.append(entry | {"sha256": self.hash_of(path)})
            else:
                hashes = {file.relative_to(path).as_posix(): self.hash_of(file) for file in files}
                entries.append(entry | {"sha256": fingerprint(hashes), "files": hashes})
        return {
            "program": PROGRAM,
            "version": __version__,
            "seed": request.parameters.seed,
            "parameters": asdict(request.parameters),
            "options": {
                "exclude": sorted(set(request.exclude)),
                "label": request.label,
                "axes": request.axes,
                "drawn_on": request.drawn_on,
            },
            "inputs": entries,
            "import_notes": [asdict(note) for note in self.crowd_as_placed.notes],
        }


def recorded_request(record: Record, folder: Path) -> Request:
    """The request behind the `run.json` in `folder`, with its files where they are now."""
    paths = [(entry["role"], find_path(entry, folder)) for entry in record["inputs"]]
    single: Record = {role: path for role, path in paths if role != "annotations"}
    options = record["options"]
    return Request(
        annotations=tuple(path for role, path in paths if role == "annotations"),
        parameters=Parameters(**record["parameters"]),
        exclude=tuple(options["exclude"]),
        label=options["label"],
        axes=options["axes"],
        drawn_on=options["drawn_on"],
        **single,
    )
