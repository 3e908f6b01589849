// A worker's answers, with their undo history and their copy in the browser's storage.

// An answer is `revised` once finished outlines of it have been changed. Its `stamp` is when this
// browser came by it, which orders the tabs' copies.
const UNTOUCHED = {
  state: "open",
  seconds: 0,
  changed: null,
  outlines: [],
  draft: [],
  revised: false,
  stamp: 0,
};

function changeTime(answer) {
  return answer.changed ? Date.parse(answer.changed) : 0;
}

function isFinishedWork({ state, outlines }) {
  return state === "finished" && outlines.length > 0;
}

/** Finished work and its revisions come first, then any work, and only then the later version. */
function outranks(one, other) {
  const rank = (answer) => {
    if (isFinishedWork(answer) || answer.revised) return 2;
    return answer.state === "finished" || answer.outlines.length ? 1 : 0;
  };
  return (rank(one) - rank(other) || changeTime(one) - changeTime(other)) > 0;
}

function drawnPart({ state, outlines, draft }) {
  return { state, outlines, draft };
}

/** An answer is replaced and never altered, so the history can share its outlines. */
class Work {
  /** The tiles that the browser refused to keep. */
  refused = new Set();
  /** Whether anything has changed since the answers were last saved as a file. */
  unsaved = false;
  onChange = () => {};

  constructor(content) {
    this.content = content;
    this.answers = content.tiles.map(() => UNTOUCHED);
    this.history = content.tiles.map(() => ({ undo: [], redo: [] }));
    this.restore();
    // A refusal is then known before any work is done.
    this.store(0);
  }

  /** One step that can be undone. A tile that is changed has to be finished again. */
  edit(index, change) {
    this.#remember(index, this.answers[index]);
    this.#apply(index, { state: "open", ...change });
  }

  /** Go one step through the history. The direction is "undo" or "redo". */
  step(index, direction) {
    const history = this.history[index];
    if (!history[direction].length) return;
    history[direction === "undo" ? "redo" : "undo"].push(drawnPart(this.answers[index]));
    this.#apply(index, history[direction].pop());
  }

  addSeconds(index, seconds) {
    const answer = this.answers[index];
    this.answers[index] = {
      ...answer,
      seconds: Math.round((answer.seconds + seconds) * 1e3) / 1e3,
    };
  }

  /** Take a file's answers where they outrank those here. Says which tiles differed. */
  load(answers) {
    const outcome = { taken: [], replaced: [], kept: [] };
    for (const [index, other] of answers) {
      const own = this.answers[index];
      const differs = JSON.stringify(drawnPart(own)) !== JSON.stringify(drawnPart(other));
      const taken = outranks(other, own);
      this.#merge(index, { ...other, stamp: Math.max(Date.now(), own.stamp + 1) }, taken);
      if (differs && taken) outcome[own.changed ? "replaced" : "taken"].push(index);
      if (differs && !taken && other.changed) {
        // The clocks of two computers may disagree, so the earlier version stays within reach.
        this.#remember(index, other);
        outcome.kept.push(index);
      }
      this.store(index);
    }
    this.onChange();
    return outcome;
  }

  /** Catch up with the storage, which another tab may have changed. */
  restore() {
    this.answers.forEach((_, index) => this.#takeIfLater(index, this.#stored(index)));
    this.onChange();
  }

  store(index) {
    this.#takeIfLater(index, this.#stored(index));
    try {
      localStorage.setItem(this.#key(index), JSON.stringify(this.answers[index]));
      this.refused.delete(index);
    } catch {
      this.refused.add(index);
    }
  }

  #apply(index, change) {
    // Later than what it replaces, even if this computer's clock is behind.
    const own = this.answers[index];
    const time = Math.max(Date.now(), changeTime(own) + 1, own.stamp + 1);
    this.answers[index] = {
      ...own,
      ...change,
      revised: own.revised || isFinishedWork(own),
      stamp: time,
      changed: new Date(time).toISOString(),
    };
    this.unsaved = true;
    this.store(index);
    this.onChange();
  }

  #remember(index, answer) {
    this.history[index].undo.push(drawnPart(answer));
    this.history[index].redo = [];
  }

  #takeIfLater(index, other) {
    this.#merge(index, other, other.stamp > this.answers[index].stamp);
  }

  #merge(index, other, take) {
    const own = this.answers[index];
    if (take && own.changed) this.#remember(index, own);
    const seconds = Math.max(own.seconds, other.seconds);
    this.answers[index] = { ...(take ? other : own), seconds };
  }

  #stored(index) {
    const { tiles, classes } = this.content;
    try {
      const entry = JSON.parse(localStorage.getItem(this.#key(index)));
      const answer = checkedAnswer(entry, tiles[index], classes);
      return answer ? { ...answer, stamp: Number(entry.stamp) || changeTime(answer) } : UNTOUCHED;
    } catch {
      return UNTOUCHED;
    }
  }

  // Some browsers give all local files one storage.
  #key(index) {
    const { job, round, worker, tiles } = this.content;
    return JSON.stringify([FORMAT, job, round, worker, tiles[index].name]);
  }
}
