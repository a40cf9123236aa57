// Where the graph's tasks go: each connected group in columns, left to right, and the groups packed in rows.

const NODE = { width: 168, height: 40, column: 208, gap: 8, margin: 14 };
// An edge gets a free track through the columns that it crosses, unless it crosses so many that tracks would swamp them.
const LONGEST_ROUTED = 8;

function connectedGroups(tasks) {
  const nodes = new Map(tasks.map((task) => [task.id, { task, level: task.level, height: NODE.height, before: [], after: [] }]));
  for (const node of nodes.values()) {
    for (const other of present(node.task.depends_on.map((id) => nodes.get(id)))) link(other, node);
  }
  const groups = [];
  const seen = new Set();
  for (const start of nodes.values()) {
    if (seen.has(start)) continue;
    const group = new Set([start]);
    for (const node of group) [...node.before, ...node.after].forEach((other) => group.add(other));
    group.forEach((node) => seen.add(node));
    groups.push([...group]);
  }
  return groups;
}

function link(from, to) {
  from.after.push(to);
  to.before.push(from);
}

function layOutGroup(nodes) {
  for (const node of nodes) {
    if (!node.before.length && node.after.length) node.level = Math.min(...node.after.map((each) => each.level)) - 1;
  }
  const levels = [...new Set(nodes.map((node) => node.level))].sort((a, b) => a - b);
  const columnOf = new Map(levels.map((level, index) => [level, index]));
  const columns = levels.map(() => []);
  for (const node of nodes) columns[(node.column = columnOf.get(node.level))].push(node);
  const pairs = nodes.flatMap((node) => node.after.map((next) => [node, next]));
  nodes.forEach((node) => Object.assign(node, { before: [], after: [] }));
  const routes = pairs.map(([from, to]) => route(from, to, columns));
  columns.forEach((column) => stack(column, () => 0));
  for (const side of ["before", "after", "before", "after", "before"]) {
    for (const column of side === "before" ? columns : columns.toReversed()) stack(column, (node) => middle(node, side));
  }
  const all = columns.flat();
  const top = all.reduce((least, node) => Math.min(least, node.y - node.height / 2), Infinity);
  all.forEach((node) => Object.assign(node, { x: node.column * NODE.column, y: node.y - top }));
  const height = all.reduce((most, node) => Math.max(most, node.y + node.height / 2), 0);
  return { nodes, routes, height, width: (columns.length - 1) * NODE.column + NODE.width };
}

function route(from, to, columns) {
  const stops = [from];
  for (let column = from.column + 1; column < to.column && to.column - from.column <= LONGEST_ROUTED; column++) {
    stops.push({ column, height: 0, before: [], after: [] });
    columns[column].push(stops.at(-1));
  }
  stops.push(to);
  stops.slice(1).forEach((stop, index) => link(stops[index], stop));
  return stops;
}

const middle = (node, side) =>
  node[side].length ? node[side].reduce((sum, other) => sum + other.y, 0) / node[side].length : node.y;

// Put each node of a column as near to its wish as it can be: those that would overlap move together, as one block.
function stack(column, wishOf) {
  column.forEach((node) => (node.wish = wishOf(node)));
  column.sort((a, b) => a.wish - b.wish);
  const blocks = [];
  let offset = 0;
  for (const node of column) {
    node.offset = offset + node.height / 2;
    offset += node.height + NODE.gap;
    const block = { size: 1, shift: node.wish - node.offset };
    while (blocks.length && blocks.at(-1).shift > block.shift) {
      const above = blocks.pop();
      block.shift = (above.shift * above.size + block.shift * block.size) / (above.size + block.size);
      block.size += above.size;
    }
    blocks.push(block);
  }
  const shifts = blocks.flatMap((block) => Array(block.size).fill(block.shift));
  column.forEach((node, index) => (node.y = node.offset + shifts[index]));
}

// Groups with work under way come first. Rows are as long as lets the whole be drawn largest in the frame.
function layOut(groups, frame, longestRow) {
  const isBusy = (group) => group.nodes.some((node) => node.task.claim);
  const drawn = groups.toSorted((a, b) => isBusy(b) - isBusy(a) || b.nodes.length - a.nodes.length);
  const zoomWith = (room) => {
    const { width, height } = pack(drawn, room);
    return Math.min(1, frame.width / width, frame.height / height);
  };
  const rooms = [frame.width - 2 * NODE.margin, (frame.width + longestRow) / 2, longestRow - 2 * NODE.margin];
  return pack(drawn, rooms.reduce((best, room) => (zoomWith(room) > zoomWith(best) ? room : best)));
}

function pack(groups, room) {
  let [x, y, width, height] = [0, 0, 0, 0];
  for (const group of groups) {
    if (x && x + group.width > room) [x, y] = [0, height + 3 * NODE.gap];
    Object.assign(group, { x: x + NODE.margin, y: y + NODE.margin });
    width = Math.max(width, x + group.width);
    height = Math.max(height, y + group.height);
    x += Math.ceil(group.width / NODE.column) * NODE.column;
  }
  return { groups, width: width + 2 * NODE.margin, height: height + 2 * NODE.margin };
}
