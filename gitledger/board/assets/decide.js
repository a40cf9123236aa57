// Deciding, on a served board. An approval names what is on the screen, and that never changes unasked.

const DECISIONS = {
  approve: { label: "Approve", tone: "good", done: "Approved" },
  review: { label: "Approve", tone: "good", done: "Reviewed" },
  rework: { label: "Send back", asks: "What should the agent change?", option: ["fresh", "Start again from the base"], done: "Sent back" },
  reject: { label: "Reject", tone: "bad", asks: "Why? The task is cancelled, and its branch stays.", done: "Rejected" },
  answer: { label: "Answer", asks: "Your answer, which the next agent reads", done: "Answered" },
  unpark: { label: "Unpark", option: ["fresh", "Start again from the base"], done: "Unparked" },
  revert: { label: "Revert", tone: "bad", asks: "Why? The undoing is checked, and lands like any change.", done: "Reverted" },
  pause: { label: "Pause", asks: "Why? Nothing is claimed or landed until you resume.", option: ["now", "Also stop running agents"], done: "Paused the fleet" },
  resume: { label: "Resume", done: "Resumed the fleet" },
};
const FLEET = "fleet";
const NOTICE_SECONDS = 8;

// The chosen task as it was when it was opened.
const opened = { id: null, version: null, digest: null, work: null, runs: null, reading: null };
// For a task or the fleet: the action whose form is open, whether it is under way, and why it was refused.
const desks = new Map();
const deskOf = (subject) => desks.get(subject) ?? desks.set(subject, {}).get(subject);

const isApproval = (action) => action === "approve" || action === "review";
const versionOf = (task) => `${task.updated} ${task.digest}`;
const isAtGate3 = (task) => task.next?.gate === 3;
const isOutdated = (task) => Boolean(opened.digest) && opened.digest !== task.digest && task.actions.some(isApproval);

function address(path, parameters) {
  return `${path}?${new URLSearchParams({ token: new URLSearchParams(location.search).get("token"), ...parameters })}`;
}

async function request(url, options, ifSilent) {
  try {
    const answer = await fetch(url, { ...options, referrerPolicy: "same-origin" });
    return answer.headers.get("Content-Type").includes("json") ? await answer.json() : { error: { message: (await answer.text()).trim() } };
  } catch {
    return { error: { message: "the board's server did not answer", hint: ifSilent } };
  }
}

function followChosen() {
  const task = view.chosen;
  if (opened.id !== (task?.id ?? null)) openAnew(task);
  else if (task && opened.version !== versionOf(task) && !isOutdated(task)) readWork(task);
}

function openAnew(task) {
  Object.assign(opened, { id: task?.id ?? null, digest: null, work: null, runs: null, reading: null });
  if (task) readWork(task);
}

async function readWork(task) {
  opened.version = versionOf(task);
  if (isAtGate3(task) || !task.digest) opened.digest = task.digest;
  if (!isServed()) return (opened.work = feed.edition.work?.[task.id]);
  const reading = (opened.reading = request(address("task.json", { id: task.id })));
  const { error, runs, work = { trouble: error.message } } = await reading;
  if (opened.reading !== reading) return;
  const isOnScreen = Boolean(opened.digest && opened.work?.files);
  const isSame = isOnScreen && work.digest === opened.work.digest;
  const mustStay = isOnScreen && view.chosen.actions.some(isApproval);
  if (!isSame && !mustStay) opened.work = work;
  if (!isAtGate3(task) && task.digest) opened.digest = opened.work.digest ?? null;
  opened.runs = runs;
  renderDetails();
}

// Why the page cannot say that the person has seen what an approval would cover.
function whyNotApprove(task) {
  if (isOutdated(task)) return "It has changed since you opened it.";
  if (isAtGate3(task)) return null;
  if (!opened.work) return "Reading the diff…";
  const isWhole = opened.work.files?.every((file) => file.text !== null);
  return isWhole ? null : "This page cannot show the whole diff. Read it and approve it in a terminal.";
}

function drawDesk(task) {
  if (!canDecide() || !task.actions.length) return null;
  const desk = deskOf(task.id);
  const atOnce = task.actions.find((action) => action === "answer" || action === "unpark");
  const action = task.actions.includes(desk.action) ? desk.action : atOnce;
  const why = task.actions.some(isApproval) && whyNotApprove(task);
  const button = (name) => drawButton(task.id, name, DECISIONS[name].asks ? "begin" : "decide", isApproval(name) && Boolean(why));
  const renew = isOutdated(task) && html("button", { class: "button", "data-action": "renew" }, "Show what it is now");
  return html(
    "footer",
    keyed(task.id, "desk"),
    drawProgress(desk),
    action ? drawForm(task.id, action, !atOnce) : html("div", "row buttons", task.actions.map(button), why && html("span", "why muted", why), renew),
  );
}

