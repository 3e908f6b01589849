"""Who drew a file, and on which image, when only its path can say.

A pattern settles it. By default a name in the path that is an image's names the image, and the
nearest other name the worker. Files of one name are told apart by their folders.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from napari_iastaple.errors import OptionError, Remedy
from napari_iastaple.geometry.runs import union
from napari_iastaple.io.annotations.reading import Reading
from napari_iastaple.io.names import NameIndex, frame_name, is_bare_frame, stem_of
from napari_iastaple.model.crowd import Task

# What tools call their files and folders, which therefore names nobody.
GENERIC = re.compile(
    r"_?(annotations?(\.coco)?|instances(_\w+)?|roi_?set|rois?|results?|exports?|masks?|labels?"
    r"|shapes|segmentation(class|object)?|seg|handcorrection|default|train|coco|json|cp_masks"
    r"|simple segmentation|images?)",
    re.IGNORECASE,
)
_NUMBERED_ROI = re.compile(r"((cell|roi)[ _-]?)?[\d-]+\.roi", re.IGNORECASE)
_ROUND = re.compile(r"(round|batch|pass|repeat|day)[ _-]?\d+", re.IGNORECASE)
_PICTURE_LIKE = re.compile(r"(img|image|frame|tile|t)[ _-]?\d", re.IGNORECASE)
_SEPARATOR = re.compile(r"[ _.-]+")

BRUSH_FILE = re.compile(
    r"(?P<task>task-\d+)-(?P<answer>annotation-\d+)-by-(?P<worker>[^-]*)-[^-]+-(?P<label>.*)-\d+"
)
"""Label Studio's name for the PNG of one brushed region."""
UNMATCHED = "its path does not fit the pattern"


@dataclass(frozen=True)
class Credit:
    """What a path says."""

    worker: str
    image: str | None = None
    answer: Path | None = None
    """Files that agree in all three fields are parts of one answer, which lies here."""


Files = Mapping[Path, list[Task]]


def assign_authors(
    readings: Mapping[Path, Reading], pictures: NameIndex, pattern: str | None = None
) -> None:
    """Give a worker, and an image if the path names one, to each task that has no worker."""
    files = {
        path: each.tasks + each.drafts
        for path, each in readings.items()
        if any(not task.worker for task in each.tasks + each.drafts)
    }
    if pattern is None:
        credits = _by_default(files, pictures)
    else:
        credits = {
            path: replace(found, image=found.image or _image_folder(path, tasks, pictures))
            for path, tasks in files.items()
            if (found := match_pattern(pattern, path, pictures))
        }
    # What one file of an unzipped RoiSet lost is missing from the answer that they all make.
    torn_sets = {
        path.parent
        for path, each in readings.items()
        if path.suffix.lower() == ".roi" and each.lost_shapes
    }
    shown: set[str] = set()
    for path in files:
        reading = readings[path]
        if path not in credits:
            reading.tasks, reading.drafts = [], []
            reading.drop("", UNMATCHED)
            continue
        # A pattern overrules the one image that a file names, but cannot stand for several.
        overrule = pattern is not None and len({task.image for task in files[path]}) == 1
        reading.tasks = [_credited(task, credits[path], overrule) for task in reading.tasks]
        if reading.incomplete or (path.suffix.lower() == ".roi" and path.parent in torn_sets):
            reading.tasks = [replace(task, incomplete=True) for task in reading.tasks]
        reading.drafts = [_credited(task, credits[path], overrule) for task in reading.drafts]
        if reading.tasks and (used := pattern or _as_pattern(path, credits[path])) not in shown:
            shown.add(used)
            reason = f"workers are named by the file pattern {used}"
            reading.keep("", reason)
    _join_parts(readings, credits)


def match_pattern(pattern: str, path: Path, pictures: NameIndex) -> Credit | None:
    """None unless the end of the path, with or without its suffix, fits the pattern."""
    depth = len(re.split(r"[/\\]", pattern.strip("/\\")))
    whole = path.absolute()
    texts = ("/".join((*whole.parent.parts, name)[-depth:]) for name in (_stem(path), path.name))
    for text in texts:
        for regex in _compiled(pattern, pictures):
            if found := regex.fullmatch(unicodedata.normalize("NFC", text)):
                image = found.groupdict().get("image")
                # All that the stars at the pattern's end stand for is one answer.
                stars = depth - len(re.split(r"[/\\]", re.sub(r"([/\\]\*)+$", "", pattern)))
                answer = whole.parents[max(stars - 1, 0)] if stars else path.parent
                return Credit(found["worker"], image and (pictures.find(image) or image), answer)
    return None


