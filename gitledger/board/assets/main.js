// The page's state, how fresh it is, and what keeps it so.

const view = { board: null, tasks: new Map(), dependants: new Map(), words: [], matches: [], chosen: null, drawings: 0 };
const feed = { edition: null, serverIsGone: false, tokenIsOld: false };
const OUTLINE = { isOutline: true, holds: [], needs: [], notes: [], depends_on: [], obstacles: [], level: 0 };
const ACTIONS = { copy, more: showMore, close: closeDetails, period: choosePeriod, toggleFile, moreRows, begin, decide, renew, dismiss: () => refill(byId("notice")) };
const OLD_SNAPSHOT_SECONDS = 600;
const SLOW_FETCH_SECONDS = 30;

const isServed = () => Boolean(feed.edition.interval);
const isLive = () => isServed() && !feed.edition.offline;
const canDecide = isLive;
const now = () => Date.now() / 1000 + feed.skew;

// Renewals made since the ledger was last read are unknown, so leases count down only while the page is fresh.
const leaseClock = () => (isLive() && !staleness() ? now() : (feed.edition.as_of ?? feed.edition.now));

function staleness() {
  const { as_of: asOf, interval, trouble, offline } = feed.edition;
  if (feed.tokenIsOld) return "The board was started again. Open the new address that it printed.";
  if (feed.serverIsGone) return "The board's server does not answer. Start it again with git polaris board --serve.";
  if (trouble) return `It cannot be read now: ${trouble}`;
  const patience = isLive() ? 2 * interval + SLOW_FETCH_SECONDS : OLD_SNAPSHOT_SECONDS;
  if (asOf !== null && now() - asOf < patience) return null;
  if (offline) return "Run git polaris board without --offline to fetch it.";
  return interval ? "No fetch has finished since." : "Run git polaris board again, or add --serve to keep it live.";
}

function tick() {
  const { as_of: asOf, offline } = feed.edition;
  const [why, when] = [staleness(), asOf === null ? "at an unknown time" : ago(asOf)];
  byId("stale").hidden = !why;
  refill(byId("stale"), why && `Stale: this is the ledger as it was ${when}. ${why}`);
  assign(byId("freshness"), { class: why ? "warn" : isLive() ? "good" : "waiting" });
  const still = `${offline ? "Offline" : "Snapshot"}, ${when}`;
  refill(byId("freshness"), html("i", "dot"), isLive() ? (why ? "Stale" : "Live") : still);
  for (const time of document.querySelectorAll("[data-ago]")) refill(time, ago(Number(time.dataset.ago)));
  for (const lease of document.querySelectorAll("[data-lease]")) updated(lease, leaseLeft(view.tasks.get(lease.dataset.lease)));
}

function accept(edition) {
  Object.assign(feed, { edition, serverIsGone: false, skew: edition.interval ? edition.now - Date.now() / 1000 : 0 });
  if (!edition.board) return;
  const { project, base, tasks, older, wanted } = (view.board = edition.board);
  const all = [...tasks, ...older.map((task) => ({ ...OUTLINE, ...task }))];
  view.tasks = new Map(all.map((task) => [task.id, task]));
  view.dependants = new Map(all.map((task) => [task.id, []]));
  for (const task of tasks) task.depends_on.forEach((id) => view.dependants.get(id)?.push(task.id));
  view.runs = Map.groupBy(view.board.runs, (run) => run.task);
  document.title = `${wanted.length ? `(${wanted.length}) ` : ""}${project} · Polaris`;
  refill(byId("project"), project);
  refill(byId("base"), base);
  render();
}

function render() {
  view.words = wordsOf(byId("search").value);
  view.matches = view.words.length ? search(view.words) : [];
  view.chosen = view.tasks.get(location.hash.slice(1)) ?? null;
  document.body.classList.toggle("searching", view.words.length > 0);
  followChosen();
  [renderProgress, renderSteering, renderLately, renderLanes, renderDetails, renderPanels, renderGraph].forEach((draw) => draw());
}

async function fetchEdition() {
  let edition = null;
  try {
    const answer = await fetch(address("board.json", { have: feed.edition.version }), { signal: AbortSignal.timeout(10000) });
    feed.tokenIsOld = answer.status === 403;
    edition = await answer.json();
  } catch {
    feed.serverIsGone = true;
  }
  // While a button is held nothing may move under the pointer. The next answer brings the same news.
  if (edition && !(edition.board && document.querySelector("a:active, button:active"))) accept(edition);
  tick();
}

function poll() {
  return fetchEdition().finally(() => setTimeout(poll, 1000 * Math.min(2, feed.edition.interval)));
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

function openFirstMatch() {
  render();
  view.opener = byId("search");
  if (view.matches.length) location.hash = view.matches[0].task.id;
}

function onClick({ target, detail: clicks }) {
  if (!byId("details").contains(target)) view.opener = target.closest("a") ?? view.opener;
  const button = target.closest("[data-action]");
  // The second half of a double click would press whatever has taken the first button's place.
  if (button && !(button.dataset.action === "decide" && clicks > 1)) ACTIONS[button.dataset.action](button);
}

function onInput({ target }) {
  if (!target.dataset.draft) return;
  drafts.set(target.dataset.draft, target.type === "checkbox" ? target.checked : target.value);
  [renderSteering, renderDetails, renderPanels].forEach((draw) => draw());
}

function onKey(event) {
  if (event.key === "Escape" && view.chosen) closeDetails();
  if (event.key === "Enter" && event.target === byId("search")) openFirstMatch();
  if (event.key === "/" && !event.target.matches("input, textarea")) {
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
addEventListener("click", onClick);
addEventListener("input", onInput);
narrow.onchange = render;
addEventListener("keydown", onKey);
document.documentElement.dataset.theme = preference("theme") ?? "";
setView(preference("view") ?? "both");
accept(JSON.parse(byId("data").textContent));
tick();
wireGraph();
setInterval(tick, 1000);
if (isServed()) poll();
