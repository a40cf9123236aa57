// Building elements. Text is only ever added as text, never parsed as markup.

const byId = (id) => document.getElementById(id);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const classed = (attributes) => (typeof attributes === "string" ? { class: attributes || null } : attributes);
const html = (tag, attributes, ...children) => build(document.createElement(tag), classed(attributes), children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), classed(attributes), children);

// Replace an element's content, and keep the reader's place in it.
function refill(element, ...children) {
  const offsets = [...element.querySelectorAll(".scroll")].map((each) => each.scrollTop);
  const focused = element.contains(document.activeElement) && document.activeElement.getAttribute("href");
  element.replaceChildren(...present(children));
  element.querySelectorAll(".scroll").forEach((each, index) => (each.scrollTop = offsets[index] ?? 0));
  if (focused) element.querySelector(`[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

// A long list is drawn a page at a time.
const PAGE = 30;
const pagesShown = new Map();

function paged(name, items, draw) {
  const limit = PAGE * (pagesShown.get(name) ?? 1);
  const showMore = () => {
    pagesShown.set(name, (2 * limit) / PAGE);
    render();
  };
  const hidden = items.length - limit;
  const more = hidden > 0 && html("button", { class: "more", onclick: showMore }, `Show more (${number(hidden)} left)`);
  return [items.slice(0, limit).map(draw), more];
}

const taskLink = (id) => (view.tasks.has(id) ? html("a", { class: "id", href: `#${id}` }, id) : html("span", "id", id));
const badge = (tone, text) => html("span", `badge ${tone}`, text);

function outsideLink(url, text) {
  const isWeb = /^https?:\/\//i.test(url ?? "");
  return isWeb ? html("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, text) : text;
}

function commandLine(command) {
  const code = html("code", { class: "clip", title: command }, command);
  const copy = async ({ target }) => {
    try {
      await navigator.clipboard.writeText(command);
      target.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      target.textContent = "Selected";
    }
    setTimeout(() => (target.textContent = "Copy"), 1500);
  };
  return html("div", "command row", code, html("button", { class: "quiet last", onclick: copy }, "Copy"));
}

// An element whose words depend on the time. `tick` brings them all up to date.
function ticking(element, update) {
  element.dataset.ticks = "";
  element.update = () => update(element);
  element.update();
  return element;
}

function timeAgo(seconds) {
  const element = html("time", { class: "muted last", title: new Date(seconds * 1000).toLocaleString() });
  return ticking(element, () => (element.textContent = ago(seconds)));
}

function leaseLeft(claim) {
  return ticking(html("span", ""), (element) => {
    const [tone, words] = leaseStanding(claim);
    element.className = `lease last ${tone}`;
    element.textContent = words;
  });
}
