"""The tissue masks, references and regions that go with a job's images."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_iastaple.arrays import Array
from napari_iastaple.errors import InputError
from napari_iastaple.evaluation.reference import as_cells, check_shapes
from napari_iastaple.io.images import FileImage, UnreadableImage, open_images
from napari_iastaple.io.names import NameIndex
from napari_iastaple.job import ImageSource, ImageWork
from napari_iastaple.parameters import Target

ByImage = dict[str, FileImage]


@dataclass(frozen=True)
class Masks:
    """For each role, the file or frame that belongs to an image, by the image's name."""

    tissue: ByImage = field(default_factory=dict)
    reference: ByImage = field(default_factory=dict)
    region: ByImage = field(default_factory=dict)

    def load(self, image: ImageSource, target: Target) -> ImageWork:
        """New work on an image, with its masks read."""
        work = ImageWork(image)
        if tissue := self.tissue.get(image.name):
            work.tissue = _read(tissue, image) != 0
        if reference := self.reference.get(image.name):
            work.reference = as_cells(_read(reference, image), target, str(reference.path))
        if region := self.region.get(image.name):
            work.region = _read(region, image) != 0
        return work


def find_masks(path: Path | None, images: Sequence[ImageSource], *, shared: bool) -> ByImage:
    """Pair masks with images: a folder's by name, and a movie's frame by frame.

    With `shared`, a single mask may stand for every image.
    """
    if path is None:
        return {}
    masks = []
    for mask in open_images(path):
        if isinstance(mask, UnreadableImage):
            raise InputError(mask.problem)
        assert isinstance(mask, FileImage)
        masks.append(mask)
    names = [image.name for image in images]
    if masks[0].path != path:
        index = NameIndex(mask.name for mask in masks)
        by_name = {mask.name: mask for mask in masks}
        paired = {name: by_name[found] for name in names if (found := index.find(name))}
        if not paired:
            raise InputError(f"No file in {path} is named after an image, such as {names[0]}.")
        return paired
    if shared and len(masks) == 1:
        masks *= len(names)
    if len(masks) != len(names):
        raise InputError(
            f"{path} holds {len(masks)} and the job {len(names)} images or frames. "
            "Give one for each, or a folder of files that are named after their images."
        )
    return dict(zip(names, masks, strict=True))


def _read(mask: FileImage, image: ImageSource) -> Array:
    check_shapes({str(mask.path): mask.shape, image.name: image.shape})
    return mask.load_labels()
