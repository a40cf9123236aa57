// The ledger's facts, in words.

const number = new Intl.NumberFormat("en").format;
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const dollars = new Intl.NumberFormat("en", { style: "currency", currency: "USD" }).format;
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const isFinished = (task) => task.state === "done" || task.state === "cancelled";

function duration(seconds, units = 2) {
  const whole = Math.max(0, Math.round(seconds));
  const parts = [[whole / 86400, "d"], [(whole / 3600) % 24, "h"], [(whole / 60) % 60, "m"], [whole % 60, "s"]];
  const first = parts.findIndex(([amount]) => amount >= 1);
  if (first < 0) return "0s";
  return parts.slice(first, first + units).map(([amount, unit]) => Math.floor(amount) + unit).join(" ");
}

const ago = (seconds) => `${duration(now() - seconds, 1)} ago`;

// Not every agent reports a cost, and the sum of those that do is then only a floor.
const cost = (usd, isPartial) => usd !== null && dollars(usd) + (isPartial ? "+" : "");

// A run in which no agent took a turn cost nothing.
function costOf(runs) {
  const known = runs.filter((run) => run.cost_usd !== null);
  return known.length > 0 && cost(sum(known.map((run) => run.cost_usd)), runs.some((run) => run.cost_usd === null && run.rounds > 0));
}

function leaseStanding(claim) {
  if (claim.expires === null) return ["", "in review"];
  const left = claim.expires - leaseClock();
  if (left > 0) return [left < claim.lease / 4 ? "ending" : "", `${duration(left)} left`];
  return ["ended", left + claim.grace > 0 ? "lease ended" : "lapsed"];
}

// A card's short form of `next.reason`, by `next.code`.
const WAITS_FOR = {
  question: "asks a question",
  paused: "paused",
  dependency_reverted: "a dependency was reverted",
  base_red: "the base is red",
  review_needed: "needs a review",
  no_issue: "needs an issue",
  blank_description: "needs a description",
  no_impact: "needs an impact",
  unknown_impact: "impact unknown",
  approval_needed: "needs approval",
  not_claimed: "free to claim",
  lease_lapsed: "can be taken over",
  no_branch: "needs a branch",
  no_pull_request: "needs a pull request",
  not_merged: "awaits its merge",
  issue_open: "issue still open",
};

// A comment is listed only until it is settled, so it may be newer than the approval.
const isSettled = (task, hold) => Boolean(task.diff_approved_by) && hold.code !== "commented";

function heldAs(task) {
  const open = task.next?.code === "approval_needed" ? task.holds.filter((hold) => !isSettled(task, hold)) : [];
  return [...new Set(open.map((hold) => hold.code))];
}

function waitsFor(task) {
  const { next, reason, needs } = task;
  const [first, ...others] = next.tasks;
  const inTheWay = others.length ? `${first} +${others.length}` : first;
  if (next.code === "parked") return reason;
  if (heldAs(task).length) return `held: ${heldAs(task).join(", ")}`;
  if (next.code === "dependency_not_done") return next.needs_person ? `${inTheWay} cancelled` : `after ${inTheWay}`;
  if (next.code === "lock_conflict") return `${next.holders.length ? "locked by" : "behind"} ${inTheWay}`;
  if (next.code === "not_merged" && next.needs_person) return "needs a person";
  if (next.code === "not_claimed" && needs.length) return `needs ${needs.join(", ")}`;
  return WAITS_FOR[next.code] ?? next.reason;
}

// A task's reason continues a sentence that begins with the task. The fleet's is a sentence already.
const sentence = (task, reason) => (task ? `It ${reason}` : capital(reason));

// How far a task has come at a gate. A parked or cancelled task is at none.
function standingAt(task, gate) {
  const reached = task.state === "done" ? Infinity : (task.next?.gate ?? -1);
  return gate < reached ? "passed" : gate === reached ? "current" : "";
}

const DEEDS = {
  init: ["waiting", "started the ledger"],
  policy: ["warn", "changed the policy"],
  register: ["waiting", "registered"],
  edit: ["waiting", "edited"],
  attach: ["waiting", "changed the context of"],
  impact: ["analyzing", "weighed"],
  approve: ["ready", "approved"],
  assign: ["implementing", "claimed"],
  lock: ["implementing", "locked paths for"],
  unlock: ["implementing", "freed paths of"],
  branch: ["implementing", "branched"],
  release: ["waiting", "released"],
  pr: ["reviewing", "submitted"],
  pr_closed: ["warn", "saw the pull request closed of"],
  review: ["reviewing", "reviewed"],
  merge: ["merged", "saw the merge of"],
  done: ["done", "finished"],
  park: ["parked", "parked"],
  unpark: ["ready", "unparked"],
  cancel: ["cancelled", "cancelled"],
  barrier: ["waiting", "marked a push"],
  abandon: ["warn", "abandoned a ticket"],
  upgrade: ["warn", "upgraded the ledger"],
  note: ["waiting", "left a note on"],
  rework: ["warn", "sent back"],
  ask: ["warn", "asked about"],
  answer: ["ready", "answered"],
  stall: ["warn", "could not land"],
  pause: ["warn", "paused the fleet"],
  resume: ["ready", "resumed the fleet"],
  diff: ["analyzing", "weighed the diff of"],
  approve_diff: ["ready", "approved the diff of"],
  check_base: ["waiting", "checked the base"],
  accept: ["merged", "accepted the merge of"],
  revert: ["warn", "saw the revert of"],
  order_revert: ["warn", "asked to revert"],
  take_order: ["waiting", "gave a revert to"],
  comments: ["warn", "read the comments on"],
  machine: ["warn", "reported on its machine"],
  repair: ["bad", "repaired the ledger"],
};

function deed(event) {
  const [tone, words] = DEEDS[event.type] ?? ["waiting", event.type];
  if (event.takeover) return ["warn", "took over locks for"];
  return event.forced ? ["warn", `force-${words}`] : [tone, words];
}
