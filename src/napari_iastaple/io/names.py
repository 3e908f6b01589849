"""How the name that an annotation file gives is matched to an image, a frame or a tile."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

PICTURE_SUFFIX = re.compile(r"(\.ome)?\.(tiff?|btf|png|jpe?g|bmp|gif|webp|zarr)$", re.IGNORECASE)

_FRAME = re.compile(
    r"(?:(?P<movie>.*?)(?:[_ -](?:t|frame)[_ =-]?|[#:@\[](?:t=?)?))??"
    r"(?:(?:t|frame)[_ =-]?)?(?P<index>\d{1,9})(?:\.0)?\]?"
)
_OUR_FRAME = re.compile(r"(?P<movie>.*)_t(?P<index>\d{3,9})")


def frame_name(movie: str, index: int) -> str:
    """Frame 7 of `wing.tif`, counted from 0, is `wing_t007.tif`."""
    stem = stem_of(movie)
    return f"{stem}_t{index:03d}{movie[len(stem) :].lower().removeprefix('.ome')}"


def frame_reference(movie: str | None, index: int) -> str:
    """The name of a frame in the `image` column, where the movie's name may be unknown."""
    return frame_name(movie, index) if movie else f"t{index:03d}"


def is_bare_frame(name: str) -> bool:
    """Whether `name` came from `frame_reference`, without a movie."""
    return re.fullmatch(r"t\d{3,9}", name) is not None


def names_frame(name: str) -> bool:
    """Whether `name` can be read as a frame of a movie, which a file such as `7.tif` cannot."""
    movie, index = _as_frame(name)
    return index >= 0 and bool(movie or not PICTURE_SUFFIX.search(name))


def stem_of(name: str) -> str:
    return PICTURE_SUFFIX.sub("", name)


def file_name(address: str) -> str:
    """The last part of a path from any system, or of a URL, which is never fetched."""
    address = address.strip()
    if local := re.search(r"\?(?:d|fileuri)=([^&]+)", address):
        address = unquote(local[1])
    elif "://" in address or address.startswith("/data/"):
        address = unquote(re.split(r"[?#]", address)[0])
    return re.split(r"[/\\]", address.rstrip("/\\"))[-1]


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts `frame2` before `frame10`."""
    parts = re.findall(r"(\d{1,18})|(\D+)", name.casefold())
    return [(int(digits), "") if digits else (-1, text) for digits, text in parts]


class NameIndex:
    """Finds the one known name that a loosely written name means."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(names)
        self._spellings: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._frames: dict[tuple[str, int], list[str]] = defaultdict(list)
        for name in self.names:
            for spelling in enumerate(_spellings(name)):
                self._spellings[spelling].append(name)
            if frame := _OUR_FRAME.fullmatch(_spellings(name)[-1]):
                for movie in {frame["movie"], ""}:
                    self._frames[movie, int(frame["index"])].append(name)

    def find(self, name: str) -> str | None:
        """None if `name` fits nothing, or fits several equally well."""
        for spelling in enumerate(_spellings(name)):
            if found := self._spellings.get(spelling):
                return found[0] if len(found) == 1 else None
        found = self._frames.get(_as_frame(name), [])
        return found[0] if len(found) == 1 else None

    def is_beyond_movie(self, name: str) -> bool:
        movie, index = _as_frame(name)
        return index > 0 and (movie, 0) in self._frames and (movie, index) not in self._frames

    def is_movie(self, name: str) -> bool:
        return (_spellings(name)[-1], 0) in self._frames


def _as_frame(name: str) -> tuple[str, int]:
    """The movie, if named, and the frame that `name` refers to; -1 if it names no frame."""
    frame = _FRAME.fullmatch(_spellings(name)[-1])
    return (stem_of(frame["movie"] or ""), int(frame["index"])) if frame else ("", -1)


def _spellings(name: str) -> tuple[str, ...]:
    """From strict to loose. Uploads turn spaces into underscores, and TIFFs into PNGs."""
    loose = unicodedata.normalize("NFC", file_name(name)).casefold().replace(" ", "_")
    return name, loose, stem_of(loose)
