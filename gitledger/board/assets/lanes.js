// Tasks by state, each with the gate that it waits at.

const LANES = [
  { tone: "waiting", name: "Waiting", gates: "gates 0–4", states: ["analyzing", "parked", "waiting", "blocked", "draft"] },
  { tone: "ready", name: "Ready", gates: "gate 4", states: ["ready"] },
  { tone: "implementing", name: "In progress", gates: "gates 5–6", states: ["implementing"] },
  { tone: "reviewing", name: "In review", gates: "gates 7–8", states: ["reviewing", "merged"] },
  { tone: "done", name: "Finished", gates: "", states: ["done", "cancelled"] },
];

const USUAL_PRIORITY = 2;

// A task's place among those that are handed out, or among those that land.
function placeInLine(task) {
  const landing = view.board.landing.queue.indexOf(task.id);
  return task.queue ?? (landing < 0 ? null : landing);
}

function tasksIn(state) {
  const all = view.board.tasks;
  const rank = (task) => placeInLine(task) ?? (task.next?.needs_person ? -1 : all.length + task.level);
  const tasks = all.filter((task) => task.state === state);
  return state in view.board.finished ? tasks : tasks.sort((a, b) => rank(a) - rank(b));
}

// The lanes hold only the latest finished tasks, but count them all.
const totalOf = (state) => view.board.finished[state] ?? view.board.tasks.filter((task) => task.state === state).length;

function renderLanes() {
  refill(byId("lanes"), view.words.length ? drawMatches() : LANES.map(drawLane));
}

function drawMatches() {
  const title = html("h2", "", view.matches.length ? `${count(view.matches.length, "task")} found` : "No match");
  const cards = paged("matches", view.matches, ({ task, path }) => drawCard(task, drawFinding(task, path)));
  return html("section", keyed("matches", "lane matches"), html("header", "row", title), html("div", keyed(view.words, "scroll"), cards));
}

function drawFinding(task, path) {
  const holds = task.claim?.locks.includes(path) && html("b", "", "holds ");
  return html("div", "finding", badge(task.state, task.state), " ", holds, path && pathName(path));
}

function drawLane(lane) {
  const groups = lane.states.map((state) => [state, tasksIn(state)]).filter(([, tasks]) => tasks.length);
  const total = sum(lane.states.map(totalOf));
  const older = total - sum(groups.map(([, tasks]) => tasks.length));
  const isMixed = groups.some(([state]) => state !== lane.tone);
  const drawState = ([state, tasks]) => [
    isMixed && html("h3", keyed(state, state), state, " ", html("span", "count", number(totalOf(state)))),
    paged(state, tasks, (task) => drawCard(task)),
  ];
  const gates = html("span", { class: "muted last", title: "The gates that these tasks wait at" }, lane.gates);
  const ifEmpty = lane === LANES[0] && !view.tasks.size ? "No task yet. Start with git polaris register." : "None";
  return html(
    "section",
    { class: `lane ${lane.tone}`, "aria-label": lane.name },
    html("header", "row", html("i", "dot"), html("h2", "", lane.name), html("span", "count", number(total)), gates),
    html(
      "div",
      "scroll",
      lane.tone === "reviewing" && drawLanding(),
      groups.map(drawState),
      !total && html("p", "empty", ifEmpty),
      older > 0 && html("p", "empty", `Search finds ${count(older, "older task")}.`),
    ),
  );
}

function drawLanding() {
  const { queue, node } = view.board.landing;
  return queue.length > 0 && html("p", "landing", `${number(queue.length)} in the landing queue`, node && [". ", html("b", "", node), " is landing."]);
}

function drawCard(task, finding) {
  const { claim, next } = task;
  const risk = task.diff_risk ?? task.impact?.risk;
  const landing = view.board.landing.queue.indexOf(task.id) + 1;
  const priority = task.priority !== USUAL_PRIORITY && badge(task.priority < USUAL_PRIORITY ? "urgent" : "waiting", `P${task.priority}`);
  const spent = costOf(view.runs.get(task.id) ?? []);
  const marks = present([
    next && risk && risk !== "LOW" && badge(risk, risk),
    landing > 0 && badge("reviewing", `No. ${landing} to land`),
    next && task.returns > 0 && badge("warn", `sent back ${task.returns}×`),
    next && task.notes.length > 0 && badge("waiting", count(task.notes.length, "note")),
    task.reverted && badge("bad", "reverted"),
    task.diff_approved_by && badge("good", "approved"),
    task.proof && task.state === "done" && badge(task.proof === "unchecked" ? "warn" : "good", task.proof),
    spent && badge("waiting", spent),
  ]);
  return html(
    "a",
    { ...keyed(task.id, `card ${task.state}`), href: `#${task.id}`, "aria-current": task === view.chosen || null },
    html(
      "div",
      "row muted",
      html("span", "id", task.id),
      task.issue && html("span", "", `#${task.issue}`),
      next ? priority && html("span", "last", priority) : timeAgo(task.updated),
    ),
    html("div", { class: "title", dir: "auto", title: task.title }, task.title || "Untitled"),
    next && next.gate !== null && html("div", "pips", view.board.gates.map((_, gate) => html("i", standingAt(task, gate)))),
    next && html("div", "gate", html("b", "", next.gate === null ? "Parked" : `Gate ${next.gate}`), " ", waitsFor(task)),
    claim && html("div", "row holder", html("b", "", claim.node), html("span", "muted", wrapping(claim.agent)), claim.expires !== null && leaseLeft(task)),
    marks.length > 0 && html("div", "row", marks),
    finding,
  );
}

function renderProgress() {
  const { done } = view.board.finished;
  const sizes = LANES.map((lane) => [lane, lane.tone === "done" ? done : sum(lane.states.map(totalOf))]);
  const total = sum(sizes.map(([, size]) => size));
  const share = ([lane, size]) => size > 0 && html("i", { class: lane.tone, title: `${lane.name}: ${number(size)}`, style: `flex-grow: ${size};` });
  const words = html("span", "muted", html("b", "", number(done)), ` of ${number(total)} done`);
  refill(byId("progress"), total > 0 && [html("div", "shares", sizes.toReversed().map(share)), words]);
}
