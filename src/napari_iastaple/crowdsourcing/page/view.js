// Zooming, panning and painting. "Screen" points are CSS pixels from the stage's top-left corner.

const COLOURS = { frame: "#4de3ff", done: "#5b8cff", mark: "#ff8a1f", active: "#ffffff" };
const CLASS_COLOURS = ["#ffe14d", "#ff7ad9", "#5df2a0", "#ff6b57", "#b69cff", "#c9a36b", "#b8f4ff"];
// Under every line, so that it shows on bright pictures too.
const HALO = "#000000a0";
// Screen pixels around a fitted tile, which leave room to draw along its edge.
const MARGIN = 20;
// The most screen pixels for one pixel of the image.
const MAX_SCALE = 64;

function classColour(index) {
  return CLASS_COLOURS[Math.max(index, 0) % CLASS_COLOURS.length];
}

/** Two canvases: what follows the pointer is painted without the picture and its outlines. */
class View {
  tile = null;
  picture = null;
  /** Finished outlines, each with its points and colour. */
  outlines = [];
  /** The outline being drawn or changed. */
  active = null;
  bare = false;
  scale = 1;
  #origin = [0, 0];
  #fitted = true;
  #stale = new Set();

  constructor(stage) {
    this.stage = stage;
    [this.back, this.front] = stage.querySelectorAll("canvas");
    new ResizeObserver(() => this.#fitted ? this.fit() : this.pan(0, 0)).observe(stage);
  }

  toImage([x, y]) {
    return [(x - this.#origin[0]) / this.scale, (y - this.#origin[1]) / this.scale];
  }

  toScreen([x, y]) {
    return [x * this.scale + this.#origin[0], y * this.scale + this.#origin[1]];
  }

  locate(event) {
    const { left, top } = this.stage.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  fit() {
    if (!this.tile) return;
    const { x, y, width, height } = this.tile;
    this.scale = this.#fittingScale();
    this.#place([x + width / 2, y + height / 2], this.#centre());
    this.#fitted = true;
  }

  zoom(factor, about = this.#centre()) {
    const point = this.toImage(about);
    const least = this.#fittingScale();
    this.scale = clamp(this.scale * factor, least, Math.max(least, MAX_SCALE));
    this.#place(point, about);
    this.pan(0, 0);
  }

  /** The middle of the stage stays on the tile, so that the picture cannot get lost. */
  pan(dx, dy) {
    const centre = this.#centre();
    this.#place(this.onTile([centre[0] - dx, centre[1] - dy]), centre);
    this.#fitted = false;
  }

  /** The point of the tile that is nearest to a point of the screen. */
  onTile(screen) {
    const { x, y, width, height } = this.tile;
    const point = this.toImage(screen);
    return [clamp(point[0], x, x + width), clamp(point[1], y, y + height)];
  }

  /** Paint the canvases before the next frame, once however often this is called. */
  repaint(canvases = [this.back, this.front]) {
    if (!this.#stale.size) requestAnimationFrame(() => this.#paint());
    for (const canvas of canvases) this.#stale.add(canvas);
  }

  #centre() {
    return [this.stage.clientWidth / 2, this.stage.clientHeight / 2];
  }

  #fittingScale() {
    const [width, height] = this.#centre().map((half) => 2 * Math.max(half - MARGIN, MARGIN));
    return Math.min(width / this.tile.width, height / this.tile.height);
  }

  #place(point, screen) {
    this.#origin = [screen[0] - point[0] * this.scale, screen[1] - point[1] * this.scale];
    this.repaint();
  }

  #paint() {
    const box = this.stage.getBoundingClientRect();
    const [width, height] = [box.width, box.height].map((n) => Math.round(n * devicePixelRatio));
    for (const canvas of this.#stale) {
      if (canvas.width !== width || canvas.height !== height) {
        Object.assign(canvas, { width, height });
      }
      const context = canvas.getContext("2d");
      context.setTransform(width / box.width, 0, 0, height / box.height, 0, 0);
      context.clearRect(0, 0, box.width, box.height);
      context.lineJoin = "bevel";
      if (canvas === this.back && this.picture) this.#paintTile(context);
      if (canvas === this.front && this.active) this.#paintActive(context);
    }
    this.#stale.clear();
  }

  #paintTile(context) {
    const { x, y, width, height, core, done, marks, cells } = this.tile;
    const corner = this.toScreen([x, y]);
    context.drawImage(this.picture, ...corner, width * this.scale, height * this.scale);
    if (this.bare) return;
    for (const points of done) this.#paintLine(context, points, COLOURS.done, { fill: "66" });
    if (!marks.length && cells === null) {
      const [left, top] = core;
      const [right, bottom] = [left + core[2], top + core[3]];
      context.setLineDash([9, 6]);
      const frame = [[left, top], [right, top], [right, bottom], [left, bottom]];
      this.#paintLine(context, frame, COLOURS.frame);
      context.setLineDash([]);
    }
    // The tint shows which cells are left, where neighbours have drawn all their borders.
    for (const { points, colour } of this.outlines) {
      this.#paintLine(context, points, colour, { fill: "24" });
    }
    for (const mark of marks) this.#paintDot(context, mark, 6, COLOURS.mark);
  }

  #paintActive(context) {
    const { points, colour, closed, next, closing } = this.active;
    const line = next ? [...points, next] : points;
    this.#paintLine(context, line, colour, { closed, fill: closed && "40" });
    for (const point of this.active.handles) {
      this.#paintDot(context, point, closed ? 4.5 : 3, COLOURS.active);
    }
    if (!closed) this.#paintDot(context, points[0], closing ? 10 : 6, colour);
  }

  /** `fill` is an opacity, as two hexadecimal digits. */
  #paintLine(context, points, colour, { closed = true, fill } = {}) {
    context.beginPath();
    for (const point of points) context.lineTo(...this.toScreen(point));
    if (closed) context.closePath();
    if (fill) Object.assign(context, { fillStyle: colour + fill }).fill("evenodd");
    Object.assign(context, { strokeStyle: HALO, lineWidth: 3.5 }).stroke();
    Object.assign(context, { strokeStyle: colour, lineWidth: 1.75 }).stroke();
  }

  #paintDot(context, point, radius, colour) {
    context.beginPath();
    context.arc(...this.toScreen(point), radius, 0, 2 * Math.PI);
    Object.assign(context, { strokeStyle: HALO, lineWidth: 3 }).stroke();
    Object.assign(context, { fillStyle: colour }).fill();
  }
}
