"""The page on which a worker outlines: one HTML file that needs nothing else."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template
from typing import Any

# They share one scope, and each uses only those before it.
SCRIPTS = ("geometry.js", "answers.js", "work.js", "picture.js", "view.js", "drawing.js", "main.js")


def render_page(content: dict[str, Any]) -> str:
    """The page for one worker's tiles. Write it as UTF-8."""
    style = _read("page.css")
    script = "\n".join(_read(name) for name in SCRIPTS)
    # The browser runs this script and style alone, and refuses every request.
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    # With no "<", no name or note can end the element that holds it.
    text = json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    return Template(_read("page.html")).substitute(
        policy=policy, style=style, script=script, content=text
    )


def _read(name: str) -> str:
    return (files("napari_iastaple.crowdsourcing") / "page" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
