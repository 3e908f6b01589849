"""The sample data: a synthetic epithelium, its reference and a simulated crowd."""

from dataclasses import dataclass

from napari_iastaple.model.arrays import Array, Labels, Shape
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.simulate.job import simulate_crowd
from napari_iastaple.simulate.tissue import make_tissue
from napari_iastaple.simulate.workers import hire_workers

SHAPE = (384, 480)


@dataclass(frozen=True, eq=False)
class Sample:
    """A synthetic image with its true cells and a simulated crowd."""

    image: Array
    reference: Labels
    crowd: Crowd


def make_sample(
    seed: int = 0,
    *,
    shape: Shape = SHAPE,
    cell_width: float = 22,
    workers: int = 14,
    cheats: float = 0.15,
    passes: int = 2,
) -> Sample:
    """Make the same sample for the same arguments, with no download."""
    tissue = make_tissue(shape, cell_width, seed)
    hired = hire_workers(workers, cheats=cheats, seed=seed)
    crowd = simulate_crowd(tissue.reference, hired, passes=passes, seed=seed)
    return Sample(tissue.image, tissue.reference, crowd)
