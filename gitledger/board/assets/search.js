// Finding tasks. A path also finds the folder or the glob that covers it, as in `format/paths.py`.

const folded = (text) => text.normalize("NFKC").toLowerCase().replaceAll("\\", "/");
const wordsOf = (query) => present(folded(query).split(/\s+/).map((word) => word.replace(/^\.\/(?=.)/, "")));

// The places in a pattern at which it can stand after these items. Unlike a regular expression, it never backtracks.
function placesAfter(pattern, items, star, fits) {
  const pastStars = (places) => {
    for (const place of places) if (pattern[place] === star) places.add(place + 1);
    return places;
  };
  const past = (item) => (place) => {
    if (pattern[place] === star) return [place];
    return place < pattern.length && fits(pattern[place], item) ? [place + 1] : [];
  };
  return items.reduce((places, item) => pastStars(new Set([...places].flatMap(past(item)))), pastStars(new Set([0])));
}

function nameFits(pattern, name) {
  if (!/[*?]/.test(pattern)) return pattern === name;
  const letters = [...pattern];
  return placesAfter(letters, [...name], "*", (wanted, letter) => wanted === "?" || wanted === letter).has(letters.length);
}

// For a folder, whether the lock covers anything in it.
function covers(lock, path) {
  if (!/[*?]/.test(lock) && !lock.endsWith("/")) return lock === path;
  const pattern = lock.split("/").map((name) => name || "**");
  const places = placesAfter(pattern, present(path.split("/")), "**", nameFits);
  return path.endsWith("/") ? places.size > 0 : places.has(pattern.length);
}

function searchable(task) {
  const { id, issue, title, state, impact, priority, needs, claim, branch, next } = task;
  const waits = next && waitsFor(task).replace(/task-\d+/, "");
  const nodes = [task.node, task.checked?.node, view.runs.get(id)?.map((run) => run.node)];
  const facts = [id, issue && `#${issue}`, title, state, impact?.risk, priority >= 0 && `P${priority}`, needs, claim?.holder, nodes, branch, waits];
  const prose = [task.description, task.notes.map((note) => note.text)];
  const names = [...task.files, ...task.changed];
  return { text: folded(present(facts).join("\n")), prose: folded(present(prose).join("\n")), names, paths: names.map(folded) };
}

// A person may leave out a folder's last slash, or the folders before a file's name.
function mayCover(lock, word) {
  const name = word.split("/").at(-1);
  if (!name.includes(".")) return covers(lock, `${word}/`);
  const pattern = lock.split("/").at(-1);
  return name === word && /[^*]/.test(pattern) && nameFits(pattern, name);
}

// How a word finds a task, if it does: the lower the rank, the better.
function hit(task, word) {
  const { text, prose, names, paths } = (task.searchable ??= searchable(task));
  if (word === task.id || word.replace(/^#/, "") === task.issue?.toString()) return { rank: 0 };
  // Any word could be a file's name, and would then find every task that locks `**`.
  const covering = /[/.]/.test(word) ? names.filter((_, place) => covers(paths[place], word) || mayCover(paths[place], word)) : [];
  const held = covering.find((path) => task.claim?.locks.includes(path));
  if (held) return { rank: 1, path: held };
  if (covering.length) return { rank: 2, path: covering[0] };
  if (text.includes(word)) return { rank: 3 };
  const path = names[paths.findIndex((each) => each.includes(word))];
  if (path) return { rank: 3, path };
  return prose.includes(word) && { rank: 4 };
}

// The tasks that every word finds, best first, each with the path that it was found by.
function search(words) {
  const found = [...view.tasks.values()].flatMap((task) => {
    const hits = words.map((word) => hit(task, word));
    if (!hits.every(Boolean)) return [];
    return { task, rank: Math.min(...hits.map((each) => each.rank)), path: hits.find((each) => each.path)?.path };
  });
  return found.sort((a, b) => a.rank - b.rank || isFinished(a.task) - isFinished(b.task));
}
