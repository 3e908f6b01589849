"""What the values of a mask mean.

- 0 is the background, unless the user names another value. Every other value is paint.
- NaN, -1, a rim of 255 round the objects, and the values that the user ignores are not annotated.
- A mask with no 0 is divided into regions.

Where a value does not look like paint, `_question` asks what it is: white round dark objects,
255 that is no rim, -1 round objects that count from 0, any other negative value, or the commonest
value of a mask with no 0, if it lies as a background does.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from napari_iastaple.errors import InputError, OptionError, Remedy, mid_sentence, some_of
from napari_iastaple.io.annotations.label_names import meaning
from napari_iastaple.io.annotations.options import DEFAULTS, ReadingOptions, Value
from napari_iastaple.io.images.sources import NO_MASK, FileImage, without_rounding_errors
from napari_iastaple.model.arrays import Array, Mask
from napari_iastaple.model.result import ClassImage, class_values

VOID = 255
"""What Pascal VOC and its successors paint where nothing was decided."""
UNLABELLED = -1
_WHITES = (VOID, 2**16 - 1, 2**32 - 1)
_MOST = 0.8
"""A share of the border that only a background has."""
_FEW_VALUES = 5
"""So many values may be classes, of which one is the background."""
_MOST_CLASS_VALUES = 255
PREVIEW_SIDE = 144


@dataclass(frozen=True, eq=False)
class Paint:
    """A mask whose values are settled."""

    labels: Array
    """Whole numbers, and 0 where nothing is painted."""
    unseen: Mask
    """The pixels that were not annotated."""
    name_of: Callable[[int], str]
    """A label as its file has it: a number or a colour."""
    remark: str = ""
    """How it was read, for the summary, unless it is plainly paint on a background of 0."""

    @property
    def seen(self) -> Mask | None:
        """Where it was annotated, if that is not everywhere."""
        return ~self.unseen if self.unseen.any() else None

    def as_classes(self, name: str) -> ClassImage:
        """Each value or colour as a class. `name` is the mask's, for a refusal."""
        labels = [int(each) for each in np.unique(self.labels) if each]
        if len(labels) > _MOST_CLASS_VALUES:
            raise InputError(
                f"{name} holds {len(labels):,} values, so it is not an image of classes. "
                f"There may be up to {_MOST_CLASS_VALUES}."
            )
        names = tuple(dict.fromkeys(map(self.name_of, labels)))
        classes, value_of = np.zeros(self.labels.shape, np.int32), class_values(names)
        for label in labels:
            classes[self.labels == label] = value_of[self.name_of(label)]
        return ClassImage(classes, names)


