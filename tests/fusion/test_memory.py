"""Large images are worked on in parts, and the estimate of their memory is never too low."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import napari_iastaple as ia
from napari_iastaple.fusion.checks import memory_needed
from napari_iastaple.model.crowd import Crowd
from napari_iastaple.model.parameters import Parameters
from tests.fusion.scenes import SHAPE, careful, fused, photograph


def test_working_in_parts_changes_no_result(monkeypatch):
    whole = fused(photograph(), careful())
    monkeypatch.setattr("napari_iastaple.runtime.memory._BAND_PIXELS", 7 * SHAPE[1])
    monkeypatch.setattr("napari_iastaple.geometry.outlines._POINTS_AT_ONCE", 200)
    in_parts = fused(photograph(), careful())
    assert np.array_equal(in_parts.cells, whole.cells)
    assert np.array_equal(in_parts.probability, whole.probability)
    pd.testing.assert_frame_equal(in_parts.cell_table, whole.cell_table)
    pd.testing.assert_frame_equal(in_parts.tasks, whole.tasks)


@pytest.mark.parametrize(("radius", "workers"), [(10, 100), (3, 200)])
def test_the_estimate_covers_many_workers_on_a_small_image(radius, workers):
    y, x = np.indices((128, 128)) % 32 - 16
    slips = np.random.default_rng(0).normal(0, 1, (workers, 3)) * radius / 10
    masks = [np.hypot(y - dy, x - dx) < radius + larger for dy, dx, larger in slips]
    image = masks[0] * 1.0
    crowd = ia.Project(image, masks).job.crowd
    ia.fuse(image, masks[:3], progress=False)
    tracemalloc.start()
    try:
        ia.fuse(image, crowd, progress=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    program = memory_needed((0, 0), Crowd(), Parameters())
    assert peak < memory_needed(image.shape, crowd, Parameters()) - program < 5 * peak


def test_an_images_channels_count_towards_its_memory(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 2e9}))
    with pytest.raises(ia.LimitError, match="GB of memory"):
        fused(np.broadcast_to(np.float64(0), (2000, 2000, 64)), careful())
