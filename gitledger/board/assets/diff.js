// A task's holds, and its diff by file. Only what is open is drawn, a page at a time, so a large diff stays quick.

const HOLDS = {
  breaks_tests: "It breaks a test that the base has",
  loses_tests: "It removes or skips a test",
  changes_checks: "It changes how the checks run",
  new_dependency: "It adds a dependency",
  unproved: "No test shows its change",
  impact: "Much code may depend on it",
  floor: "It changes a guarded path",
  unchanged: "Its task was edited, and its work was not",
  commented: "Someone commented on its pull request",
};
const ROWS_A_PAGE = 400;
const ROWS_OPEN_AT_FIRST = 1200;
const LONGEST_ROW = 500;

function drawHolds(task, work) {
  const holds = work?.holds ?? task.holds;
  return [
    holds.some((hold) => isSettled(task, hold)) && html("p", "settled", `Approved by ${task.diff_approved_by}`),
    paged(`holds of ${task.id}`, holds, (hold) => drawHold(hold, isSettled(task, hold) ? "good" : "bad", work)),
  ];
}

function drawHold({ code, detail, before, after }, tone, work) {
  const side = (kind, label, text) => text && html("div", `line ${kind}`, html("i", "", label), html("code", "", text));
  const [was, is] = before && after ? contrasted(before, after) : [before, after];
  return html(
    "div",
    `hold ${tone}`,
    html("div", "row", html("b", "", HOLDS[code] ?? code), html("span", "last", badge(tone, code))),
    html("p", "", detail),
    (before || after) && html("div", "lines", side("removed", "before", was), side("added", "after", is)),
    code === "impact" && work?.used?.map(drawUse),
  );
}

function drawUse({ name, direct, users }) {
  const more = direct > users.length ? ` and ${number(direct - users.length)} more` : "";
  return html("p", "agent muted", html("code", "", name), ` is used by ${users.join(", ")}${more}`);
}

// Both lines, with the stretch in which they differ marked.
function contrasted(before, after) {
  const [old, fresh] = [before, after].map((text) => text.match(/[\p{L}\p{N}_]+|[^]/gu) ?? []);
  const shortest = Math.min(old.length, fresh.length);
  let [start, end] = [0, 0];
  while (start < shortest && old[start] === fresh[start]) start++;
  while (start + end < shortest && old.at(-1 - end) === fresh.at(-1 - end)) end++;
  if (start + end === 0) return [before, after];
  return [old, fresh].map((words) => {
    const stop = words.length - end;
    return [words.slice(0, start).join(""), html("mark", "", words.slice(start, stop).join("")), words.slice(stop).join("")];
  });
}

function drawDiff(task, work) {
  if (!work) return isServed() ? html("p", "muted", "Reading the diff…") : commandLine(`git polaris diff ${task.id}`);
  if (work.trouble) return html("p", "muted", `${capital(work.trouble)}.`);
  work.order ??= arranged(work);
  const totals = { added: sum(work.files.map((file) => file.added)), removed: sum(work.files.map((file) => file.removed)) };
  return [
    html("p", "row muted", count(work.files.length, "file"), drawCounts(totals), html("code", "last", work.head.slice(0, 12))),
    paged(`files of ${task.id}`, work.order, (file) => drawFile(task, file), 50),
  ];
}

// The files that a hold names come first. Files start open until the page would grow slow.
function arranged({ files, holds }) {
  const held = new Set(holds.map((hold) => hold.path));
  files.forEach((file, place) => Object.assign(file, { place, isHeld: held.has(file.path), shown: ROWS_A_PAGE }));
  const order = files.toSorted((a, b) => b.isHeld - a.isHeld);
  let room = ROWS_OPEN_AT_FIRST;
  for (const file of order) {
    file.isOpen = room > 0 && !file.is_binary;
    if (file.isOpen) room -= Math.min(ROWS_A_PAGE, rowsOf(file).length);
  }
  return order;
}

function rowsOf(file) {
  if (file.rows) return file.rows;
  const rows = [];
  let [old, fresh] = [0, 0];
  for (const line of file.text ? file.text.split("\n") : []) {
    const kind = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" }[line[0]] ?? "same";
    const text = kind === "hunk" ? line : line.slice(1);
    if (line[0] === "@") [old, fresh] = line.match(/-(\d+)\S* \+(\d+)/).slice(1).map(Number);
    const numbers = [["same", "removed"].includes(kind) && old++, ["same", "added"].includes(kind) && fresh++];
    for (let at = 0; at === 0 || at < text.length; at += LONGEST_ROW) {
      rows.push({ kind, numbers: at ? [false, false] : numbers, text: text.slice(at, at + LONGEST_ROW) });
    }
  }
  return (file.rows = rows);
}

const drawCounts = ({ added, removed }) =>
  html("span", "counts", html("b", "good", `+${number(added)}`), " ", html("b", "bad", `−${number(removed)}`));

function drawFile(task, file) {
  const toggle = { class: "row", "data-action": "toggleFile", "data-place": file.place, "aria-expanded": file.isOpen };
  const marks = [file.isHeld && !task.diff_approved_by && badge("bad", "held"), file.is_binary && badge("waiting", "binary")];
  return html(
    "div",
    keyed(file.place, "file"),
    html("button", toggle, pathName(file.path), marks, html("span", "last", drawCounts(file))),
    file.facts.length > 0 && html("p", "facts agent muted", file.facts.join(" · ")),
    file.text === null ? html("p", "facts", `Too large for this page. git polaris diff ${task.id} shows it.`) : file.isOpen && drawRows(file),
  );
}

function drawRows(file) {
  const rows = rowsOf(file).slice(0, file.shown);
  const left = rowsOf(file).length - rows.length;
  // A live page is redrawn at every change of the ledger. These lines never change, so they are built once.
  if (file.drawn?.childElementCount !== rows.length) {
    const texts = withChangesMarked(rows);
    const draw = ({ kind, numbers }, place) => html("div", `line ${kind}`, numbers.map((each) => html("i", "", each)), html("code", "", texts[place]));
    file.drawn = html("div", keyed(`${view.drawings++}`, "lines"), rows.map(draw));
  }
  const more = { class: "more", "data-action": "moreRows", "data-place": file.place };
  return [kept(file.drawn), left > 0 && html("button", more, `Show more (${count(left, "line")} left)`)];
}

// Where some lines are replaced by as many, each is compared with its successor.
function withChangesMarked(rows) {
  const texts = rows.map((row) => row.text);
  const kinds = rows.map((row) => row.kind[0]).join("");
  for (const { index, 1: removed, 2: added = "" } of kinds.matchAll(/(r+)(a+)?/g)) {
    if (removed.length !== added.length) continue;
    for (let place = index; place < index + removed.length; place++) {
      [texts[place], texts[place + added.length]] = contrasted(texts[place], texts[place + added.length]);
    }
  }
  return texts;
}

const fileOf = (button) => opened.work.files[button.dataset.place];

function toggleFile(button) {
  fileOf(button).isOpen = !fileOf(button).isOpen;
  renderDetails();
}

function moreRows(button) {
  fileOf(button).shown *= 2;
  renderDetails();
}
