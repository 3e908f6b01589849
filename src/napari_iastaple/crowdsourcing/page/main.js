// The buttons, keys and words around the stage. Users' text only ever becomes `textContent`.

// A longer pause is a break, and does not count as work.
const IDLE_SECONDS = 30;
const NOTICE_MS = 6000;
const ZOOM_STEP = 1.5;
// In screen pixels, for one press of an arrow key.
const PAN_STEP = 60;

const byId = (id) => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);
const noun = { cells: "cell", objects: "object", classes: "region" }[content.target];
const work = new Work(content);
const view = new View(byId("stage"));
const drawing = new Drawing(view, work);
const hiddenChannels = new Set();
let channels = [];
let lastInput = null;
let noticeTimer;

function count(number, word) {
  return `${number} ${word}${number === 1 ? "" : "s"}`;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function swatch(colour) {
  const made = element("span", { className: "swatch" });
  made.style.background = colour;
  return made;
}

function notify(text) {
  byId("notice").textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => notify(""), NOTICE_MS);
  if (!text) clearTimeout(noticeTimer);
}

/** Show a message. With `action`, a second button of that name calls `act`. */
function tell(title, text, { dismiss = "OK", action = "", act = null } = {}) {
  byId("message-title").textContent = title;
  byId("message-text").textContent = text;
  byId("dismiss").textContent = dismiss;
  Object.assign(byId("act"), { textContent: action, hidden: !act });
  byId("act").onclick = () => {
    byId("message").close();
    act();
  };
  byId("message").showModal();
}

function taskText({ marks, cells, done }) {
  if (marks.length) return `Outline only the ${noun} under each orange dot.`;
  const which = cells === null
    ? `every ${noun} that is inside the dashed frame, even partly`
    : `${count(cells, noun)} of your choice, or all if there are fewer`;
  return `Outline ${which}.${done.length ? " Leave out the blue ones: they are done." : ""}`;
}

function hintText() {
  const { state, draft } = drawing.answer;
  if (drawing.tool === "pan") return "Drag to move the picture. Scroll or pinch to zoom.";
  if (drawing.selected) {
    return "Drag a point to move it, or a line to add a point. Double-click a point to remove it.";
  }
  if (drawing.tool === "change") return "Click an outline to change or delete it.";
  if (draft.length) {
    return "Go on around the edge. End on the big first point to close the outline.";
  }
  if (state === "finished") return "This tile is finished. If you change it, finish it again.";
  if (drawing.className === null) return "Choose a class, then outline what belongs to it.";
  return "Click point by point along an edge, or hold down and trace it. Scroll or pinch to zoom.";
}

function unfinished() {
  return [...work.answers.keys()].filter((index) => work.answers[index].state !== "finished");
}

function refresh() {
  const { index, answer } = drawing;
  const total = content.tiles.length;
  const finished = total - unfinished().length;
  Object.assign(byId("progress"), { max: total, value: finished });
  byId("progress-text").textContent = `${finished} of ${total} finished`;
  work.answers.forEach(({ state }, i) => {
    byId("tile").options[i].text = `Tile ${i + 1} of ${total}${state === "finished" ? " ✓" : ""}`;
  });
  byId("tile").selectedIndex = index;
  byId("previous").disabled = index === 0;
  byId("next").disabled = index === total - 1;
  byId("undo").disabled = !work.history[index].undo.length;
  byId("redo").disabled = !work.history[index].redo.length;
  byId("close").disabled = answer.draft.length < 3;
  byId("delete").disabled = !answer.draft.length && !answer.outlines.length;
  byId("finish").textContent = answer.outlines.length || answer.draft.length
    ? "Finish this tile"
    : "This tile is empty";
  byId("finish").classList.toggle("primary", answer.outlines.length > 0);
  byId("count").textContent = `${count(answer.outlines.length, "outline")} on this tile`;
  byId("task").textContent = taskText(content.tiles[index]);
  byId("hint").textContent = hintText();
  byId("refused").hidden = !work.refused.size;
  byId("kept").hidden = work.refused.size > 0;
  view.stage.dataset.tool = drawing.tool;
  for (const button of byId("tools").children) {
    button.setAttribute("aria-pressed", button.id === drawing.tool);
  }
  content.classes.forEach((name, i) => {
    byId("classes").children[i].setAttribute("aria-pressed", name === drawing.className);
  });
  notify("");
  setBare(false);
  drawing.show();
}

function setBare(bare) {
  byId("hide").setAttribute("aria-pressed", bare);
  if (bare !== view.bare) view.repaint();
  view.bare = bare;
}

async function showTile(index) {
  const tile = content.tiles[index];
  if (!tile) return;
  work.store(drawing.index);
  Object.assign(view, { tile, picture: null });
  view.stage.setAttribute("aria-busy", true);
  view.fit();
  drawing.index = index;
  drawing.setTool("draw");
  const decoded = await decodeChannels(tile).catch(() => null);
  if (view.tile !== tile) return;
  if (!decoded) return tell("This picture is damaged", "Please ask for the page to be sent again.");
  channels = decoded;
  byId("channels").replaceChildren(...(channels.length > 1 ? tile.channels : []).map(channelBox));
  showPicture();
  view.stage.setAttribute("aria-busy", false);
}

