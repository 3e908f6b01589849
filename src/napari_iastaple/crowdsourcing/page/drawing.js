// What mouse, pen and fingers do on the stage.

// In screen pixels: how near a point counts as on it. A press that moves half as far is a drag.
const REACH = { mouse: 8, pen: 10, touch: 18 };
const DOUBLE_CLICK_MS = 400;
// A touch so soon after the pen is the hand that holds it.
const PALM_MS = 1000;
// In pixels of the image: how far thinning out a freehand line may move it.
const TOLERANCE = 0.25;
// In pixels of the image: a smaller outline encloses nothing.
const MIN_AREA = 1;

/** A gesture has `move` and `end`. It changes the work only in `end`, so it can be dropped. */
class Drawing {
  index = 0;
  /** "draw", "change" or "pan". */
  tool = "draw";
  spaceHeld = false;
  onChange = () => {};
  onRefusal = () => {};
  #selected = null;
  #className;
  #gesture = null;
  #pointers = new Map();
  #lastClick = null;
  #lastPen = -Infinity;

  constructor(view, work) {
    this.view = view;
    this.work = work;
    this.classes = work.content.classes;
    // Of several classes none is chosen at first, or all outlines would get it unnoticed.
    this.#className = this.classes.length > 1 ? null : this.classes[0] ?? "";
    const { stage } = view;
    stage.addEventListener("pointerdown", (event) => this.#press(event));
    stage.addEventListener("pointermove", (event) => this.#move(event));
    stage.addEventListener("pointerup", (event) => this.#release(event));
    stage.addEventListener("pointercancel", (event) => this.#release(event));
    stage.addEventListener("pointerleave", () => this.#gesture || this.#showActive());
    stage.addEventListener("contextmenu", (event) => event.preventDefault());
    stage.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  get answer() {
    return this.work.answers[this.index];
  }

  get selected() {
    return this.answer.outlines.includes(this.#selected) ? this.#selected : null;
  }

  /** The class of the selected outline, or else of the next one. */
  get className() {
    return this.selected?.class ?? this.#className;
  }

  setTool(tool) {
    this.tool = tool;
    this.select(null);
  }

  setClass(name) {
    if (this.selected) this.#replaceSelected({ class: name });
    else this.#className = name;
    this.onChange();
  }

  select(outline) {
    this.#selected = outline;
    this.onChange();
  }

  closeOutline(points = this.answer.draft) {
    if (points.length < 3 || sweptArea(points) < MIN_AREA) {
      this.onRefusal("An outline needs at least three points that are not in a line.");
    } else if (!this.#lacksClass()) {
      const outline = { class: this.#className, points };
      this.#edit({ outlines: [...this.answer.outlines, outline], draft: [] });
    }
  }

  deleteOutline() {
    const { outlines, draft } = this.answer;
    if (this.selected) this.#edit({ outlines: outlines.filter((one) => one !== this.selected) });
    else if (draft.length) this.#edit({ draft: [] });
    else if (outlines.length) {
      this.setTool("change");
      this.onRefusal("Click the outline that you want to delete, then press Delete again.");
    }
  }

  /** Show the work as it stands. A gesture that began before it changed is dropped. */
  show() {
    this.#gesture = null;
    const { outlines } = this.answer;
    const others = outlines.filter((outline) => outline !== this.selected);
    const before = this.view.outlines;
    const shown = others.map(({ points, class: name }) => ({ points, colour: this.#colour(name) }));
    const same = (one, i) => one.points === before[i].points && one.colour === before[i].colour;
    if (shown.length !== before.length || !shown.every(same)) {
      this.view.outlines = shown;
      this.view.repaint();
    }
    this.#showActive();
  }

  #showActive(change = {}) {
    const points = this.selected?.points ?? this.answer.draft;
    const closed = Boolean(this.selected);
    const colour = this.#colour(this.className);
    const active = { points, handles: points, colour, closed, ...change };
    this.view.active = active.points.length ? active : null;
    this.view.repaint([this.view.front]);
  }

  #colour(name) {
    return classColour(this.classes.indexOf(name));
  }

  #edit(change) {
    this.work.edit(this.index, change);
  }

  #replaceSelected(change) {
    const old = this.selected;
    this.#selected = { ...old, ...change };
    this.#edit({ outlines: this.answer.outlines.map((one) => one === old ? this.#selected : one) });
  }

  #lacksClass() {
    if (this.#className === null) this.onRefusal("First choose the class of what you outline.");
    return this.#className === null;
  }

  /** The point of the tile at a point of the screen, to a hundredth of a pixel. */
  #point(screen) {
    return this.view.onTile(screen).map((value) => Math.round(value * 100) / 100);
  }

  #press(event) {
    if (!this.view.picture || this.#isPalm(event)) return;
    const { stage } = this.view;
    const start = this.view.locate(event);
    stage.setPointerCapture(event.pointerId);
    stage.focus({ preventScroll: true });
    if (event.pointerType !== "touch" || event.isPrimary) this.#pointers.clear();
    this.#pointers.set(event.pointerId, start);
    this.#showActive();

    const reach = REACH[event.pointerType] ?? REACH.mouse;
    const pans = this.#pointers.size > 1 || event.button !== 0 || this.spaceHeld;
    let gesture;
    if (pans || this.tool === "pan") gesture = this.#panning();
    else if (this.tool === "draw") gesture = this.#drawing(start, reach);
    else gesture = this.#changing(start, reach);
    this.#gesture = gesture && { ...gesture, start, reach, dragged: false };
  }

  #move(event) {
    if (this.#isPalm(event)) return;
    const screen = this.view.locate(event);
    const gesture = this.#gesture;
    if (gesture && this.#pointers.has(event.pointerId)) {
      const before = [...this.#pointers.values()];
      this.#pointers.set(event.pointerId, screen);
      gesture.dragged ||= distance(screen, gesture.start) > gesture.reach / 2;
      // The browser sends one event a frame, and keeps the places in between.
      const between = event.getCoalescedEvents?.() ?? [];
      const path = (between.length ? between : [event]).map((one) => this.view.locate(one));
      gesture.move({ path, before, dragged: gesture.dragged });
    } else if (!gesture && this.tool === "draw" && this.answer.draft.length) {
      this.#showActive({ next: this.#point(screen), closing: this.#closes(screen, REACH.mouse) });
    }
  }

  #release(event) {
    if (!this.#pointers.delete(event.pointerId)) return;
    const gesture = this.#gesture;
    // The finger that is left after a pinch goes on panning.
    if (!gesture || this.#pointers.size) return;
    this.#gesture = null;
    const last = this.#lastClick;
    const double = !gesture.dragged && last !== null &&
      event.timeStamp - last.time < DOUBLE_CLICK_MS &&
      distance(last.place, gesture.start) <= gesture.reach / 2;
    this.#lastClick = gesture.dragged ? null : { time: event.timeStamp, place: gesture.start };
    if (event.type === "pointerup") gesture.end({ dragged: gesture.dragged, double });
    this.#showActive();
  }

  #isPalm(event) {
    if (event.pointerType === "pen") this.#lastPen = event.timeStamp;
    return event.pointerType === "touch" && event.timeStamp - this.#lastPen < PALM_MS;
  }

  #wheel(event) {
    event.preventDefault();
    // A pinch on a trackpad arrives as small steps with Ctrl. A wheel's notch may count lines.
    const pixels = event.deltaY * (event.deltaMode || event.ctrlKey ? 8 : 1);
    this.view.zoom(2 ** (-clamp(pixels, -100, 100) / 300), this.view.locate(event));
  }

  #closes(screen, reach) {
    const { draft } = this.answer;
    return draft.length >= 3 && distance(screen, this.view.toScreen(draft[0])) <= reach;
  }

  /** One pointer pans. Two also zoom. */
  #panning() {
    const move = ({ before }) => {
      const after = [...this.#pointers.values()];
      const [from, to] = [before, after].map((all) => midpoint(all[0], all.at(-1)));
      const [was, is] = [before, after].map((all) => distance(all[0], all.at(-1)));
      this.view.pan(to[0] - from[0], to[1] - from[1]);
      if (was && is) this.view.zoom(is / was, to);
    };
    return { move, end: () => {} };
  }

  /** A click adds a point, and a drag adds a freehand line. */
  #drawing(start, reach) {
    if (this.#lacksClass()) return null;
    const { draft } = this.answer;
    const stroke = [this.#point(start)];
    const move = ({ path, dragged }) => {
      stroke.push(...path.map((screen) => this.#point(screen)));
      if (dragged) this.#showActive({ points: [...draft, ...stroke] });
    };
    const end = ({ dragged, double }) => {
      if (dragged) this.#endStroke(stroke, reach);
      else if (this.#closes(start, reach) || (double && draft.length >= 3)) this.closeOutline();
      else if (!double) this.#edit({ draft: [...draft, stroke[0]] });
    };
    return { move, end };
  }

  /** A line that ends near the outline's start closes it, less what ran past the start. */
  #endStroke(stroke, reach) {
    const { draft } = this.answer;
    const line = [...draft, ...stroke];
    const gaps = line.map((point) => distance(point, line[0]));
    const extent = gaps.reduce((a, b) => Math.max(a, b));
    const near = Math.min(2 * reach / this.view.scale, extent / 2);
    // Only the way back counts, which begins where the line was last far from its start.
    const back = Math.max(gaps.findLastIndex((gap) => gap > extent / 2), draft.length);
    const nearest = indexOfLeast(gaps.slice(back), near);
    const kept = nearest < 0 ? stroke : line.slice(draft.length, back + nearest + 1);
    const points = [...draft, ...simplify(kept, TOLERANCE)];
    if (nearest < 0) this.#edit({ draft: points });
    else this.closeOutline(points);
  }

  /** Drag a point or an edge of the selected outline. Elsewhere a click selects and a drag pans. */
  #changing(start, reach) {
    const point = this.view.toImage(start);
    const near = reach / this.view.scale;
    const points = this.selected?.points ?? [];
    const corner = indexOfLeast(points.map((one) => distance(one, point)), near);
    const edge = indexOfLeast(edges(points).map((one) => distanceToSegment(point, ...one)), near);
    if (edge < 0) {
      const end = ({ dragged }) => dragged || this.select(this.#outlineAt(point, near));
      return { ...this.#panning(), end };
    }
    const before = points.slice(0, corner < 0 ? edge + 1 : corner);
    const after = points.slice(corner < 0 ? edge + 1 : corner + 1);
    let moved = points;
    const move = ({ path }) => {
      moved = [...before, this.#point(path.at(-1)), ...after];
      this.#showActive({ points: moved, handles: moved });
    };
    const end = ({ dragged, double }) => {
      const changed = dragged ? moved : [...before, ...after];
      if ((dragged || (double && corner >= 0)) && sweptArea(changed) >= MIN_AREA) {
        this.#replaceSelected({ points: changed });
      }
    };
    return { move, end };
  }

  /** The smallest outline around the point, or else the nearest within reach. */
  #outlineAt(point, near) {
    const { outlines } = this.answer;
    const around = outlines.filter(({ points }) => contains(points, point));
    if (around.length) return around[indexOfLeast(around.map(({ points }) => sweptArea(points)))];
    const gaps = outlines.map(({ points }) =>
      Math.min(...edges(points).map((edge) => distanceToSegment(point, ...edge)))
    );
    return outlines[indexOfLeast(gaps, near)] ?? null;
  }
}
