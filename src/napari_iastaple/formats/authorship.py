"""Who drew a file, and on which image, when only its path can say."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from napari_iastaple.formats.names import NameIndex, frame_name, is_bare_frame, stem_of
from napari_iastaple.model.crowd import Task

# What tools call their files and folders, which therefore names nobody.
_GENERIC = re.compile(
    r"_?(annotations?(\.coco)?|instances(_\w+)?|roi_?set|rois?|results?|exports?|masks?|labels?"
    r"|shapes|segmentation(class|object)?|seg|handcorrection|default|train|coco|json|cp_masks)",
    re.IGNORECASE,
)
_NUMBERED_ROI = re.compile(r"((cell|roi)[ _-]?)?[\d-]+\.roi", re.IGNORECASE)
_SEPARATOR = re.compile(r"[ _.-]+")


def assign_authors(files: Mapping[Path, list[Task]], pictures: NameIndex) -> dict[Path, list[Task]]:
    """Give a worker, and an image if the path names one, to each task that has no worker."""
    nameless = {path: tasks for path, tasks in files.items() if any(not t.worker for t in tasks)}
    credits = {path: _credit(path, tasks, pictures) for path, tasks in nameless.items()}
    _separate_namesakes(credits, nameless)
    named = dict(files)
    for path, (worker, image) in credits.items():
        worker = unicodedata.normalize("NFC", worker)
        named[path] = [
            task if task.worker else replace(task, worker=worker, image=_on(task.image, image))
            for task in files[path]
        ]
    _join_single_rois(named)
    return named


def _credit(path: Path, tasks: list[Task], pictures: NameIndex) -> tuple[str, str | None]:
    stem = _stem(path)
    folders = _folders(path)
    stated = [task.image for task in tasks if task.image]
    image = pictures.find(stem) if not stem.isdigit() or _is_named(stem, pictures) else None
    rest = "" if image or stem.casefold() in {stem_of(name).casefold() for name in stated} else stem
    if rest and len(pictures.names) > 1:
        image, rest = _split(stem, pictures)
    if image is None and len(pictures.names) > 1:
        image = next((pictures.find(f) for f in folders[:2] if _is_named(f, pictures)), None)
    if rest and not _GENERIC.fullmatch(rest) and not _NUMBERED_ROI.fullmatch(path.name):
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


def _separate_namesakes(
    credits: dict[Path, tuple[str, str | None]], files: Mapping[Path, list[Task]]
) -> None:
    """Files of one name in several folders are several workers, or one worker's several images."""
    claims: dict[tuple[str, str | None], list[Path]] = defaultdict(list)
    for path, (worker, image) in credits.items():
        if worker == _stem(path) or not _NUMBERED_ROI.fullmatch(path.name):
            claims[worker, image or files[path][0].image].append(path)
    clashes = [paths for paths in claims.values() if len({p.parent for p in paths}) > 1]
    per_folder = Counter(path.parent for paths in clashes for path in paths)
    for paths in clashes:
        for path, folder in zip(paths, _telling_folders(paths), strict=True):
            worker, image = credits[path]
            unplaced = image is None and files[path][0].image is None
            if not unplaced or per_folder[path.parent] == 1:
                credits[path] = folder, image
            elif files[path][0].painted:
                credits[path] = worker, folder
            else:
                credits[path] = folder, worker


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
    return stem_of(Path(re.sub(r"(\.\w*json)\.(gz|zip)$|\.ome(\.\w+)$", r"\1\3", path.name)).stem)


def _folders(path: Path) -> list[str]:
    """The names of the folders around a file that may mean something, nearest first."""
    names = (parent.name for parent in path.resolve().parents)
    return [name for name in names if name and not _GENERIC.fullmatch(name)]