@lru_cache(maxsize=2)
def _compiled(pattern: str, pictures: NameIndex) -> list[re.Pattern[str]]:
    """The job's own images are tried first, since they tell where `ann_lee_wing_1` divides."""
    known = sorted({stem_of(name) for name in pictures.names}, key=len, reverse=True)
    text = unicodedata.normalize("NFC", pattern).replace("\\", "/").strip("/")
    regexes = []
    for image in filter(None, ("|".join(map(re.escape, known)), "[^/]+")):
        wild = {"{worker}": "(?P<worker>[^/]+?)", "{image}": f"(?P<image>{image})", "*": "[^/]*"}
        parts = re.split(r"(\{\w+\}|\*)", text)
        regexes.append("".join(wild.get(part) or re.escape(part) for part in parts))
    return [re.compile(regex, re.IGNORECASE) for regex in regexes]


def _by_default(files: Files, pictures: NameIndex) -> dict[Path, Credit]:
    brushed = {path: found for path in files if (found := BRUSH_FILE.fullmatch(path.stem))}
    credits = {p: _credit(p, tasks, pictures) for p, tasks in files.items() if p not in brushed}
    # Two files in one folder, on one image, are two workers whatever they are called.
    claims = {p: (p.parent, c.worker, c.image or files[p][0].image) for p, c in credits.items()}
    times = Counter(claims.values())
    for path, claim in claims.items():
        if times[claim] > 1 and not _is_numbered_roi(path):
            credits[path] = replace(credits[path], worker=_stem(path))
    _separate_namesakes(credits, files, pictures)
    several = len({found["task"] for found in brushed.values()}) > 1
    for path, found in brushed.items():
        image = found["task"] if several else None
        credits[path] = Credit(
            found["worker"] or found["answer"], image, path.parent / found["answer"]
        )
    return credits


def _credit(path: Path, tasks: list[Task], pictures: NameIndex) -> Credit:
    stem, folders = _stem(path), _folders(path)
    stated = {stem_of(Path(task.image).name).casefold() for task in tasks if task.image}
    image = pictures.find(stem) if _is_named(stem, pictures) else None
    rest = "" if image or stem.casefold() in stated else stem
    if image is None and len(pictures.names) > 1:
        image, (in_name, less) = _image_folder(path, [], pictures), _split(stem, pictures)
        if rest and image in (None, in_name):
            image, rest = in_name, less
    if not rest or GENERIC.fullmatch(rest) or _is_numbered_roi(path):
        rest = next((name for name in folders if not _is_named(name, pictures)), stem)
    # A folder of .roi files is an unzipped RoiSet.
    return Credit(rest, image, path.parent if path.suffix.lower() == ".roi" else None)


def _image_folder(path: Path, tasks: list[Task], pictures: NameIndex) -> str | None:
    """The image that a folder round the file is named after, unless its tasks name one."""
    if len(pictures.names) < 2 or any(task.image for task in tasks):
        return None
    return next((pictures.find(f) for f in _folders(path)[:2] if _is_named(f, pictures)), None)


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


def _separate_namesakes(credits: dict[Path, Credit], files: Files, pictures: NameIndex) -> None:
    """Files of one name in several folders are several workers', or on several images."""
    image_of = {path: each.image or files[path][0].image for path, each in credits.items()}
    namesakes: dict[object, set[Path]] = defaultdict(set)
    for path, credit in credits.items():
        name = "" if _is_named(_stem(path), pictures) else credit.worker
        namesakes[name, image_of[path]].add(path.parent)
    told: dict[Path, Credit] = {}
    for folders in sorted(namesakes.values(), key=len):
        told |= _differences(sorted(folders), pictures)
    paths = [path for path in credits if path.parent in told]
    whole = [path for path in paths if not _is_numbered_roi(path)]
    one_each = len({(path.parent, image_of[path]) for path in whole}) == len(whole)
    by_image = {(path.parent, path.suffix) for path in whole if _is_named(_stem(path), pictures)}
    files_are_images = any(pictures.find(_stem(path)) for path in whole)
    for path in paths:
        credit, folder = credits[path], told[path.parent]
        name, image = credit.worker, credit.image or folder.image
        if not folder.worker:
            worker = name
        elif image_of[path] is None and (path.parent, path.suffix) in by_image:
            worker, image = folder.worker, _stem(path)
        elif one_each or _is_named(_stem(path), pictures):
            worker = folder.worker
        elif image or image_of[path]:
            worker = name
        elif files_are_images:
            worker, image = folder.worker, name
        elif pictures.names:
            raise _unclear(path, pictures)
        else:
            # `convert` knows no images. Its summary shows the pattern that this comes to.
            likely = files[path][0].painted or _PICTURE_LIKE.match(folder.worker)
            in_image = likely and not _PICTURE_LIKE.match(name)
            worker, image = (name, folder.worker) if in_image else (folder.worker, name)
        credits[path] = replace(credit, worker=worker, image=image)


