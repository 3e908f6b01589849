"""Clusters and containers: folders that cannot be written, upgrades, and limits on memory."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

import napari_iastaple
from napari_iastaple import LimitError, fuse
from napari_iastaple.runtime import memory, parallel

KERNEL = """
from napari_iastaple.parallel import kernel

@kernel
def number():
    return {}
"""


def install(package, version, number):
    """A small package with our kernel decorator, whose files have fixed dates, as under Nix."""
    package.mkdir(parents=True, exist_ok=True)
    shutil.copy(parallel.__file__, package)
    (package / "__init__.py").write_text(f"__version__ = {version!r}")
    (package / "sums.py").write_text(KERNEL.format(number))
    os.utime(package / "sums.py", (1, 1))
    return package


@pytest.fixture
def installed(tmp_path):
    return install(tmp_path / "site" / "napari_iastaple", "1.0", 2)


def answer_and_cache_hits(package, **variables):
    script = "from napari_iastaple.sums import number as f; print(f(), len(f.stats.cache_hits))"
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    environment |= {"PYTHONPATH": str(package.parent), **variables}
    output = subprocess.check_output([sys.executable, "-B", "-c", script], env=environment)
    return list(map(int, output.split()))


def test_an_upgrade_never_runs_a_stale_kernel(installed):
    assert [answer_and_cache_hits(installed) for _ in range(2)] == [[2, 0], [2, 1]]
    assert answer_and_cache_hits(install(installed, "1.1", 5)) == [5, 0]


def test_no_kernel_uses_anything_of_another_file():
    """numba's cache would miss a change to it."""
    kernels = 0
    for file in Path(napari_iastaple.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
        imported = {
            name.asname or name.name
            for node in nodes
            if isinstance(node, ast.ImportFrom) and node.module.startswith("napari_iastaple")
            for name in node.names
        }
        for node in nodes:
            if re.search("kernel|subroutine", ast.unparse(getattr(node, "decorator_list", []))):
                kernels += 1
                used = {getattr(each, "id", "") for line in node.body for each in ast.walk(line)}
                assert not used & imported, (file.name, node.name)
    assert kernels > 20


@pytest.mark.skipif(sys.platform != "linux", reason="The user's cache lies elsewhere")
def test_kernels_run_where_nothing_can_be_written(installed, tmp_path):
    # Files stand where the folders would go, which stops even root.
    (installed / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    assert answer_and_cache_hits(installed, HOME=str(home), XDG_CACHE_HOME=str(home)) == [2, 0]


@pytest.mark.parametrize(
    ("line", "limits"),
    [
        ("0::/jobs/7", {"jobs/7/memory.max": "max", "jobs/memory.max": "400000000"}),
        ("0::/", {"memory.max": "400000000"}),
        ("4:memory:/docker/1\n3:cpu:/", {"memory/memory.limit_in_bytes": "400000000"}),
    ],
    ids=["a group above", "a container", "version 1"],
)
def test_a_job_beyond_its_cgroups_limit_is_refused(tmp_path, monkeypatch, line, limits):
    for name, text in {"own": line, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    mask = np.pad(np.ones((9, 9), bool), 1000)
    with pytest.raises(LimitError, match=r"needs about 0\.8 GB .* container is limited to 0\.4 GB"):
        fuse(mask * 1.0, [mask], progress=False)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces this limit")
def test_a_job_beyond_ulimit_is_refused_in_a_sentence(tmp_path):
    tifffile.imwrite(tmp_path / "image.tif", np.zeros((8000, 8000), np.uint8), compression="zlib")
    (tmp_path / "crowd.csv").write_text("worker,polygon,x,y\na,1,5,5\na,1,30,5\na,1,30,30\n")
    fusion = "from napari_iastaple.cli.main import console; console()"
    done = subprocess.run(
        [
            "sh",
            "-c",
            'ulimit -v 4000000; "$0" -c "$1" fuse image.tif crowd.csv --out out',
            sys.executable,
            fusion,
        ],
        cwd=tmp_path,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "the limit set with ulimit leaves" in done.stderr
    assert "Traceback" not in done.stderr
