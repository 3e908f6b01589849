"""Images, volumes, movies, folders of them, and label images. Pixels are read only on demand."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from napari_iastaple.errors import InputError, LimitError
from napari_iastaple.io import limits
from napari_iastaple.io.images.formats import Layout, PictureFormat, picture_format
from napari_iastaple.io.names import PICTURE_SUFFIX, frame_name, natural_order, stem_of
from napari_iastaple.model.arrays import Array, Shape, Spacing
from napari_iastaple.model.grid import Grid, Placement, as_volume, grid_of, placement_of
from napari_iastaple.model.job import ImageSource
from napari_iastaple.model.slide import OnSlide, on_slide_of
from napari_iastaple.runtime.memory import require_memory

_KINDS = "TIFF, PNG, JPEG, OME-Zarr, NIfTI, NRRD, CZI, ND2 or LIF"
_PARTS = re.compile(r"(_s\d+)?(_t\d{3,})?$")
NO_MASK = (
    "it is not a mask or label image. If labels were resized smoothly, resize them again with no "
    "interpolation (nearest neighbour). Only probabilities need a threshold."
)
_ROUNDING = 1e-3
"""How far a label may be from a whole number, after arithmetic in floats."""
_COMPANION_SHARE = 0.1
"""The photographs that come with a slide have less than this share of the smallest slide's area."""


