"""Running one task for each image with dask, here or on a cluster.

Files are always read and written on this computer, and only the fusions travel. So a cluster needs
no shared disk, and a worker that dies leaves nothing half written.
"""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from napari_iastaple import __version__
from napari_iastaple.arrays import Array, Mask
from napari_iastaple.crowd import Crowd
from napari_iastaple.errors import IastapleError, InputError
from napari_iastaple.fusion import engine
from napari_iastaple.parameters import SETTINGS, Parameters
from napari_iastaple.result import LearnedModel, Progress, Result

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 10


class ClusterError(IastapleError):
    """The cluster cannot be used, whatever the image."""


@dataclass(frozen=True, eq=False)
class Fusion:
    """Everything that fusing one image needs."""

    pixels: Array
    crowd: Crowd
    parameters: Parameters
    tissue: Mask | None = None
    pooled: LearnedModel | None = None

    def run(self, on_progress: Callable[[Progress], object] | None = None) -> Result:
        steps = engine.run(
            self.pixels, self.crowd, self.parameters, tissue=self.tissue, pooled=self.pooled
        )
        return engine.finish(steps, on_progress)


@dataclass(eq=False)
class Scheduler:
    """Works through images, with at most `slots` of them in memory at a time."""

    slots: int
    client: "Client | None" = None
    _ending: threading.Event = field(default_factory=threading.Event)

    def for_each(self, task: Callable[[int], None], indices: Sequence[int]) -> None:
        import dask.threaded

        # dask starts independent tasks in any order, and users expect the first frames first.
        waiting = deque(indices)
        graph = {("image", turn): (lambda: task(waiting.popleft()),) for turn in indices}
        with ThreadPoolExecutor(self.slots) as threads:
            try:
                dask.threaded.get(graph, list(graph), pool=threads)
            except BaseException:
                # Leaving the pool waits for its threads, so tell them to give up.
                self._ending.set()
                raise

    def share_cores(self, parameters: Parameters, images: int) -> Parameters:
        """Divide this computer's cores among the images that it fuses at once."""
        if self.client is not None:
            return parameters
        threads = _cores(parameters) // min(self.slots, max(images, 1))
        return replace(parameters, threads=threads)

    def fuse(self, fusion: Fusion, on_progress: Callable[[Progress], object]) -> Result:
        def watch(progress: Progress) -> None:
            self._check_ending()
            on_progress(progress)

        if self.client is None:
            return fusion.run(watch)
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        try:
            future = self.client.submit(_run_on_worker, fusion, __version__, pure=False)
            while not future.done():
                self._check_ending()
                self._ending.wait(0.05)
            return future.result()
        except KilledWorker as error:
            cause = "each cluster worker that took it died, perhaps for lack of memory."
            raise InputError(cause) from error
        except (CancelledError, ClosedClientError, OSError) as error:
            raise ClusterError(
                "The connection to the cluster was lost. Run the same command again to resume."
            ) from error

    def _check_ending(self) -> None:
        if self._ending.is_set():
            raise CancelledError


def _run_on_worker(fusion: Fusion, version: str) -> Result:
    if version != __version__:
        raise ClusterError(
            f"The cluster has napari-iastaple {__version__}, and this computer has {version}. "
            "Install the same version on both."
        )
    return fusion.run()


def local_slots(memory_each: int, parameters: Parameters) -> int:
    """One image for each core, or as many as fit in half of the free memory."""
    import psutil

    fitting = psutil.virtual_memory().available // (2 * max(memory_each, 1))
    return max(1, min(_cores(parameters), fitting))


def _cores(parameters: Parameters) -> int:
    return parameters.threads or min(os.cpu_count() or 1, int(SETTINGS["threads"].highest))


@contextmanager
def cluster(address: str, show: Callable[[str, float], None]) -> Iterator[Scheduler]:
    """Connect to a running `distributed` scheduler."""
    import dask

    try:
        from distributed import Client
    except ImportError as error:
        raise ClusterError(
            "--scheduler needs dask's cluster package: pip install distributed"
        ) from error

    # On losing its scheduler the client logs a long traceback, and we have a message for that.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"No dask scheduler answers at {address}.") from error
    # Sending each image with its task is deliberate: a task can be rerun if its worker dies.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        if not client.nthreads():
            show(f"Waiting for a worker to join the cluster at {address}", 0.0)
            client.wait_for_workers(1)
        # One more than the cluster can run, so that the next image is read meanwhile.
        yield Scheduler(sum(client.nthreads().values()) + 1, client)
