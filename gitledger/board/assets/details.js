// All that the page knows about the chosen task.

function renderDetails() {
  const task = view.chosen;
  byId("details").hidden = !task;
  if (!task) return refill(byId("details"));
  const close = html("button", { class: "quiet last", "data-action": "close" }, "Close");
  const events = view.board.events.filter((event) => event.task === task.id);
  const { next } = task;
  // A finished task has no next step, but a revert puts it in the inbox.
  const step = next ?? view.board.wanted.find((item) => item.task === task.id);
  refill(
    byId("details"),
    html("header", "row", html("span", "id", task.id), badge(task.state, task.state), close),
    html(
      "div",
      keyed(task.id, `scroll ${task.state}`),
      html("h2", { dir: "auto" }, task.title || "Untitled"),
      part("Next", step && [html("p", "", sentence(task, step.reason ?? step.why)), commandLine(step.command)]),
      part("In the way", next && paged(`in the way of ${task.id}`, blockersOf(task), (other) => drawBlocker(task, other))),
      part("Notes", task.notes.toReversed().map(drawNote)),
      part("Gates", standingAt(task, 0) && drawChecklist(task)),
      html("dl", "", factsOf(task).map(([name, value]) => value && [html("dt", "", name), html("dd", "", value)])),
      part(`Runs in the last ${view.board.lately.hours} hours`, view.runs.get(task.id)?.toReversed().map(drawRun)),
      part("The rest", task.isOutline && commandLine(`git polaris status ${task.id}`)),
      part("Description", prose(task.description)),
      part("Paths", paged(`paths of ${task.id}`, task.files, (path) => drawPath(task, path))),
      part("Depends on", task.depends_on.map(drawRelative)),
      part("Needed by", view.dependants.get(task.id).map(drawRelative)),
      part("Recent events", events.map(drawEvent)),
    ),
  );
}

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

function factsOf(task) {
  const { claim, impact } = task;
  const reach = impact && impact.symbols !== null ? `, ${number(impact.symbols)} affected` : "";
  return [
    ["Issue", task.issue && outsideLink(task.issue_url, `#${task.issue}`)],
    ["Impact", impact && [badge(impact.risk, impact.risk), ` ${impact.basis}${reach}`]],
    ["Diff", task.diff_risk && badge(task.diff_risk, task.diff_risk)],
    ["Priority", task.next && `P${task.priority}`],
    ["Needs", task.needs.join(", ")],
    ["Sent back", task.returns > 0 && count(task.returns, "time")],
    ["Approved by", task.approved_by],
    ["Held by", claim && [wrapping(claim.holder), `, fence ${claim.fence}`]],
    ["Lease", claim && leaseLeft(task)],
    ["Branch", task.branch && html("code", "", task.branch)],
    ["Pull request", task.pull_url && outsideLink(task.pull_url, task.pull_url)],
    ["Merged as", task.merge_commit && html("code", "", task.merge_commit.slice(0, 12))],
    ["Checks", task.merge_commit && !task.isOutline && checksOf(task)],
    ["Proof", task.proof],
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
