// All that the page knows about the chosen task.

function renderDetails() {
  const task = view.chosen;
  byId("details").hidden = !task;
  byId("side").hidden = Boolean(task);
  if (!task) return;
  const close = html("button", { class: "quiet last", onclick: closeDetails }, "Close");
  const events = view.board.events.filter((event) => event.task === task.id);
  const wanted = view.board.wanted.find((each) => each.task === task.id);
  const more = task.file_count - task.files.length;
  refill(
    byId("details"),
    html("header", "row", html("span", "id", task.id), badge(task.state, task.state), close),
    html(
      "div",
      `scroll ${task.state}`,
      html("h2", { dir: "auto" }, task.title || "Untitled"),
      part("Next", task.next && [html("p", "", `It ${task.next.reason}.`), commandLine(wanted?.command ?? task.next.command)]),
      part("Gates", standingAt(task, 0) && drawChecklist(task)),
      html("dl", "", factsOf(task).map(([name, value]) => value && [html("dt", "", name), html("dd", "", value)])),
      part("Description", task.description.join("") && html("p", { class: "prose", dir: "auto" }, task.description.join("\n"))),
      part(task.claim ? "Locked paths" : "Paths", [task.files.map((path) => drawPath(task, path)), more > 0 && `and ${number(more)} more`]),
      part("Depends on", task.depends_on.map(drawRelative)),
      part("Needed by", view.dependants.get(task.id).map(drawRelative)),
      part("Recent events", events.map(drawEvent)),
    ),
  );
}

const part = (title, content) => present([content]).length > 0 && html("section", "", html("h3", "", title), content);

const drawChecklist = (task) =>
  html("ol", "checklist", view.board.gates.map((name, gate) => html("li", `row ${standingAt(task, gate)}`, `${gate} ${name}`)));

function factsOf(task) {
  const { claim, impact } = task;
  const reach = impact && impact.symbols !== null ? `, ${number(impact.symbols)} affected` : "";
  return [
    ["Issue", task.issue && outsideLink(task.issue_url, `#${task.issue}`)],
    ["Impact", impact && [badge(impact.risk, impact.risk), ` ${impact.basis}${reach}`]],
    ["Approved by", task.approved_by],
    ["Held by", claim && `${claim.holder}, fence ${claim.fence}`],
    ["Lease", claim && leaseLeft(claim)],
    ["Branch", task.branch && html("code", "", task.branch)],
    ["Pull request", task.pull_url && outsideLink(task.pull_url, task.pull_url)],
    ["Merged as", task.merge_commit && html("code", "", task.merge_commit.slice(0, 12))],
    ["Reason", task.state !== "parked" && task.reason],
    ["Changed", timeAgo(task.updated)],
  ];
}

function drawPath(task, path) {
  const holder = task.obstacles.find((each) => each.path === path)?.task;
  return html("div", "row", html("code", "", path), holder && html("span", "muted last", "held by ", taskLink(holder)));
}

function drawRelative(id) {
  const task = view.tasks.get(id);
  return html("div", "row", taskLink(id), task && [html("span", "clip", task.title), html("span", "last", badge(task.state, task.state))]);
}

function closeDetails() {
  location.hash = "";
}
