"""A real Chromium, and a worker's hands and eyes on the outlining page."""

import base64
import io
import json
import shutil
from contextlib import contextmanager

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


def make_tile(name, channels, x=0, y=0, **fields):
    """A tile of the page's content. `channels` gives an 8-bit picture for each colour."""
    height, width = next(iter(channels.values())).shape
    encoded = []
    for number, (colour, pixels) in enumerate(channels.items()):
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "png")
        picture = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
        encoded.append({"name": str(number), "colour": colour, "picture": picture})
    box = {"x": x, "y": y, "width": width, "height": height}
    asked = {"core": list(box.values()), "done": [], "marks": [], "cells": None}
    return {"name": name, "image": "wing.tif", **box, **asked, "channels": encoded, **fields}


def make_content(tiles, **fields):
    whose = {"job": "one", "round": 1, "worker": "ann", "part": 1, "parts": 1}
    return {**whose, "target": "cells", "classes": [], "note": "", "tiles": tiles, **fields}


class Tab:
    """One open page. Places are in CSS pixels of the window."""

    def __init__(self, context, path):
        self.page = context.new_page()
        self.page.set_default_timeout(20_000)
        self.problems = []
        self.page.on("pageerror", lambda error: self.problems.append(str(error)))
        self.page.on("console", lambda message: self.problems.append(message.text))
        self.devtools = context.new_cdp_session(self.page)
        self.page.goto(path.as_uri())
        self.wait()

    def wait(self):
        self.page.wait_for_selector("#stage[aria-busy=false]")

    def press(self, *names):
        for name in names:
            self.page.get_by_role("button", name=name, exact=True).click(force=True)

    def text(self, selector):
        return self.page.inner_text(selector)

    def look(self):
        """The window's pixels, as RGB."""
        self.wait()
        self.page.evaluate("new Promise(requestAnimationFrame)")
        return np.asarray(Image.open(io.BytesIO(self.page.screenshot())).convert("RGB"))

    def middle(self):
        box = self.page.locator("#stage").bounding_box()
        return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])

    def touch(self, *frames):
        """Put fingers down, move them and lift them. A frame holds each finger's place."""
        for number, frame in enumerate([*frames, []]):
            kind = "touchStart" if number == 0 else "touchMove" if len(frame) else "touchEnd"
            points = [{"x": float(x), "y": float(y), "id": i} for i, (x, y) in enumerate(frame)]
            self.devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    def stroke(self, places, pointer="mouse"):
        """Press at the first place and let go at the last. One place is a click or a tap."""
        if pointer == "touch":
            return self.touch(*[[place] for place in places])
        events = [("mousePressed", places[0]), *[("mouseMoved", place) for place in places[1:]]]
        for kind, (x, y) in [*events, ("mouseReleased", places[-1])]:
            event = {"type": kind, "x": float(x), "y": float(y), "pointerType": pointer}
            self.devtools.send(
                "Input.dispatchMouseEvent", {**event, "button": "left", "clickCount": 1}
            )
        return None

    def outline(self, corners, pointer="mouse"):
        for corner in [*corners, corners[0]]:
            self.stroke([corner], pointer)

    def save(self, folder):
        with self.page.expect_download() as download:
            self.press("Save answers")
        path = folder / download.value.suggested_filename
        download.value.save_as(path)
        self.press("OK")
        return path

    def saved_tiles(self, folder):
        return json.loads(self.save(folder).read_text(encoding="utf-8"))["tiles"]

    def load(self, text):
        """Load a file with this text, and return what the page says."""
        file = {"name": "a.json", "mimeType": "application/json", "buffer": text.encode()}
        self.page.set_input_files("#file", file)
        self.page.wait_for_selector("#message[open]")
        said = self.text("#message")
        self.page.keyboard.press("Escape")
        return said
