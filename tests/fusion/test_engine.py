import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from napari_iastaple.errors import InputError, OptionError
from napari_iastaple.fusion.engine import Fusion
from napari_iastaple.fusion.models import pool_models
from napari_iastaple.fusion.problem import FusionCache
from napari_iastaple.geometry.outlines import pack
from napari_iastaple.model.crowd import Crowd, Outline, Task
from napari_iastaple.model.parameters import METHOD_NAMES, TARGETS, Parameters
from napari_iastaple.model.result import Corrections
from napari_iastaple.runtime.progress import finish
from tests.fusion.scenes import (
    ALL,
    SHAPE,
    careful,
    fused,
    ids_at_middles,
    is_the_grid,
    middle,
    painted,
    photograph,
    scribbler,
    task,
)

every_method = pytest.mark.parametrize("method", METHOD_NAMES)


def assert_well_formed(result):
    answered = result.probability[result.coverage > 0]
    assert ((answered >= 0) & (answered <= 1)).all()
    ids = np.unique(result.cells[result.cells > 0])
    assert result.cell_table.cell.tolist() == ids.tolist()
    if result.parameters.target == "cells":
        assert ndimage.label(result.cells)[1] == len(ids)
    assert result.cell_table.suspicion.between(0, 1).all()
    assert result.walls.probability.between(0, 1).all()


@every_method
def test_one_seed_gives_one_result_whatever_the_threads(method):
    image, tasks = np.tile(photograph(noise=0.3), (3, 1)), careful(2)
    one, five = (fused(image, tasks, method=method, threads=count) for count in (1, 5))
    assert np.array_equal(one.probability, five.probability, equal_nan=True)
    assert np.array_equal(one.cells, five.cells)
    assert one.cell_table.equals(five.cell_table)
    if method.startswith("iastaple"):
        other = fused(image, tasks, method=method, seed=1)
        assert not np.array_equal(one.probability, other.probability)


@every_method
def test_stopping_at_any_moment_keeps_an_estimate(method):
    crowd, parameters = Crowd(tuple(careful())), Parameters(method=method)
    for reports in (1, 3, 5, 12, 45):
        stop, seen = Event(), []

        def watch(progress, stop=stop, seen=seen, reports=reports):
            seen.append(progress)
            if len(seen) == reports:
                stop.set()

        result = finish(Fusion(photograph(), crowd, parameters).steps(stop=stop), watch)
        assert result.stopped == stop.is_set()
        assert len(seen) <= reports + 7
        assert is_the_grid(result.cells)


@pytest.mark.parametrize("method", ["iastaple", "iastaple-plus"])
def test_a_stopped_run_or_another_method_is_no_shortcut(method):
    image, tasks, stop = photograph(noise=0.3), careful(), Event()
    stop.set()
    cache, whole = FusionCache(), fused(image, tasks, method=method)
    finish(
        Fusion(image, Crowd(tuple(tasks)), Parameters(method=method)).steps(stop=stop, cache=cache)
    )
    for _ in ("after a stopped run", "after another method"):
        again = fused(image, tasks, method=method, cache=cache)
        assert np.array_equal(again.probability, whole.probability)
        fused(image, tasks, method="vote", cache=cache)


def test_progress_rises_and_streams_the_estimate():
    frames, fractions = [], []

    def watch(progress):
        fractions.append(progress.fraction)
        if progress.probability:
            frames.append(progress.probability())

    result = finish(Fusion(photograph(), Crowd(tuple(careful())), Parameters()).steps(), watch)
    assert fractions == sorted(fractions)
    assert len(frames) > Parameters.averaging_sweeps
    assert np.array_equal(frames[-1], result.probability)