function drawButton(subject, name, step, isDisabled) {
  const { label, tone = "" } = DECISIONS[name];
  const classes = `button ${tone} ${step === "decide" && !isApproval(name) ? "filled" : ""}`;
  const disabled = isDisabled || deskOf(subject).isBusy ? "" : null;
  return html("button", { ...keyed(`${step} ${name}`, classes), "data-action": step, "data-subject": subject, "data-decision": name, disabled }, label);
}

function drawForm(subject, action, canCancel) {
  const { asks, option } = DECISIONS[action];
  const [text, flag] = [`${subject} ${action}`, `${subject} ${action} option`];
  const box = { type: "checkbox", "data-draft": flag, checked: drafts.get(flag) ? "" : null };
  return html(
    "div",
    keyed(text, "form"),
    asks && html("textarea", { "data-draft": text, placeholder: asks, "aria-label": asks, rows: 3, dir: "auto" }, drafts.get(text)),
    html(
      "div",
      "row buttons",
      drawButton(subject, action, "decide", asks && !drafts.get(text)?.trim()),
      canCancel && html("button", { class: "button", "data-action": "begin", "data-subject": subject }, "Cancel"),
      option && html("label", "row", html("input", box), option[1]),
    ),
  );
}

function drawProgress({ isBusy, error }) {
  const signing = view.board.must_sign ? " If your key has a passphrase, the board's terminal asks for it." : "";
  if (isBusy) return html("p", "muted", `Working…${signing}`);
  if (!error) return null;
  const needsKey = error.code === "proof_needed" && view.board.must_sign;
  const hints = [needsKey && "To sign here, start the board with --key PATH, or set polaris.signingkey.", error.hint && `Next: ${error.hint}`];
  return html("div", { class: "refusal", role: "alert" }, html("b", "", capital(error.message)), present(hints).map((hint) => html("p", "", hint)));
}

function renderSteering() {
  const desk = deskOf(FLEET);
  const isPaused = view.board.wanted.some((item) => item.code === "paused");
  const button = isPaused ? drawButton(FLEET, "resume", "decide") : drawButton(FLEET, "pause", "begin");
  const content = present([drawProgress(desk), desk.action && !isPaused && drawForm(FLEET, "pause", true)]);
  refill(byId("steer"), canDecide() && button);
  refill(byId("steering"), content);
  byId("steering").hidden = !content.length;
}

function begin({ dataset: { subject, decision } }) {
  Object.assign(deskOf(subject), { action: decision, error: null });
  render();
  document.querySelector(`[data-draft="${subject} ${decision}"]`)?.focus();
}

function renew() {
  deskOf(view.chosen.id).error = null;
  openAnew(view.chosen);
  renderDetails();
}

async function decide({ dataset: { subject, decision: action } }) {
  const { option, done } = DECISIONS[action];
  const [desk, draft] = [deskOf(subject), `${subject} ${action}`];
  const decision = { action, text: drafts.get(draft) };
  if (subject !== FLEET) decision.task = subject;
  if (option) decision[option[0]] = Boolean(drafts.get(`${draft} option`));
  if (isApproval(action)) decision.seen = action === "review" ? opened.work.head : opened.digest;
  Object.assign(desk, { isBusy: true, error: null });
  refill(byId("notice"));
  render();
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(decision) };
  const { error, remark } = await request(address("decide"), post, "see with git polaris status whether it was done");
  await fetchEdition();
  Object.assign(desk, { isBusy: false, error });
  if (!error) {
    desk.action = null;
    [draft, `${draft} option`].forEach((name) => drafts.delete(name));
  }
  // A refusal stands by its buttons. They may be gone, or the person may have moved on.
  const isInSight = subject === FLEET || (view.chosen?.id === subject && view.chosen.actions.length > 0);
  if (!error) notify(remark ? "warn" : "good", present([subject === FLEET ? `${done}.` : `${done} ${subject}.`, remark]).join(" "));
  else if (!isInSight) notify("bad", `${subject}: ${error.message}`);
  render();
}

function notify(tone, text) {
  clearTimeout(view.noticing);
  assign(byId("notice"), { class: tone });
  refill(byId("notice"), text);
  // What needs attention stays until it is clicked.
  if (tone === "good") view.noticing = setTimeout(() => refill(byId("notice")), 1000 * NOTICE_SECONDS);
}
