"""One worker's answers on a pixel share one vote."""

from dataclasses import replace

import numpy as np
import pytest

from napari_iastaple.geometry.runs import encode
from tests.fusion.scenes import careful, fused, painted, photograph, task
from tests.fusion.test_baselines import planted_raters


def repeated(one, times):
    return [replace(one, name=f"again {number}") for number in range(times)]


def test_the_vote_is_the_mean_of_each_workers_mean():
    truth, masks = planted_raters()
    seen = np.ones(masks.shape, bool)
    seen[2, :50] = seen[3, :, 70:] = False
    tasks = [
        replace(painted(worker, mask & own), name=str(at), ignored=encode(~own)[0])
        for at, (worker, mask, own) in enumerate(zip("abccc", masks, seen, strict=True))
    ]
    third = (masks & seen)[2:].sum(axis=0) / seen[2:].sum(axis=0)
    result = fused(truth, tasks, method="vote", target="objects")
    assert result.probability == pytest.approx((third + masks[0] + masks[1]) / 3, abs=1e-6)


@pytest.mark.parametrize("method", ["vote", "staple"])
@pytest.mark.parametrize("target", ["cells", "objects", "classes"])
@pytest.mark.parametrize("times", [3, 12])
def test_repeating_an_answer_changes_nothing(method, target, times):
    if target == "cells":
        image, tasks = photograph(), [*careful(), task("lazy", [(0, 0, 3, 3)])]
    else:
        image, masks = planted_raters()
        tasks = [painted(str(at), mask) for at, mask in enumerate(masks)]
        for at, each in enumerate(tasks if target == "classes" else ()):
            named = tuple(replace(o, class_name="a", paint="1") for o in each.outlines)
            tasks[at] = replace(each, outlines=named)
    settings = {"method": method, "target": target, "membrane_width": 3}
    once = fused(image, tasks, **settings)
    often = fused(image, tasks[:-1] + repeated(tasks[-1], times), **settings)
    np.testing.assert_allclose(often.probability, once.probability, atol=1e-3)
