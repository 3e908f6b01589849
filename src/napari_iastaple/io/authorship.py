"""Who drew a file, and on which image, when only its path can say."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from napari_iastaple.crowd import Task
from napari_iastaple.errors import InputError
from napari_iastaple.io.names import NameIndex, frame_name, is_bare_frame, stem_of

# What tools call their files and folders, which therefore names nobody.
_GENERIC = re.compile(
    r"_?(annotations?(\.coco)?|instances(_\w+)?|roi_?set|rois?|results?|exports?|masks?|labels?"
    r"|shapes|segmentation(class|object)?|seg|handcorrection|default|train|coco|json|cp_masks)",
    re.IGNORECASE,
)
_NUMBERED_ROI = re.compile(r"((cell|roi)[ _-]?)?[\d-]+\.roi", re.IGNORECASE)
_ROUND = re.compile(r"(round|batch|pass|repeat|day)[ _-]?\d+", re.IGNORECASE)
_PICTURE_LIKE = re.compile(r"(img|image|frame|tile|t)[ _-]?\d", re.IGNORECASE)
_SEPARATOR = re.compile(r"[ _.-]+")

Credit = tuple[str, str | None]
"""A worker, and an image if the path names one."""
Credits = dict[Path, Credit]


def assign_authors(files: Mapping[Path, list[Task]], pictures: NameIndex) -> dict[Path, list[Task]]:
    """Give a worker, and an image if the path names one, to each task that has no worker."""
    nameless = {path: tasks for path, tasks in files.items() if any(not t.worker for t in tasks)}
    credits = {path: _credit(path, tasks, pictures) for path, tasks in nameless.items()}
    _separate_neighbours(credits, nameless)
    if len(pictures.names) == 1:
        _set_other_images_apart(credits, nameless, pictures)
    _separate_namesakes(credits, nameless, pictures)
    named = dict(files)
    for path, (worker, image) in credits.items():
        worker = unicodedata.normalize("NFC", worker)
        named[path] = [
            task if task.worker else replace(task, worker=worker, image=_on(task.image, image))
            for task in files[path]
        ]
    _join_single_rois(named)
    return named


def _credit(path: Path, tasks: list[Task], pictures: NameIndex) -> Credit:
    stem = _stem(path)
    folders = _folders(path)
    stated = [task.image for task in tasks if task.image]
    image = pictures.find(stem) if _is_named(stem, pictures) else None
    rest = "" if image or stem.casefold() in {stem_of(name).casefold() for name in stated} else stem
    if image is None and len(pictures.names) > 1:
        image = next((pictures.find(f) for f in folders[:2] if _is_named(f, pictures)), None)
        if image is None and rest:
            image, rest = _split(stem, pictures)
    if rest and not _GENERIC.fullmatch(rest) and not _is_numbered_roi(path):
        return rest, image
    return next((name for name in folders if not _is_named(name, pictures)), stem), image


def _is_named(text: str, pictures: NameIndex) -> bool:
    """Whether `text` is a picture's name, and not just a number that could be a frame's."""
    found = pictures.find(text)
    return found is not None and (not text.isdigit() or stem_of(found) == text)


def _split(stem: str, pictures: NameIndex) -> tuple[str | None, str]:
    """The image and the rest of a name such as `alice_wing3` or `wing3-alice`."""
    cuts = [(stem[: gap.start()], stem[gap.end() :]) for gap in _SEPARATOR.finditer(stem)]
    options = [*cuts, *(cut[::-1] for cut in cuts)]
    for image, rest in sorted(options, key=lambda option: -len(option[0])):
        if _is_named(image, pictures):
            return pictures.find(image), rest
    return None, stem


def _separate_neighbours(credits: Credits, files: Mapping[Path, list[Task]]) -> None:
    """Two files in one folder, on one image, are two workers whatever they are called."""
    claims = Counter((path.parent, _claim(path, credits, files)) for path in credits)
    for path, (_, image) in credits.items():
        if claims[path.parent, _claim(path, credits, files)] > 1 and not _is_numbered_roi(path):
            credits[path] = _stem(path), image


def _set_other_images_apart(
    credits: Credits, files: Mapping[Path, list[Task]], pictures: NameIndex
) -> None:
    """A job's only image takes every file that names none, so find those that are another's.

    For the image `wing`, `leg/ann.zip` is given away by `wing/ann.zip`, and `ann/leg.zip` by
    `bob/leg.zip` and `ann/wing.zip` together.
    """
    unplaced = [path for path in credits if _claim(path, credits, files)[1] is None]
    namesakes: dict[str, list[Path]] = defaultdict(list)
    for path in unplaced:
        namesakes[credits[path][0]].append(path)
    named_by_image = {(p.parent, p.suffix) for p in credits if _is_named(_stem(p), pictures)}
    image_in: dict[Path, str] = {}
    worker_in: dict[Path, str] = {}
    for group in namesakes.values():
        folders = dict(zip((path.parent for path in group), _telling_folders(group), strict=True))
        if len(folders) < 2:
            continue
        if any(_is_named(name, pictures) for name in folders.values()):
            image_in |= folders
        elif any((path.parent, path.suffix) in named_by_image for path in group):
            worker_in |= folders
    for path in unplaced:
        if image := image_in.get(path.parent):
            credits[path] = credits[path][0], pictures.find(image) or image
        elif worker := worker_in.get(path.parent):
            credits[path] = worker, _stem(path)


def _separate_namesakes(
    credits: Credits, files: Mapping[Path, list[Task]], pictures: NameIndex
) -> None:
    """Files of one name in several folders are several workers, or one worker's several images."""
    folders_of: dict[object, set[Path]] = defaultdict(set)
    for path in credits:
        folders_of[_claim(path, credits, files)].add(path.parent)
    clashing = {folder for group in folders_of.values() if len(group) > 1 for folder in group}
    paths = [path for path in credits if path.parent in clashing]
    folders = _telling_folders(paths)
    per_image = Counter(
        (path.parent, _claim(path, credits, files)[1])
        for path in paths
        if not _is_numbered_roi(path)
    )
    one_file_each = max(per_image.values(), default=1) == 1
    guessed = []
    for path, folder in zip(paths, folders, strict=True):
        worker, image = credits[path]
        if _ROUND.fullmatch(folder):
            continue
        if one_file_each:
            credits[path] = folder, image
        elif _claim(path, credits, files)[1] is None:
            likely = files[path][0].painted or _PICTURE_LIKE.match(folder)
            by_image = likely and not _PICTURE_LIKE.match(worker)
            credits[path] = (worker, folder) if by_image else (folder, worker)
            guessed.append(path)
    images = (_claim(path, credits, files)[1] or "" for path in paths)
    if guessed and pictures.names and not any(map(pictures.find, images)):
        raise InputError(
            f"It is not clear who drew {guessed[0]}, and on which image: several folders hold "
            "files of the same names, and neither the folders nor the files are named after an "
            f"image, such as {pictures.names[0]}. Name one or the other after the images. If the "
            "folders are rounds of work on one image, call them round1, round2 and so on."
        )


