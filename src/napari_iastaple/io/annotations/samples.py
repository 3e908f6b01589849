"""A folder for each sample, with the image and its annotations inside."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path

from napari_iastaple.errors import InputError, some_of
from napari_iastaple.geometry.photographs import is_photograph
from napari_iastaple.io import limits
from napari_iastaple.io.images.formats import picture_format
from napari_iastaple.io.images.sources import FileImage, open_frames
from napari_iastaple.io.names import (
    PICTURE_SUFFIX,
    frame_name,
    is_bare_frame,
    loose_name,
    natural_order,
    stem_of,
)
from napari_iastaple.model.crowd import Task
from napari_iastaple.model.job import ImageSource

_IMAGE = re.compile(r"images?|img|raw", re.IGNORECASE)
_NO_WORKER = re.compile(
    r"(?<![a-z])(references?|(ground)?truth|true|gt|tissue|region|draft|results?|consensus|fused)"
    r"(?![a-z])",
    re.IGNORECASE,
)
_OUR_RESULT = re.compile(r"(cells|mask|probability|coverage|classes)(_.*)?\.tif|agreement\.png")


@dataclass(frozen=True)
class SampleImage(FileImage):
    """One of several is named after its folder, since their files may have one name."""

    folder: Path = field(kw_only=True)
    root: Path = field(kw_only=True)
    """The folder that was opened, which is `folder` itself for a single sample."""

    @cached_property
    def name(self) -> str:
        if self.folder == self.root:
            return super().name
        return self.folder.name + super().name.removeprefix(stem_of(self.path.name))


def open_samples(path: Path, axes: str | None = None) -> list[ImageSource]:
    """The images of a folder of samples, and none for any other path."""
    return [
        SampleImage(
            **{f.name: getattr(frame, f.name) for f in fields(frame)}, folder=folder, root=path
        )
        for folder, file in find_samples(path).items()
        for frame in open_frames(file, axes)
    ]


def find_samples(path: Path) -> dict[Path, Path]:
    """The image in each sample's folder. A folder with pictures is no folder of samples.

    It is one sample if its only picture is called `image`, and there is more beside that.
    """
    if not path.is_dir() or picture_format(path):
        return {}
    if pictures := set(_pictures(path)):
        work = [each for each in _entries(path) if not _is_no_worker(each, path)]
        own = [each for each in work if each in pictures]
        alone = len(own) == 1 < len(work) and _IMAGE.fullmatch(stem_of(own[0].name))
        return {path: own[0]} if alone else {}
    return {each: file for each in _entries(path) if each.is_dir() and (file := _image_in(each))}


def _entries(folder: Path) -> list[Path]:
    entries = [each for each in folder.iterdir() if not each.name.startswith(".")]
    limits.check_file_count(len(entries), folder)
    return sorted(entries, key=lambda each: natural_order(each.name))


def _pictures(folder: Path) -> list[Path]:
    return [each for each in _entries(folder) if PICTURE_SUFFIX.search(each.name)]


def _image_in(folder: Path) -> Path | None:
    """The picture called `image`, or else the only photograph, or the only one beside folders."""
    pictures = [each for each in _pictures(folder) if not _is_no_worker(each, folder)]
    inner = [each for each in _entries(folder) if each.is_dir() and not picture_format(each)]
    named = [each for each in pictures if _IMAGE.fullmatch(stem_of(each.name))]
    named += [file for each in inner if _IMAGE.fullmatch(each.name) for file in _pictures(each)]
    found = named or (pictures if inner and len(pictures) == 1 else [*filter(_is_photo, pictures)])
    if len(found) > 1:
        raise InputError(
            f"{folder} holds several images: {some_of([each.name for each in found])}. Keep one "
            "in each sample's folder, or call the one that was annotated `image`."
        )
    return found[0] if found else None


def _is_photo(path: Path) -> bool:
    with suppress(InputError):
        frame = open_frames(path, stack="T")[0]
        return is_photograph(frame.load().reshape(*frame.shape, -1)[..., 0])
    return False


def _is_no_worker(file: Path, sample: Path) -> bool:
    ours = _OUR_RESULT.fullmatch(file.name) and (file.parent / "workers.csv").exists()
    return bool(ours or _NO_WORKER.search(str(file.relative_to(sample)).replace(sample.name, "")))


class Samples:
    """Tells to which of a job's samples a file belongs, if the job has any."""

    def __init__(self, images: Sequence[ImageSource]) -> None:
        self.folders = {
            each.folder.resolve(): each for each in images if isinstance(each, SampleImage)
        }
        self._several = {key: s for key, s in self.folders.items() if s.folder != s.root}

    def within(self, given: Collection[Path]) -> list[Path]:
        """The samples' folders in the given ones."""
        roots = {path.resolve(): path for path in given}
        return [roots[each.parent] / each.name for each in self._several if each.parent in roots]

    def why_left_out(self, file: Path) -> str | None:
        """For a picture or a file of shapes that was merely found in a folder."""
        if folder := self._folder_of(file):
            if _is_no_worker(file.parent.resolve() / file.name, folder):
                return "its name says that it is no worker's; name the file itself to fuse it"
        elif any(each.parent in file.resolve().parents[1:] for each in self._several):
            return "its folder holds no image, so it is no sample"
        return None

    def placed(self, file: Path, tasks: list[Task]) -> list[Task]:
        """The tasks on the image of the file's sample, unless the file tells pictures apart."""
        if (folder := self._folder_of(file)) is None or not self._several:
            return tasks
        image = self.folders[folder].path.name
        name = self.folders[folder].folder.name + image.removeprefix(stem_of(image))
        stated = {task.image for task in tasks if task.image and not is_bare_frame(task.image)}

        def place(old: str | None) -> str | None:
            if old and is_bare_frame(old):
                return frame_name(name, int(old[1:]))
            return old if old and len(stated) > 1 and loose_name(old) != loose_name(image) else name

        return [replace(task, image=place(task.image)) for task in tasks]

    def _folder_of(self, file: Path) -> Path | None:
        parents = (each.resolve() for each in file.absolute().parents) if self.folders else ()
        return next((each for each in parents if each in self.folders), None)
