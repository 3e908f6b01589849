"""Taking tasks straight from the job folder, one after another, with no platform."""

import random
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_iastaple.arrays import Array
from napari_iastaple.crowdsourcing.folder import JobFolder, open_folder
from napari_iastaple.crowdsourcing.ledger import Request
from napari_iastaple.crowdsourcing.pictures import draw_tile
from napari_iastaple.crowdsourcing.steps import Judgement, gray_image, next_round


@dataclass(frozen=True, eq=False)
class Turn:
    request: Request
    picture: Array
    """In RGB, as a platform would show it."""


def take_turn(
    path: Path, pixels: Array, skipped: Collection[str], judgement: Judgement
) -> tuple[JobFolder, Turn | str]:
    """A task that waits, from a new round if need be; or the reason why there is none."""
    job = open_folder(path)
    if not job.ledger.waiting:
        job, ending = next_round(path, judgement=judgement)
        if ending:
            return job, ending
    left = [request for request in job.ledger.waiting if request.name not in skipped]
    if not left:
        return job, "Only the tasks that you skipped are left in this round."
    # By lot, so that colleagues who work at the same time seldom get the same tile.
    request = random.choice(left)
    gray = gray_image(pixels, job.setup.channel)
    return job, Turn(request, np.asarray(draw_tile(gray, request, job.ledger.rules).convert("RGB")))
