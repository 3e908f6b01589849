"""Fusing on a dask cluster."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from napari_iastaple import __version__
from napari_iastaple.errors import ClusterError, InputError
from napari_iastaple.fusion.engine import Fusion
from napari_iastaple.fusion.problem import FusionCache
from napari_iastaple.model.result import Progress, Result
from napari_iastaple.project.pipeline import OnProgress
from napari_iastaple.project.plan import Plan
from napari_iastaple.runtime.progress import finish

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Cluster:
    """A dask cluster. Files are read and written here, so it needs no shared disk."""

    client: "Client"

    def slots(self, plan: Plan) -> int:
        # One more than the cluster can run, so that the next image is read meanwhile.
        return sum(self.client.nthreads().values()) + 1

    def fuse(
        self,
        fusion: Fusion,
        on_progress: OnProgress,
        stop: threading.Event,
        cache: FusionCache | None,
        at_once: int,
    ) -> Result:
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        try:
            future = self.client.submit(_fuse_on_worker, fusion, __version__, pure=False)
            while not future.done():
                on_progress(Progress("Fusing on the cluster", 0.0))
                time.sleep(0.05)
            return future.result()
        except KilledWorker as error:
            cause = "each cluster worker that took it died, perhaps for lack of memory."
            raise InputError(cause) from error
        except (CancelledError, ClosedClientError, OSError) as error:
            raise ClusterError("The connection to the cluster was lost.") from error


@contextmanager
def connect(address: str, on_progress: OnProgress) -> Iterator[Cluster]:
    """Connect to a running `distributed` scheduler."""
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise ClusterError("A cluster needs dask: pip install distributed") from error

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"No dask scheduler answers at {address}.") from error
    # Sending each image with its task is deliberate: a task can be rerun if its worker dies.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        if not client.nthreads():
            on_progress(Progress(f"Waiting for a worker to join the cluster at {address}", 0.0))
            client.wait_for_workers(1)
        yield Cluster(client)


def _fuse_on_worker(fusion: Fusion, version: str) -> Result:
    if version != __version__:
        raise ClusterError(
            f"The cluster has napari-iastaple {__version__}, and this computer has {version}. "
            "Install the same version on both."
        )
    return finish(fusion.steps())
