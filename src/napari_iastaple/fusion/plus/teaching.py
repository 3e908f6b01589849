"""What the user's corrections teach: on their own image, and for images that nobody annotated.

On their own image they are further outlines. For other images, a network learns only where it
contradicts the user. Elsewhere it rehearses its own answers, since hard targets would make it
overlook faint walls.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_iastaple.fusion.plus.classifier import normalised, stacked
from napari_iastaple.fusion.plus.network import Context
from napari_iastaple.fusion.plus.packed.oversegmentation import WIDEST_LINE
from napari_iastaple.fusion.plus.separate.detection import Detector, cores
from napari_iastaple.fusion.problem import Problem, Steps
from napari_iastaple.geometry.filters import sample
from napari_iastaple.geometry.labels import areas, components, draw_membranes
from napari_iastaple.geometry.sizes import Extents
from napari_iastaple.geometry.votes import crowd_outlines, rasterize
from napari_iastaple.model.arrays import Array, Labels, box_of, widened
from napari_iastaple.model.crowd import Outline, Task
from napari_iastaple.model.learned import PlusModel
from napari_iastaple.model.result import Corrections

_REVIEWER = ""
"""The user, among the workers, none of whom is nameless."""
_LEAST_NEWS = 0.02
"""Corrected cells that are fewer than this share of the outlines have nothing to add to them."""
_WEIGHT = 20.0
"""A pixel that teaches counts as this many rehearsed ones, until such pixels are half of it all."""
_DELETED_WEIGHT = 0.2
_WRONG = 0.7
"""A pixel teaches if the network's answer is this far from the user's."""
_SURROUNDINGS = 200
_EXAMPLES = 200_000
_STEPS = 1000


@dataclass(frozen=True, eq=False)
class _Examples:
    """A part of an image as the networks read it."""

    image: Array
    weight: Array
    """0 where nothing was corrected."""
    targets: Array
    """A plane for each network."""


def would_teach(corrected: int, outlines: int, settled: bool) -> bool:
    """Whether this many corrected cells could change the others, beside this many outlines.

    An image is `settled` if complete annotations cover all of it.
    """
    return bool(outlines and not settled and corrected > _LEAST_NEWS * outlines)


def corrections_teach(problem: Problem) -> bool:
    """`would_teach`, for the corrections that a problem holds."""
    if problem.corrected is None:
        return False
    news = int(np.count_nonzero(areas(problem.corrected)[1:]))
    if not problem.packed:
        news += int(components(problem.known < 0).max())
    return would_teach(news, len(problem.outlines), problem.settled)


def with_corrections_as_outlines(
    walls: Callable[[Problem], Steps], corrected: Labels, problem: Problem
) -> Steps:
    """Fuse packed cells as if one more worker had outlined the corrected ones."""
    # As polygons they run along the middle of the walls, where workers draw.
    contours = Extents(corrected, rim=True).contours()
    rings = np.split(contours.points[:, ::-1], contours.ends[:-1])
    task = Task(_REVIEWER, "", tuple(map(Outline, rings)))
    crowd = replace(problem.crowd, tasks=(*problem.crowd.tasks, task))
    outlines = crowd_outlines(crowd, problem.shape, "cells")
    votes = rasterize(outlines, "cells", problem.scales.membrane_width)
    estimate = yield from walls(replace(problem, crowd=crowd, outlines=outlines, votes=votes))
    model, trust = estimate.model, estimate.trust
    assert model.confusion is not None
    assert trust is not None
    # The nameless worker sorts first, and their task comes last.
    model = replace(model, workers=model.workers[1:], confusion=model.confusion[1:])
    return replace(estimate, model=model, trust=trust[: len(problem.outlines)])


def retrained(model: PlusModel, corrected: Iterable[tuple[Problem, Corrections]]) -> PlusModel:
    """The model after it has seen the corrections of all these images."""
    if model.network is None:
        return model
    parts, seed = [], 0
    for problem, corrections in corrected:
        whole = (
            _of_cells(problem, corrections) if problem.packed else _of_objects(problem, corrections)
        )
        seed = problem.parameters.seed
        if box := box_of(whole.weight > 0):
            box = widened(box, _SURROUNDINGS, whole.weight.shape)
            planes = whole.image[box], whole.weight[box], whole.targets[:, *box]
            parts.append(_Examples(*(each.copy() for each in planes)))
    if not parts:
        return model
    networks = np.array(model.network, np.float32, ndmin=3)
    return replace(model, network=_trained(networks, parts, seed).reshape(model.network.shape))


def _of_cells(problem: Problem, corrections: Corrections) -> _Examples:
    step = problem.step
    cells, width = corrections.cells, min(problem.scales.membrane_width, WIDEST_LINE * step)
    # A wall's flanks are left open, since a user does not judge it to the pixel.
    walls, flanks = (draw_membranes(cells, each) for each in (step, width + 2 * step))
    known = walls | ((cells > 0) & ~flanks)
    # Packed cells are often deleted for being of no interest, and not for being false.
    weight = np.where(known, _WEIGHT, _DELETED_WEIGHT * corrections.erased).astype(np.float32)
    image = normalised(problem.shrunk())
    return _Examples(image, sample(weight, step), sample(walls, step)[None])


def _of_objects(problem: Problem, corrections: Corrections) -> _Examples:
    detector = Detector(problem)
    labels, known = (sample(each, detector.step) for each in (corrections.cells, problem.known))
    return _Examples(detector.image, _WEIGHT * (known != 0), np.stack([labels > 0, cores(labels)]))


def _trained(networks: Array, parts: Sequence[_Examples], seed: int) -> Array:
    context = Context(stacked([part.image for part in parts], "symmetric"))
    checked = stacked([part.weight for part in parts]).reshape(-1).astype(np.float64)
    inside = stacked([np.ones(part.weight.shape, np.bool_) for part in parts]).reshape(-1)
    trained = []
    for index, network in enumerate(networks):
        wanted = stacked([part.targets[index] for part in parts]).reshape(-1)
        answer = context.chance(network).reshape(-1)
        wrong = (checked > 0) & (abs(wanted - answer) > _WRONG)
        weight, rehearsed = checked * wrong, inside & ~wrong
        weight += rehearsed * max(1, weight.sum() / max(rehearsed.sum(), 1))
        pixels = np.random.default_rng(seed).choice(len(weight), _EXAMPLES, p=weight / weight.sum())
        wanted = np.where(wrong, wanted, answer)[pixels]
        moved = context.train(network, pixels, wanted, _STEPS, seed, False)
        # With few contradictions, going half of the way keeps more of what the crowd taught.
        way = min(1.0, 0.5 + 2 * float(wrong[pixels].mean()))
        trained.append(network + way * (moved - network) if wrong.any() else network)
    return np.stack(trained)
