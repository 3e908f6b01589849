"""Simulated workers, who answer a request carefully, sloppily or by cheating."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import shapely
from shapely import Geometry, LineString, Polygon

from napari_iastaple.crowdsourcing.ledger import Request
from napari_iastaple.errors import InputError
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Outline, Task, Tile
from napari_iastaple.simulate.tissue import ReferenceCells

WorkerKind = Literal["careful", "sloppy", "scribbler", "copier"]
CHEATS: tuple[WorkerKind, ...] = ("scribbler", "copier")
"""A scribbler draws nonsense. A copier stamps one cell's shape over the tile, and hands in the
earlier outlines that were shown as their own."""


@dataclass(frozen=True)
class SimulatedWorker:
    """One worker's habits. Lengths are in twentieths of a typical cell's width."""

    name: str
    kind: WorkerKind
    tremor: float
    """The scatter of single clicks."""
    drift: float
    """The scatter of whole outlines."""
    shift: tuple[float, float]
    inset: float
    patience: float
    merges: float
    splits: float
    """These two are chances for each cell."""
    keenness: float
    """In proportion to the number of tasks that they take."""

    @property
    def cheats(self) -> bool:
        return self.kind in CHEATS


def hire_workers(
    count: int = 12, *, cheats: float = 0.15, sloppy: float = 0.3, seed: int = 0
) -> list[SimulatedWorker]:
    """Make workers named w001 and so on, with these shares of cheats and of sloppy ones."""
    if count < 1 or min(cheats, sloppy) < 0 or cheats + sloppy > 1:
        raise InputError(
            "A crowd needs at least one worker, and the shares of cheating and sloppy workers "
            "cannot be negative or add up to more than 1."
        )
    rng = np.random.default_rng([seed, count])
    kinds: list[WorkerKind] = [CHEATS[index % 2] for index in range(round(count * cheats))]
    kinds += ["sloppy"] * min(round(count * sloppy), count - len(kinds))
    kinds += ["careful"] * (count - len(kinds))
    order = rng.permutation(count)
    return [_hire(f"w{place + 1:03}", kinds[index], rng) for place, index in enumerate(order)]


def _hire(name: str, kind: WorkerKind, rng: np.random.Generator) -> SimulatedWorker:
    slack = rng.uniform(0.7, 1.3) * (1 if kind == "careful" else 2.2)
    return SimulatedWorker(
        name,
        kind,
        tremor=0.4 * slack,
        drift=0.25 * slack,
        shift=(rng.normal(0, 0.2 * slack), rng.normal(0, 0.2 * slack)),
        inset=rng.normal(0.15, 0.25) * slack,
        patience=22 / slack,
        merges=0.015 * slack**2,
        splits=0.006 * slack**2,
        keenness=rng.uniform(0.5, 1.5),
    )


def answer(
    worker: SimulatedWorker, request: Request, truth: ReferenceCells, rng: np.random.Generator
) -> Task:
    """Do one task."""
    tile = request.tile
    cells = _choose_cells(request, truth, rng)
    if worker.kind == "scribbler":
        count = rng.integers(request.cells // 2 + 1, request.cells + 2)
        rings = [_scribble(tile, truth.cell_width, rng) for _ in range(count)]
    elif worker.kind == "copier" and cells:
        stamp = _draw(worker, truth.polygon(cells[0]), truth, rng)
        places = _random_places(tile, len(cells), rng)
        rings = [stamp, *(stamp - stamp.mean(0) + place for place in places[1:])]
    else:
        shapes = _perceive(worker, cells, set(truth.visible_in(tile)), truth, rng)
        rings = [_draw(worker, shape, truth, rng) for shape in shapes]
    box = (tile.x, tile.y), (tile.x + tile.width, tile.y + tile.height)
    outlines = tuple(Outline(np.clip(ring, *box).round(2)) for ring in rings)
    if worker.kind == "copier":
        outlines += request.shown
    return Task(worker.name, request.name, outlines, tile, source="simulated")


def _choose_cells(request: Request, truth: ReferenceCells, rng: np.random.Generator) -> list[int]:
    """The marked cells, or else a patch of those that nobody has outlined yet."""
    visible = truth.visible_in(request.tile)
    if request.marks:
        marked = dict.fromkeys(truth.cell_at(x, y) for x, y in request.marks)
        return [cell for cell in marked if cell is not None and cell in visible]
    shapes = np.array([truth.polygon(cell) for cell in visible], object)
    for outline in request.shown:
        # A scribble across a cell does not pass for its outline, but a merged pair does.
        drawn = shapely.make_valid(Polygon(outline.points))
        shared = shapely.area(shapely.intersection(shapes, drawn))
        free = shared < np.maximum(0.7 * shapely.area(shapes), 0.3 * drawn.area)
        visible, shapes = visible[free], shapes[free]
    if not len(visible):
        return []
    centres = shapely.get_coordinates(shapely.centroid(shapes))
    distance = np.hypot(*(centres - rng.choice(centres)).T)
    order = np.argsort(distance + rng.normal(0, truth.cell_width / 2, len(distance)))
    return visible[order[: request.cells]].tolist()


def _perceive(
    worker: SimulatedWorker,
    cells: list[int],
    visible: set[int],
    truth: ReferenceCells,
    rng: np.random.Generator,
) -> list[Polygon]:
    """The shapes that the worker takes for cells, with a wall overlooked or imagined at times."""
    shapes: list[Polygon] = []
    taken = set()
    for cell in cells:
        if cell in taken:
            continue
        shape, luck = truth.polygon(cell), rng.random()
        taken.add(cell)
        if luck < worker.merges and (others := sorted(visible & {*truth.neighbours(cell)} - taken)):
            taken.add(other := rng.choice(others))
            shapes.append(_merged(shape, truth.polygon(other)))
        elif luck > 1 - worker.splits:
            shapes += _halves(shape, rng)
        else:
            shapes.append(shape)
    return shapes


def _draw(
    worker: SimulatedWorker, shape: Polygon, truth: ReferenceCells, rng: np.random.Generator
) -> Array:
    """Vertices near the shape's corners. More `patience` gives more of them."""
    unit, size = truth.cell_width / 20, np.sqrt(shape.area)
    inset, tremor = min(worker.inset * unit, size / 6), min(worker.tremor * unit, size / 8)
    shrunk = _largest(shape.buffer(-inset, join_style="mitre")) or shape
    points = shapely.get_coordinates(shapely.simplify(shrunk, size / worker.patience).exterior)[:-1]
    points = points + rng.normal(0, tremor, points.shape)
    return points + unit * rng.normal(worker.shift, worker.drift)


