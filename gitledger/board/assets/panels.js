// The panels: what a person must do, what each machine is doing, and what happened.

const PATHS_SHOWN = 3;

function renderPanel(id, title, summary, entries, draw, ifNone) {
  const body = entries.length ? paged(id, entries, draw) : html("p", "empty", ifNone);
  refill(byId(id), html("header", "", html("h2", "", title), html("span", "count", summary)), html("div", "scroll", body));
}

// A search leaves the panels alone, so that it never hides what waits for a person.
function renderPanels() {
  const { wanted, events } = view.board;
  byId("wanted").classList.toggle("some", wanted.length > 0);
  renderPanel("wanted", "Needs a person", number(wanted.length), wanted, drawWanted, "Nothing waits for you.");
  const held = view.board.tasks.filter((task) => task.claim);
  const locked = held.length ? `${count(held.length, "claim")}, ${count(sum(held.map((task) => task.claim.locks.length)), "locked path")}` : "";
  renderPanel("machines", "Machines", locked, machines(held), drawMachine, "No machine is at work.");
  renderPanel("events", "Recent events", "", events, drawEvent, "None yet.");
  const has = (code) => wanted.some((item) => item.code === code);
  refill(byId("alarms"), has("paused") && badge("warn", "Paused"), has("base_red") && badge("bad", "Red base"));
}

function renderLately() {
  const { hours, done, returned, tokens, runs } = view.board.lately;
  const figure = (value, label) => html("div", "", html("b", "", value), " ", html("span", "muted", label));
  const figures = [
    figure(number(done), "done"),
    figure(number(returned), "sent back"),
    tokens !== null && figure(compact(tokens), "tokens"),
    runs.length > 0 && figure(costOf(runs) || "unknown", "cost"),
  ];
  refill(byId("lately"), html("h2", "muted", `Last ${hours} hours`), html("div", "figures", figures));
}

function drawWanted({ task: id, kind, why, command }) {
  const task = view.tasks.get(id);
  const tone = { approval: "bad", "base red": "bad", question: "implementing", merge: "reviewing" }[kind] ?? "warn";
  const subject = task ? [taskLink(id), " ", html("b", { dir: "auto" }, task.title)] : html("b", "", "The whole fleet");
  return html(
    "div",
    keyed(id ?? kind, "entry"),
    html("div", "row", html("span", "", subject), html("span", "last", badge(tone, capital(kind)))),
    html("p", { class: "why muted", title: why }, sentence(task, why)),
    commandLine(command),
  );
}

// The ledger has no list of machines. These hold a claim, are landing, or have lately claimed or run something.
function machines(held) {
  const { events, landing, lately } = view.board;
  const byEnd = (a, b) => (a.claim.expires === null) - (b.claim.expires === null);
  const claims = Map.groupBy(held.toSorted(byEnd), (task) => task.claim.node);
  const busy = new Set(present([...claims.keys(), landing.node]).sort());
  const idle = [...events.filter((event) => event.type === "assign"), ...lately.runs].map((each) => each.node).sort();
  return [...new Set([...busy, ...idle])].map((node) => ({ node, tasks: claims.get(node) ?? [] }));
}

function drawMachine({ node, tasks }) {
  const isLanding = node === view.board.landing.node;
  const running = tasks.filter((task) => task.claim.expires !== null && task.next.code !== "lease_lapsed").length;
  const lapsed = tasks.some((task) => task.next.code === "lease_lapsed");
  const doing = present([running > 0 && `working on ${number(running)}`, isLanding && "landing"]).join(", ");
  const last = view.board.events.find((event) => event.node === node)?.time ?? view.board.lately.runs.findLast((run) => run.node === node)?.ended_at;
  const standing = doing || (last ? ["last wrote ", timeAgo(last)] : "no recent event");
  const tone = doing ? "good" : lapsed ? "bad" : "waiting";
  return html(
    "div",
    keyed(node, "entry machine"),
    html("div", `row ${tone}`, html("i", "dot"), html("b", "", node), html("span", "muted last", standing)),
    paged(`machine ${node}`, tasks, (task) => drawHolding(task, task.claim.locks, wrapping(task.claim.agent))),
  );
}

function drawHolding(task, paths, holder) {
  const more = paths.length - PATHS_SHOWN;
  return html(
    "div",
    keyed(task.id, "holding"),
    html("div", "row", html("span", "", taskLink(task.id), " ", task.title), task.claim ? leaseLeft(task) : html("span", "last", badge(task.state, task.state))),
    holder && html("div", "agent muted", holder),
    paths.slice(0, PATHS_SHOWN).map(pathName),
    more > 0 && html("div", "agent muted", `and ${number(more)} more`),
  );
}

function drawEvent(event) {
  const [tone, words] = deed(event);
  const subject = event.task ? taskLink(event.task) : event.tasks > 0 && count(event.tasks, "task");
  const by = html("span", "agent by muted", wrapping(`${event.actor}@${event.node}`));
  const what = html("span", { title: `Event ${event.seq}` }, `${capital(words)} `, subject, " ", by);
  return html("div", keyed(event.seq, `event row ${tone}`), html("i", "dot"), what, timeAgo(event.time));
}
