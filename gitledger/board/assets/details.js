// All that the page knows about the chosen task.

function renderDetails() {
  const task = view.chosen;
  byId("details").hidden = !task;
  byId("details").classList.toggle("tall", Boolean(task?.has_work));
  if (!task) return refill(byId("details"));
  refill(
    byId("details"),
    html("header", "row", html("span", "id", task.id), badge(task.state, task.state), task.reverted && badge("bad", "reverted"), html("span", "row last", drawWayOn(task))),
    html("div", keyed(task.id, `scroll ${task.state}`), html("div", "column", drawMatter(task)), html("div", "column", drawBackground(task))),
    drawDesk(task),
  );
}

function drawWayOn(task) {
  const waiting = present(view.board.wanted.map((item) => item.task));
  const following = waiting[waiting.indexOf(task.id) + 1] ?? waiting[0];
  return [
    following && following !== task.id && html("a", { class: "quiet", href: `#${following}` }, "Next in the inbox"),
    html("button", { class: "quiet", "data-action": "close" }, "Close"),
  ];
}

// What a person decides on: the holds first, and then the diff.
function drawMatter(task) {
  const { work } = opened;
  const run = runsOf(task).at(-1);
  const asked = task.question && task.notes.findLast((note) => note.kind === "question");
  const notes = task.notes.filter((note) => note !== asked);
  return [
    html("h2", { dir: "auto" }, task.title || "Untitled"),
    part("Why it was held", drawHolds(task, task.proof && work)),
    part("Its question", task.question && html("div", "hold implementing", prose(task.question))),
    part("Next", drawNext(task)),
    part("In the way", task.next && paged(`in the way of ${task.id}`, blockersOf(task), (other) => drawBlocker(task, other))),
    part("Notes", notes.toReversed().map(drawNote)),
    part("The end of the failing output", run?.output && html("pre", "output", run.output.join("\n"))),
    part("Diff", task.has_work && drawDiff(task, work)),
    !task.has_work && drawBrief(task),
  ];
}

function drawNext(task) {
  // A finished task has no next step, but a revert puts it in the inbox.
  const step = task.next ?? view.board.wanted.find((item) => item.task === task.id);
  if (!step) return null;
  const isApprovedHere = task.actions.some(isApproval) && (!opened.work || isOutdated(task) || !whyNotApprove(task));
  const hasButton = canDecide() && (isApprovedHere || ["question", "parked"].includes(step.code));
  const isSaidAbove = step.code === "question" || heldAs(task).length > 0;
  return [!isSaidAbove && html("p", "", sentence(task, step.reason ?? step.why)), !hasButton && commandLine(step.command)];
}

const drawBrief = (task) => [
  part("Description", prose(task.description)),
  part("Paths", paged(`paths of ${task.id}`, task.files, (path) => drawPath(task, path))),
];

function drawBackground(task) {
  const runs = runsOf(task);
  const events = view.board.events.filter((event) => event.task === task.id);
  return [
    part("Proof", task.proof && drawProof(task)),
    part("The agent's last words", runs.at(-1)?.last_words && prose(runs.at(-1).last_words)),
    task.has_work && drawBrief(task),
    part(isServed() ? "Runs" : "Recent runs", runs.toReversed().map(drawRun)),
    html("dl", "", factsOf(task, runs).map(([name, value]) => value && [html("dt", "", name), html("dd", "", value)])),
    part("The rest", task.isOutline && commandLine(`git polaris status ${task.id}`)),
    part("Gates", standingAt(task, 0) && drawChecklist(task)),
    part("Depends on", task.depends_on.map(drawRelative)),
    part("Needed by", view.dependants.get(task.id).map(drawRelative)),
    part("Recent events", events.map(drawEvent)),
  ];
}

// A level speaks of the change's own tests, and says little if the change rewrote them.
function drawProof({ proof, holds }) {
  const rewrites = holds.some((hold) => ["breaks_tests", "loses_tests", "changes_checks"].includes(hold.code));
  const level = badge(rewrites || proof === "unchecked" ? "warn" : "good", proof);
  return html("p", "proof", level, ` ${capital(view.board.levels[proof])}.`, rewrites && html("b", "", " But it changed what judges it."));
}