def _merged(first: Polygon, second: Polygon) -> Polygon:
    """Two neighbours taken for one cell."""
    return _largest(shapely.union(first.buffer(1), second.buffer(1)).buffer(-1)) or first


def _halves(shape: Polygon, rng: np.random.Generator) -> list[Polygon]:
    """One cell taken for two."""
    angle = rng.uniform(0, np.pi)
    reach = shape.length * np.array([np.cos(angle), np.sin(angle)])
    centre = shapely.get_coordinates(shape.centroid)[0]
    cut = LineString([centre - reach, centre + reach]).buffer(0.01)
    return [part for part in shapely.get_parts(shape - cut) if part.area > shape.area / 5]


def _scribble(tile: Tile, size: float, rng: np.random.Generator) -> Array:
    """A few quick clicks somewhere in the tile, with no regard for the image."""
    corners = rng.integers(3, 7)
    angles = (np.arange(corners) + rng.uniform(-0.35, 0.35, corners)) * 2 * np.pi / corners
    angles += rng.uniform(0, 2 * np.pi)
    radii = size * rng.uniform(0.35, 1.0) * rng.uniform(0.6, 1.2, corners)
    centre = _random_places(tile, 1, rng)
    return centre + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def _random_places(tile: Tile, count: int, rng: np.random.Generator) -> Array:
    return (tile.x, tile.y) + rng.uniform(0.1, 0.9, (count, 2)) * (tile.width, tile.height)


def _largest(shape: Geometry) -> Polygon | None:
    return max(shapely.get_parts(shape), key=lambda part: part.area, default=None)
