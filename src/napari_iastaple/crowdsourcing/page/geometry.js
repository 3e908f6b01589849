// Points are [x, y], and an outline is a list of points.

function distance(a, b) {
  return Math.hypot(a[0] - b[0], a[1] - b[1]);
}

function midpoint(a, b) {
  return [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2];
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

function distanceToSegment(point, a, b) {
  const [dx, dy] = [b[0] - a[0], b[1] - a[1]];
  const along = ((point[0] - a[0]) * dx + (point[1] - a[1]) * dy) / (dx * dx + dy * dy || 1);
  const share = clamp(along, 0, 1);
  return distance(point, [a[0] + share * dx, a[1] + share * dy]);
}

/** The outline's edges, as pairs of points. Edge i starts at point i. */
function edges(points) {
  return points.map((point, i) => [point, points[(i + 1) % points.length]]);
}

function contains(points, [x, y]) {
  const crossed = edges(points).filter(([a, b]) =>
    (a[1] > y) !== (b[1] > y) && x < a[0] + (b[0] - a[0]) * (y - a[1]) / (b[1] - a[1])
  );
  return crossed.length % 2 === 1;
}

/** The area of the triangles that fan out from the first point. It is 0 only for a line. */
function sweptArea(points) {
  const [x, y] = points[0];
  const twice = ([a, b]) => Math.abs((a[0] - x) * (b[1] - y) - (b[0] - x) * (a[1] - y));
  return edges(points).reduce((sum, edge) => sum + twice(edge), 0) / 2;
}

/** The index of the least of the values, or -1 if none is within the limit. */
function indexOfLeast(values, limit = Infinity) {
  const least = values.reduce((a, b) => Math.min(a, b), limit);
  return values.indexOf(least);
}

/** Douglas and Peucker's method: the line moves by no more than the tolerance. */
function simplify(line, tolerance) {
  if (line.length < 3) return line;
  const gaps = line.map((point) => distanceToSegment(point, line[0], line.at(-1)));
  const farthest = indexOfLeast(gaps.map((gap) => -gap));
  if (gaps[farthest] <= tolerance) return [line[0], line.at(-1)];
  return [
    ...simplify(line.slice(0, farthest + 1), tolerance),
    ...simplify(line.slice(farthest), tolerance).slice(1),
  ];
}
