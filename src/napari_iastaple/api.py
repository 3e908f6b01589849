"""`fuse`, `agreement` and `track`, each in one call."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from napari_iastaple.errors import InputError
from napari_iastaple.io.annotations.options import MaskKind, Pages, Value, Values
from napari_iastaple.io.inputs import Annotations, Picture, Pictures
from napari_iastaple.io.inputs.masks import label_frames
from napari_iastaple.model.parameters import MethodName, Parameters, Target
from napari_iastaple.model.result import Result
from napari_iastaple.model.slide import on_slide_of
from napari_iastaple.project.pipeline import OnProgress, cells_first
from napari_iastaple.project.plan import plan_job
from napari_iastaple.project.project import Project, reporting
from napari_iastaple.tracking.cache import LinkCache
from napari_iastaple.tracking.tracks import track_table

if TYPE_CHECKING:
    from pandas import DataFrame

    from napari_iastaple.project.agreement import Agreement


def fuse(
    image: Pictures,
    crowd: Annotations | None = None,
    *,
    axes: str | None = None,
    exclude: str | Collection[str] = (),
    tissue: Picture | None = None,
    draft: Annotations | None = None,
    label: str | None = None,
    pattern: str | None = None,
    mask_kind: MaskKind = "auto",
    background: Value | None = None,
    ignore: Values = (),
    pages: Pages | None = None,
    method: MethodName = Parameters.method,
    target: Target = Parameters.target,
    complete: bool | None = None,
    channel: int | None = None,
    membrane_width: float | None = None,
    cell_width: float | None = None,
    shading_scale: float | None = None,
    learning_sweeps: int = Parameters.learning_sweeps,
    averaging_sweeps: int = Parameters.averaging_sweeps,
    seed: int = Parameters.seed,
    threads: int | None = None,
    progress: bool | OnProgress = True,
) -> Result:
    """Fuse a crowd's outlines or masks on one image. Needs no Qt, and writes no file.

    A setting of None is worked out from the data. To fuse many images, or to correct, save or
    export the cells, use `Project`.

    Parameters
    ----------
    image
        An array with any channels first or last, or a file.
    crowd
        Masks or label images in a list, a stack, or a dict by worker; a DataFrame like the crowd
        table; a file, a folder or a list of them; or what `read_crowd` returned. The NaN or masked
        pixels of an array are not annotated, and cast no vote.
    axes
        The image's axes, such as "CYX", or "ZYX" for a volume, where its shape leaves them open.
    exclude
        Workers to leave out. Those of a list or stack are called "worker_0", "worker_1" and so on.
    tissue
        A mask, or its file, outside which there are no cells.
    draft
        A machine's segmentation, as a label image or a file. It is a starting point that workers
        overrule, and is not ranked among them. Only "iastaple-plus" takes one. With no
        `crowd`, its cells come back as they are, and `result.cell_table` says which to suspect.
    label
        The one class to use, of files and masks that have several.
    pattern
        Which part of a file's path names the worker, as in "{worker}/{image}".
    mask_kind
        What a mask's values are: "labels", "binary" or "classes". "auto" asks if that is unclear.
    background, ignore
        The value or colour of a mask's background, and those that mean "not annotated".
    pages
        What the pages of a file of masks on a 2D image are: "parts" of one answer, or "workers".
    method
        "iastaple-plus" makes the fewest errors, and "iastaple" is the method as published.
        "staple" and "vote" ignore the image.
    target
        "cells" for packed cells parted by membranes, or "objects" for things on a background.
        "classes" is for masks whose values are classes, which `result.classes` then holds.
        "auto" tells which from the outlines, and `result.parameters.target` is its choice.
    complete
        Whether workers marked everything in what they saw, so that blank means "nothing here". By
        default masks are complete, and outlines are judged task by task. Masks that look shared
        out, or painted on only some slices, are refused until this is set.
    channel
        The channel to use, counted from 0. By default the channels are mixed to fit the outlines.
    membrane_width, cell_width
        The width of a membrane, and of a typical cell or object, in pixels.
    shading_scale
        The distance in pixels over which uneven lighting changes.
    learning_sweeps, averaging_sweeps
        The sampler's passes over the image to learn the model, and then to average probabilities.
    seed
        The same seed gives the same result on the same kind of computer.
    threads
        How many processor cores to use. It never changes the result.
    progress
        Whether to show a progress bar, or a function to call with each `Progress`.

    Returns
    -------
    The cells, the probabilities, and the tables of workers, tasks and cells. All but `cells` are
    worked out when the first of them is read.

    Raises
    ------
    InputError
        If an input or a setting cannot be used. The message names it and the cause.

    Examples
    --------
    >>> import numpy as np
    >>> masks = np.zeros((3, 40, 60), bool)
    >>> masks[:, 10:20, 10:20] = True
    >>> masks[0, 25:35, 40:50] = True
    >>> fuse(masks.mean(axis=0), masks, method="vote", target="objects", progress=False)
    <Result: 1 object ...from 3 workers, 60 × 40 px, by vote>
    """
    project = Project(
        image,
        crowd,
        axes=axes,
        exclude=exclude,
        tissue=tissue,
        draft=draft,
        label=label,
        pattern=pattern,
        mask_kind=mask_kind,
        background=background,
        ignore=ignore,
        pages=pages,
        method=method,
        target=target,
        complete=complete,
        channel=channel,
        membrane_width=membrane_width,
        cell_width=cell_width,
        shading_scale=shading_scale,
        learning_sweeps=learning_sweeps,
        averaging_sweeps=averaging_sweeps,
        seed=seed,
        threads=threads,
    )
    if any(map(on_slide_of, project.images)):
        raise InputError(
            "This image is too large to fuse whole, and `fuse` gives one whole result. "
            "`Project(image, crowd).fuse()` fuses its annotated regions."
        )
    if len(project.images) > 1:
        raise InputError(
            f"There are {len(project.images)} images or frames, and `fuse` takes one. "
            "`Project(images, crowd).fuse()` takes them all."
        )
    plan = plan_job(project.start_fusion().job)
    with reporting(progress) as report:
        return cells_first(plan, report)


def agreement(
    image: Pictures,
    crowd: Annotations | None = None,
    *,
    axes: str | None = None,
    exclude: str | Collection[str] = (),
    tissue: Pictures | None = None,
    label: str | None = None,
    pattern: str | None = None,
    mask_kind: MaskKind = "auto",
    background: Value | None = None,
    ignore: Values = (),
    pages: Pages | None = None,
    target: Target = Parameters.target,
    complete: bool | None = None,
    channel: int | None = None,
    membrane_width: float | None = None,
) -> "Agreement":
    """Measure how far workers agree with each other. Needs no reference, and fuses nothing.

    Parameters
    ----------
    image, crowd
        One image or many, and their annotations, as `Project` takes them.

    The keywords are those that `fuse` explains.

    Returns
    -------
    The tables `overall`, `pairs`, `workers` and `counts`, and a `figure()` of heat maps.
    `save(folder)` writes them as `iastaple agreement` does.

    Raises
    ------
    InputError
        If an input cannot be used, or no two workers annotated the same area.

    Examples
    --------
    >>> import numpy as np
    >>> masks = np.zeros((2, 40, 60), bool)
    >>> masks[:, 10:20, 10:20] = True
    >>> masks[0, 25:35, 40:50] = True
    >>> agreement(masks.mean(axis=0), masks, target="objects").pairs.object_f1.round(2).tolist()
    [0.67]
    """
    return Project(
        image,
        crowd,
        axes=axes,
        exclude=exclude,
        tissue=tissue,
        label=label,
        pattern=pattern,
        mask_kind=mask_kind,
        background=background,
        ignore=ignore,
        pages=pages,
        target=target,
        complete=complete,
        channel=channel,
        membrane_width=membrane_width,
    ).agreement()


def track(labels: Pictures, *, axes: str | None = None) -> "DataFrame":
    """Follow the cells of a label movie, with divisions and losses, allowing for drift.

    Parameters
    ----------
    labels
        An array whose first axis is time, a list of frames, a file or a folder. Each value but 0 is
        a cell. The values need not agree between frames.
    axes
        Those of a file that does not state them, such as "TYX".

    Returns
    -------
    A row for each `frame`, counted from 0, and `cell`, with its `track` and its `parent`: the track
    that divided into it, or 0.
    """
    frames = enumerate(label_frames(labels, axes))
    return track_table(LinkCache().link_frames((str(at), each.view, {}) for at, each in frames))
