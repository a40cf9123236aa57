// The dependency graph, drawn. A chosen task, or a filter, narrows it to what comes before and after.

const graph = { size: null, zoom: null, subject: null, frame: null, groups: new Map(), found: new Set() };
const SMALLEST_READABLE = 0.8;
const LONGEST_LINE = 40;
const ruler = document.createElement("canvas").getContext("2d");

function lineage(tasks) {
  const reach = (neighbours) => {
    const found = new Set(tasks.map((task) => task.id));
    for (const id of found) neighbours(id).forEach((other) => view.tasks.has(other) && found.add(other));
    return found;
  };
  const ids = new Set([...reach((id) => view.tasks.get(id).depends_on), ...reach((id) => view.dependants.get(id))]);
  return view.board.tasks.filter((task) => ids.has(task.id));
}

function around(task) {
  const line = lineage([task]);
  if (line.length <= LONGEST_LINE) return [line, `before and after ${task.id}`];
  const near = new Set([task.id, ...task.depends_on, ...view.dependants.get(task.id)]);
  return [line.filter((each) => near.has(each.id)), `directly around ${task.id}, of ${number(line.length)} in its line`];
}

function graphSubject() {
  if (view.chosen) return around(view.chosen);
  if (view.words.length) return [lineage(view.matches.map((match) => match.task)), "around the matches"];
  const matters = (task) => !isFinished(task) || view.dependants.get(task.id).some((id) => !isFinished(view.tasks.get(id)));
  return [view.board.tasks.filter(matters), ""];
}

function renderGraph() {
  const canvas = byId("canvas");
  if (!graph.frame?.width) return;
  const [tasks, scope] = graphSubject();
  const all = connectedGroups(tasks);
  graph.found = new Set(view.matches.map((match) => match.task.id));
  const groups = all.filter((group) => group.length > 1 || (!view.chosen && graph.found.has(group[0].task.id)));
  const alone = all.length - groups.length;
  const notes = [count(tasks.length - alone, "task") + (scope && ` ${scope}`), alone && `${number(alone)} more with none`];
  refill(byId("graph-note"), groups.length > 0 && notes.filter(Boolean).join(" · "));
  if (!groups.length) {
    Object.assign(graph, { size: null, groups: new Map() });
    return refill(canvas, html("p", "empty", scope ? `No dependencies ${scope}.` : "No open task depends on another."));
  }
  graph.groups = new Map(groups.map((nodes) => [nodes[0].task.id, drawGroup(nodes)]));
  const size = (graph.size = layOut([...graph.groups.values()], graph.frame, graph.frame.width / SMALLEST_READABLE));
  size.groups.forEach(({ element, x, y }) => assign(element, { transform: `translate(${x} ${y})` }));
  if (!canvas.querySelector("svg")) refill(canvas, svg("svg", ""));
  refill(canvas.firstChild, arrowHead(), [...graph.groups.values()].map((group) => group.element));
  assign(canvas.firstChild, { viewBox: `0 0 ${size.width} ${size.height}` });
  const subject = `${scope} ${view.words} ${document.body.dataset.view}`;
  if (subject !== graph.subject) graph.zoom = null;
  applyZoom();
  const landmarks = ["[aria-current]", ".found", ".implementing, .reviewing", ".node"];
  if (subject !== graph.subject) reveal(landmarks.map((each) => canvas.querySelector(each)).find(Boolean));
  graph.subject = subject;
}

function reveal(node) {
  const [canvas, box] = [byId("canvas"), node?.getBoundingClientRect()];
  const frame = canvas.getBoundingClientRect();
  if (box) canvas.scrollBy(box.x - frame.x - (frame.width - box.width) / 2, box.y - frame.y - (frame.height - box.height) / 2);
}

function arrowHead() {
  const marker = { id: "arrow", viewBox: "0 0 6 6", refX: 6, refY: 3, markerWidth: 5, markerHeight: 5, orient: "auto" };
  return svg("defs", "", svg("marker", marker, svg("path", { d: "M0 0L6 3L0 6z" })));
}

