// The page's state, how fresh it is, and what keeps it so.

const view = { board: null, tasks: new Map(), dependants: new Map(), words: [], matching: [], chosen: null };
const feed = { edition: null, serverIsGone: false };
const OLD_SNAPSHOT_SECONDS = 600;
const SLOW_FETCH_SECONDS = 30;

const now = () => Date.now() / 1000 + feed.skew;

// Renewals made since the ledger was last read are unknown, so leases count down only while the page is fresh.
const leaseClock = () => (feed.edition.interval && !staleness() ? now() : (feed.edition.as_of ?? feed.edition.now));

function staleness() {
  const { as_of: asOf, interval, trouble } = feed.edition;
  if (feed.serverIsGone) return "The board's server does not answer. Start it again with git polaris board --serve.";
  if (trouble) return `It cannot be read now: ${trouble}`;
  const patience = interval ? 2 * interval + SLOW_FETCH_SECONDS : OLD_SNAPSHOT_SECONDS;
  if (asOf !== null && now() - asOf < patience) return null;
  return interval ? "No fetch has finished since." : "Run git polaris board again, or add --serve to keep it live.";
}

function tick() {
  const { as_of: asOf, interval } = feed.edition;
  const [why, when] = [staleness(), asOf === null ? "at an unknown time" : ago(asOf)];
  const warning = why ? `Stale: this is the ledger as it was ${when}. ${why}` : "";
  byId("stale").hidden = !why;
  if (byId("stale").textContent !== warning) byId("stale").textContent = warning;
  byId("freshness").className = why ? "warn" : interval ? "good" : "waiting";
  refill(byId("freshness"), html("i", "dot"), interval ? (why ? "Stale" : "Live") : `Snapshot, ${when}`);
  document.querySelectorAll("[data-ticks]").forEach((element) => element.update());
}

function accept(edition) {
  Object.assign(feed, { edition, serverIsGone: false, skew: edition.interval ? edition.now - Date.now() / 1000 : 0 });
  if (!edition.board) return;
  const { project, base, tasks, wanted } = (view.board = edition.board);
  view.tasks = new Map(tasks.map((task) => [task.id, task]));
  view.dependants = new Map(tasks.map((task) => [task.id, []]));
  for (const task of tasks) {
    task.text = folded(searchText(task));
    task.depends_on.forEach((id) => view.dependants.get(id)?.push(task.id));
  }
  document.title = `${wanted.length ? `(${wanted.length}) ` : ""}${project} · Polaris`;
  byId("project").textContent = project;
  byId("base").textContent = base;
  render();
}

function render() {
  view.words = folded(byId("search").value).split(/\s+/).filter(Boolean);
  view.matching = view.board.tasks.filter((task) => view.words.every((word) => task.text.includes(word)));
  view.chosen = view.tasks.get(location.hash.slice(1)) ?? null;
  tick();
  [renderProgress, renderLanes, renderDetails, renderPanels, renderGraph].forEach((draw) => draw());
}

async function poll() {
  let edition = null;
  try {
    const answer = await fetch(`board.json?have=${feed.edition.version}`, { signal: AbortSignal.timeout(10000) });
    edition = await answer.json();
  } catch {
    feed.serverIsGone = true;
  }
  setTimeout(poll, 1000 * Math.min(2, feed.edition.interval));
  if (edition) accept(edition);
  tick();
}

// A browser may refuse storage to a page that was opened from a file.
function preference(name, value) {
  try {
    if (value) localStorage.setItem(`polaris-${name}`, value);
    return localStorage.getItem(`polaris-${name}`);
  } catch {
    return value;
  }
}

function setView(name) {
  document.body.dataset.view = name;
  for (const button of byId("views").children) button.ariaPressed = button.dataset.view === name;
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = preference("theme", isDark ? "light" : "dark");
}

function onKey(event) {
  if (event.key === "Escape" && view.chosen) closeDetails();
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").select();
    byId("search").focus();
  }
}

for (const button of byId("views").children) {
  button.onclick = () => {
    setView(preference("view", button.dataset.view));
    render();
  };
}
byId("theme").onclick = switchTheme;
byId("search").oninput = () => {
  // At a thousand tasks, drawing after every key would lag behind the typing.
  clearTimeout(view.typing);
  view.typing = setTimeout(render, 120);
};
addEventListener("hashchange", render);
addEventListener("resize", renderGraph);
addEventListener("keydown", onKey);
wireGraph();
document.documentElement.dataset.theme = preference("theme") ?? "";
setView(preference("view") ?? "both");
accept(JSON.parse(byId("data").textContent));
setInterval(tick, 1000);
if (feed.edition.interval) poll();
