"""The examples of the Python page and of every docstring run."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import napari_iastaple

PACKAGE = Path(napari_iastaple.__file__).parent
MODULES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_python_page():
    page = Path(__file__).parents[1] / "docs" / "python.md"
    outcome = doctest.testfile(str(page), False, optionflags=FLAGS, encoding="utf-8")
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    outcome = doctest.testmod(import_module(name), optionflags=FLAGS)
    assert outcome.attempted, "an example is skipped"
    assert not outcome.failed
