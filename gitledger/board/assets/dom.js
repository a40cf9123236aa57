// Building elements. Text is only ever added as text, never parsed as markup.
// An element holds no handler and no state, so that one on the page can stand for one that was just built.

const byId = (id) => document.getElementById(id);
const narrow = matchMedia("(max-width: 1000px)");

function assign(element, attributes) {
  for (const [name, given] of Object.entries(attributes)) {
    const value = given?.toString() ?? null;
    if (value === element.getAttribute(name)) continue;
    if (value === null) element.removeAttribute(name);
    // The page's policy lets a script set a style only as a property.
    else if (name === "style") element.style.cssText = value;
    else element.setAttribute(name, value);
  }
}

function build(element, attributes, children) {
  assign(element, attributes);
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const classed = (attributes) => (typeof attributes === "string" ? { class: attributes || null } : attributes);
const html = (tag, attributes, ...children) => build(document.createElement(tag), classed(attributes), children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), classed(attributes), children);

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
const asNode = (child) => (child instanceof Node ? child : new Text(child));

// Give an element this content by changing only what differs, which keeps the reader's focus, selection and place.
function refill(element, ...children) {
  const spare = Map.groupBy(element.childNodes, keyOf);
  const nodes = present(children).map(asNode).map((fresh) => updated(spare.get(keyOf(fresh))?.shift(), fresh));
  spare.forEach((unused) => unused.forEach((node) => node.remove()));
  let place = element.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else if (node.contains(document.activeElement)) {
      // A node that is moved loses the focus, so those in its way go instead, and come back in their turn.
      while (place.nextSibling !== node) place.nextSibling.remove();
      place.remove();
      place = node.nextSibling;
    } else element.insertBefore(node, place);
  }
}

// Stands in for an element that is costly to build and never changes. Its key must be its own.
const kept = (element) => Object.assign(html(element.localName, { "data-key": element.dataset.key }), { standsFor: element });

function updated(old, fresh) {
  if (fresh.standsFor) return fresh.standsFor;
  if (!old) {
    fresh.querySelectorAll?.("div[data-key]:empty").forEach((each) => each.standsFor && each.replaceWith(each.standsFor));
    return fresh;
  }
  if (old === fresh || old.isEqualNode(fresh)) return old;
  if (old instanceof Text) return Object.assign(old, { data: fresh.data });
  const names = [...old.getAttributeNames(), ...fresh.getAttributeNames()];
  assign(old, Object.fromEntries(names.map((name) => [name, fresh.getAttribute(name)])));
  refill(old, [...fresh.childNodes]);
  return old;
}

// A long list is drawn a page at a time. On a phone the lists stand one above another, so pages are short.
const pagesShown = new Map();

function paged(name, items, draw, size = narrow.matches ? 5 : 30) {
  const limit = size * (pagesShown.get(name) ?? 1);
  const hidden = items.length - limit;
  const button = { class: "more", "data-key": name, "data-action": "more" };
  return [items.slice(0, limit).map(draw), hidden > 0 && html("button", button, `Show more (${number(hidden)} left)`)];
}

function showMore({ dataset: { key } }) {
  pagesShown.set(key, 2 * (pagesShown.get(key) ?? 1));
  render();
}

const keyed = (key, classes) => ({ class: classes, "data-key": key });
const taskLink = (id) => (view.tasks.has(id) ? html("a", { class: "id", href: `#${id}` }, id) : html("span", "id", id));
const badge = (tone, text) => html("span", `badge ${tone}`, text);

// A long name wraps after a separator, and is never cut.
const wrapping = (name) => name.split(/(?<=[/@_])/).map((piece) => [piece, html("wbr", "")]);

function pathName(path) {
  const folder = path.slice(0, -1).lastIndexOf("/") + 1;
  return html("code", "path", html("span", "muted", wrapping(path.slice(0, folder))), wrapping(path.slice(folder)));
}

function outsideLink(url, text) {
  const isWeb = /^https?:\/\//i.test(url ?? "");
  return isWeb ? html("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, text) : text;
}

// What the person has typed or ticked, by each field's `data-draft`. It outlasts the field.
const drafts = new Map();

// A word in capitals is a blank. The command can be copied once each is filled in.
function commandLine(command) {
  const words = command.split(" ");
  const blanks = words.flatMap((word, place) => (/^[A-Z]{2,}$/.test(word) ? [place] : []));
  const typed = (place) => drafts.get(`${command} ${place}`)?.trim();
  const filled = words.map((word, place) => (typed(place) ? quoted(typed(place)) : word));
  const label = view.copied?.command === filled.join(" ") ? view.copied.label : "Copy";
  const button = html("button", { class: "quiet last", "data-action": "copy", disabled: blanks.every(typed) ? null : "" }, label);
  const field = (place) => {
    const [name, hint] = [`${command} ${place}`, `Fill in ${words[place]} to copy it`];
    return html("input", { ...keyed(name, "blank"), "data-draft": name, value: drafts.get(name), placeholder: hint, "aria-label": hint });
  };
  const code = html("code", "", filled.map((word, place) => [place > 0 && " ", html("span", "", word)]));
  return [html("div", "command row", code, button), blanks.map(field)];
}

// Double quotes mean the same in every shell, as long as none of these signs is inside.
function quoted(text) {
  if (/^[\w./-]+$/.test(text)) return text;
  return /["$`\\!%]/.test(text) ? `'${text.replaceAll("'", `'\\''`)}'` : `"${text}"`;
}

async function copy(button) {
  const code = button.previousSibling;
  const copied = { command: code.textContent, label: "Copied" };
  try {
    await navigator.clipboard.writeText(copied.command);
  } catch {
    getSelection().selectAllChildren(code);
    copied.label = "Selected";
  }
  view.copied = copied;
  render();
  setTimeout(() => {
    if (view.copied === copied) view.copied = null;
    render();
  }, 1500);
}

// These two depend on the time, and `tick` brings them up to date.
function timeAgo(seconds) {
  const title = moment.format(seconds * 1000);
  return html("time", { class: "muted last", title, "data-ago": seconds }, ago(seconds));
}

function leaseLeft(task) {
  const [tone, words] = leaseStanding(task.claim);
  return html("span", { class: `lease last ${tone}`, "data-lease": task.id }, words);
}