function channelBox({ name, colour }) {
  const box = element("input", { type: "checkbox", checked: !hiddenChannels.has(name) });
  box.onchange = () => {
    hiddenChannels[box.checked ? "delete" : "add"](name);
    showPicture();
  };
  return element("label", {}, box, swatch(colour), /^\d+$/.test(name) ? `Channel ${name}` : name);
}

function showPicture() {
  const shown = channels.filter(({ name }) => channels.length === 1 || !hiddenChannels.has(name));
  const [brightness, contrast] = ["brightness", "contrast"].map((id) => byId(id).valueAsNumber);
  view.picture = mixChannels(view.tile, shown, brightness, contrast);
  view.repaint();
}

/** Why the tile may not be finished yet, or "". */
function shortfall({ marks, cells }, outlines) {
  if (!outlines.length) return "You have drawn no outline here. Is there nothing to outline?";
  const left = marks.filter((mark) => !outlines.some(({ points }) => contains(points, mark)));
  if (left.length) return `There is no outline around ${count(left.length, "orange dot")}.`;
  if (marks.length || outlines.length >= (cells ?? 0)) return "";
  return `You have outlined ${outlines.length} of ${count(cells, noun)}. Are there no more?`;
}

function finishTile() {
  const { index, answer } = drawing;
  if (answer.draft.length) {
    drawing.setTool("draw");
    return notify("One outline is still open. Press Close outline or Delete first.");
  }
  const act = () => {
    if (answer.state !== "finished") work.edit(index, { state: "finished" });
    const left = unfinished();
    if (left.length) return showTile(left.find((other) => other > index) ?? left[0]);
    tell(
      "All tiles are finished. Thank you!",
      "One step is left: save your answers and send them.",
      {
        dismiss: "Not yet",
        action: "Save answers",
        act: save,
      },
    );
  };
  const doubt = answer.state === "finished" ? "" : shortfall(view.tile, answer.outlines);
  if (doubt) tell("Finish this tile?", doubt, { dismiss: "Go back", action: "Yes, finish", act });
  else act();
}

function save() {
  work.restore();
  const file = new Blob([writeAnswers(content, work.answers)], { type: "application/json" });
  const download = answersName(content);
  element("a", { href: URL.createObjectURL(file), download }).click();
  work.unsaved = false;
  const left = unfinished().length;
  const rest = left
    ? `You have ${
      count(left, "tile")
    } left to finish. Save again afterwards, and send the newest file`
    : "Send this file";
  tell(
    left ? "Your answers so far" : "Now send your answers",
    `Look for ${download} in your Downloads folder.\n\n${rest} to the person who gave you this page.`,
  );
}

async function load(file) {
  let answers;
  try {
    answers = await readAnswers(file, content);
  } catch (error) {
    if (!(error instanceof AnswersError)) throw error;
    return tell(`${file.name} was not loaded`, `${error.message}\n\nYour work here is unchanged.`);
  }
  const { taken, replaced, kept } = work.load(answers);
  const named = (tiles) =>
    `tile${tiles.length > 1 ? "s" : ""} ${tiles.map((i) => i + 1).join(", ")}`;
  const loaded = taken.length + replaced.length;
  const lines = [
    loaded ? `Loaded your work on ${count(loaded, "tile")}.` : "The file holds nothing newer.",
    replaced.length &&
    `On ${named(replaced)} the file was further on. Undo there brings back what you had here.`,
    kept.length &&
    `On ${named(kept)} your work is further on, and was kept. Undo there shows the file's.`,
  ];
  if (loaded) await showTile(unfinished()[0] ?? 0);
  tell("Answers loaded", lines.filter(Boolean).join("\n\n"));
}

/** Many browsers hide scroll bars, so a button says that the side panel goes on. */
function showMore() {
  const { scrollTop, clientHeight, scrollHeight } = byId("panels");
  byId("more").hidden = scrollTop + clientHeight >= scrollHeight - 1;
}

function countTime({ timeStamp }) {
  const working = !document.querySelector("dialog[open]");
  const seconds = (timeStamp - (lastInput ?? timeStamp)) / 1000;
  if (working && seconds > 0 && seconds <= IDLE_SECONDS) work.addSeconds(drawing.index, seconds);
  lastInput = working ? timeStamp : null;
}

const ACTIONS = {
  draw: () => drawing.setTool("draw"),
  change: () => drawing.setTool("change"),
  pan: () => drawing.setTool("pan"),
  undo: () => work.step(drawing.index, "undo"),
  redo: () => work.step(drawing.index, "redo"),
  close: () => drawing.closeOutline(),
  delete: () => drawing.deleteOutline(),
  "zoom-in": () => view.zoom(ZOOM_STEP),
  "zoom-out": () => view.zoom(1 / ZOOM_STEP),
  fit: () => view.fit(),
  hide: () => setBare(!view.bare),
  reset: () => {
    byId("brightness").value = byId("contrast").value = 0;
    showPicture();
  },
  previous: () => showTile(drawing.index - 1),
  next: () => showTile(drawing.index + 1),
  // The second click of a double click would finish the next tile.
  finish: ({ detail }) => detail > 1 || finishTile(),
  more: () => byId("panels").scrollBy(0, byId("panels").clientHeight / 2),
  help: () => byId("instructions").showModal(),
  start: () => byId("instructions").close(),
  dismiss: () => byId("message").close(),
  load: () => byId("file").click(),
  save,
};

