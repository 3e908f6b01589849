"""How the name that an annotation file gives is matched to an image, a frame or a tile."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import takewhile
from operator import eq
from urllib.parse import unquote

PICTURE_SUFFIX = re.compile(
    r"((\.ome)?\.(tiff?|btf|png|jpe?g|bmp|gif|webp|zarr|czi|nd2|lif|svs)"
    r"|\.nii(\.gz)?|(\.seg)?\.nrrd|_seg\.npy)$",
    re.IGNORECASE,
)

nfc = partial(unicodedata.normalize, "NFC")
"""A name with each accent stored in one way. macOS stores them apart from their letters."""

_FRAME = re.compile(
    r"(?:(?P<movie>.*?)(?:[_ -](?:t|frame)[_ =-]?|[#:@\[](?:t=?)?))??"
    r"(?:(?:t|frame)[_ =-]?)?(?P<index>\d{1,9})(?:\.0)?\]?"
)
_OUR_FRAME = re.compile(r"(?P<movie>.*)_t(?P<index>\d{3,9})")
# Label Studio's folder of uploads is numbered by project, and tells no pictures apart.
_SERVER = re.compile(r"^(?:\w+://[^/]*)?(?:/data/upload/\d+/)?")
# Eight digits without a letter are more likely a date than a hash.
_HEX = r"(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,64}|(?!\d{8})[0-9a-f]{8,15})"
_HASH = re.compile(rf"^{_HEX}[_-]+(?=.)|(?<=.)(?:\.rf\.|[._-]){_HEX}$")
_FLAT = -1
_INNER_SUFFIX = re.compile(r"(_ome)?_(tiff?|png|jpe?g|bmp)$")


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


def path_parts(address: str) -> list[str]:
    """The folders and the file in a path from any system, or in a URL, which is never fetched."""
    address = address.strip()
    if local := re.search(r"\?(?:d|fileuri)=([^&]+)", address):
        address = unquote(local[1])
    elif "://" in address or address.startswith("/data/"):
        address = unquote(_SERVER.sub("", re.split(r"[?#]", address)[0]))
    return [part for part in re.split(r"[/\\]", address) if part not in ("", ".", "..")] or [""]


def file_name(address: str) -> str:
    return path_parts(address)[-1]


def loose_name(address: str) -> str:
    """The file's name, without what differs between copies of one picture."""
    return _spellings(address)[-1]


def shared_folders(first: str, second: str) -> int:
    """In how many folders two paths agree, from the file upwards."""
    ours, theirs = ([*map(_loose, path_parts(each)[-2::-1])] for each in (first, second))
    return sum(takewhile(bool, map(eq, ours, theirs)))


def shortest_names(files: Iterable[set[str]]) -> dict[str, str]:
    """The paths in some files, each with only the folders that tell it from its namesakes."""
    alike: dict[str, dict[str, list[str]]] = defaultdict(dict)
    repeated: set[str] = set()
    for addresses in files:
        here = Counter(map(loose_name, addresses))
        repeated.update(name for name, number in here.items() if number > 1)
        for address in addresses:
            alike[loose_name(address)][address] = path_parts(address)
    names: dict[str, str] = {}
    for name, group in alike.items():
        folders = {tuple(parts[:-1]) for parts in group.values()}
        if name not in repeated:
            # Another tool may just not have kept the folder.
            folders.discard(())
        depth = 0
        while len({each[::-1][:depth] for each in folders}) < len(folders):
            depth += 1
        names |= {address: "/".join(parts[-depth - 1 :]) for address, parts in group.items()}
    return names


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
            self._spellings[_FLAT, _flattened(name)].append(name)
            if frame := _OUR_FRAME.fullmatch(loose_name(name)):
                for movie in {frame["movie"], ""}:
                    self._frames[movie, int(frame["index"])].append(name)

    def find(self, name: str) -> str | None:
        """None if `name` fits nothing, or fits several equally well."""
        found = self._candidates(name) or self._candidates(_HASH.sub("", loose_name(name)))
        if len(found) > 1:
            shared = [shared_folders(name, each) for each in found]
            found = [each for each, n in zip(found, shared, strict=True) if n == max(shared)]
        return found[0] if len(found) == 1 else None

    def _candidates(self, name: str) -> list[str]:
        for spelling in (*enumerate(_spellings(name)), (_FLAT, _flattened(name))):
            if found := self._spellings.get(spelling):
                return found
        return self._frames.get(_as_frame(name), [])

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
    loose = _loose(file_name(name))
    return name, loose, stem_of(loose)


def _loose(text: str) -> str:
    return nfc(text).casefold().replace(" ", "_")


def _flattened(name: str) -> str:
    """Platforms turn punctuation into underscores, drop brackets, and add their own suffix."""
    # A plus stays, since gfp+ and gfp- are different samples.
    return _INNER_SUFFIX.sub("", re.sub(r"[^\w+]", "_", re.sub(r"[()]", "", loose_name(name))))
