"""What classes add to an export: further files, and a word on the formats that cannot hold them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from napari_iastaple.errors import some_of
from napari_iastaple.io.atomic import safe_name
from napari_iastaple.io.exports.kinds import EXPORTS, Finished
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.parameters import Target
from napari_iastaple.model.result import Result

Images = dict[str, Finished | None]
"""Every image of a job by name, with None for one that has no result."""
WITHOUT_CLASSES = "tissue-analyzer"


def with_result_classes(
    image: Finished,
    result: Callable[[], Result],
    names: tuple[str, ...],
    inner: Mapping[str, tuple[tuple[str, ...], Target]],
) -> Finished:
    """An image with the classes of its result, and each inner result's classes and target."""

    def classes() -> Array:
        found = result().classes
        assert found is not None
        return found

    def part(name: str, own: tuple[str, ...], target: Target) -> Finished:
        objects = replace(
            image,
            cells=lambda: result().inner[name].cells,
            review=lambda: result().inner[name].cell_table.pipe(_with_reviewed),
            target=target,
            count_interval=lambda: result().inner[name].count_interval,
        )
        objects = with_result_classes(objects, lambda: result().inner[name], own, {})
        # The image of a single class would only repeat its labels.
        return objects if len(own) > 1 else replace(objects, classes=None)

    parts = {name: part(name, *each) for name, each in inner.items()}
    return replace(image, class_names=names, classes=classes if names else None, inner=parts)


def _with_reviewed(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(reviewed=table.get("reviewed", False))


def inner_images(images: Images) -> Iterator[tuple[str, Images]]:
    """For each inner class, the ending of its files' names, and its objects on each image."""
    endings: set[str] = set()
    for name in _inner_names(images):
        ending = f"_{safe_name(name)}"
        while ending.casefold() in endings:
            ending += "_"
        endings.add(ending.casefold())
        yield ending, {key: _inner(image, name) for key, image in images.items()}


def _inner(image: Finished | None, name: str) -> Finished | None:
    if image is None or name not in image.inner:
        return None
    return replace(image.inner[name], spacing=image.spacing, pixels=image.pixels)


def _inner_names(images: Images) -> list[str]:
    return list(dict.fromkeys(name for image in images.values() if image for name in image.inner))


def class_images(images: Images) -> Images:
    """The same images with their classes in place of their cells, to write as labels."""
    return {
        key: replace(image, cells=image.classes, on_slide=None) if image and image.classes else None
        for key, image in images.items()
    }


def with_ending(path: Path, ending: str) -> Path:
    return path.with_name(path.name.replace(".", f"{ending}.", 1))


def class_notes(images: Images, kinds: Collection[str]) -> list[str]:
    """A sentence for each chosen format that leaves classes out."""
    notes, inner = [], _inner_names(images)
    if WITHOUT_CLASSES in kinds and any(image and image.class_names for image in images.values()):
        notes.append(f"A {EXPORTS[WITHOUT_CLASSES].title} holds only walls, and so no classes.")
    if "training" in kinds and inner:
        notes.append(
            f"The training pairs leave out {some_of(inner)}, since a pixel there has one label. "
            "To train on that class, fuse it by itself: choose it as the label."
        )
    return notes