const KEYS = {
  d: ACTIONS.draw,
  c: ACTIONS.change,
  p: ACTIONS.pan,
  f: ACTIONS.fit,
  h: ACTIONS.hide,
  "+": ACTIONS["zoom-in"],
  "=": ACTIONS["zoom-in"],
  "-": ACTIONS["zoom-out"],
  "ctrl z": ACTIONS.undo,
  "ctrl shift z": ACTIONS.redo,
  "ctrl y": ACTIONS.redo,
  "ctrl s": save,
  " ": () => drawing.spaceHeld = true,
  enter: () => drawing.answer.draft.length && ACTIONS.close(),
  escape: () =>
    drawing.selected || !drawing.answer.draft.length ? drawing.select(null) : ACTIONS.delete(),
  delete: ACTIONS.delete,
  backspace: ACTIONS.delete,
  arrowleft: () => view.pan(PAN_STEP, 0),
  arrowright: () => view.pan(-PAN_STEP, 0),
  arrowup: () => view.pan(0, PAN_STEP),
  arrowdown: () => view.pan(0, -PAN_STEP),
};

function pressKey(event) {
  const control = event.ctrlKey || event.metaKey ? `ctrl ${event.shiftKey ? "shift " : ""}` : "";
  const key = control + event.key.toLowerCase();
  // Buttons, sliders and lists keep the keys that work them.
  const taken = event.target.matches("button, input, select") && /^( |enter|arrow.*)$/.test(key);
  if (taken || event.altKey || document.querySelector("dialog[open]") || !KEYS[key]) return;
  event.preventDefault();
  KEYS[key]();
}

function fillIn() {
  const { worker, round, part, parts, target, classes, note, tiles } = content;
  const title = [
    `Outlining for ${worker}`,
    round > 1 && `round ${round}`,
    parts > 1 && `part ${part} of ${parts}`,
  ];
  document.title = byId("title").textContent = title.filter(Boolean).join(", ");
  const applies = {
    [target]: true,
    note: note.trim() !== "",
    choice: classes.length > 0,
    channels: tiles.some((tile) => tile.channels.length > 1),
    marks: tiles.some((tile) => tile.marks.length),
    done: tiles.some((tile) => tile.done.length),
  };
  for (const one of document.querySelectorAll("[data-if]")) one.hidden = !applies[one.dataset.if];
  for (const one of document.querySelectorAll(".noun")) one.textContent = noun;
  for (const one of document.querySelectorAll(".note")) one.textContent = note;
  byId("tile").append(...tiles.map(() => element("option")));
  byId("classes").append(...classes.map((name, i) => {
    const onclick = () => drawing.setClass(name);
    if (i < 9) KEYS[i + 1] = onclick;
    return element("button", { onclick }, swatch(classColour(i)), name);
  }));
  byId("no-script").hidden = true;
  byId("app").hidden = false;
}

function listen() {
  work.onChange = drawing.onChange = refresh;
  drawing.onRefusal = notify;
  for (const [id, action] of Object.entries(ACTIONS)) byId(id).onclick = action;
  byId("tile").onchange = ({ target }) => showTile(target.selectedIndex);
  byId("brightness").oninput = byId("contrast").oninput = showPicture;
  byId("file").onchange = async ({ target }) => {
    if (target.files.length) await load(target.files[0]);
    target.value = "";
  };
  // After a click on a button, Space and Enter belong to the picture again.
  byId("app").addEventListener("click", ({ target, detail }) => {
    if (detail && target.closest("button")) view.stage.focus({ preventScroll: true });
  });
  byId("panels").onscroll = showMore;
  const sizes = new ResizeObserver(showMore);
  for (const part of [byId("panels"), ...byId("panels").children]) sizes.observe(part);
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    if (event.dataTransfer.files.length) load(event.dataTransfer.files[0]);
  });
  addEventListener("keydown", pressKey);
  addEventListener("keyup", ({ key }) => drawing.spaceHeld &&= key !== " ");
  addEventListener("blur", () => {
    drawing.spaceHeld = false;
    lastInput = null;
  });
  for (const type of ["pointerdown", "pointermove", "pointerup", "wheel", "keydown"]) {
    addEventListener(type, countTime, { capture: true, passive: true });
  }
  addEventListener("storage", () => work.restore());
  addEventListener("pagehide", () => work.store(drawing.index));
  addEventListener("beforeunload", (event) => {
    if (work.refused.size && work.unsaved) event.preventDefault();
  });
}

fillIn();
listen();
const times = work.answers.map((answer) => answer.state === "open" ? -changeTime(answer) : 1);
showTile(indexOfLeast(times));
if (!work.answers.some((answer) => answer.changed)) ACTIONS.help();
