"""Runs `iastaple` as a user would, and measures it."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

IASTAPLE = Path(sys.executable).with_name("iastaple")


def iastaple(*arguments: object, **environment: str) -> tuple[float, float]:
    """The whole process's seconds and peak gigabytes."""
    command = [IASTAPLE, *map(str, arguments)]
    # A child's peak starts from its parent's, so a small process has to stand between.
    watch = [sys.executable, __file__, *command]
    run = subprocess.run(watch, capture_output=True, text=True, env=os.environ | environment)
    if run.returncode:
        sys.exit(run.stderr)
    seconds, gigabytes = map(float, run.stdout.split())
    return seconds, gigabytes


def _watch(command: list[str]) -> None:
    with tempfile.TemporaryFile() as log:
        started = perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=log, stderr=log).pid, 0)
        seconds = perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    print(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


if __name__ == "__main__":
    _watch(sys.argv[1:])
