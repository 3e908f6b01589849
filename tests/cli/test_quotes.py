"""Advice that can be pasted into any shell."""

import shlex

from napari_iastaple.cli.main import instruction
from napari_iastaple.errors import Remedy


def test_advice_has_the_double_quotes_that_cmd_needs():
    assert instruction(Remedy("", "pattern", "{worker} *")) == 'add --pattern "{worker} *"'


def test_what_a_unix_shell_would_expand_stays_text():
    advice = instruction(Remedy("", "label", "$HOME"))
    assert advice == f"add --label {shlex.quote('$HOME')}"