@every_method
@pytest.mark.parametrize(
    "masks",
    [
        pytest.param(np.zeros((3, 6, 6)), id="all empty"),
        pytest.param(np.ones((3, 6, 6)), id="all full"),
        pytest.param(np.eye(6)[None], id="one worker"),
        pytest.param(np.stack([np.tri(6), np.tri(6), np.ones((6, 6))]), id="one saw one class"),
        pytest.param(np.array([[[0, 1, 1, 0]]] * 3), id="one row"),
    ],
)
def test_degenerate_masks_give_finite_probabilities(method, masks):
    tasks = [painted(f"{index}", mask) for index, mask in enumerate(masks)]
    result = fused(np.zeros(masks.shape[1:]), tasks, method=method, target="objects")
    assert np.isfinite(result.probability).all()
    assert np.array_equal(result.mask, masks[0] > 0)


@every_method
def test_1584_noisy_raters_give_finite_probabilities(method):
    truth = np.arange(200).reshape(10, 20) % 20 < 8
    masks = truth ^ (np.random.default_rng(0).random((1584, 10, 20)) < 0.05)
    tasks = [painted(f"{index}", mask) for index, mask in enumerate(masks)]
    result = fused(truth, tasks, method=method, target="objects")
    assert np.isfinite(result.probability).all()
    assert np.array_equal(result.mask, truth)


rings = st.lists(st.tuples(st.floats(-20, 60), st.floats(-20, 60)), min_size=3, max_size=6)


@settings(max_examples=80)
@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    drawn=st.lists(st.lists(rings, max_size=5), min_size=1, max_size=3),
    contrast=st.sampled_from([0, 1e-20, 1, 1e20]),
    method=st.sampled_from(METHOD_NAMES),
    target=st.sampled_from(TARGETS),
)
def test_any_outlines_give_a_well_formed_result_or_a_message(
    shape, drawn, contrast, method, target
):
    image = contrast * np.random.default_rng(0).random(shape)
    tasks = [
        Task(f"{index % 2}", f"{index}", tuple(Outline(np.array(ring)) for ring in each))
        for index, each in enumerate(drawn)
    ]
    if not pack(Crowd(tuple(tasks)), shape).area.any() and (any(drawn) or target == "cells"):
        with pytest.raises(InputError, match=r"No outline encloses|every one is empty"):
            fused(image, tasks, method=method, target=target)
    else:
        with suppress(OptionError):
            assert_well_formed(fused(image, tasks, method=method, target=target, learning_sweeps=2))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_sweeps": 0}, "Learning sweeps must be a whole number from 1"),
        ({"membrane_width": -1}, "Membrane width must be a number from 1"),
        ({"method": "best"}, "Method must be one of"),
        ({"channel": 2}, "There is no channel 2"),
        ({"tissue": np.ones((3, 4), bool)}, "tissue mask is 4 × 3 px"),
    ],
)
def test_bad_settings_name_the_cause(settings, message):
    with pytest.raises(InputError, match=message):
        fused(photograph(), careful(), **settings)


def test_a_job_too_large_for_the_machine_is_refused_with_the_estimate(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 2e9}))
    with pytest.raises(InputError, match=r"needs about \d+\.\d GB .* has 2\.0 GB"):
        fused(np.broadcast_to(np.uint8(0), (20_000, 20_000)), careful())


def test_the_channel_that_fits_the_outlines_is_found():
    noise = np.random.default_rng(1).normal(0, 3, SHAPE)
    result = fused(np.dstack([noise, photograph(), np.zeros(SHAPE)]), careful(2, ALL[:14]))
    assert abs(result.model.channel_weights).round(1).tolist() == [0, 1, 0]
    assert is_the_grid(result.cells)


@every_method
def test_no_cell_lies_outside_the_tissue_mask(method):
    tissue = np.indices(SHAPE)[1] < 61
    result = fused(photograph(), careful(), method=method, tissue=tissue)
    assert not result.cells[~tissue].any()
    assert ids_at_middles(result.cells)[:, :3].all()
    assert_well_formed(result)