// A group is laid out again only if its shape has changed, and drawn again only if its looks have.
function drawGroup(nodes) {
  const key = nodes[0].task.id;
  const shape = JSON.stringify(nodes.map(({ task }) => [task.id, task.level, task.depends_on]));
  const looks = JSON.stringify(nodes.map(({ task }) => [task.state, task.title, task === view.chosen, graph.found.has(task.id)]));
  const known = graph.groups.get(key);
  const element = known?.element ?? svg("g", { "data-key": key });
  const group = known?.shape === shape ? known : { ...layOutGroup(nodes), shape, element };
  if (group.looks === looks) return group;
  group.nodes.forEach((node) => (node.task = view.tasks.get(node.task.id)));
  refill(element, group.routes.map(drawEdge), group.nodes.map(drawNode));
  return Object.assign(group, { looks });
}

function drawEdge(stops) {
  const curves = stops.slice(1).map((stop, index) => {
    const bend = (stops[index].x + NODE.width + stop.x) / 2;
    return `C${bend} ${stops[index].y} ${bend} ${stop.y} ${stop.x - 5} ${stop.y}h${stop.task ? 5 : NODE.width + 5}`;
  });
  const d = `M${stops[0].x + NODE.width} ${stops[0].y}${curves.join("")}`;
  return svg("path", { d, class: stops[0].task.state === "done" ? "edge met" : "edge" });
}

function drawNode({ task, x, y }) {
  return svg(
    "a",
    { ...keyed(task.id, `node ${task.state} ${graph.found.has(task.id) ? "found" : ""}`), href: `#${task.id}`, tabindex: -1, "aria-current": task === view.chosen || null },
    svg(
      "g",
      { transform: `translate(${x} ${y - NODE.height / 2})` },
      svg("title", "", task.title),
      svg("rect", { width: NODE.width, height: NODE.height, rx: 8 }),
      svg("text", { class: "id", x: 9, y: 15 }, task.id),
      svg("text", { class: "state", x: NODE.width - 9, y: 15 }, task.state),
      svg("text", { x: 9, y: 31 }, fitted(task.title, NODE.width - 18)),
    ),
  );
}

function fitted(text, room) {
  const letters = [...text].slice(0, 60);
  const needs = ruler.measureText(letters.join("")).width;
  if (needs <= room) return letters.join("");
  letters.length = Math.ceil((letters.length * room) / needs);
  while (ruler.measureText(`${letters.join("")}…`).width > room) letters.pop();
  return `${letters.join("").trimEnd()}…`;
}

function fittingZoom() {
  return Math.min(1, (graph.frame.width - 2) / graph.size.width, (graph.frame.height - 2) / graph.size.height);
}

const currentZoom = () => graph.zoom ?? Math.max(SMALLEST_READABLE, fittingZoom());

function applyZoom() {
  assign(byId("canvas").firstChild, { width: graph.size.width * currentZoom(), height: graph.size.height * currentZoom() });
}

function zoomTo(wanted) {
  if (!graph.size) return;
  const [canvas, before] = [byId("canvas"), currentZoom()];
  const [x, y] = [canvas.scrollLeft + canvas.clientWidth / 2, canvas.scrollTop + canvas.clientHeight / 2];
  graph.zoom = Math.min(2, Math.max(fittingZoom(), wanted(before)));
  applyZoom();
  canvas.scrollTo((x * graph.zoom) / before - canvas.clientWidth / 2, (y * graph.zoom) / before - canvas.clientHeight / 2);
}

function wireGraph() {
  const canvas = byId("canvas");
  ruler.font = `500 12px ${getComputedStyle(canvas).fontFamily}`;
  const measure = () => {
    graph.frame = { width: canvas.offsetWidth, height: canvas.offsetHeight };
    renderGraph();
  };
  new ResizeObserver(measure).observe(canvas, { box: "border-box" });
  measure();
  byId("zoom-in").onclick = () => zoomTo((zoom) => zoom * 1.3);
  byId("zoom-out").onclick = () => zoomTo((zoom) => zoom / 1.3);
  byId("zoom-fit").onclick = () => zoomTo(() => 0);
  canvas.onmousemove = (event) => event.buttons === 1 && event.target !== canvas && canvas.scrollBy(-event.movementX, -event.movementY);
  const onWheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoomTo((zoom) => zoom * (event.deltaY < 0 ? 1.1 : 1 / 1.1));
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}
