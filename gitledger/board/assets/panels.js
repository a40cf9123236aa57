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

const PERIODS = { "24h": "24 hours", "3d": "3 days", "7d": "7 days" };

// Three days, unless the reader has chosen otherwise, so that a Monday shows the weekend.
function renderLately() {
  const { totals, since } = view.board;
  const of = (period) => totals.find((each) => each.period === period);
  const shown = of(view.period) ?? of(since) ?? of(preference("period")) ?? of("3d");
  const figure = (value, label) => html("div", "", html("b", "", value), " ", html("span", "muted", label));
  const figures = [
    figure(number(shown.done), "done"),
    figure(number(shown.returned), "sent back"),
    shown.tokens !== null && figure(compact(shown.tokens), "tokens"),
    shown.runs > 0 && figure(cost(shown.cost_usd, shown.runs_without_cost > 0) || "unknown", "cost"),
  ];
  const button = ({ period }) =>
    html("button", { "data-action": "period", "data-key": period, "aria-pressed": period === shown.period }, PERIODS[period] ?? period);
  refill(byId("lately"), html("div", { class: "switch", role: "group", "aria-label": "Totals of the last" }, totals.map(button)), html("div", "figures", figures));
}

function choosePeriod({ dataset: { key } }) {
  view.period = preference("period", key);
  renderLately();
}

function drawWanted({ task: id, node, code, kind, why, command }) {
  const task = view.tasks.get(id);
  const tone = { approval: "bad", "base red": "bad", "machine failed": "bad", question: "implementing", merge: "reviewing" }[kind] ?? "warn";
  const heading = (...subject) => html("div", "row", html("span", "", subject), html("span", "last", badge(tone, capital(kind))));
  const title = task && html("b", { dir: "auto" }, task.title);
  // What the page's own buttons settle needs no command.
  const isDecidedHere = canDecide() && ["approval_needed", "review_needed", "question", "parked", "paused"].includes(code);
  if (task && isDecidedHere) {
    const link = { ...keyed(id, "entry"), href: `#${id}`, "aria-current": task === view.chosen || null };
    return html("a", link, heading(html("span", "id", id), " ", title), html("p", "why muted", heldFor(task) || sentence(task, why)));
  }
  return html(
    "div",
    keyed(id ?? `${kind} ${why}`, "entry"),
    task ? heading(taskLink(id), " ", title) : heading(html("b", "", node ?? "The whole fleet")),
    html("p", { class: "why muted", title: why }, sentence(task, why)),
    !isDecidedHere && commandLine(command),
  );
}

const heldFor = (task) => heldAs(task).map((code) => `${HOLDS[code] ?? code}.`).join(" ");

// The ledger has no list of machines. These hold a claim, are landing, or have lately claimed or run something.
function machines(held) {
  const { events, landing, runs } = view.board;
  const byEnd = (a, b) => (a.claim.expires === null) - (b.claim.expires === null);
  const claims = Map.groupBy(held.toSorted(byEnd), (task) => task.claim.node);
  const busy = new Set(present([...claims.keys(), landing.node]).sort());
  const idle = [...events.filter((event) => event.type === "assign"), ...runs].map((each) => each.node).sort();
  return [...new Set([...busy, ...idle])].map((node) => ({ node, tasks: claims.get(node) ?? [] }));
}

function drawMachine({ node, tasks }) {
  const isLanding = node === view.board.landing.node;
  const running = tasks.filter((task) => task.claim.expires !== null && task.next.code !== "lease_lapsed").length;
  const lapsed = tasks.some((task) => task.next.code === "lease_lapsed");
  const doing = present([running > 0 && `working on ${number(running)}`, isLanding && "landing"]).join(", ");
  const last = view.board.events.find((event) => event.node === node)?.time ?? view.board.runs.findLast((run) => run.node === node)?.ended_at;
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
