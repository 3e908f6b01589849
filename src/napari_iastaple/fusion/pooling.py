"""Joins what was learned from several images into one model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_iastaple.fusion.confusion import known_counts
from napari_iastaple.model.result import LearnedModel


def pool_models(models: Sequence[LearnedModel]) -> LearnedModel:
    """Add up the workers' counts, and keep the image model that the most outlines taught.

    Image models cannot be averaged, since their components are in no common order. They serve only
    images with no annotations of their own.
    """
    workers = tuple(sorted({name for model in models for name in model.workers}))
    best = max(models, key=lambda model: model.outlines_seen)
    if all(model.confusion is None for model in models):
        return replace(best, workers=workers)
    counts = np.sum([known_counts(workers, model) for model in models], axis=0)
    return replace(best, workers=workers, confusion=counts, shading=None)
