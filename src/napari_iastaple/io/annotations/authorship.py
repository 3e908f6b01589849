"""Who drew a file, and on which image, when only its path can say.

A pattern settles it. Otherwise the path is read from the file upwards:

1. An image's name names the image. Names in the same place in other paths are images too.
2. The first other name is the worker's, unless it is a tool's default or a round.
3. If several folders hold that name for one image, and no other, the folders are the workers.

Whatever else is a question, and so are names that differ only as copies or versions do.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

from napari_iastaple.errors import OptionError, Remedy, some_of
from napari_iastaple.geometry.runs import union
from napari_iastaple.io.annotations.reading import Reading
from napari_iastaple.io.names import NameIndex, frame_name, is_bare_frame, nfc, stem_of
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
_VERSION = re.compile(
    r"( ?\(\d+\)|[ _.-]+(copy( \d+)?|(v|version|round|pass|repeat)[ _-]?\d+))+$", re.IGNORECASE
)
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
    readings: Mapping[Path, Reading],
    pictures: NameIndex,
    pattern: str | None = None,
    known: Mapping[Path, Credit] | None = None,
) -> None:
    """Give a worker, and an image if the path names one, to each task that has no worker."""
    files = {
        path: each.tasks + each.drafts
        for path, each in readings.items()
        if any(not task.worker for task in each.tasks + each.drafts)
    }
    if pattern:
        credits = _by_pattern(files, pictures, pattern)
    elif known:
        names = NameIndex([*pictures.names, *sorted(_other_images(files, pictures))])
        credits = {p: Credit("", _read_path(p, tasks, names)[0]) for p, tasks in files.items()}
    else:
        credits = _by_convention(files, pictures)
    if known:
        credits = {p: replace(known[p], image=c.image) for p, c in credits.items() if p in known}
    # What one file of an unzipped RoiSet lost is missing from the answer that they all make.
    torn_sets = {path.parent for path in readings if _is_roi(path) and readings[path].lost_shapes}
    for path in files:
        reading = readings[path]
        if path not in credits:
            reading.tasks, reading.drafts = [], []
            reading.drop("", UNMATCHED)
            continue
        # A pattern overrules the one image that a file names, but cannot stand for several.
        overrule = pattern is not None and len({task.image for task in files[path]}) == 1
        reading.tasks = [_credited(task, credits[path], overrule) for task in reading.tasks]
        reading.drafts = [_credited(task, credits[path], overrule) for task in reading.drafts]
        if reading.incomplete or (_is_roi(path) and path.parent in torn_sets):
            reading.tasks = [replace(task, incomplete=True) for task in reading.tasks]
    _join_parts(readings, credits)


def match_pattern(pattern: str, path: Path, pictures: NameIndex) -> Credit | None:
    """None unless the end of the path, with or without its suffix, fits the pattern."""
    depth = len(re.split(r"[/\\]", pattern.strip("/\\")))
    whole = path.absolute()
    texts = ("/".join((*whole.parent.parts, name)[-depth:]) for name in (_stem(path), path.name))
    for text in texts:
        for regex in _compiled(pattern, pictures):
            if found := regex.fullmatch(nfc(text)):
                image = found.groupdict().get("image")
                # All that the stars at the pattern's end stand for is one answer.
                stars = depth - len(re.split(r"[/\\]", re.sub(r"([/\\]\*)+$", "", pattern)))
                answer = whole.parents[max(stars - 1, 0)] if stars else path.parent
                return Credit(found["worker"], image and (pictures.find(image) or image), answer)
    return None


@lru_cache(maxsize=2)
def _compiled(pattern: str, pictures: NameIndex) -> list[re.Pattern[str]]:
    """The job's own images are tried first, since they tell where `ann_lee_wing_1` divides."""
    known = sorted({nfc(stem_of(name)) for name in pictures.names}, key=len, reverse=True)
    text = nfc(pattern).replace("\\", "/").strip("/")
    regexes = []
    for image in filter(None, ("|".join(map(re.escape, known)), "[^/]+")):
        wild = {"{worker}": "(?P<worker>[^/]+?)", "{image}": f"(?P<image>{image})", "*": "[^/]*"}
        parts = re.split(r"(\{\w+\}|\*)", text)
        regexes.append("".join(wild.get(part) or re.escape(part) for part in parts))
    return [re.compile(regex, re.IGNORECASE) for regex in regexes]


def _by_pattern(files: Files, pictures: NameIndex, pattern: str) -> dict[Path, Credit]:
    credits = {}
    for path, tasks in files.items():
        if credit := match_pattern(pattern, path, pictures):
            image = credit.image or (None if tasks[0].image else _folder_image(path, pictures))
            credits[path] = replace(credit, image=image)
    return credits


