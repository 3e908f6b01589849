"""Each worker's confusion matrix, indexed [worker, true label, vote]."""

import numpy as np

from napari_iastaple.model.arrays import Array
from napari_iastaple.model.result import LearnedModel
from napari_iastaple.votes.votes import Votes


def confusion_counts(votes: Votes, sizes: Array, on_membrane: Array) -> Array:
    """Pixel counts, from how many of each [task, vote] there are and how many lie on membrane."""
    by_task = np.stack([sizes - on_membrane, on_membrane], axis=1)
    return votes.by_worker(by_task).clip(min=0)


def rates(counts: Array, pseudo_count: float) -> Array:
    """The probability of each vote, given the true label. Pseudo-counts keep it off 0 and 1."""
    padded = counts + pseudo_count
    return padded / padded.sum(axis=2, keepdims=True)


def vote_weights(votes: Votes, worker_rates: Array) -> Array:
    """The log odds for membrane that each [task, vote] carries."""
    return np.log(worker_rates[:, 1] / worker_rates[:, 0])[votes.task_worker]


def known_counts(workers: tuple[str, ...], pooled: LearnedModel | None) -> Array:
    """What other images tell of these workers; zeros for those that they do not know."""
    counts = np.zeros((len(workers), 2, 2))
    if pooled is not None and pooled.confusion is not None:
        by_name = dict(zip(pooled.workers, pooled.confusion, strict=True))
        for index, name in enumerate(workers):
            counts[index] = by_name.get(name, 0)
    return counts
