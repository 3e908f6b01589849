"""iastaple-plus as a `Method`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from napari_iastaple.fusion.plus.packed.cells import PackedCells
from napari_iastaple.fusion.plus.packed.complete_cells import fuse_complete_cells
from napari_iastaple.fusion.plus.separate.objects import fuse_objects
from napari_iastaple.fusion.plus.teaching import (
    corrections_teach,
    retrained,
    with_corrections_as_outlines,
)
from napari_iastaple.fusion.problem import Method, Problem, Stages, Steps, on_working_grid
from napari_iastaple.model.learned import PlusModel
from napari_iastaple.model.result import Corrections, LearnedModel


@dataclass(frozen=True)
class IastaplePlus(Method):
    reads_image = True
    takes_draft = True
    takes_witnesses = True
    bytes_per_pixel = 70
    suspicion_weights = "suspicion-plus"

    cells: Callable[[Problem], Steps] = PackedCells()
    objects: Callable[[Problem], Steps] = fuse_objects

    def estimate(self, problem: Problem) -> Steps:
        if not problem.packed:
            if corrections_teach(problem):
                return self.objects(replace(problem, stages=Stages()))
            return self.objects(replace(problem, corrected=None))
        walls = partial(on_working_grid, self.cells)
        if problem.corrected is not None and corrections_teach(problem):
            # No stage that corrections have changed may be kept for the next run.
            walls = partial(with_corrections_as_outlines, walls, problem.corrected)
            problem = replace(problem, stages=Stages())
        return fuse_complete_cells(walls, problem) if problem.complete.any() else walls(problem)

    def teach(
        self, model: LearnedModel, corrected: Iterable[tuple[Problem, Corrections]]
    ) -> LearnedModel:
        return retrained(model, corrected) if isinstance(model, PlusModel) else model
