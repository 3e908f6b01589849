"""The files that a job is read from: opening them, and noting them in `run.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

from napari_iastaple import __version__
from napari_iastaple.errors import InputError, OptionError, Remedy
from napari_iastaple.evaluation.reference import as_cells, common_region
from napari_iastaple.io.annotations.authorship import Credit
from napari_iastaple.io.annotations.files import read_files
from napari_iastaple.io.annotations.options import DEFAULTS, OPTIONS, ReadingOptions
from napari_iastaple.io.annotations.placement import with_draft
from napari_iastaple.io.annotations.samples import open_samples
from napari_iastaple.io.images.sources import (
    FileImage,
    KeptImage,
    Slide,
    UnreadableImage,
    open_images,
    stack_axis,
)
from napari_iastaple.io.inputs import as_classes, as_draft, as_mask, as_reference
from napari_iastaple.io.names import NameIndex
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import ImageSource, ImageWork, Job
from napari_iastaple.model.parameters import Target
from napari_iastaple.project.slides import with_regions
from napari_iastaple.project.storage.input_paths import (
    describe_path,
    find_path,
    matches,
    remember_path,
)
from napari_iastaple.project.storage.privacy import without_folders
from napari_iastaple.project.storage.run_record import Record, file_hash, fingerprint, size_stamp

MASK_ROLES = ("tissue", "reference", "region")

MaskFiles = Mapping[str, Mapping[str, FileImage]]
"""A mask's file or frame, by its role and then by the name of its image."""


