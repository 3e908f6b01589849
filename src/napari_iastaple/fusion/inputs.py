"""Turns an image and its tasks into the `Problem` that a method solves."""

from dataclasses import replace
from functools import partial

import numpy as np

from napari_iastaple.fusion.checks import check_outlines
from napari_iastaple.fusion.methods import METHODS
from napari_iastaple.fusion.paper.abstention import abstaining
from napari_iastaple.fusion.plus.trust import reputation
from napari_iastaple.fusion.prepare.hot_pixels import mend_pixels
from napari_iastaple.fusion.prepare.registration import describe_shift, find_shift
from napari_iastaple.fusion.prepare.scales import Scales, channel_weights, measure_scales, to_gray
from napari_iastaple.fusion.prepare.target import cells_or_objects
from napari_iastaple.fusion.problem import Problem
from napari_iastaple.geometry.outlines import Outlines
from napari_iastaple.geometry.runs import shifted_crowd
from napari_iastaple.geometry.slices import as_sheet, unrolled
from napari_iastaple.geometry.votes import Votes, crowd_outlines, rasterize
from napari_iastaple.model.arrays import Array
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.job import ArrayImage
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import LearnedModel
from napari_iastaple.runtime.parallel import both


def prepare(
    pixels: Array,
    crowd: Crowd,
    parameters: Parameters,
    pooled: LearnedModel | None,
    volume: bool = False,
    register: bool = True,
) -> Problem:
    """Settle the target, mend the inputs, measure and cast the votes; all before corrections."""
    whole = pixels.shape[: 2 + volume]
    as_drawn = crowd
    pixels, crowd = as_sheet(pixels, whole), unrolled(crowd, whole)
    if parameters.target == "auto":
        choice = cells_or_objects([(ArrayImage("", pixels), crowd)])
        parameters = replace(parameters, target=choice.target)
    shape = pixels.shape[0], pixels.shape[1]
    packing = partial(crowd_outlines, crowd, shape, parameters.target)
    # The width of membranes is measured in the image, whatever the method.
    if METHODS[parameters.method].reads_image or parameters.kind.packed:
        outlines, mended = both(packing, partial(mend_pixels, pixels))
    else:
        outlines, mended = packing(), (pixels, ())
    pixels, messages = mended
    if pooled is None:
        check_outlines(crowd, outlines, parameters)
    # A shift is rare, so measuring does not wait for the search.
    measured, shift = both(
        partial(_measure, pixels, outlines, parameters, pooled),
        lambda: find_shift(pixels, outlines, parameters) if register and not volume else None,
    )
    if shift is not None:
        crowd, messages = shifted_crowd(crowd, shift), (*messages, describe_shift(shift))
        as_drawn, outlines = crowd, crowd_outlines(crowd, shape, parameters.target)
        measured = _measure(pixels, outlines, parameters, pooled)
    gray, weights, scales, votes = measured
    # The default method has its own model of who would have drawn what.
    counts_blanks = parameters.method != "iastaple-plus" and not parameters.kind.packed
    if parameters.complete is False and counts_blanks:
        outlines = abstaining(outlines)
        votes = rasterize(outlines, parameters.target, scales.membrane_width)
    return Problem(
        gray=gray,
        crowd=crowd,
        outlines=outlines,
        votes=votes,
        scales=scales,
        parameters=parameters,
        known=np.zeros(shape, np.int8),
        pooled=pooled,
        channel_weights=weights,
        crowd_shift=shift,
        messages=messages,
        image_shape=whole,
        as_drawn=as_drawn,
        draft=crowd_outlines(crowd.draft, shape, parameters.target) if crowd.drafts else None,
    )


def _measure(
    pixels: Array, outlines: Outlines, parameters: Parameters, pooled: LearnedModel | None
) -> tuple[Array, Array, Scales, Votes]:
    """The gray image, its weights and scales (borrowed if nobody credible drew), and the votes."""
    weights = channel_weights(pixels, outlines, parameters)
    credible = outlines.area * reputation(outlines.workers, pooled)[outlines.worker]
    if pooled is not None and not credible.any():
        mix = pooled.channel_weights
        if parameters.channel is None and mix is not None and mix.shape == weights.shape:
            weights = mix
        gray = to_gray(pixels, weights)
        scales = Scales(pooled.membrane_width, pooled.cell_width, pooled.shading_scale)
    else:
        gray = to_gray(pixels, weights)
        scales = measure_scales(gray, outlines, parameters)
    return gray, weights, scales, rasterize(outlines, parameters.target, scales.membrane_width)