@every_method
def test_corrections_are_obeyed_and_other_cells_keep_their_ids(method):
    first = fused(photograph(), careful(), method=method)
    locked = np.zeros(SHAPE, np.int32)
    locked[41:60, 41:80] = 70_000
    erased = first.cells == first.cells[middle(5, 6)]
    corrections = Corrections(locked, erased)
    again = fused(photograph(), careful(), method=method, previous=first, corrections=corrections)
    assert np.array_equal(again.cells == 70_000, locked > 0)
    assert not again.cells[erased].any()
    assert not again.mask[45:55, 60].any()
    changed = ids_at_middles(again.cells) != ids_at_middles(first.cells)
    assert np.argwhere(changed).tolist() == [[2, 2], [2, 3], [5, 6]]
    assert_well_formed(again)


@every_method
def test_an_image_that_nobody_annotated_borrows_the_model(method):
    pooled = pool_models(fused(photograph(), careful(), method=method).model)
    result = fused(photograph()[::-1], [], method=method, pooled=pooled)
    assert is_the_grid(result.cells) if method.startswith("iastaple") else not result.cells.any()
    assert result.workers.empty


def test_a_cheat_known_from_one_image_does_no_harm_alone_on_another():
    cheat = scribbler("cheat")
    models = [fused(photograph(), tasks).model for tasks in ([*careful(), cheat], [cheat])]
    result = fused(photograph(), [cheat], pooled=pool_models(*models))
    assert is_the_grid(result.cells)
    assert set(result.cell_table.support) == {"image"}


def test_pooling_adds_each_workers_counts_by_name():
    first, second = (
        fused(photograph(), [task(name) for name in names], method="staple").model
        for names in ("ab", "bc")
    )
    pooled = pool_models(first, second)
    assert pooled.workers == ("a", "b", "c")
    assert pooled.confusion[1] == pytest.approx(first.confusion[1] + second.confusion[0])


@every_method
def test_a_cache_never_changes_a_result(method):
    image, tasks, cache = (
        photograph(noise=0.3),
        [*careful(8, ALL[:21]), task("alone")],
        FusionCache(),
    )
    locked = np.zeros(SHAPE, np.int32)
    locked[41:60, 41:80] = 70_000
    corrections = Corrections(locked, np.zeros(SHAPE, bool))
    redrawn = [replace(tasks[0], outlines=scribbler("x").outlines), *tasks[1:]]
    for pixels, crowd, changes in [
        (image, tasks, {"corrections": corrections}),
        (image, tasks, {}),
        (image, tasks, {"corrections": corrections}),
        (image, tasks[:-1], {}),
        (image, redrawn[:-1], {}),
        (-image, redrawn[:-1], {}),
        (-image, redrawn[:-1], {"seed": 1}),
    ]:
        cached = fused(pixels, crowd, method=method, cache=cache, **changes)
        afresh = fused(pixels, crowd, method=method, **changes)
        assert np.array_equal(cached.cells, afresh.cells)
        assert np.array_equal(cached.probability, afresh.probability, equal_nan=True)


def test_after_a_correction_the_image_is_not_learned_again():
    crowd, cache, phases = Crowd(tuple(careful())), FusionCache(), []
    for _ in range(2):
        phases.append([])
        steps = Fusion(photograph(), crowd, Parameters()).steps(cache=cache)
        finish(steps, lambda progress: phases[-1].append(progress.phase))
    assert ["Learning the image" in each for each in phases] == [True, False]


def test_warming_up_compiles_what_a_fusion_needs():
    """In a process of its own, where no other test has loaded a kernel."""
    script = """
import gc
from numba.core.dispatcher import Dispatcher
from napari_iastaple.fusion.engine import warm_up
from tests.fusion.scenes import careful, fused, photograph

def loaded():
    kernels = (each for each in gc.get_objects() if isinstance(each, Dispatcher))
    return {(each.__name__, str(kind)) for each in kernels for kind in each.signatures}

warm_up(["iastaple-plus"])
before = loaded()
fused(photograph(), careful(12))
assert len(before) > 20
assert not loaded() - before, loaded() - before
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
