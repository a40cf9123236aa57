// The side panels: what a person must do, who holds what, and what happened.

const PATHS_SHOWN = 4;

function renderPanel(id, title, summary, entries, draw, ifNone) {
  const body = entries.length ? paged(id, entries, draw) : html("p", "empty", view.words.length ? "No match" : ifNone);
  refill(byId(id), html("header", "", html("h2", "", title), html("span", "count", summary)), html("div", "scroll", body));
}

function renderPanels() {
  const matching = new Set(view.matching.map((task) => task.id));
  const wanted = view.board.wanted.filter((each) => matching.has(each.task));
  wanted.sort((a, b) => (b.kind === "approval") - (a.kind === "approval"));
  byId("wanted").classList.toggle("some", wanted.length > 0);
  renderPanel("wanted", "Needs a person", number(wanted.length), wanted, drawWanted, "Nothing waits for you.");

  const held = view.matching.filter((task) => task.claim);
  held.sort((a, b) => (a.claim.expires ?? Number.MAX_VALUE) - (b.claim.expires ?? Number.MAX_VALUE));
  const paths = count(held.reduce((sum, task) => sum + task.file_count, 0), "path");
  const holders = count(new Set(held.map((task) => task.claim.holder)).size, "holder");
  renderPanel("locks", "Locks", held.length ? `${paths}, ${holders}` : "", held, drawHolding, "No path is locked.");

  const events = view.board.events.filter((event) => !view.words.length || matching.has(event.task));
  renderPanel("events", "Recent events", "", events, drawEvent, "None yet.");
}

function drawWanted({ task: id, kind, why, command }) {
  const task = view.tasks.get(id);
  const label = kind === "approval" ? badge(task.impact.risk, `Approve ${task.impact.risk}`) : badge("warn", capital(kind));
  return html(
    "div",
    "entry",
    html("div", { class: "row", title: `${id} ${why}` }, taskLink(id), html("b", "clip", task.title), html("span", "last", label)),
    kind === "parked" && html("p", "muted clip", task.reason),
    commandLine(command),
  );
}

function drawHolding(task) {
  const more = task.file_count - PATHS_SHOWN;
  return html(
    "div",
    "entry",
    html("div", "row", html("b", "clip", task.claim.holder), taskLink(task.id), leaseLeft(task.claim)),
    html(
      "ul",
      "paths",
      task.files.slice(0, PATHS_SHOWN).map((path) => html("li", { class: "clip", title: path }, html("code", "", path))),
      more > 0 && html("li", "", `and ${number(more)} more`),
    ),
  );
}

function drawEvent(event) {
  const [tone, words] = deed(event);
  const subject = event.task ? taskLink(event.task) : event.tasks > 0 && count(event.tasks, "task");
  const sentence = html("span", { class: "clip", title: `Event ${event.seq}` }, html("b", "", event.actor), ` ${words} `, subject);
  return html("div", `event row ${tone}`, html("i", "dot"), sentence, timeAgo(event.time));
}
