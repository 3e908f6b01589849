"""What the values of a mask mean: background, not annotated, an object or a class."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from napari_iastaple.errors import InputError, OptionError, Remedy, some_of
from napari_iastaple.io.annotations.label_names import meaning
from napari_iastaple.io.annotations.options import DEFAULTS, ReadingOptions, Value
from napari_iastaple.io.images.sources import FileImage, without_rounding_errors
from napari_iastaple.model.arrays import Array, Mask
from napari_iastaple.model.result import ClassImage, class_values

VOID = 255
"""What Pascal VOC and its successors paint where nothing was decided."""
UNLABELLED = -1
_FEW_VALUES = 5
_MOST_CLASS_VALUES = 255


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
        named = {self.name_of(label): label for label in labels}
        classes = np.zeros(self.labels.shape, np.int32)
        for each, value in class_values(list(named)).items():
            classes[self.labels == named[each]] = value
        return ClassImage(classes, tuple(named))


@dataclass
class MaskReader:
    """Reads masks that belong together, and asks if their background is unclear.

    Call `check` after the last: among masks that divide the whole image into many regions, one
    with few regions is of that kind too.
    """

    options: ReadingOptions = DEFAULTS
    _questions: list[OptionError] = field(default_factory=list)
    _partitions: int = 0
    _suspect: tuple[Array, str, Callable[[], Array] | None] | None = None

    def read_file(self, frame: FileImage, values: Array | None = None) -> Paint:
        """`values` stands in for the file's labels, if they were loaded already."""
        if frame.layout.segments:
            return self._flattened(self.read_layers(frame))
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

    def _flattened(self, layers: list[Paint]) -> Paint:
        """Later layers cover earlier ones."""
        labels = np.zeros(layers[0].labels.shape, np.int64)
        names: dict[int, str] = {}
        for layer in layers:
            first, painted = labels.max(), layer.labels != 0
            labels[painted] = first + layer.labels[painted]
            names |= {first + v: layer.name_of(v) for v in np.unique(layer.labels[painted])}
        unseen = np.logical_or.reduce([each.unseen for each in layers])
        labels[unseen] = 0
        binary = self.options.mask_kind == "binary"
        return Paint(labels != 0 if binary else labels, unseen, _namer(names))

    def read(self, mask: Array, name: str, pixels: Callable[[], Array] | None = None) -> Paint:
        """Settle a mask. NaN, -1 and masked pixels were not annotated.

        `pixels` gives the picture, if the mask's values are numbers for its colours.
        """
        options = self.options
        values, unseen = whole_numbers(mask, name)
        if values.dtype.kind == "i" and options.background != UNLABELLED and values.min() < 0:
            unseen = unseen | (values == UNLABELLED)
            values = values * ~unseen
        inverted = options.background is None and not options.ignored and _lies_on_white(values)
        if options.of_masks() == DEFAULTS and not inverted and _is_plain(values, unseen):
            return Paint(values, unseen, lambda label: str(_named(label, values, pixels)))
        if not self._questions:
            self._suspect = mask, name, pixels
        if inverted:
            white = _named(int(values.max()), values, pixels)
            raise OptionError(
                f"{name} is mostly {white}, which runs round the rest as a background does.",
                Remedy("If the objects are dark on a light background,", "background", white),
                Remedy(f"If {white} marks what was not annotated,", "ignore", white),
                Remedy(f"If {white} is paint,", "background", 0),
            )
        ignored = [_pixels_of(each, values, pixels) for each in options.ignored]
        stated = None
        if options.background is not None:
            stated = _pixels_of(options.background, values, pixels) & ~unseen
            if _numbers_objects(values, stated, 0 in options.ignored):
                stated = None
                ignored = [each for each in ignored if values[each].any()]
        remarks = [f"{some_of(options.ignored)} is not annotated"] * any(map(np.any, ignored))
        unseen = np.logical_or.reduce([unseen, *ignored])
        open_void = options.mask_kind in ("auto", "classes") and options.background != VOID
        if open_void and not options.ignored and _has_void(values, name, options.mask_kind):
            unseen = unseen | (values == VOID)
            remarks.append(f"the rim of {VOID} round the objects is not annotated")

        blank, spare = (values == 0) & ~unseen, None
        if stated is not None and stated.any():
            remarks += [f"the background is {options.background}"] * (options.background != 0)
            spare, blank = int(values.max()) + 1, stated
        elif options.background not in (None, 0) and blank.any():
            remarks.append(f"the background is 0, and not {options.background}")
        elif options.background is None and not blank.any() and not unseen.all():
            remarks.append(self._without_background(values, unseen, name, pixels))
        labels = values if spare is None else np.where(values == 0, np.int64(spare), values)
        labels = np.where(blank | unseen, labels.dtype.type(0), labels)

        def name_of(label: int) -> str:
            return str(_named(0 if label == spare else label, values, pixels))

        labels = labels != 0 if options.mask_kind == "binary" else labels
        return Paint(labels, unseen, name_of, ", and ".join(filter(None, remarks)))

    def instances(self, paint: Paint) -> Array:
        """The labels, in which each patch of a class has a number of its own."""
        from skimage.measure import label

        by_class = self.options.mask_kind == "classes"
        return np.asarray(label(paint.labels)) if by_class else paint.labels

    def check(self) -> None:
        if len(self._questions) > self._partitions:
            raise self._questions[0]

    def reread(self, options: ReadingOptions) -> Paint | None:
        """The mask that was asked about, as other options would settle it."""
        return None if self._suspect is None else MaskReader(options).read(*self._suspect)

    def _without_background(
        self, values: Array, unseen: Mask, name: str, pixels: Callable[[], Array] | None
    ) -> str:
        from skimage.measure import label

        seen = values[~unseen]
        # A sample shows much sooner that a label image has many values.
        found, areas = np.unique(seen[:: len(seen) // 10_000 + 1], return_counts=True)
        if len(found) <= _FEW_VALUES:
            found, areas = np.unique(seen, return_counts=True)
        if len(found) == 1:
            return ""
        unclear = self.options.mask_kind in ("binary", "classes")
        if self.options.mask_kind == "auto" and len(found) <= _FEW_VALUES:
            # A region is one piece, but a class comes in many.
            pieces = label(np.where(unseen, 0, values)).max()
            unclear = pieces >= 2 * len(found)
            if len(found) == 2:
                # Two cells share the image's border, which a background has nearly to itself.
                border = _border(values) == found[0]
                unclear = pieces > 2 or not 0.2 < border.mean() < 0.8
        if unclear:
            shown = some_of([_named(each, values, pixels) for each in found[:6].tolist()], 6)
            commonest = _named(int(found[areas.argmax()]), values, pixels)
            self._questions.append(
                OptionError(
                    f"{name} has no 0 for a background, but the values {shown}.",
                    Remedy(
                        f"If the commonest, {commonest}, is background,", "background", commonest
                    ),
                    Remedy("If each value is a cell, and none is background,", "background", 0),
                )
            )
        else:
            self._partitions += 1
        return "there is no background, so each value is a region"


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
        raise InputError(
            f"{name} holds values that are not whole numbers, so it is not a mask or label image. "
            "If they are probabilities, apply a threshold first."
        )
    return values, unseen


def _namer(names: dict[int, str]) -> Callable[[int], str]:
    return lambda label: names.get(label, str(label))


def _border(values: Array) -> Array:
    return np.concatenate([values.take([0, -1], axis).ravel() for axis in (-2, -1)])


def _lies_on_white(values: Array) -> bool:
    """Whether one patch of white fills most of a mask and of its border, and other values occur."""
    if values.dtype.kind != "u" or not values.size:
        return False
    whites = VOID, np.iinfo(values.dtype).max
    if np.median(border := _border(values)) not in whites or border.max() != values.max():
        return False
    from skimage.measure import label

    patches = label(values == border.max(), connectivity=1)
    largest = patches == np.bincount(patches.ravel())[1:].argmax() + 1
    return bool(0.5 < largest.mean() < 1 and _border(largest).mean() > 0.5)


def _is_plain(values: Array, unseen: Mask) -> bool:
    """The quick way out for most masks: there is a background of 0, and no void."""
    if values.dtype == bool:
        return True
    painted = np.count_nonzero(values)
    if values.size - painted <= np.count_nonzero(unseen):
        return False
    return bool(values.max() != VOID or np.count_nonzero(values == VOID) == painted)


def _numbers_objects(values: Array, stated: Mask, zero_is_ignored: bool) -> bool:
    """Whether the stated background is just one object of an ordinary label image.

    The options hold for every file of a job, though its reference may come from another tool.
    """
    many = len(np.unique(values)) > (_FEW_VALUES if zero_is_ignored else 2)
    return many and stated.sum() < values.size - np.count_nonzero(values)


def _has_void(values: Array, name: str, kind: str) -> bool:
    """Whether 255 stands far above the other values, and runs round them."""
    if values.max() != VOID:
        return False
    void, low = values == VOID, (values != VOID) & (values != 0)
    others = np.unique(values[low])
    if not len(others) or others[-1] >= min(max(64, 2 * len(others)), VOID - 5):
        return False
    if _contact(low, void) > _contact(low, values == 0):
        return True
    if kind == "classes":
        return False
    raise OptionError(
        f"{name} holds {VOID} beside much lower values: {some_of(others.tolist())}.",
        Remedy(f"If {VOID} marks what was not annotated,", "ignore", VOID),
        Remedy("If it is paint like the others,", "mask_kind", "labels"),
    )


def _contact(first: Mask, second: Mask) -> int:
    """The number of pixel edges between two masks."""
    turns = ([np.rot90(each, turn, (-2, -1)) for each in (first, second)] for turn in range(4))
    return sum(int(np.count_nonzero(one[..., 1:] & other[..., :-1])) for one, other in turns)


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