def _differences(folders: list[Path], pictures: NameIndex) -> dict[Path, Credit]:
    """The nearest names in which folders differ: an image's, and any other but a round's."""
    found: list[tuple[str, str | None, str]] = [("", None, "")] * len(folders)
    for level in zip(*(folder.absolute().parts[::-1] for folder in folders), strict=False):
        if len(set(found)) == len(folders):
            break
        if len(set(level)) > 1:
            are_images = any(_is_named(name, pictures) for name in level)
            for at, name in enumerate(level):
                worker, image, rounds = found[at]
                if are_images:
                    image = image or pictures.find(name) or name
                elif _ROUND.fullmatch(name):
                    rounds += name
                else:
                    worker = f"{name}/{worker}".rstrip("/")
                found[at] = worker, image, rounds
    credits = (Credit(worker, image) for worker, image, _ in found)
    return dict(zip(folders, credits, strict=True)) if len(folders) > 1 else {}


def _unclear(path: Path, pictures: NameIndex) -> OptionError:
    between = "*/" * next(
        (at for at, each in enumerate(path.parents) if not GENERIC.fullmatch(each.name)), 0
    )
    return OptionError(
        f"It is not clear who drew {path}, and on which image: several folders hold files of the "
        f"same names, and none is named after an image, such as {pictures.names[0]}.",
        Remedy("If the files are named after the workers,", "pattern", "{worker}"),
        Remedy(
            "If each folder holds the parts of one answer,", "pattern", f"{{worker}}/{between}*"
        ),
    )


def _credited(task: Task, credit: Credit, overrule: bool) -> Task:
    if task.worker:
        return task
    image = (credit.image or task.image) if overrule else (task.image or credit.image)
    if task.image and credit.image and is_bare_frame(task.image):
        image = frame_name(credit.image, int(task.image[1:]))
    return replace(task, worker=unicodedata.normalize("NFC", credit.worker), image=image)


def _as_pattern(path: Path, credit: Credit) -> str:
    """The pattern that the default came to for one file."""
    if BRUSH_FILE.fullmatch(path.stem):
        return "task-*-by-{worker}-*"
    wanted = {credit.worker.rpartition("/")[2]: "{worker}"}
    if credit.image:
        wanted.setdefault(stem_of(credit.image), "{image}")
    parts: list[str] = []
    for name in (_stem(path), *path.absolute().parent.parts[::-1]):
        part = name
        for text in sorted(wanted, key=len, reverse=True):
            word = re.compile(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])")
            part, found = word.subn(wanted[text], part, count=1)
            if found:
                del wanted[text]
        parts.insert(0, "*" if part == name else part)
        if not wanted:
            break
    return re.sub(r"^(\*/)+", "", "/".join(parts))


def _join_parts(readings: Mapping[Path, Reading], credits: Mapping[Path, Credit]) -> None:
    """Make one task of an answer in several files, lest each vote against the others."""
    firsts: dict[object, tuple[Reading, int]] = {}
    for path, credit in credits.items():
        if credit.answer is None:
            continue
        reading = readings[path]
        parts, reading.tasks = reading.tasks, []
        for part in parts:
            key = credit.answer, part.worker, part.image, part.canvas
            if key not in firsts or firsts[key][0] is reading:
                firsts[key] = reading, len(reading.tasks)
                reading.tasks.append(part)
                continue
            owner, at = firsts[key]
            owner.tasks[at] = joined_parts(owner.tasks[at], part, str(path.parent))
            reading.keep("", "read as a part of one answer")


def joined_parts(task: Task, part: Task, source: str) -> Task:
    unseen = [each.ignored for each in (task, part) if each.ignored is not None]
    return replace(
        task,
        outlines=task.outlines + part.outlines,
        painted=task.painted and part.painted,
        source=source,
        incomplete=task.incomplete or part.incomplete,
        ignored=union(unseen) if unseen else None,
    )


def _is_numbered_roi(path: Path) -> bool:
    return _NUMBERED_ROI.fullmatch(path.name) is not None


def _stem(path: Path) -> str:
    if path.name.lower().endswith((".seg.nrrd", "_seg.npy")):
        return stem_of(path.name)
    return stem_of(Path(re.sub(r"(\.\w*json)\.(gz|zip)$|\.ome(\.\w+)$", r"\1\3", path.name)).stem)


def _folders(path: Path) -> list[str]:
    """The names of the folders around a file that may mean something, nearest first."""
    names = (parent.name for parent in path.resolve().parents)
    return [name for name in names if name and not GENERIC.fullmatch(name)]