const runsOf = (task) => opened.runs ?? view.runs.get(task.id) ?? [];
const part = (title, content) => present([content]).length > 0 && html("section", { "data-key": title }, html("h3", "", title), content);
const prose = (lines) => lines.join("") && html("p", { class: "prose", dir: "auto" }, lines.join("\n"));
const blockersOf = (task) => present([...new Set([...task.next.tasks, ...task.waiting_on])].map((id) => view.tasks.get(id)));

function drawBlocker(task, other) {
  const paths = new Set(task.obstacles.filter((each) => each.task === other.id).map((each) => each.path));
  return drawHolding(other, [...paths], other.claim && [wrapping(other.claim.agent), " on ", html("b", "", other.claim.node)]);
}

function drawNote({ kind, by, text, time }) {
  const tone = { note: "waiting", answer: "good", question: "implementing" }[kind] ?? "warn";
  return html("div", `note ${tone}`, html("div", "row", badge(tone, kind), html("span", "agent muted", wrapping(by)), timeAgo(time)), prose(text));
}

function drawRun(run) {
  const figures = [run.code ?? run.outcome, count(run.rounds, "round"), duration(run.seconds), run.tokens !== null && `${compact(run.tokens)} tokens`, costOf([run])];
  const where = html("span", "", `${run.agent} on `, html("b", "", run.node));
  return html("div", "holding run", html("div", "row", where, timeAgo(run.ended_at)), html("div", "agent muted", present(figures).join(" · ")));
}

const drawChecklist = (task) =>
  html("ol", "checklist", view.board.gates.map((name, gate) => html("li", `row ${standingAt(task, gate)}`, `${gate} ${name}`)));

function factsOf(task, runs) {
  const { claim, impact } = task;
  const reach = impact && impact.symbols !== null ? `, ${number(impact.symbols)} affected` : "";
  return [
    ["Cost", costOf(runs)],
    ["Issue", task.issue && outsideLink(task.issue_url, `#${task.issue}`)],
    ["Pull request", task.pull_url && outsideLink(task.pull_url, task.pull_url.replace(/.*\/(?=\d+$)/, "#"))],
    ["Impact", impact && [badge(impact.risk, impact.risk), ` ${impact.basis}${reach}`]],
    ["Diff's impact", task.diff_risk && badge(task.diff_risk, task.diff_risk)],
    ["Priority", task.next && `P${task.priority}`],
    ["Needs", task.needs.join(", ")],
    ["Sent back", task.returns > 0 && count(task.returns, "time")],
    ["Plan approved", task.approved_by && `by ${task.approved_by}`],
    ["Diff approved", task.diff_approved_by && `by ${task.diff_approved_by}`],
    ["Reviewed", task.reviewed_by && `by ${task.reviewed_by}`],
    ["Claimed by", claim && [wrapping(claim.holder), `, fence ${claim.fence}`]],
    ["Lease", claim && leaseLeft(task)],
    ["Branch", task.branch && html("code", "", task.branch)],
    ["Merged as", task.merge_commit && html("code", "", task.merge_commit.slice(0, 12))],
    ["Reverted by", task.reverted && html("code", "", task.reverted.slice(0, 12))],
    ["Checks", task.merge_commit && !task.isOutline && checksOf(task)],
    ["Reason", task.state !== "parked" && task.reason],
    ["Changed", timeAgo(task.updated)],
  ];
}

function checksOf({ checked }) {
  if (!checked) return "none recorded";
  return `passed on ${checked.node}${checked.flaky.length ? `; flaky: ${checked.flaky.join(", ")}` : ""}`;
}

function drawPath(task, path) {
  const holder = task.obstacles.find((each) => each.path === path)?.task;
  return html("div", "row", pathName(path), holder && html("span", "muted last", "held by ", taskLink(holder)));
}

function drawRelative(id) {
  const task = view.tasks.get(id);
  return html("div", "row", html("span", "", taskLink(id), " ", task?.title), task && html("span", "last", badge(task.state, task.state)));
}

// Emptying `location.hash` would scroll to the top.
function closeDetails() {
  history.pushState(null, "", location.pathname + location.search);
  render();
  view.opener?.focus({ preventScroll: true });
}
