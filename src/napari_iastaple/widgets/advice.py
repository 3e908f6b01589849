"""Errors put into words for somebody who has the docks in front of them."""

import logging
import re

from napari_iastaple.errors import IastapleError

DRAWN_HERE = "They were drawn on this image"

# The layers below give their advice in the command line's terms.
_IN_THE_DOCKS = {
    r" \(--target objects\)": "",
    r"--tiles tiles\.csv": "the Tiles… button takes a tiles.csv",
    r"Name it, as in --drawn-on .*?, or": f"Go to it and press “{DRAWN_HERE}”, or",
    r"say --drawn-on .*": f"press “{DRAWN_HERE}”.",
    r"state the axes, as in --axes .*": "drop it on napari's canvas, and you will be asked.",
}


def explain(error: BaseException) -> str:
    """The traceback of an unforeseen error goes to the log."""
    if isinstance(error, IastapleError):
        text = str(error)
        for option, instead in _IN_THE_DOCKS.items():
            text = re.sub(option, instead, text)
        return text
    if isinstance(error, OSError):
        return f"{f'{error.filename}: ' if error.filename else ''}{error.strerror or error}"
    if isinstance(error, MemoryError):
        return "The computer ran out of memory."
    logging.getLogger("napari_iastaple").error("Unexpected error", exc_info=error)
    return f"Something unexpected went wrong ({type(error).__name__}: {error})."