def _by_convention(files: Files, pictures: NameIndex) -> dict[Path, Credit]:
    brushed = {path: found for path in files if (found := BRUSH_FILE.fullmatch(path.stem))}
    files = {path: tasks for path, tasks in files.items() if path not in brushed}
    strangers = _other_images(files, pictures)
    known = NameIndex([*pictures.names, *sorted(strangers)] or _samples(files))
    images, names = {}, {}
    for path, tasks in files.items():
        images[path], names[path] = _read_path(path, tasks, known)
    workers = _workers(names, {p: images[p] or files[p][0].image for p in files}, pictures)
    if elsewhere := [path for path in files if images[path] in strangers]:
        # Only workers who also drew the job's images show that those names are images.
        here = {workers[path] for path in files if images[path] not in strangers}
        if len(set(workers.values())) < 2 or here.isdisjoint(map(workers.get, elsewhere)):
            raise _unclear(elsewhere[0], 1, files, pictures)
    _check_versions(workers, {p: images[p] or files[p][0].image for p in files}, pictures)
    # A folder of .roi files is an unzipped RoiSet.
    credits = {p: Credit(workers[p], images[p], p.parent if _is_roi(p) else None) for p in files}
    several = len({found["task"] for found in brushed.values()}) > 1
    for path, found in brushed.items():
        worker, image = found["worker"] or found["answer"], found["task"] if several else None
        credits[path] = Credit(worker, image, path.parent / found["answer"])
    return credits


def _check_versions(
    workers: Mapping[Path, str], images: Mapping[Path, str | None], pictures: NameIndex
) -> None:
    """Ask if `ann` and `ann_v2` stand beside `bob`, since Ann would then have two votes."""
    people = {path: _VERSION.sub("", name) for path, name in workers.items()}
    versions: dict[object, set[str]] = defaultdict(set)
    for path, person in people.items():
        versions[person, images[path]].add(workers[path])
    names = max(versions.values(), key=len, default=set())
    if len(names) < 2 or len(set(people.values())) < 2:
        return

    def keeps_workers(pattern: str) -> bool:
        credits = ((match_pattern(pattern, p, pictures), name) for p, name in workers.items())
        return all(credit and credit.worker == nfc(name) for credit, name in credits)

    patterns = ("{worker}", "{image}?{worker}", "{worker}?{image}", "{worker}/*", "{worker}/*/*")
    fitting = filter(keeps_workers, (p.replace("?", gap) for p in patterns for gap in "/_- "))
    raise OptionError(
        f"{some_of(sorted(names))} look like versions of one worker's answer, who would then have "
        "several votes. Keep only the one that counts, or give each worker a name of their own.",
        *(Remedy("If they are different workers,", "pattern", each) for each in islice(fitting, 1)),
    )


def _samples(files: Files) -> list[str]:
    """Where no images are given, the folders with a picture called `image` and several answers."""
    answers = Counter(
        folder for path in files if not _is_roi(path) for folder in _folders(path)[:1]
    )
    return [each.name for each, n in answers.items() if n > 1 and any(each.glob("image.*"))]


def _other_images(files: Files, pictures: NameIndex) -> set[str]:
    """Names that stand where others have an image's: `leg` beside `wing`, or `ann_wing`."""
    beside: dict[object, set[str]] = defaultdict(set)
    for path, tasks in files.items():
        if all(not task.image or is_bare_frame(task.image) for task in tasks):
            for folder in _folders(path)[:2]:
                beside[folder.parent].add(folder.name)
            for name, rest in [(_stem(path), ""), *_cuts(_stem(path))]:
                if not GENERIC.fullmatch(name) and not GENERIC.fullmatch(rest):
                    beside[path.parent, path.suffix, rest].add(name)
    images = (names for names in beside.values() if any(_image(n, pictures) for n in names))
    return {
        name for names in images for name in names if _split(name, None, pictures) == (None, name)
    }


def _read_path(path: Path, tasks: list[Task], pictures: NameIndex) -> tuple[str | None, list[Path]]:
    """The file's image, and the places in its path that may be named after its worker."""
    folder = _folder_image(path, pictures)
    image, rest = _split(_stem(path), folder, pictures)
    stated = {nfc(stem_of(Path(task.image).name)).casefold() for task in tasks if task.image}
    places = [
        each
        for each in _folders(path)
        if not _image(each.name, pictures) and not _ROUND.fullmatch(each.name)
    ]
    if rest and not (
        nfc(rest).casefold() in stated or GENERIC.fullmatch(rest) or _is_numbered_roi(path)
    ):
        places.insert(0, path.resolve().parent / rest)
    return image or folder, places or [Path(_stem(path))]


def _folder_image(path: Path, pictures: NameIndex) -> str | None:
    """The one of several images that a folder round the file is named after."""
    named = (_image(folder.name, pictures) for folder in _folders(path)[:2])
    return next(filter(None, named), None) if len(pictures.names) > 1 else None


