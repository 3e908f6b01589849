"""The model of which objects are real, and of which pieces belong to them.

docs/method.md has the equations. The laws of a consensus are bounds on what it may conclude, in
`_outvoted` and `shapes`.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from napari_iastaple.fusion.instances.grouping import Objects, group
from napari_iastaple.fusion.instances.pieces import Pieces, entries
from napari_iastaple.fusion.logistic import sigmoid
from napari_iastaple.fusion.plus.separate.machines import Machine
from napari_iastaple.fusion.plus.separate.workers import (
    Reliability,
    joining_and_parting,
    opportunities,
)
from napari_iastaple.fusion.problem import Beliefs, Problem
from napari_iastaple.model.arrays import Array, Mask

FALSE_RATE = 0.15
"""How often a false object is drawn, compared with a real one."""
LEAST_VOTES = 1 / 3
"""An object that nobody disputes is as likely as not if it has this much of a trusted vote."""
PARTIAL_SILENCE = 0.25
"""Workers who pick their objects pass over the same ones, so their silence counts this much."""
MACHINE_SAY = 0.6
"""On the shape of an object, a sure machine counts as this many workers: less than one."""
WALL_SAY = 3.0
"""On a disputed wall between packed cells, the model of walls counts as this many."""
INSET_WIDTH = 8.0
"""Workers click inside an object's edge. So on one this many pixels wide, being inside a polygon
counts twice as much as being outside one."""
_USUAL_HIT, _MOST_HIT = 0.7, 0.95
"""The share of the real objects that a task is expected to draw, and that it can at most."""
_SEARCHED = 0.3
"""Workers searched a place if they would all miss an object there less often than this."""
_EM_STEPS = 15


class Posterior:
    """The objects that were proposed, and the evidence on each."""

    def __init__(
        self,
        problem: Problem,
        pieces: Pieces,
        reliability: Reliability,
        machines: Sequence[Machine] = (),
    ) -> None:
        self._problem, self.pieces, self.reliability, self.machines = (
            problem,
            pieces,
            reliability,
            machines,
        )
        self._precision = np.concatenate(
            [0 * reliability.say, *(each.precision for each in machines)]
        )
        self.objects = objects = self._grouped()
        self._seen = seen = opportunities(problem, objects)
        self._complete, self._blank_say = (
            problem.complete[seen.task],
            reliability.blank_say[seen.task],
        )
        self._silence = self._blank_say * ~seen.drew * np.where(self._complete, 1, PARTIAL_SILENCE)
        self._votes = objects.drew[:, : pieces.worker_tasks].sum(axis=1)
        own = entries(objects.drew, seen.object, seen.task)
        self._vouched = (self._votes[seen.object] - own).clip(0, 1)

    def _grouped(self) -> Objects:
        """Group the pieces, learn from that who merges and who splits, and group them again."""
        pieces, say = self.pieces, MACHINE_SAY * self._precision
        say[: len(self.reliability.say)] = self.reliability.say
        machines = np.full(
            len(self.machines), WALL_SAY / MACHINE_SAY if self._problem.packed else 1
        )
        alike = np.r_[np.ones(pieces.worker_tasks), machines]
        joining, parting = joining_and_parting(group(pieces, say, alike, alike))
        return group(pieces, say, np.r_[joining, machines], np.r_[parting, machines])

    def counts(self, real: Array) -> Array:
        """(tasks, 2): of the `real` objects that others drew, those that it lacks, and the rest."""
        seen, tasks = self._seen, self.pieces.worker_tasks
        weight = self._vouched * real[seen.object]
        return np.bincount(2 * seen.task + seen.drew, weight, 2 * tasks).reshape(-1, 2)

    def _hit_rates(self, real: Array) -> Array:
        """For each opportunity, the chance that its task would draw a real object."""
        seen = self._seen
        lacks, has = self.counts(real)[seen.task].T
        # A task's silence on an object must not excuse itself.
        lacks = (lacks - self._vouched * real[seen.object] * ~seen.drew).clip(min=0)
        return ((has + _USUAL_HIT) / (has + lacks + 1)).clip(max=_MOST_HIT)

    def existence(self, real: Array) -> Array:
        """The chance of each object, given the tasks' rates if the `real` ones are all."""
        seen, hit = self._seen, self._hit_rates(real)
        silence_log_odds = self._total(self._silence * np.log((1 - FALSE_RATE * hit) / (1 - hit)))
        support_log_odds = (self._votes - LEAST_VOTES) * np.log(1 / FALSE_RATE)
        by_workers = (
            sigmoid(support_log_odds - silence_log_odds) * (self._votes > 0) * ~self._outvoted
        )

        # Where few workers overlap, only the image can tell that they pick their objects.
        hit = hit.clip(max=min((each.thoroughness for each in self.machines), default=1))
        overlooked = np.exp(self._total(self._blank_say * seen.near * np.log1p(-hit)))
        unseen = (self._total(self._complete) == 0) & (overlooked > _SEARCHED)
        return np.maximum(by_workers, self._by_machines * unseen) * self.objects.stands

    def _total(self, by_opportunity: Array) -> Array:
        return np.bincount(self._seen.object, by_opportunity, len(self.objects))

    @cached_property
    def _outvoted(self) -> Mask:
        """Whether complete annotations left an object out: most of them, or two against one."""
        against = self._complete & ~self._seen.drew
        alone = (self._votes <= 1) & (self._total(against) >= 2)
        return alone | (self._total(against * self._blank_say) > self._votes + 0.5)

    @cached_property
    def _by_machines(self) -> Array:
        objects = self.objects
        wrong = np.bincount(objects.home + 1, np.log1p(-self._precision), len(objects) + 1)
        return 1 - np.exp(wrong[1:])

    @cached_property
    def mode(self) -> Array:
        """The chances of existence by EM, without sampling."""
        exists = np.ones(len(self.objects))
        for _ in range(_EM_STEPS):
            exists = self.existence(exists)
        return exists

    def shapes(self, exists: Array) -> tuple[Array, Array, Array]:
        """For each piece: its label or 0, its share of the votes, and the chance of its object.

        Whatever becomes of an object, a piece stays if most complete annotations painted it, and
        goes if a complete annotation saw it and nobody painted it.
        """
        pieces, objects = self.pieces, self.objects
        owner, share = objects.shapes(exists > 0.5)
        chance = np.append(exists, 0)[owner]
        inside = share * np.append(self._inside_say, 1)[owner]
        share = inside / (inside + (1 - share).clip(min=0))

        worker, complete, say = np.zeros((3, len(pieces.sees_all)))
        own = slice(pieces.worker_tasks)
        worker[own], complete[own] = 1, self._problem.complete
        say[own] = self._problem.complete * self.reliability.blank_say * objects.steadiness[own]
        vote = pieces.painted_by(say) / pieces.seen_by(say).clip(min=1e-9)
        painters, saw = pieces.painted_by(complete), pieces.seen_by(complete)
        most = (vote > 0.5) & (2 * painters > saw)
        upheld = vote * (most & ((painters > 1) | (pieces.seen_by(worker) == 1)))
        share = np.maximum(share * ((chance > 0.5) | (upheld == 0)), upheld)
        share[(saw > 0) & (pieces.painted_by(worker) == 0)] = 0
        return owner + 1, share.round(9), np.maximum(chance, upheld).round(9)

    @cached_property
    def _inside_say(self) -> Array:
        """For each object, what a vote for a pixel counts, where one against it counts 1."""
        objects, problem = self.objects, self._problem
        polygons = np.isin(
            np.arange(len(objects)), objects.home[problem.body[problem.outlines.drawn]]
        )
        return 1 + polygons * INSET_WIDTH / objects.area ** (1 / len(problem.image_shape))

    def beliefs(self, exists: Array) -> Beliefs:
        silent = self._total(self._silence * self._hit_rates(exists))
        # A machine misses as large a share where nobody looked as where workers did.
        recall = max((each.recall for each in self.machines), default=1)
        missed = exists[(self._votes == 0) & (exists > 0.5)].sum() * (
            1 / max(recall, _SEARCHED) - 1
        )
        names = tuple(each.name for each in self.machines)
        if "blobs" in names:
            # Workers overlook a whole kind at once, so a blob among their outlines stays in doubt.
            blob = self.objects.drew[:, [-1]].sum(axis=1) > 0
            unsettled = blob & (self._total(self._complete) == 0) & self.objects.stands
            exists = np.maximum(exists, unsettled * self._by_machines.clip(max=0.5) / (1 + silent))
        return Beliefs(self.objects, exists, silent, names, float(missed))
