"""What every method is given, and what it must give back."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Event
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from napari_iastaple.fusion.instances.grouping import Objects
from napari_iastaple.fusion.instances.pieces import Pieces, cut_into_pieces
from napari_iastaple.fusion.prepare.scales import Scales
from napari_iastaple.fusion.witnesses import Witness
from napari_iastaple.geometry.bodies import bodies_by_task
from napari_iastaple.geometry.filters import enlarge, repeat, sample, shrink
from napari_iastaple.geometry.labels import watershed
from napari_iastaple.geometry.outlines import Outlines
from napari_iastaple.geometry.votes import Votes, rasterize
from napari_iastaple.model.arrays import Array, Labels, Mask, Shape
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import Corrections, LearnedModel
from napari_iastaple.runtime.progress import relayed

Stage = TypeVar("Stage")


class Stages:
    """The finished stages of one fusion, each under its type. None may depend on corrections."""

    def __init__(self, *, kept: bool = False) -> None:
        """Unless they are `kept` for a later run, each goes as soon as it has served."""
        self._kept = kept
        self._done: dict[type, Any] = {}

    def get(self, kind: type[Stage]) -> Stage | None:
        return self._done.get(kind)

    def put(self, stage: object) -> None:
        if self._kept:
            self._done[type(stage)] = stage


class FusionCache:
    """Keeps the stages of the last fusion, so that fusing again after a correction is quick.

    They are reused only for the very same image, tasks and settings, so a cache never changes a
    result.
    """

    def __init__(self) -> None:
        self._last: tuple[object, Stages] = None, Stages()

    def stages(self, inputs: object) -> Stages:
        last = self._last
        if last[0] != inputs:
            last = self._last = inputs, Stages(kept=True)
        return last[1]


@dataclass(frozen=True, eq=False)
class Problem:
    """One image and its tasks, measured and ready for a method."""

    gray: Array
    crowd: Crowd
    outlines: Outlines
    votes: Votes
    scales: Scales
    parameters: Parameters
    known: Array
    """int8: 1 where the user's corrections fix membrane or foreground, -1 the other label, or 0."""
    pooled: LearnedModel | None
    channel_weights: Array
    image_shape: Shape
    """That of the image or volume. All else lies on its sheet, where an outline is a section."""
    as_drawn: Crowd
    """The crowd as it lies on the image or volume."""
    draft: Outlines | None = None
    """A machine's instances."""
    crowd_shift: Array | None = None
    """By how much `crowd` was moved to fit the image; see `registration`."""
    messages: tuple[str, ...] = ()
    """What the user should know about how the inputs were taken."""
    stop: Event = field(default_factory=Event)
    stages: Stages = field(default_factory=Stages)
    previous: Labels | None = None
    corrections: Corrections | None = None
    tissue: Mask | None = None
    """These three lie on the image or volume, and are for the result; see `engine.Fusion`."""
    corrected: Labels | None = None
    """The corrected cells on the sheet, for a method to learn from."""
    for_model: bool = False
    """The model is wanted for other images, even if this one could do without it."""
    witnesses: tuple[Witness, ...] = ()
    """Neighbouring frames, at the image's own size. No stage may depend on them."""
    annotated: Mask | None = None
    """On a region of a slide: the pixels that are more than context."""

    @property
    def shape(self) -> Shape:
        return self.gray.shape

    @property
    def packed(self) -> bool:
        """Whether the target is packed cells, and not separate objects."""
        return self.parameters.kind.packed

    @property
    def volume(self) -> bool:
        return len(self.image_shape) > 2

    @cached_property
    def complete(self) -> Mask:
        """For each task, whether what it left blank is empty."""
        return np.array([task.is_complete for task in self.as_drawn.tasks], np.bool_)

    @property
    def settled(self) -> bool:
        """Whether complete annotations cover all of the image."""
        whole = not self.packed and (self.complete & self.outlines.sees_all).any()
        return bool(whole or self.votes.coverage(self.complete).all())

    @cached_property
    def body(self) -> Array:
        """For each of the workers' outlines, the number of its instance."""
        return bodies_by_task(self.as_drawn, self.outlines, self.image_shape)

    def pieces(self) -> Pieces:
        """The pixels on which all workers said the same."""
        return cut_into_pieces(self.image_shape, self.outlines, [], [self.body])

    @cached_property
    def coverage(self) -> Array:
        return self.votes.coverage()

    @property
    def step(self) -> int:
        """How much to shrink the image, to come near cells of 20 px with membranes of 3."""
        cell, membrane = self.scales.cell_width, self.scales.membrane_width
        if not self.packed:
            return max(1, int(cell / 24))
        if not self.outlines.drawn.any() and self.outlines.area.sum() > self.gray.size / 2:
            # Masks of the whole image say where each wall is to the pixel.
            return 1
        return max(1, min(round(np.sqrt(cell / 20 * membrane / 3)), int(cell / 14)))

    def shrunk(self) -> "Problem":
        step, scales = self.step, self.scales
        if step == 1:
            return self
        outlines = self.outlines.shrunk(step)
        return replace(
            self,
            gray=shrink(self.gray, step),
            outlines=outlines,
            votes=rasterize(outlines, self.parameters.target, scales.membrane_width / step),
            scales=Scales(
                scales.membrane_width / step, scales.cell_width / step, scales.shading_scale / step
            ),
            draft=None if self.draft is None else self.draft.shrunk(step),
            known=sample(self.known, step),
            corrected=None if self.corrected is None else sample(self.corrected, step),
        )

    def model(self, kind: type[LearnedModel] = LearnedModel, **parts: Any) -> LearnedModel:
        return kind(
            **vars(self.scales),
            workers=self.outlines.workers,
            channel_weights=self.channel_weights,
            crowd_shift=self.crowd_shift,
            outlines_seen=len(self.outlines),
            **parts,
        )

    def vote_share(self) -> Array:
        """The share of the votes that are for membrane; NaN where there are none."""
        weights = np.ones((self.votes.task_count, 2)) * self.votes.say
        # Fractions of a vote add up to whole votes only after rounding.
        voters = np.abs(np.rint(self.votes.total(weights)))
        share = self.votes.total(weights * [0, 1]).clip(0, voters)
        with np.errstate(invalid="ignore"):
            share /= voters
        return share