@dataclass(frozen=True, eq=False)
class JobFiles:
    """The paths of a job, and the options for reading them. Each is opened once, on first use."""

    image: Path
    """An image, a movie or a folder."""
    annotations: Sequence[Path]
    tiles: Path | None = None
    tissue: Path | None = None
    reference: Path | None = None
    region: Path | None = None
    draft: Path | None = None
    axes: str | None = None
    options: ReadingOptions = DEFAULTS
    keeps_predictions: bool = True
    """False for results that were made before predictions among the annotations were used."""
    joined: bool = False
    """True for results that were made before each series of a file was an image."""
    credits: Mapping[Path, Credit] | None = None
    """Who drew each file, if a folder of results says so."""
    _hashes: dict[Path, str] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_record(cls, record: Record, folder: Path) -> "JobFiles":
        """The files behind the `run.json` in `folder`, where they are now. None may differ."""
        paths = [(entry["role"], find_path(entry, folder)) for entry in record["inputs"]]
        single: Record = {role: path for role, path in paths if role != "annotations"}
        files = cls(
            annotations=[path for role, path in paths if role == "annotations"],
            **single,
            axes=record["options"]["axes"],
            options=ReadingOptions(**{k: v for k, v in record["options"].items() if k in OPTIONS}),
            keeps_predictions=bool(record.get("keeps_predictions")),
        )
        listed = {"image", "annotations", "draft", *MASK_ROLES}
        if not is_current(record):
            names = set(record.get("folders") or [record["image"]["name"]])
            # First, since a name such as `scan_s2.lif` can mean other pixels in the two readings.
            if (joined := replace(files, joined=True)).holds(names):
                files = joined
            # Another version may pick other annotations from the same folder, or read no image.
            listed = listed - {"annotations"} if files.holds(set()) else set()
        for entry, (role, path) in zip(record["inputs"], paths, strict=True):
            same = matches(path, entry)
            if same and "files" in entry and role in listed:
                same = {path / name for name in entry["files"]} == set(files._read_for(role, path))
            if not same:
                raise InputError(f"{path} has changed since {folder} was made from it.")
        return files

    def holds(self, names: set[str]) -> bool:
        """Whether the files open as images of these names, among others."""
        try:
            return names <= {image.name for image in self.opened}
        except InputError:
            return False

    @cached_property
    def images(self) -> list[ImageSource]:
        """With the annotated regions of each slide in its place."""
        if not any(isinstance(image, Slide) for image in self.opened):
            return self.opened
        return [work.image for work in with_regions([*map(ImageWork, self.opened)], self.crowd)]

    @cached_property
    def opened(self) -> list[ImageSource]:
        if samples := open_samples(self.image, self.axes):
            return samples
        images = open_images(self.image, axes=self.axes, joined=self.joined)
        if len(images) == 1 and type(only := images[0]) is FileImage:
            return [KeptImage(only.path, only.layout, only.frame)]
        return images

    @cached_property
    def crowd(self) -> Crowd:
        if not self.annotations:
            return with_draft(Crowd(), as_draft(self.draft, self.opened, self.options))
        crowd = read_files(
            self.annotations,
            self.options,
            tiles=self.tiles,
            images=self.opened,
            # They are no workers, even if they lie among the annotations.
            skip=filter(None, (self.tissue, self.region, self.draft)),
            credits=self.credits,
        )
        if self.draft is None and (self.keeps_predictions or not crowd.tasks):
            return crowd
        return with_draft(crowd, as_draft(self.draft, self.opened, self.options))

    @cached_property
    def masks(self) -> MaskFiles:
        return {
            role: find_masks(getattr(self, role), self.images, role, self.joined)
            for role in MASK_ROLES
        }

    def job(self) -> Job:
        """A new job of these images and this crowd. The pixels and the masks stay on disk."""
        # Where these files lie says nothing about those that are added later.
        options = asdict(replace(self.options, drawn_on=None))
        return Job([ImageWork(image) for image in self.images], self.crowd, reading_options=options)

    def check_reference(self, job: Job) -> None:
        """Refuse a reference that would vote, unless it was itself named as an annotation."""
        if self.reference is None:
            return
        meant, truth = {path.resolve() for path in self.annotations}, self.reference.resolve()
        voters = {task.source: task.worker for task in job.crowd.without(job.exclusions).tasks}
        for source, worker in voters.items():
            if (file := Path(source).resolve()) not in meant and file.is_relative_to(truth):
                raise OptionError(
                    f"The reference {source} lies among the annotations, so it would be fused as "
                    f"the worker {worker} and flatter the scores.",
                    Remedy("Move it, or", "exclude", worker),
                )

    def all_read(self) -> list[Path]:
        """Every file that the job is read from."""
        return [file for role, path in self._named() for file in self._read_for(role, path)]

    def image_file(self, index: int) -> Path:
        return self.images[index].path  # type: ignore[attr-defined]

    def hash_of(self, path: Path) -> str:
        """Of the whole file, unless it is a slide, of which only regions are read."""
        if path not in self._hashes:
            try:
                self._hashes[path] = (size_stamp if path in self._slides else file_hash)(path)
            except OSError:
                # One image of many may be locked or gone; reading its pixels reports that.
                self._hashes[path] = ""
        return self._hashes[path]

    def describe(self, folder: Path) -> list[Record]:
        """The `inputs` of a `run.json` in `folder`, with the image first."""
        entries: list[Record] = []
        for role, path in self._named():
            entry: Record = {"role": role, "path": describe_path(path, folder)}
            files = self._read_for(role, path)
            if files == [path]:
                entries.append(entry | {"sha256": self.hash_of(path)})
            else:
                hashes = {file.relative_to(path).as_posix(): self.hash_of(file) for file in files}
                entries.append(entry | {"sha256": fingerprint(hashes), "files": hashes})
        return entries

    def describe_for_image(self, index: int, entries: list[Record], folder: Path) -> list[Record]:
        """The job's `inputs`, as seen from one image's folder and with only that image's file."""
        file = self.image_file(index)
        hashes = [self.hash_of(file), *(entry["sha256"] for entry in entries[1:])]
        return [
            {"role": role, "path": describe_path(path, folder), "sha256": sha256}
            for (role, path), sha256 in zip(
                [("image", file), *self._named()[1:]], hashes, strict=True
            )
        ]

    def remember(self, entries: list[Record]) -> None:
        """Note on this computer where the files lie that `describe` gave these entries for."""
        for entry, (_, path) in zip(entries, self._named(), strict=True):
            remember_path(entry, path)

    def without_folders(self, text: str) -> str:
        """A note or a message as it may be recorded, with no absolute path."""
        return without_folders(text, self._known_folders)

    @cached_property
    def _slides(self) -> set[Path]:
        """The files that hold nothing but slides."""
        files = [image for image in self.opened if isinstance(image, FileImage)]
        return {each.path for each in files} - {e.path for e in files if not isinstance(e, Slide)}

    @cached_property
    def _known_folders(self) -> set[Path]:
        paths = [path for _, path in self._named()]
        return {each.parent for path in paths for each in (path.absolute(), path.resolve())}

    def _named(self) -> list[tuple[str, Path]]:
        named = [("image", self.image), *(("annotations", path) for path in self.annotations)]
        others = [(role, getattr(self, role)) for role in ("tiles", "draft", *MASK_ROLES)]
        return named + [(role, path) for role, path in others if path is not None]

    def _read_for(self, role: str, path: Path) -> list[Path]:
        if not path.is_dir():
            return [path]
        if role == "image":
            used = set(map(self.image_file, range(len(self.images))))
        elif role == "annotations":
            used = {Path(note.source) for note in self.crowd.notes if note.outcome == "kept"}
            if self.crowd.has_predictions:
                used |= {Path(task.source) for task in self.crowd.drafts}
        elif role == "draft":
            used = {Path(task.source) for task in self.crowd.drafts}
        else:
            used = {mask.path for mask in self.masks[role].values()}
        return sorted(file for file in used if file.is_relative_to(path))


