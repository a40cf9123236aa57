// Tasks by state, each with the gate that it waits at.

const LANES = [
  { tone: "waiting", name: "Waiting", gates: "gates 0–3", states: ["analyzing", "parked", "blocked", "draft"] },
  { tone: "ready", name: "Ready", gates: "gate 4", states: ["ready"] },
  { tone: "implementing", name: "In progress", gates: "gates 5–6", states: ["implementing"] },
  { tone: "reviewing", name: "In review", gates: "gates 7–8", states: ["reviewing", "merged"] },
  { tone: "done", name: "Finished", gates: "", states: ["done", "cancelled"] },
];

function tasksIn(lane, tasks) {
  const rank = (task) => (task.next?.code === "approval_needed" ? -1 : (task.queue ?? tasks.length + task.level));
  const ordered = (some) => (lane.tone === "done" ? some : some.sort((a, b) => rank(a) - rank(b)));
  return lane.states.flatMap((state) => ordered(tasks.filter((task) => task.state === state)));
}

// The page holds only the latest finished tasks, but counts them all.
const totalOf = (state, tasks) =>
  (!view.words.length && view.board.finished[state]) || tasks.filter((task) => task.state === state).length;

function renderLanes() {
  refill(byId("lanes"), LANES.map(drawLane));
}

function drawLane(lane) {
  const tasks = tasksIn(lane, view.matching);
  const total = lane.states.reduce((sum, state) => sum + totalOf(state, tasks), 0);
  const isMixed = tasks.some((task) => task.state !== lane.tone);
  const drawState = (state) => {
    const some = tasks.filter((task) => task.state === state);
    const heading = html("h3", state, state, " ", html("span", "count", number(totalOf(state, tasks))));
    return some.length > 0 && [isMixed && heading, paged(state, some, drawCard)];
  };
  const gates = html("span", { class: "muted last clip", title: "The gates that these tasks wait at" }, lane.gates);
  return html(
    "section",
    { class: `lane ${lane.tone}`, "aria-label": lane.name },
    html("header", "row", html("i", "dot"), html("h2", "", lane.name), html("span", "count", number(total)), gates),
    html(
      "div",
      "scroll",
      lane.states.map(drawState),
      !total && html("p", "empty", emptyLane(lane)),
      total > tasks.length && html("p", "empty", `${number(total - tasks.length)} older ones are in git polaris status --all`),
    ),
  );
}

function emptyLane(lane) {
  if (view.words.length) return "No match";
  return lane === LANES[0] && !view.tasks.size ? "No task yet. Start with git polaris register." : "None";
}

function drawCard(task) {
  const { claim, impact, next } = task;
  return html(
    "a",
    { class: `card ${task.state}`, href: `#${task.id}`, "aria-current": task === view.chosen || null },
    html(
      "div",
      "row muted",
      html("span", "id", task.id),
      task.issue && html("span", "clip", `#${task.issue}`),
      next ? impact && html("span", "last", badge(impact.risk, impact.risk)) : timeAgo(task.updated),
    ),
    html("div", { class: "title", dir: "auto", title: task.title }, task.title || "Untitled"),
    next && next.gate !== null && html("div", "pips", view.board.gates.map((_, gate) => html("i", standingAt(task, gate)))),
    next && html("div", "gate row", html("b", "", next.gate === null ? "Parked" : `Gate ${next.gate}`), html("span", "muted clip", waitsFor(task))),
    claim && html("div", "row", html("span", "clip", claim.holder), claim.expires !== null && leaseLeft(claim)),
  );
}

function renderProgress() {
  const { finished, tasks } = view.board;
  const sizes = LANES.map((lane) => [lane, lane.tone === "done" ? finished.done : tasksIn(lane, tasks).length]);
  const total = sizes.reduce((sum, [, size]) => sum + size, 0);
  const share = ([lane, size]) => {
    const part = html("i", { class: lane.tone, title: `${lane.name}: ${number(size)}` });
    part.style.flex = size;
    return size > 0 && part;
  };
  const words = html("span", "muted", html("b", "", number(finished.done)), ` of ${number(total)} done`);
  refill(byId("progress"), total > 0 && [html("div", "shares", sizes.toReversed().map(share)), words]);
}
