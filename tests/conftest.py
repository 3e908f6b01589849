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


@pytest.fixture(scope="session")
def data():
    """The folder of real images and exports, which is not part of the repository."""
    folder = Path(os.environ.get("IASTAPLE_TEST_DATA", "no data"))
    if not folder.is_dir():
        pytest.skip("IASTAPLE_TEST_DATA does not name a folder")
    return folder.resolve()
