"""How learned models are pooled and read back."""

from collections.abc import Mapping
from dataclasses import MISSING, fields, replace
from typing import Any

import numpy as np

from napari_iastaple.model.arrays import Array
from napari_iastaple.model.learned import FieldPlusModel, IastapleModel, PlusModel
from napari_iastaple.model.result import LearnedModel


def restore_model(values: Mapping[str, Any]) -> LearnedModel:
    """The model with these saved fields, as the simplest type that holds the most of them."""
    given = {name: value for name, value in values.items() if value is not None}
    given["workers"] = tuple(given.get("workers", ()))
    complete = (
        kind
        for kind in (LearnedModel, PlusModel, FieldPlusModel, IastapleModel)
        if kind is LearnedModel
        or all(f.name in given for f in fields(kind) if f.default is MISSING)
    )
    kind = max(complete, key=lambda kind: sum(each.name in given for each in fields(kind)))
    return kind(**{each.name: given[each.name] for each in fields(kind) if each.name in given})


def pool_models(*models: LearnedModel) -> LearnedModel:
    """Add up the workers' counts, and keep the image model that the most outlines taught.

    Image models cannot be averaged, since their components are in no common order. They serve only
    images with no annotations of their own.
    """
    workers = tuple(sorted({name for model in models for name in model.workers}))
    best = max(models, key=lambda model: (model.segments_images, model.outlines_seen))
    looks = [model.looks for model in models if model.looks is not None]
    best = replace(best, crowd_shift=None, looks=np.concatenate(looks) if looks else None)
    if isinstance(best, IastapleModel):
        best = replace(best, shading=None)
    if sizes := [model.class_counts.shape[1] for model in models if model.class_counts is not None]:
        by_class = [known_class_counts(workers, model, max(sizes)) for model in models]
        best = replace(best, class_counts=np.sum(by_class, axis=0))
    if checks := [model.draft_checks for model in models if model.draft_checks is not None]:
        best = replace(best, draft_checks=np.sum(checks, axis=0))
    if all(model.confusion is None for model in models):
        return replace(best, workers=workers)
    counts = np.sum([known_counts(workers, model) for model in models], axis=0)
    return replace(best, workers=workers, confusion=counts)


def known_counts(workers: tuple[str, ...], pooled: LearnedModel | None) -> Array:
    """What other images tell of these workers; zeros for those that they do not know."""
    return _by_name(workers, pooled, pooled.confusion if pooled else None, 2)


def known_class_counts(workers: tuple[str, ...], pooled: LearnedModel | None, size: int) -> Array:
    """The same for the classes that they give to objects."""
    return _by_name(workers, pooled, pooled.class_counts if pooled else None, size)


def _by_name(
    workers: tuple[str, ...], pooled: LearnedModel | None, known: Array | None, size: int
) -> Array:
    counts = np.zeros((len(workers), size, size))
    if pooled is not None and known is not None and known.shape[1:] == (size, size):
        by_name = dict(zip(pooled.workers, known, strict=True))
        for index, name in enumerate(workers):
            counts[index] = by_name.get(name, 0)
    return counts