@dataclass(frozen=True, eq=False)
class Step:
    """A method's report in mid-run."""

    phase: str
    fraction: float
    probability: Callable[[], Array] | None = None
    change: float | None = None


@dataclass(frozen=True, eq=False)
class Verdicts:
    """What a method that decides walls as wholes made of them, as log odds."""

    cells: Labels
    """Those that it judged."""
    lower: Array
    higher: Array
    """The cells on the two sides of each kept wall, in rising order of pair."""
    kept: Array
    seen: Array
    """For each kept wall: the log odds from all evidence, and from the image and shapes alone."""
    hidden: Array
    """For each cell, the likeliest wall that was dropped inside it."""
    drafted: Mask
    """For each cell, whether it is one of the draft's."""
    image_skill: float | None
    """How well the image foretells the outlines, from 0 to 1; None if it was not used."""
    image_errors: float
    """The walls that the image alone misjudges, for each cell that workers outlined."""


@dataclass(frozen=True, eq=False)
class Beliefs:
    """What a method made of each object that was proposed; object i has the label i + 1."""

    objects: Objects
    exists: Array
    silent: Array
    """The weight of the workers who would have drawn it, and did not."""
    machines: tuple[str, ...] = ()
    """What the tasks after the workers' are: "draft", "image" or "blobs"."""
    missed: float = 0.0
    """How many objects are expected to be missing where only machines looked."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A method's answer. What it leaves as None follows from the probability."""

    probability: Array
    model: LearnedModel
    cells: Labels | None = None
    background: Mask | None = None
    """For each id in `cells`, whether it is empty space and no cell."""
    landscape: Array | None = None
    """The uint8 heights along whose ridges the walls run."""
    verdicts: Verdicts | None = None
    trust: Array | None = None
    """For each outline, how much its word counts, from 0 to 1."""
    messages: tuple[str, ...] = ()
    missed: float = 0.0
    """How many packed cells are expected in its `background`."""
    rates: Array | None = None
    """(workers, 2, 2): the method's own confusion rates, if the ranking should show those."""
    read_as: Outlines | None = None
    """The workers' outlines, if the method did not take them as `Problem.outlines` has them."""
    beliefs: Beliefs | None = None
    """Given if `cells` were voted on as whole instances, in as many dimensions as there are."""

    def redrawn(self, cells: Labels) -> "Estimate":
        """With the same cells under the same labels, on other pixels."""
        verdicts = self.verdicts and replace(self.verdicts, cells=cells)
        return replace(self, cells=cells, verdicts=verdicts)


Steps = Generator[Step, None, Estimate]


class Method(Protocol):
    """A way of fusing. Its stages are fields, so `dataclasses.replace` swaps one."""

    reads_image: ClassVar[bool] = False
    """If not, it has no answer where nobody drew."""
    takes_draft: ClassVar[bool] = False
    """If not, a draft is refused."""
    takes_witnesses: ClassVar[bool] = False
    """Whether neighbouring frames vote on the walls of packed cells."""
    takes_volumes: ClassVar[bool] = True
    bytes_per_pixel: ClassVar[int] = 55
    """Of memory at its peak, at most; `checks.memory_needed` adds that of the outlines."""
    suspicion_weights: ClassVar[str] = "suspicion"
    """The file in `weights` that says how likely its cells are to be wrong."""

    def estimate(self, problem: Problem) -> Steps:
        """Yield reports on the way, and end soon after `problem.stop` is set."""

    def teach(
        self, model: LearnedModel, corrected: Iterable[tuple[Problem, Corrections]]
    ) -> LearnedModel:
        """The model after it has seen the user's corrections, if it can learn from them."""
        return model


def on_working_grid(method: Callable[[Problem], Steps], problem: Problem) -> Steps:
    """The models' neighbourhoods are in pixels, so large cells are made small enough for them."""
    step, shape = problem.step, problem.shape
    if step == 1:
        return (yield from method(problem))

    def at_full_size(report: Step) -> Step:
        small = report.probability
        return replace(report, probability=small and (lambda: enlarge(small(), step, shape)))

    return _enlarged((yield from relayed(method(problem.shrunk()), at_full_size)), problem)


def _enlarged(estimate: Estimate, problem: Problem) -> Estimate:
    step, shape = problem.step, problem.shape
    estimate = replace(
        estimate,
        probability=enlarge(estimate.probability, step, shape),
        model=replace(estimate.model, **vars(problem.scales), step=step),
    )
    if estimate.cells is None or estimate.landscape is None:
        return estimate
    landscape = enlarge(estimate.landscape, step, shape).astype(np.uint8)
    return estimate.redrawn(watershed(repeat(estimate.cells, step, shape), landscape))
