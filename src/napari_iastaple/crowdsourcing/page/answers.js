// The file of answers: writing it, and checking one that is loaded.

const FORMAT = "iastaple-answers";
const VERSION = 1;
// Far above any real file. A movie that was picked by mistake is refused unread.
const MAX_FILE_BYTES = 50e6;

/** A refusal, worded for the worker. */
class AnswersError extends Error {}

function answersName({ worker, round, part, parts }) {
  const name = worker.replace(/[^\p{L}\p{M}\p{N}_-]+/gu, "_");
  return `${name}-round-${round}${parts > 1 ? `-part-${part}` : ""}.answers.json`;
}

function writeAnswers(content, answers) {
  const { job, round, worker, part } = content;
  const tiles = content.tiles.map(({ channels: _, ...tile }, i) => ({
    ...tile,
    ...answers[i],
    stamp: undefined,
  }));
  const saved = new Date().toISOString();
  return JSON.stringify({
    format: FORMAT,
    version: VERSION,
    job,
    round,
    worker,
    part,
    saved,
    tiles,
  });
}

/** The file's answers, by the index of their tile. All are checked before any is returned. */
async function readAnswers(file, content) {
  const wrongKind = `It is damaged, or is not a file of answers. Look for ${answersName(content)}.`;
  const require = (condition, reason) => {
    if (!condition) throw new AnswersError(reason);
  };
  require(file.size <= MAX_FILE_BYTES, wrongKind);
  const found = await file.text().then(JSON.parse).catch(() => null);
  require(found?.format === FORMAT && Array.isArray(found.tiles), wrongKind);
  require(found.version === VERSION, "It was saved by another version of this page.");
  require(found.job === content.job, "It belongs to another job.");
  require(
    found.worker === content.worker,
    `It holds the answers of ${found.worker}, and this page is for ${content.worker}.`,
  );
  for (const key of ["round", "part"]) {
    require(
      found[key] === content[key],
      `It belongs to ${key} ${found[key]}, and this page is ${key} ${content[key]}.`,
    );
  }
  const answers = new Map();
  for (const entry of found.tiles) {
    const index = content.tiles.findIndex((tile) => tile.name === entry?.name);
    require(index >= 0 && !answers.has(index), "It is damaged: its tiles are not this page's.");
    const answer = checkedAnswer(entry, content.tiles[index], content.classes);
    require(answer, `It is damaged at tile ${index + 1}.`);
    answers.set(index, answer);
  }
  return answers;
}

/** One tile's answer with nothing else in it, or null if it is not sound. */
function checkedAnswer(entry, tile, classes) {
  const within = (value, start, size) =>
    Number.isFinite(value) && value >= start && value <= start + size;
  const isPoint = (point) =>
    Array.isArray(point) && point.length === 2 &&
    within(point[0], tile.x, tile.width) && within(point[1], tile.y, tile.height);
  const isLine = (points) => Array.isArray(points) && points.every(isPoint);
  const isOutline = (outline) =>
    isLine(outline?.points) && outline.points.length >= 3 &&
    (classes.length ? classes : [""]).includes(outline.class);

  const { state, seconds, changed, outlines, draft } = entry ?? {};
  const sound = ["open", "finished"].includes(state) && within(seconds, 0, Infinity) &&
    (changed === null || (typeof changed === "string" && Date.parse(changed) > 0)) &&
    Array.isArray(outlines) && outlines.every(isOutline) && isLine(draft);
  return sound ? { state, seconds, changed, outlines, draft, revised: !!entry.revised } : null;
}