def is_current(record: Record) -> bool:
    """Whether its inputs were read by this version's conventions."""
    return bool(record["version"] == __version__)


def find_masks(
    path: Path | None, images: Sequence[ImageSource], role: str, joined: bool = False
) -> dict[str, FileImage]:
    """Pair masks with images: a folder's by name, and a movie's frame by frame.

    `role` is one of `MASK_ROLES`. A single tissue or region may stand for every image.
    """
    if path is None:
        return {}
    masks = []
    for mask in open_images(path, masks=True, stack=stack_axis(images), like=images, joined=joined):
        if isinstance(mask, UnreadableImage):
            raise InputError(mask.problem)
        assert isinstance(mask, FileImage)
        masks.append(mask)
    names = [image.name for image in images]
    if masks[0].path != path:
        index = NameIndex(mask.name for mask in masks)
        by_name = {mask.name: mask for mask in masks}
        paired = {name: by_name[found] for name in names if (found := index.find(name))}
        if not paired:
            raise InputError(f"No file in {path} is named after an image, such as {names[0]}.")
        return paired
    if role != "reference" and len(masks) == 1:
        masks *= len(names)
    if len(masks) != len(names):
        raise InputError(
            f"{path} holds {len(masks)} and the job {len(names)} images or frames. "
            "Give one for each, or a folder of files that are named after their images."
        )
    return dict(zip(names, masks, strict=True))


def with_masks(
    work: ImageWork, masks: MaskFiles, target: Target, options: ReadingOptions = DEFAULTS
) -> ImageWork:
    """A copy of the work, with those of the masks read in that belong to its image."""
    image, work = work.image, replace(work)
    files = {
        role: by_image[image.name] for role, by_image in masks.items() if image.name in by_image
    }
    seen = None
    if tissue := files.get("tissue"):
        work.tissue = as_mask(tissue, "The tissue mask", image)
    if reference := files.get("reference"):
        options, what = options.for_target(target), str(reference.path)
        labels, seen = as_reference(reference, what, options, image)
        by_class = options.mask_kind == "classes"
        work.reference = as_cells(labels, target, what)
        work.reference_classes = as_classes(reference, what, options, image) if by_class else None
        # The region of one reference does not hold for another.
        work.region = None
    if region := files.get("region"):
        work.region = as_mask(region, "The region", image)
    work.region = common_region(work.region, seen)
    return work
