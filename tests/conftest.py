import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The first call of a kernel compiles it, so no example has a deadline.
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

# Idle threads of napari's kernels would spin, on cores that other tests need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_collection_finish():
    # napari collects garbage whenever a layer goes. This spares it all that was imported.
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Spares the collector what earlier files have loaded for good, such as kernels."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """Keeps the notes on where inputs lie out of the user's own folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", autouse=True)
def shared_training():
    """Trains a network once for each exact input, since many tests fuse the same scene.

    Training is a pure function, which `test_network.py` checks in processes of their own.
    """
    from dask.base import tokenize

    from napari_iastaple.fusion.plus.network import Context

    train, trained = Context.train, {}

    def remembering(context, *arguments, **options):
        key = tokenize(vars(context), arguments, options, ensure_deterministic=True)
        if key not in trained:
            trained[key] = train(context, *arguments, **options)
        return trained[key].copy()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Context, "train", remembering)
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real images and exports, which is not part of the repository."""
    folder = Path(os.environ.get("IASTAPLE_TEST_DATA", "no data"))
    if not folder.is_dir():
        pytest.skip("IASTAPLE_TEST_DATA does not name a folder")
    return folder.resolve()