@dataclass
class MaskReader:
    """Reads masks that belong together, and asks if their background is unclear.

    Call `check` after the last: among masks that divide the whole image into many regions, one
    with few regions is of that kind too.
    """

    options: ReadingOptions = DEFAULTS
    _questions: list[OptionError] = field(default_factory=list)
    _partitions: int = 0

    def read_file(self, frame: FileImage, values: Array | None = None) -> Paint:
        """`values` stands in for the file's labels, if they were loaded already."""
        if frame.layout.segments:
            return self._flattened(self.read_layers(frame), frame.name)
        values = frame.load_labels() if values is None else values
        pixels = cache(frame.load)
        # Floats are loaded as int64, with NaN as 0.
        if values.dtype == np.int64 and pixels().shape == values.shape:
            values = np.ma.array(values, mask=np.isnan(pixels()))
        return self.read(values, str(frame.path), pixels)

    def read_layers(self, frame: FileImage) -> list[Paint]:
        """Each layer of a file that names its labels."""
        paints = []
        for at, layer in enumerate(np.moveaxis(frame.load_layers(), -1, 0)):
            names = {each.value: each.name for each in frame.layout.segments if each.layer == at}
            blank, unseen = (
                np.isin(layer, [value for value, name in names.items() if meaning(name) == kind])
                for kind in ("background", "ignore")
            )
            # The header lists all that is paint, so there is nothing to ask.
            ignored = np.isin(layer, [v for v in self.options.ignored if isinstance(v, int)])
            blank |= layer == self.options.background
            values, unseen = whole_numbers(np.ma.array(layer, mask=unseen | ignored), frame.name)
            paints.append(Paint(values * ~blank, unseen, _namer(names)))
        return paints

    def _flattened(self, layers: list[Paint], name: str) -> Paint:
        """One label for each segment. A class lies on top of a larger one, as a nucleus does."""
        kind = self.options.mask_kind
        depth = np.count_nonzero([each.labels != 0 for each in layers], axis=0)
        if kind not in ("binary", "classes") and np.max(depth) > 1:
            raise OptionError(
                f"The segments of {mid_sentence(name)} overlap, but here each pixel can be of "
                "one object only. "
                "Save a copy from Slicer with just the segments that you mean.",
                Remedy("If they are classes, such as cell and nucleus,", "mask_kind", "classes"),
                Remedy("If they are all the same paint,", "mask_kind", "binary"),
            )
        segments = [
            (area, layer, value)
            for layer in layers
            for value, area in zip(*np.unique_counts(layer.labels[layer.labels != 0]), strict=True)
        ]
        labels, names = np.zeros(layers[0].labels.shape, np.int64), {}
        for number, (_, layer, value) in sorted(enumerate(segments, 1), key=lambda s: -s[1][0]):
            labels[layer.labels == value], names[number] = number, layer.name_of(value)
        unseen = np.logical_or.reduce([each.unseen for each in layers])
        labels[unseen] = 0
        return Paint(labels != 0 if kind == "binary" else labels, unseen, _namer(names))

    def read(self, mask: Array, name: str, pixels: Callable[[], Array] | None = None) -> Paint:
        """Settle a mask. `pixels` gives the picture, if its values are numbers for colours."""
        values, unseen = whole_numbers(mask, name)
        if values.dtype.kind == "i" and self.options.background != UNLABELLED:
            unseen = unseen | (values == UNLABELLED)
        options, ask = self.options, partial(_question, name, values, pixels)
        background, ignored = _options_for(values, options, pixels)
        if background is None and not ignored and _lies_on_white(values):
            raise ask("is mostly {}, which runs round the rest", values.max())
        remarks = [f"{some_of(ignored)} is not annotated"] if ignored else []
        auto = options.mask_kind == "auto"
        if auto and background is None and not options.ignored:
            if (lowest := int(values.min(initial=0))) < UNLABELLED:
                raise ask("holds the negative value {}", lowest, may_be_background=False)
            if lowest == UNLABELLED and _counts_from_zero(values):
                raise ask("has {} round its objects, of which 0 may be one", lowest)
        may_have_void = (auto or options.mask_kind == "classes") and options.background != VOID
        if may_have_void and not options.ignored and _has_void(values):
            if _is_rim(values, VOID):
                ignored, remarks = [VOID], [f"the rim of {VOID} round the objects is not annotated"]
            elif auto:
                raise ask("holds {} beside much lower values", VOID, may_be_background=False)
        for each in ignored:
            unseen = unseen | _pixels_of(each, values, pixels)

        labels, spare = values, None
        if background:
            remarks.append(f"the background is {background}")
            # 0 is then paint like any other value, and needs a number.
            spare = int(values.max()) + 1
            labels = np.where(values == 0, np.int64(spare), values)
            labels[_pixels_of(background, values, pixels)] = 0
        elif background is None and not unseen.all() and np.logical_or(values, unseen).all():
            remarks += self._without_background(values, unseen, ask)
        elif options.background:
            remarks.append(f"the background is 0, and not {options.background}")
        labels = labels * ~unseen if unseen.any() else labels
        return Paint(
            labels != 0 if options.mask_kind == "binary" else labels,
            unseen,
            lambda label: str(_named(0 if label == spare else label, values, pixels)),
            ", and ".join(remarks),
        )

    def instances(self, paint: Paint) -> Array:
        """The labels, in which each patch of a class has a number of its own."""
        by_class = self.options.mask_kind == "classes"
        return _patches(paint.labels) if by_class else paint.labels

    def check(self) -> None:
        if len(self._questions) > self._partitions:
            raise self._questions[0]

    def _without_background(
        self, values: Array, unseen: Mask, ask: Callable[[str, int], OptionError]
    ) -> list[str]:
        """Note whether a mask with no 0 is one of regions, and return a remark if it may be."""
        found, areas = np.unique_counts(values[~unseen])
        if len(found) == 1:
            return []
        commonest, unclear = found[areas.argmax()], self.options.mask_kind in ("binary", "classes")
        if self.options.mask_kind == "auto" and len(found) <= _FEW_VALUES:
            # A region is one piece, and shares the border with others.
            pieces = _patches(values * ~unseen).max()
            unclear = pieces > len(found) or _on_border(values == commonest) > _MOST
        elif self.options.mask_kind != "binary" and _on_border(values == commonest) > 0.5:
            # Regions adjoin each other, where objects are islands in the background.
            islands = _patches((values != commonest) & ~unseen).max()
            unclear |= 2 * islands >= len(found) > _FEW_VALUES
        if unclear:
            self._questions.append(ask("has no 0, and its commonest value is {}", commonest))
        else:
            self._partitions += 1
        return ["there is no background, so each value is a region"]


def _question(
    name: str,
    values: Array,
    pixels: Callable[[], Array] | None,
    cause: str,
    label: int,
    *,
    may_be_background: bool = True,
) -> OptionError:
    """Whether a label is background, not annotated or paint. `cause` has a {} for its value."""
    value = _named(int(label), values, pixels)
    plane = values[(values != label).sum(axis=(1, 2)).argmax()] if values.ndim == 3 else values
    step = max(plane.shape) // PREVIEW_SIDE + 1
    shown = plane[::step, ::step]
    painted = np.unique_inverse(shown).inverse_indices + 1
    as_background, as_paint = painted * (shown != label), painted * (shown != 0)
    as_unseen = np.where(shown == label, UNLABELLED, as_paint)
    background = Remedy(f"If {value} is the background,", "background", value, as_background)
    unseen = Remedy(f"If {value} marks what was not annotated,", "ignore", value, as_unseen)
    option, setting = ("background", 0) if may_be_background else ("mask_kind", "labels")
    paint = Remedy(f"If {value} is paint like the rest,", option, setting, as_paint)
    offered = [background] * may_be_background + [unseen] * (value in _WHITES or int(label) < 0)
    offered += [paint] * (value != UNLABELLED)
    return OptionError(f"{name} {cause.format(value)}.", *offered)


