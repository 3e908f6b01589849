"""What following cells through movies adds to an export."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import pandas as pd

from napari_iastaple.errors import InputError
from napari_iastaple.io.exports.kinds import EXPORTS
from napari_iastaple.io.exports.movies import MASKS, TRACK_LIST, write_tracks
from napari_iastaple.io.images.sources import movies_among
from napari_iastaple.project.lineage import movie_tracks
from napari_iastaple.project.storage.class_exports import Images
from napari_iastaple.project.storage.results import folder_names
from napari_iastaple.tracking.cache import LinkCache


def _movies(images: Images) -> list[range]:
    return movies_among(list(images), [each.shape if each else None for each in images.values()])


def tracked(images: Images, links: LinkCache) -> Images:
    """The images with `tracks` for each frame of a movie. They are found when first asked for."""
    names, movies = list(images), _movies(images)
    frames = [(name, each.all_cells, each.links) if each else None for name, each in images.items()]
    table = cache(lambda: movie_tracks(movies, frames, links))
    rows = cache(lambda: table().groupby("image").indices)

    def tracks(name: str) -> pd.DataFrame:
        return table().iloc[rows().get(name, [])][["cell", "track", "parent"]]

    return images | {
        names[at]: replace(image, time=time, tracks=partial(tracks, names[at]))
        for movie in movies
        for time, at in enumerate(movie)
        if (image := images[names[at]])
    }


def plan_tracks(images: Images) -> dict[Path, Callable[[Path], object]]:
    """Each movie's list of tracks, with what writes it. Several movies get a folder each."""
    names, movies = list(images), _movies(images)
    if not movies:
        raise InputError(
            "The format tracks needs a movie, and there is none. If a stack is one, give its "
            "axes, such as TYX."
        )
    stems = [names[movie.start].rpartition("_t")[0] for movie in movies]
    folders = folder_names(stems) if len(movies) > 1 else [""]
    return {
        Path(EXPORTS["tracks"].file_name, folder, TRACK_LIST): partial(write_tracks, frames=frames)
        for folder, movie in zip(folders, movies, strict=True)
        if any(frames := [images[names[at]] for at in movie])
    }


def earlier_masks(folder: Path, place: Path) -> list[str]:
    """The masks beside a list of tracks that is replaced. A longer movie's would outlast it."""
    if place.name != TRACK_LIST or not (folder / place).is_file():
        return []
    return [(place.parent / mask.name).as_posix() for mask in (folder / place.parent).glob(MASKS)]
