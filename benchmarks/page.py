"""How smooth the outlining page is with 200 outlines on a tile, in Chromium without a GPU.

    python -m benchmarks.page

Each frame gets one move of the pointer. The screen's own pace is 16.7 ms a frame.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

from napari_iastaple.crowdsourcing.pages import render_page
from tests.browser import Tab, chromium, make_content, make_tile

FRAMES = 120
MOVE_EACH_FRAME = """async ([frames, x, y]) => {
  const times = [];
  for (let i = 0; i <= frames; i++) {
    const place = { clientX: x + 90 * Math.sin(i / 25), clientY: y + 90 * Math.cos(i / 25) };
    const move = new PointerEvent("pointermove", { ...place, pointerId: 1, pointerType: "mouse" });
    document.getElementById("stage").dispatchEvent(move);
    times.push(await new Promise(requestAnimationFrame));
  }
  return times;
}"""


def main() -> None:
    noise = np.random.default_rng(0).integers(0, 256, (500, 500), np.uint8)
    content = make_content([make_tile("a", {"#ffffff": noise})])
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    ring = np.column_stack([12 * np.cos(angles), 24 * np.sin(angles)])
    centres = np.mgrid[12.5:500:25, 25:500:50].reshape(2, -1).T
    outlines = [{"class": "", "points": (ring + centre).round(2).tolist()} for centre in centres]
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        path = Path(name) / "page.html"
        path.write_text(render_page(content), encoding="utf-8")
        for ratio in (1, 2):
            viewport = {"width": 1366, "height": 768}
            tab = Tab(browser.new_context(viewport=viewport, device_scale_factor=ratio), path)
            tab.press("Start outlining")
            answers = json.loads(tab.save(path.parent).read_text(encoding="utf-8"))
            answers["tiles"][0].update(outlines=outlines, changed=answers["saved"])
            tab.load(json.dumps(answers))
            assert tab.text("#count").startswith("200 outlines")
            for tool in ("Draw", "Pan"):
                tab.press(tool)
                tab.page.mouse.move(*tab.middle())
                tab.page.mouse.down()
                frames = np.diff(tab.page.evaluate(MOVE_EACH_FRAME, [FRAMES, *tab.middle()]))
                tab.page.mouse.up()
                median, slow = np.percentile(frames, [50, 95])
                print(f"{tool}, pixel ratio {ratio}: median {median:.1f} ms, 95% {slow:.1f} ms")
            tab.page.context.close()


if __name__ == "__main__":
    main()