def _workers(
    names: Mapping[Path, list[Path]], images: Mapping[Path, str | None], pictures: NameIndex
) -> dict[Path, str]:
    """The first of each file's names, unless files on one image share it."""
    namesakes: dict[str, list[Path]] = defaultdict(list)
    held: dict[tuple[Path, str | None], set[str]] = defaultdict(set)
    for path, places in names.items():
        namesakes[places[0].name].append(path)
        for place in places:
            held[place, images[path]].add(places[0].name)
    workers = {}
    for paths in namesakes.values():
        level = _telling_level([(images[path], names[path]) for path in paths])
        for path in paths:
            place = names[path][level]
            if level and len(held[place, images[path]]) > 1:
                raise _unclear(path, path.resolve().parents.index(place) + 1, names, pictures)
            workers[path] = place.name
    # Two files in one folder, on one image, are two workers whatever they are called.
    claims = {p: (p.parent, workers[p], images[p]) for p in names if not _is_numbered_roi(p)}
    times = Counter(claims.values())
    return workers | {path: _stem(path) for path, claim in claims.items() if times[claim] > 1}


def _telling_level(files: list[tuple[str | None, list[Path]]]) -> int:
    """The first level at which the names of files on one image differ, or 0 if there is none."""
    images = {image for image, _ in files}
    for level in range(min(len(places) for _, places in files)):
        if len({(image, places[level].name) for image, places in files}) > len(images):
            return level
    return 0


def _unclear(path: Path, depth: int, files: Iterable[Path], pictures: NameIndex) -> OptionError:
    """The question, with each pattern of up to `depth` folders that makes sense of the files."""
    stars = ["/*" * number for number in range(depth + 1)]
    patterns = ["{worker}" + each for each in stars]
    for between, after in zip(stars[:depth], reversed(stars[:depth]), strict=True):
        patterns += [
            f"{{worker}}{between}/{{image}}{after}",
            f"{{image}}{between}/{{worker}}{after}",
        ]
    remedies = {}
    for pattern in patterns:
        credits = [credit for each in files if (credit := match_pattern(pattern, each, pictures))]
        workers = sorted({credit.worker for credit in credits})
        images = sorted({credit.image for credit in credits if credit.image})
        strangers = images and pictures.names and not any(map(pictures.find, images))
        if workers and not strangers and not any(map(GENERIC.fullmatch, workers + images)):
            on = f" on the images {some_of(images)}" if images else ""
            parts = ", with each folder as one answer" if pattern.endswith("*") else ""
            lead = f"If the workers are {some_of(workers)}{on}{parts},"
            remedies[Remedy(lead, "pattern", pattern)] = len(workers)
    return OptionError(
        f"It is not clear who drew {path}, and on which image: the names of the files and their "
        "folders can be read in several ways.",
        # Fewer workers are likelier, but one is no crowd.
        *sorted(remedies, key=lambda each: (remedies[each] == 1, remedies[each])),
    )


def _image(name: str, pictures: NameIndex) -> str | None:
    """The picture of this name. A number that could only be a frame's names none."""
    found = pictures.find(name)
    return found if found and (not name.isdigit() or stem_of(found) == name) else None


def _split(stem: str, folder: str | None, pictures: NameIndex) -> tuple[str | None, str]:
    """The image and the rest of a name such as `ann_wing`. The `folder`'s image goes first."""
    if image := _image(stem, pictures):
        return image, ""
    for name, rest in _cuts(stem) if len(pictures.names) > 1 else ():
        if (image := _image(name, pictures)) and folder in (None, image):
            return image, rest
        # The name of a file of several series, which the masks' own series then tell apart.
        if pictures.find(f"{name}_s1"):
            return None, rest
    return None, stem


def _cuts(stem: str) -> list[tuple[str, str]]:
    """Each way to part a name in two, either way round, with the longest first part first."""
    cuts = [(stem[: gap.start()], stem[gap.end() :]) for gap in _SEPARATOR.finditer(stem)]
    return sorted([*cuts, *((b, a) for a, b in cuts)], key=lambda cut: -len(cut[0]))


def _credited(task: Task, credit: Credit, overrule: bool) -> Task:
    if task.worker:
        return task
    image = (credit.image or task.image) if overrule else (task.image or credit.image)
    if task.image and credit.image and is_bare_frame(task.image):
        image = frame_name(credit.image, int(task.image[1:]))
    return replace(task, worker=nfc(credit.worker), image=image)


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


def _is_roi(path: Path) -> bool:
    return path.suffix.lower() == ".roi"


def _is_numbered_roi(path: Path) -> bool:
    return _NUMBERED_ROI.fullmatch(path.name) is not None


def _stem(path: Path) -> str:
    if path.name.lower().endswith((".seg.nrrd", "_seg.npy")):
        return stem_of(path.name)
    return stem_of(Path(re.sub(r"(\.\w*json)\.(gz|zip)$|\.ome(\.\w+)$", r"\1\3", path.name)).stem)


def _folders(path: Path) -> list[Path]:
    """The folders round a file whose names may be a worker's or an image's, nearest first."""
    named = (each for each in path.resolve().parents if each.name)
    return [each for each in named if not GENERIC.fullmatch(each.name)]
