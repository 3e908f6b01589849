"""Reads the annotations behind another version's results as the crowd that was fused.

Conventions for file names change. So `run.json` says who drew each file, and a reading counts only
if it gives each image the tasks in its `tasks.csv`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from napari_iastaple.errors import InputError, OptionError
from napari_iastaple.io.annotations.authorship import Credit
from napari_iastaple.io.annotations.options import OPTIONS
from napari_iastaple.io.annotations.placement import crowd_for_image
from napari_iastaple.io.tables import read_table
from napari_iastaple.project.storage.job_files import JobFiles
from napari_iastaple.project.storage.run_record import Record

CROWD_LEFT_OUT = (
    "These results are whole, but open without their annotations: another version made them, and "
    "this one reads the same files as other workers or tasks. Add the annotations to fuse again."
)
_RECEIPT = re.compile(r"worker (.+), [\d,]+ tasks?, [\d,]+ polygons?")
_PART = "read as a part of one answer"
_PATTERN = re.compile(r"workers are named by the file pattern (.+)")


def as_recorded(files: JobFiles, record: Record, folders: Mapping[str, Path]) -> JobFiles:
    """The files, read as they were for the images with these `folders`, or else with no crowd."""
    excluded = set(record["options"]["exclude"])
    fused = {name: _fused_tasks(folder) for name, folder in folders.items()}
    for credits in (known, None) if (known := _credits(files, record)) else (None,):
        for reading in _readings(replace(files, credits=credits), record):
            with suppress(InputError):
                if _gives(reading, fused, excluded):
                    return reading
    return replace(files, annotations=())


def _readings(files: JobFiles, record: Record) -> Iterator[JobFiles]:
    """With the recorded options, and then with answers to what that version did not ask."""
    used = (_PATTERN.fullmatch(note["reason"]) for note in record.get("import_notes", ()))
    patterns: list[Record] = [{"pattern": found[1]} for found in used if found][:1]
    tried = [files.options]
    for options in tried:
        reading, answers = replace(files, options=options), list(patterns)
        try:
            if reading.crowd.tasks or reading.crowd.drafts:
                yield reading
        except OptionError as question:
            # The last answer about a mask's values takes them as they are.
            remedies = [r for r in question.remedies if r.option == "pattern"]
            answers += [{r.option: r.value} for r in remedies or question.remedies[-1:]]
        except InputError:
            pass
        for answer in (each for each in answers if each.keys() <= OPTIONS.keys()):
            with suppress(InputError):
                if (further := replace(options, **answer)) not in tried:
                    tried.append(further)


def _credits(files: JobFiles, record: Record) -> dict[Path, Credit]:
    """Who drew each file. The notes give only the ends of paths, in the order of the inputs."""
    entries = (entry for entry in record["inputs"] if entry["role"] == "annotations")
    ending_in: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for entry, place in zip(entries, files.annotations, strict=True):
        for path in (place / name for name in entry.get("files", [""])):
            for start in range(len(path.parts)):
                ending_in[path.parts[start:]].append(path)
    credits: dict[Path, Credit] = {}
    latest: dict[Path, Credit] = {}
    for note in record.get("import_notes", ()):
        receipt = _RECEIPT.fullmatch(note["place"])
        if not receipt and note["reason"] != _PART:
            continue
        # This parts a path at either kind of slash.
        parts = PureWindowsPath(note["source"]).parts
        paths = (path for start in range(len(parts)) for path in ending_in[parts[start:]])
        if file := next((path for path in paths if path not in credits), None):
            if receipt:
                latest[file.parent] = Credit(receipt[1], answer=file)
            if file.parent in latest:
                credits[file] = latest[file.parent]
    return credits


def _fused_tasks(folder: Path) -> tuple[Counter[str], Counter[str]]:
    """Each worker's number of tasks that hold outlines, and of all their tasks."""
    filled, every = Counter[str](), Counter[str]()
    # An inner class has a table of its own.
    for table in map(read_table, [folder / "tasks.csv", *folder.glob("tasks_*.csv")]):
        filled |= Counter(table.worker[table.polygons > 0])
        every |= Counter(table.worker)
    return filled, every


def _gives(
    files: JobFiles, fused: Mapping[str, tuple[Counter[str], Counter[str]]], excluded: set[str]
) -> bool:
    """Whether each image has the tasks that were fused. Versions differ on keeping blank ones."""
    for image in (each for each in files.images if each.name in fused):
        filled, every = fused[image.name]
        placed = crowd_for_image(files.crowd, image, files.images).tasks
        tasks = [task for task in placed if task.worker not in excluded]
        found = Counter(task.worker for task in tasks)
        if filled - found or Counter(task.worker for task in tasks if task.outlines) - every:
            return False
    return True
