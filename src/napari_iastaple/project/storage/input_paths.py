"""Where a job's inputs lie: saying so in `run.json` with no absolute path, and finding them again.

The record has each path as seen from its own folder. The absolute path stays in the user's own
state folder, for results that lie far from their inputs or are moved without them.
"""

import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

import platformdirs

from napari_iastaple.errors import InputError
from napari_iastaple.project.storage.run_record import Record, fingerprint, is_unchanged


def describe_path(path: Path, folder: Path) -> str:
    """The way from `folder` to `path`, or only the name if that way spells out the whole path."""
    path, folder = _absolute(path), folder.resolve()
    if path.parts[:2] != folder.parts[:2]:
        return path.name
    return Path(os.path.relpath(path, folder)).as_posix()


def remember_path(entry: Record, path: Path) -> None:
    """Note on this computer where the input of a record's entry lies."""
    # A container's home may be read-only, and the results matter more.
    with suppress(OSError):
        if (path := _absolute(path)) not in _remembered(entry):
            _note(entry).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _note(entry).open("ab") as file:
                file.write(os.fsencode(path) + b"\n")


def find_path(entry: Record, folder: Path) -> Path:
    """Where the input of an entry in the `run.json` of `folder` is now."""
    name, base = _name(entry), folder.resolve()
    # In the records of 0.1.0, `path` is absolute.
    ways = (entry[key] for key in ("relative_path", "path") if key in entry)
    recorded = [Path(os.path.normpath(base / way)) for way in ways]
    places = [*recorded, *_remembered(entry), base.parent / name, Path.cwd() / name]
    # Unlike `Path.exists`, this takes a colleague's private folder for absent.
    found = list(filter(os.path.exists, places))
    if not found:
        raise InputError(
            f"The results in {folder} were made from {entry['path']}, which is gone. Put it beside "
            "that folder, or run this in the folder that holds it."
        )
    if found[0] in recorded and found[0].parent != base:
        return found[0]
    # Other files may bear the same name, even among the results.
    return next((place for place in found if matches(place, entry)), found[0])


def matches(path: Path, entry: Record) -> bool:
    """Whether the files that an entry lists are unchanged at `path`."""
    hashes = entry.get("files", {"": entry["sha256"]})
    return all(is_unchanged(path / name, recorded) for name, recorded in hashes.items())


def _absolute(path: Path) -> Path:
    """A linked file keeps its own name, by which outlines know their image."""
    return path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name


def _name(entry: Record) -> str:
    return PurePosixPath(entry["path"]).name


def _note(entry: Record) -> Path:
    state = platformdirs.user_state_path("napari-iastaple", appauthor=False)
    return state / "inputs" / fingerprint(_name(entry), entry["sha256"])


def _remembered(entry: Record) -> list[Path]:
    """The latest first."""
    with suppress(OSError):
        return [Path(os.fsdecode(line)) for line in _note(entry).read_bytes().splitlines()[::-1]]
    return []