def whole_numbers(mask: Array, name: str) -> tuple[Array, Mask]:
    """A mask's values, and where they are NaN or masked. There they become 0."""
    values, unseen = np.ma.getdata(mask, subok=False), np.ma.getmaskarray(mask)
    if values.dtype.kind == "f":
        values, unseen = without_rounding_errors(values), unseen | np.isnan(values)
    if unseen.any():
        values = np.where(unseen, values.dtype.type(0), values)
    if values.dtype.kind == "f" and (np.isfinite(values) & (values == np.rint(values))).all():
        values = values.astype(np.int64)
    if values.ndim not in (2, 3):
        raise InputError(f"{name} must be one mask, but its shape is {values.shape}.")
    if values.dtype.kind not in "biu":
        raise InputError(f"{name} holds values that are not whole numbers, so {NO_MASK}")
    return values, unseen


def _namer(names: dict[int, str]) -> Callable[[int], str]:
    return lambda label: names.get(label, str(label))


def _options_for(
    values: Array, options: ReadingOptions, pixels: Callable[[], Array] | None
) -> tuple[Value | None, list[Value]]:
    """The background and the ignored values, as far as they apply to this mask.

    They are stated once for a job, whose reference may be an ordinary label image: one with many
    values, and more of 0 than of the stated background.
    """
    ignored = [each for each in options.ignored if _pixels_of(each, values, pixels).any()]
    if not options.background:
        return options.background, ignored
    area = _pixels_of(options.background, values, pixels).sum()
    many = len(np.unique(values)) > (_FEW_VALUES if 0 in ignored else 2)
    if many and area < np.count_nonzero(values == 0):
        return 0, [each for each in ignored if values[_pixels_of(each, values, pixels)].any()]
    return options.background if area else 0, ignored


def _patches(values: Array, connectivity: int | None = None) -> Array:
    from skimage.measure import label  # Slow to load, and most masks do not need it.

    return np.asarray(label(values, connectivity=connectivity))


def _on_border(mask: Mask) -> float:
    """The share of the border that a mask takes."""
    return float(np.concatenate([mask.take([0, -1], axis).ravel() for axis in (-2, -1)]).mean())


def _lies_on_white(values: Array) -> bool:
    """Whether one patch of white fills most of a mask and of its border, and other values occur."""
    top = values.max(initial=0)
    if top not in _WHITES or values.dtype.kind != "u" or _on_border(values == top) <= 0.5:
        return False
    patches = _patches(values == top, connectivity=1)
    largest = patches == np.bincount(patches.ravel())[1:].argmax() + 1
    return bool(0.5 < largest.mean() < 1 and _on_border(largest) > 0.5)


def _has_void(values: Array) -> bool:
    """Whether 255 stands far above the other values."""
    if values.max(initial=0) != VOID:
        return False
    others = np.unique(values[(values != VOID) & (values > 0)])
    return len(others) > 0 and bool(others[-1] < min(max(64, 2 * len(others)), VOID - 5))


def _counts_from_zero(values: Array) -> bool:
    """Whether -1 lies as the background of several labels, as in the result of a clustering."""
    several = values.max() > 1 and not values.all()
    return bool(several and _on_border(values == UNLABELLED) > 0.5 and _is_rim(values, UNLABELLED))


def _is_rim(values: Array, rim: int) -> bool:
    """Whether the other paint borders on more of this value than of 0."""
    from scipy.ndimage import binary_dilation

    around = values[binary_dilation((values != rim) & (values > 0), axes=(-2, -1))]
    return bool(np.count_nonzero(around == rim) > np.count_nonzero(around == 0))


def _pixels_of(value: Value, values: Array, pixels: Callable[[], Array] | None) -> Mask:
    if isinstance(value, int):
        # The numbers that were given to colours differ from file to file.
        own = value == 0 or _colours(values, pixels) is None
        return (values == value) & own
    picture = (values if pixels is None else pixels()).reshape(*values.shape, -1)[..., :3]
    return np.asarray((picture == tuple(bytes.fromhex(value[1:]))).all(axis=-1))


def _colours(values: Array, pixels: Callable[[], Array] | None) -> Array | None:
    """The picture, if the values stand for its colours. A palette's indices are 8-bit."""
    if pixels is None or values.dtype != np.int32:
        return None
    picture = pixels()
    return picture[..., :3] if picture.ndim > values.ndim and picture.dtype == np.uint8 else None


def _named(label: int, values: Array, pixels: Callable[[], Array] | None) -> Value:
    if (colours := _colours(values, pixels)) is None:
        return label
    return "#" + colours[np.unravel_index((values == label).argmax(), values.shape)].tobytes().hex()
