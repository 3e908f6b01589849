"""Lets the frames of a movie check each other, with only a few of them in memory at a time.

A frame is fused alone, then again with the votes of its neighbours as they were alone, and last it
is compared with the frames beside it as they were voted on. No step reads its own kind, so the
order of the work changes nothing.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from napari_iastaple.editing.corrections import collect_corrections
from napari_iastaple.fusion.finish.flicker import with_flicker
from napari_iastaple.fusion.problem import FusionCache
from napari_iastaple.fusion.witnesses import REACH, Witness
from napari_iastaple.model.job import ImageWork
from napari_iastaple.model.result import Result
from napari_iastaple.model.scratch import Scratch
from napari_iastaple.tracking.motion import Motion, MovedFrame

Fuse = Callable[[int, FusionCache | None, tuple[Witness, ...]], tuple[ImageWork, Result] | None]
"""Fuses one image, or gives None if that fails."""


def frames_around(movie: range, index: int, present: Collection[int], reach: int) -> list[int]:
    """The frames so near to one, as far as none in between is missing."""
    found = []
    for side in (-1, 1):
        for other in range(index + side, index + side * (reach + 1), side):
            if other not in movie or other not in present:
                break
            found.append(other)
    return sorted(found)


@dataclass(eq=False)
class _Frame:
    work: ImageWork
    alone: Result
    cache: FusionCache | None
    voted: Result | None = None
    motion: Motion | None = None
    """From the frame before."""


class Movie:
    """The frames that are under way. Each step may run on several frames at once."""

    def __init__(self, indices: range, fuse: Fuse, *, voting: bool, caching: bool) -> None:
        """`caching` keeps each frame's stages until its vote, which trades memory for time."""
        self._indices, self._fuse, self._reach = indices, fuse, REACH * voting
        self._caching = caching and voting
        self._frames: dict[int, _Frame] = {}

    def steps(
        self, todo: Sequence[int], present: Collection[int], at_once: int
    ) -> Iterator[tuple[Callable[[int], None], list[int], list[int]]]:
        """Each step with its frames, and the frames whose `result` is ready after it."""
        frames, reach = self._frames, self._reach
        tried: set[int] = set()

        def around(some: Iterable[int], among: Collection[int], reach: int) -> list[int]:
            near = (j for i in some for j in (i, *frames_around(self._indices, i, among, reach)))
            return [index for index in dict.fromkeys(near) if index in among]

        for start in range(0, len(todo), at_once):
            batch = todo[start : start + at_once]
            new = [index for index in around(batch, present, reach + 1) if index not in tried]
            tried.update(new)
            yield self.fuse_alone, new, []
            yield self._link, [i for i in frames if i - 1 in frames and not frames[i].motion], []
            unvoted = [index for index in around(batch, frames, 1) if not frames[index].voted]
            yield self._vote, unvoted, [index for index in batch if index in frames]
            for index in frames.keys() - around(todo[start + at_once :], present, reach + 1):
                del frames[index]

    def result(self, index: int) -> tuple[ImageWork, Result, list[int]]:
        """A frame's work and result, and the other frames that had a part in it."""
        frame = self._frames[index]
        assert frame.voted is not None
        result, beside = frame.voted, frames_around(self._indices, index, self._frames, 1)
        if len(beside) == 2 and len(result.cell_table):
            before, after = (self._moved(index, other, voted=True) for other in beside)
            result = with_flicker(result, before, after, collect_corrections(frame.work))
        others = frames_around(self._indices, index, self._frames, self._reach + 1)
        return frame.work, result, others

    def so_far(self) -> dict[int, tuple[ImageWork, Result]]:
        """The best estimate of each frame that is under way."""
        return {at: (each.work, each.voted or each.alone) for at, each in self._frames.items()}

    def fuse_alone(self, index: int) -> None:
        cache = FusionCache() if self._caching else None
        if done := self._fuse(index, cache, ()):
            self._frames[index] = _Frame(done[0], Scratch().stow(done[1]), cache)

    def _link(self, index: int) -> None:
        before, frame = self._frames[index - 1], self._frames[index]
        frame.motion = Motion.between(before.alone.cells, frame.alone.cells)

    def _vote(self, index: int) -> None:
        frame, witnesses = self._frames[index], []
        reach = self._reach if len(frame.alone.cell_table) else 0
        for other in frames_around(self._indices, index, self._frames, reach):
            seen, moved = self._frames[other], self._moved(index, other, voted=False)
            witness = Witness.of(moved, seen.alone, collect_corrections(seen.work), other < index)
            witnesses += [witness] * bool(witness.say.any())
        done = self._fuse(index, frame.cache, tuple(witnesses)) if witnesses else None
        # A fusion that was cut short is worse than the whole one without witnesses.
        frame.voted = Scratch().stow(done[1]) if done and not done[1].stopped else frame.alone
        frame.cache = None

    def _moved(self, index: int, other: int, *, voted: bool) -> MovedFrame:
        frames, (first, last) = self._frames, sorted((index, other))
        path = [motion for at in range(first, last) if (motion := frames[at + 1].motion)]
        if other < index:
            path = [motion.reversed() for motion in reversed(path)]
        own, seen = ((voted and frames[at].voted) or frames[at].alone for at in (index, other))
        return MovedFrame.of(own.cells, seen.cells, path, own.parameters.kind.packed)