def _claim(path: Path, credits: Credits, files: Mapping[Path, list[Task]]) -> Credit:
    worker, image = credits[path]
    return worker, image or files[path][0].image


def _is_numbered_roi(path: Path) -> bool:
    return _NUMBERED_ROI.fullmatch(path.name) is not None


def _telling_folders(paths: list[Path]) -> list[str]:
    """For each path, its folder at the nearest level where they all differ."""
    levels = zip(*(path.absolute().parent.parts[::-1] for path in paths), strict=False)
    distinct = len({path.parent for path in paths})
    whole = [str(path.parent) for path in paths]
    return next((list(level) for level in levels if len(set(level)) == distinct), whole)


def _join_single_rois(files: dict[Path, list[Task]]) -> None:
    """A folder of .roi files is an unzipped RoiSet, and so one task."""
    groups: dict[tuple[Path, str, str | None], list[Path]] = defaultdict(list)
    for path, tasks in files.items():
        if path.suffix.lower() == ".roi" and tasks:
            groups[path.parent, tasks[0].worker, tasks[0].image].append(path)
    for first, *others in groups.values():
        if others:
            outlines = tuple(o for path in (first, *others) for o in files[path][0].outlines)
            files[first] = [replace(files[first][0], outlines=outlines, source=str(first.parent))]
            files.update({path: [] for path in others})


def _on(stated: str | None, from_path: str | None) -> str | None:
    if stated and from_path and is_bare_frame(stated):
        return frame_name(from_path, int(stated[1:]))
    return stated or from_path


def _stem(path: Path) -> str:
    if path.name.lower().endswith((".seg.nrrd", "_seg.npy")):
        return stem_of(path.name)
    return stem_of(Path(re.sub(r"(\.\w*json)\.(gz|zip)$|\.ome(\.\w+)$", r"\1\3", path.name)).stem)


def _folders(path: Path) -> list[str]:
    """The names of the folders around a file that may mean something, nearest first."""
    names = (parent.name for parent in path.resolve().parents)
    return [name for name in names if name and not _GENERIC.fullmatch(name)]