@dataclass(frozen=True)
class FileImage:
    """One image or volume in a file, or one frame of a movie."""

    path: Path
    layout: Layout
    frame: int | None = None
    window: Placement | None = None
    """For a mask that its header places on an image."""

    @cached_property
    def name(self) -> str:
        name = scene_name(self.path.name, self.layout.scene)
        return name if self.frame is None else frame_name(name, self.frame)

    @property
    def shape(self) -> Shape:
        return (self.window or self.layout).shape

    @property
    def spacing(self) -> Spacing | None:
        return self.layout.pixel_size

    @property
    def grid(self) -> Grid | None:
        if self.window:
            return self.window.grid
        if self.layout.grid is None and self.spacing and len(self.shape) == 3:
            return Grid.of_spacing(self.spacing)
        return self.layout.grid

    @property
    def order(self) -> str | None:
        """As for an `ArrayImage`. Only the user's word counts: a mask's own header places it."""
        return unusual_order(self.layout.axes) if self.layout.overruled else None

    def load(self) -> Array:
        pixels, _ = self._colours_and_alpha()
        pixels = pixels.astype(np.uint8) if pixels.dtype == bool else pixels
        merged = _without_copied_channels(pixels)
        if merged.ndim < pixels.ndim and pixels.shape[-1] > 1 and self._differ_in_movie():
            return np.ascontiguousarray(pixels)
        return merged

    def _differ_in_movie(self) -> bool:
        """Whether the channels differ in the first, middle or last frame. A blank one hides it."""
        last = self.layout.frames - 1
        for frame in {0, last // 2, last} - {self.frame or 0}:
            with suppress(InputError):  # A damaged frame is reported when its turn comes.
                pixels = replace(self, frame=frame).load_layers()
                if _without_copied_channels(pixels).ndim == pixels.ndim:
                    return True
        return False

    def load_labels(self) -> Array:
        """The frame as whole numbers. Each colour is a label; black and transparent are 0."""
        with _opening(self.path) as reader:
            if (indices := reader.palette_indices(self.path)) is not None:
                return np.ascontiguousarray(self.layout.arrange(indices)[..., 0])
        pixels, alpha = self._colours_and_alpha()
        if alpha is not None and not alpha.all():
            painted = alpha > 0
            pixels = pixels * painted[..., None] if pixels[painted].any() else alpha[..., None]
        pixels = _without_copied_channels(pixels)
        if pixels.dtype.kind == "f":
            pixels = without_rounding_errors(np.nan_to_num(pixels, posinf=0.5, neginf=0.5))
            if (pixels != np.rint(pixels)).any():
                raise InputError(f"{self.path} holds fractions, so {NO_MASK}")
        if pixels.dtype.kind in "fb":
            pixels = pixels.astype(np.uint8 if pixels.dtype == bool else np.int64)
        return pixels if pixels.shape == self.shape else number_colours(pixels)

    def load_layers(self) -> Array:
        """As `load`, but always with a last axis for all its channels."""
        return self._colours_and_alpha()[0]

    def _values(self, reader: PictureFormat) -> Array:
        return reader.values(self.path, self.layout, self.frame or 0)

    def _colours_and_alpha(self) -> tuple[Array, Array | None]:
        if len(self.shape) == 3:
            # The values, of up to four bytes, and one copy.
            require_memory(8 * prod(self.shape) * self.layout.size("CS"), f"Reading {self.path}")
        with _opening(self.path) as reader:
            pixels = self.layout.arrange(self._values(reader))
            has_alpha = pixels.shape[-1] in (2, 4) and reader.has_alpha(self.path)
        if pixels.dtype.kind not in "buif":
            raise InputError(f"{self.path} holds {pixels.dtype} values, which are not intensities.")
        pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        pixels = self.window.fill(pixels) if self.window else pixels
        # Four fluorescence channels are often saved as RGBA; a real alpha is mostly on or off.
        if has_alpha and np.isin(pixels[..., -1], (0, pixels[..., -1].max())).mean() > 0.5:
            return pixels[..., :-1], pixels[..., -1]
        return pixels, None


class KeptImage(FileImage):
    """A file that is decoded only once, for a job that has no other image to make room for."""

    @cached_property
    def _pixels(self) -> Array:
        return super().load()

    def load(self) -> Array:
        return self._pixels


class Slide(FileImage):
    """An image that is too large to read whole. Its annotated regions take its place in a job."""

    @property
    def refusal(self) -> LimitError:
        advice = "Only the annotated regions of such an image are fused, and it has none yet."
        return limits.too_large(self.shape[0], self.shape[1], self.name, advice)

    def levels(self) -> list[Any]:
        """Its pyramid, as lazy arrays with the stored axes."""
        with _opening(self.path) as reader:
            return reader.levels(self.path, self.layout)

    def region(self, place: OnSlide, shape: Shape) -> "SlideRegion":
        sides = dict(zip("YX", shape, strict=True))
        sizes = tuple(map(sides.get, self.layout.axes, self.layout.sizes))
        return SlideRegion(self.path, replace(self.layout, sizes=sizes), slide=self, on_slide=place)

    def _colours_and_alpha(self) -> tuple[Array, Array | None]:
        raise self.refusal


@dataclass(frozen=True, kw_only=True)
class SlideRegion(FileImage):
    """A box of a slide. Only the tiles under it are read."""

    slide: Slide
    on_slide: OnSlide

    @cached_property
    def name(self) -> str:
        stem = stem_of(name := self.slide.name)
        return f"{stem}_x{self.on_slide.x}_y{self.on_slide.y}{name[len(stem) :]}"

    def _values(self, reader: PictureFormat) -> Array:
        corner = {"Y": self.on_slide.y, "X": self.on_slide.x}
        starts = [corner.get(axis, 0) for axis in self.layout.axes]
        box = tuple(slice(at, at + n) for at, n in zip(starts, self.layout.sizes, strict=True))
        return np.asarray(self.slide.levels()[0][box])


def whole_images(images: Iterable[ImageSource]) -> list[ImageSource]:
    """The images as workers saw them, with each slide in place of its regions."""
    found: dict[object, ImageSource] = {}
    for at, image in enumerate(images):
        if (place := on_slide_of(image)) is None:
            found[at] = image
        elif isinstance(image, SlideRegion):
            found[place.slide] = image.slide
        else:
            # A project file holds the regions alone.
            found[place.slide] = Slide(Path(place.slide), Layout("YX", place.slide_shape))
    return list(found.values())


@dataclass(frozen=True)
class UnreadableImage:
    """A file or a series that failed to open. It fails again on use, so the others can go on."""

    path: Path
    problem: str
    scene: int | None = None
    spacing = None

    @property
    def name(self) -> str:
        return scene_name(self.path.name, self.scene)

    @property
    def shape(self) -> Shape:
        raise InputError(self.problem)

    def load(self) -> Array:
        raise InputError(self.problem)


def scene_name(name: str, scene: int | None) -> str:
    """The second series of `wing.lif` is `wing_s2.lif`."""
    stem = stem_of(name)
    return name if scene is None else f"{stem}_s{scene + 1}{name[len(stem) :]}"


def without_rounding_errors(values: Array) -> Array:
    """Floats as whole numbers, if that is what they all nearly are."""
    whole = np.rint(values)
    return whole if np.allclose(values, whole, rtol=0, atol=_ROUNDING, equal_nan=True) else values


def shapes_of(images: Iterable[ImageSource]) -> list[Shape]:
    """Of those that open."""
    return [image.shape for image in images if not isinstance(image, UnreadableImage)]


def dimensions_of(images: Iterable[ImageSource]) -> int:
    """3 if there is a volume among them, and else 2."""
    return max(map(len, shapes_of(images)), default=2)


def movies_in(images: Sequence[ImageSource]) -> list[range]:
    """The indices of each movie's frames: images of one shape, numbered on as by `frame_name`."""
    shapes = [None if isinstance(each, UnreadableImage) else each.shape for each in images]
    return movies_among([each.name for each in images], shapes)


def movies_among(names: Sequence[str], shapes: Sequence[Shape | None]) -> list[range]:
    """As `movies_in`. A shape that is None fits any."""
    keys = [re.fullmatch(r"(.*)_t(\d{3,9})", stem_of(name)) for name in names]
    runs = groupby(range(len(names)), lambda at: (key := keys[at]) and (key[1], int(key[2]) - at))
    found = [range(run[0], run[-1] + 1) for key, each in runs if key and (run := list(each))[1:]]
    return [run for run in found if len({shapes[at] for at in run} - {None}) == 1]


def has_movie(images: Sequence[ImageSource]) -> bool:
    return len(images) > 1 and any(stem_of(each.name).endswith("_t000") for each in images)


def stack_axis(images: Sequence[ImageSource]) -> str | None:
    """What the third axis of a mask must be, if it belongs to these images."""
    return "Z" if dimensions_of(images) == 3 else "T" if has_movie(images) else None


def unusual_order(axes: str) -> str | None:
    """The axes of time and space, unless they stand in the order TZYX."""
    order = "".join(axis for axis in axes.upper() if axis in "TZYX")
    return None if order == "".join(axis for axis in "TZYX" if axis in order) else order


def stored_order(images: Sequence[ImageSource], shape: Shape) -> str | None:
    """The axes of a mask of this shape, if it is stored in the images' own unusual order."""
    if not images or not (order := getattr(images[0], "order", None)):
        return None
    sizes = {"T": len(images), "Z": 1} | dict(zip("XYZ", images[0].shape[::-1], strict=False))
    for axes in (order, order.replace("T", "")):
        long = "".join(axis for axis in axes if sizes[axis] > 1)
        if tuple(shape) == tuple(map(sizes.get, long)):
            return long
    return None


def _like_images(mask: Layout, images: Sequence[ImageSource]) -> str | None:
    """As `stored_order`, unless the mask's header fits the images and is not their wrong one."""
    sizes = tuple(n for n in mask.sizes if n > 1)
    order = stored_order(images, sizes)
    if order is None and mask.size("Q") > 1 and len(sizes) == 3:
        # Mask R-CNN and its kin keep the pages last.
        shapes = shapes_of(images)
        order = "YXT" if sizes[:2] in shapes and sizes[1:] not in shapes else None
    if order is None or mask.grid:
        return None
    wrong = images[0].layout.overruled if isinstance(images[0], FileImage) else None
    fits = "Z" in mask.axes and mask.shape == images[0].shape
    return None if fits and mask.axes != wrong else order


def open_images(
    path: str | Path,
    *,
    axes: str | None = None,
    masks: bool = False,
    stack: str | None = None,
    like: Sequence[ImageSource] = (),
    joined: bool = False,
) -> list[ImageSource]:
    """Every image or frame in a file, an OME-Zarr, or a folder (but not its subfolders).

    `axes`, such as "TYX", overrides what the files say. Cellpose saves its masks beside the
    images, so such a folder gives the images, or those `masks`. `stack` is from `stack_axis`.
    Masks may be stored in the order of the images that they are `like`. With `joined`, files are
    read by their format's `joined_layouts`.
    """
    path = Path(path)
    if not path.is_dir() or picture_format(path):
        return list(open_scenes(path, axes, stack, like, slides=not masks, joined=joined))
    entries = [entry for entry in path.iterdir() if not entry.name.startswith(".")]
    limits.check_file_count(len(entries), path)
    cellpose = {entry for entry in entries if entry.name.lower().endswith("_seg.npy")}
    entries = list(cellpose if masks and cellpose else set(entries) - cellpose)
    images: list[ImageSource] = []
    for entry in sorted(entries, key=lambda entry: (natural_order(entry.name), entry.name)):
        if PICTURE_SUFFIX.search(entry.name):
            try:
                images += open_scenes(entry, axes, stack, like, slides=not masks, joined=joined)
            except InputError as error:
                images.append(UnreadableImage(entry, str(error)))
    if not images:
        raise InputError(f"The folder {path} holds no {_KINDS} images.")
    if all(isinstance(image, UnreadableImage) for image in images):
        images[0].load()
    names: set[str] = set()
    for image in images:
        if image.name in names:
            raise InputError(f"{path} holds both a frame and a file called {image.name}.")
        names.add(image.name)
    return images


def open_frames(
    path: Path, axes: str | None = None, stack: str | None = None, like: Sequence[ImageSource] = ()
) -> list[FileImage]:
    """As `open_scenes`, for a file that is needed whole."""
    frames = []
    for each in open_scenes(path, axes, stack, like):
        if isinstance(each, UnreadableImage):
            raise InputError(each.problem)
        frames.append(each)
    return frames


def open_scenes(
    path: Path,
    axes: str | None = None,
    stack: str | None = None,
    like: Sequence[ImageSource] = (),
    *,
    slides: bool = False,
    joined: bool = False,
) -> list[FileImage | UnreadableImage]:
    """Each frame of each series in a file. It is refused only if none of its series opens."""
    joined = joined or any(each.layout.joined for each in like[:1] if isinstance(each, FileImage))
    with _opening(path) as reader:
        layouts = reader.joined_layouts if joined and reader.joined_layouts else reader.layouts
        stored = _without_companions(layouts(path))
    several = any(scene > 0 for scene in stored)
    images: list[FileImage | UnreadableImage] = []
    errors = []
    any_takes_axes = axes is not None and any(layout.takes(axes) for layout in stored.values())
    for scene, layout in stored.items():
        stated = axes or _like_images(layout, like)
        if axes and any_takes_axes and not layout.takes(axes):
            stated = None
        if not several or set(layout.axes) - set("TCZYXS"):
            layout = layout.stacked_along(stack)
        source = f"Series {scene + 1} of {path}" if several else path
        try:
            layout = replace(layout, scene=scene if several else None).checked(
                source, stated, slides=slides
            )
        except InputError as error:
            errors.append(error)
            images.append(UnreadableImage(path, str(error), scene))
            continue
        if len(images) + layout.frames > limits.FILES:
            raise LimitError(f"{path} holds more than the limit of {limits.FILES:,} frames.")
        frames = range(layout.frames) if layout.frames != 1 else [None]
        window = _window(path, layout, like)
        kind = Slide if layout.is_slide else FileImage
        images += [kind(path, layout, frame, window) for frame in frames]
    if len(errors) == len(images):
        raise errors[0] if errors else InputError(f"{path} holds no image.")
    return images


def _without_companions(layouts: Sequence[Layout]) -> dict[int, Layout]:
    """A file's series by their places, less a slide's label, macro picture and thumbnail.

    A label may show a patient's name. Not every scanner names these, so beside a slide their size
    tells too. A file of nothing else, such as a mask called "label", keeps them.
    """
    pixels = [layout.size("YX") for layout in layouts]
    least = _COMPANION_SHARE * limits.PIXELS if max(pixels, default=0) > limits.PIXELS else 0
    large = {scene: layout for scene, layout in enumerate(layouts) if pixels[scene] >= least}
    return {scene: layout for scene, layout in large.items() if not layout.companion} or large


def named_in(path: Path, images: Sequence[ImageSource]) -> Sequence[ImageSource]:
    """The images whose file has the longest name that occurs in a mask's path; or else all."""
    text = "/".join(path.parts[-3:]).casefold()
    stems = (_PARTS.sub("", stem_of(each.name)).casefold() for each in images)
    lengths = [len(stem) * (stem in text) for stem in stems]
    longest = max(lengths, default=0)
    return [each for each, length in zip(images, lengths, strict=True) if length == longest]


def _window(path: Path, mask: Layout, images: Sequence[ImageSource]) -> Placement | None:
    """Where a mask's header puts it on its image, if it leaves no doubt."""
    windows: set[Placement] = set()
    if mask.grid and mask.grid.oriented:
        readable = [each for each in images if not isinstance(each, UnreadableImage)]
        places = {(each.shape, grid_of(each)): each for each in named_in(path, readable)}
        windows = set(filter(None, (_window_on(mask, each) for each in places.values())))
    if len(windows) == 1:
        return windows.pop()
    if any(mask.offset):
        raise InputError(
            f"{path} was cropped to its segments, and it is not clear on which image it lies. "
            "Give it with the image that it was drawn on, or save it from Slicer again without "
            "'Crop to minimum extent'."
        )
    return None


def _window_on(mask: Layout, image: ImageSource) -> Placement | None:
    grid = grid_of(image)
    if grid is None or not grid.oriented:
        # A TIFF has no place in the world, but Slicer also states the crop in pixels.
        if not any(mask.offset) or len(mask.offset) != 3 or (mask.grid and mask.grid.turned):
            return None
        room = np.subtract(as_volume(image.shape), as_volume(mask.shape)) - mask.offset
        return Placement(image.shape, None, mask.offset) if min(*room, *mask.offset) >= 0 else None
    other = image.layout.other_grid if isinstance(image, FileImage) else None
    for ours, theirs in product((mask.grid, mask.other_grid), (grid, other)):
        if ours and theirs and (window := placement_of(ours, mask.shape, theirs, image.shape)):
            # A header that was left at its defaults, or copied to each slice, states no crop.
            vague = mask.spacing is None or len(mask.shape) < len(image.shape)
            at_corner = prod(mask.shape) < prod(image.shape) and not any(window.corner)
            return None if vague and at_corner and not mask.offset else window._replace(grid=grid)
    return None


def read_labels(path: str | Path) -> Array:
    """One mask, label image or label volume as an array of whole numbers."""
    return open_mask(Path(path)).load_labels()


def open_mask(
    path: Path, stack: str | None = None, axes: str | None = None, like: Sequence[ImageSource] = ()
) -> FileImage:
    frames = open_frames(path, axes, stack, like)
    if len(frames) > 1:
        raise InputError(
            f"{path} is a movie of {len(frames)} frames or series, and one image is needed."
        )
    return frames[0]


@contextmanager
def _opening(path: Path) -> Iterator[PictureFormat]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        kind = picture_format(path)
        if kind is None:
            raise InputError(f"{path} is not a {_KINDS} image.")
        yield kind
    except (InputError, MemoryError):
        raise
    # Decoders raise errors of every type on a damaged file.
    except Exception as error:
        raise InputError(f"{path} cannot be read, and may be damaged: {error}") from error


def _without_copied_channels(pixels: Array) -> Array:
    first = pixels[..., 0]
    gray = all(np.array_equal(first, pixels[..., i]) for i in range(1, pixels.shape[-1]))
    return np.ascontiguousarray(first if gray else pixels)


def number_colours(pixels: Array) -> Array:
    numbers = np.zeros(pixels.shape[:-1], np.int64)
    for channel in np.moveaxis(pixels, -1, 0):
        values, codes = np.unique(channel, return_inverse=True)
        numbers = np.unique(numbers * len(values) + codes, return_inverse=True)[1]
    blank: Any = ~pixels.any(axis=-1)
    if not blank.any():
        # Then it was painted on white.
        blank = (pixels == 255).all(axis=-1)
    return np.where(blank, 0, numbers + (not blank[numbers == 0].any())).astype(np.int32)
