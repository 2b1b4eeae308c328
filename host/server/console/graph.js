// Draws a graph in rows, each node as far down as its longest path from the start, so that only a cycle leads up.

import { svg } from "./dom.js";

/** @typedef {{ name: string, job: string, taken: boolean }} Box */
/** @typedef {{ from: string, to: string, label: string, on_error: boolean, taken: boolean }} Arrow */

const [WIDTH, HEIGHT, ACROSS, DOWN, MARGIN] = [170, 44, 210, 100, 90];

/** @type {(text: string, most: number) => string} */
const clipped = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

/**
 * @param {string} start
 * @param {Arrow[]} edges
 */
function rowsFrom(start, edges) {
  const [depths, leaving] = [new Map(), Map.groupBy(edges, ({ from }) => from)];
  /** @type {(name: string) => string[]} */
  const after = (name) => (leaving.get(name) ?? []).map(({ to }) => to);
  /** @type {string[]} */
  const finished = [];
  /** @param {string} name */
  function visit(name) {
    if (depths.has(name)) return;
    depths.set(name, 0);
    after(name).forEach(visit);
    finished.push(name);
  }
  visit(start);
  const placed = new Set();
  for (const name of finished.reverse()) {
    placed.add(name);
    for (const next of after(name)) if (!placed.has(next)) depths.set(next, Math.max(depths.get(next), depths.get(name) + 1));
  }
  /** @type {string[][]} */
  const rows = [];
  for (const [name, depth] of depths) (rows[depth] ??= []).push(name);
  return rows;
}

/**
 * One arrow for each pair of nodes.
 * @param {Arrow[]} edges
 */
function joined(edges) {
  return [...Map.groupBy(edges, ({ from, to }) => JSON.stringify([from, to])).values()].map((alike) => ({
    ...alike[0],
    label: alike.map(({ label }) => label).filter(Boolean).join(", "),
    taken: alike.some(({ taken }) => taken),
  }));
}

/** @param {{ start: string, nodes: Box[], edges: Arrow[] }} chart */
export function drawing({ start, nodes, edges }) {
  const rows = rowsFrom(start, edges);
  const width = Math.max(...rows.map((names) => names.length)) * ACROSS + 2 * MARGIN;
  const places = new Map(
    rows.flatMap((names, down) =>
      names.map((name, across) => [name, { x: width / 2 + (across - (names.length - 1) / 2) * ACROSS, y: down * DOWN + HEIGHT }]),
    ),
  );
  const head = { id: "head", viewBox: "0 0 8 8", refX: 8, refY: 4, markerUnits: "userSpaceOnUse", markerWidth: 10, markerHeight: 10 };
  const whole = svg(
    "svg",
    { width, height: rows.length * DOWN, role: "img" },
    svg("marker", { ...head, orient: "auto" }, svg("path", { d: "M0 0L8 4L0 8z" })),
  );
  for (const { from, to, label, on_error, taken } of joined(edges)) {
    const [a, b] = [places.get(from), places.get(to)];
    if (!a || !b) continue;
    // An edge that does not lead to the next row goes around the nearer side.
    const outward = a.x < width / 2 ? -1 : 1;
    const [side, around, half, middle] = [(outward * WIDTH) / 2, outward * (WIDTH / 2 + MARGIN), HEIGHT / 2, (a.y + b.y) / 2];
    const skips = b.y - a.y > DOWN;
    const [below, beside] = [`M${a.x} ${a.y + half}C`, `${b.x + around} ${b.y - 20} ${b.x + side} ${b.y - 8}`];
    const down = skips ? `${a.x + 1.5 * around} ${a.y + DOWN / 2} ${beside}` : `${a.x} ${middle} ${b.x} ${middle - 10} ${b.x} ${b.y - half}`;
    const d = b.y > a.y ? below + down : `M${a.x + side} ${a.y + 8}C${a.x + around} ${a.y + 20} ${beside}`;
    const classes = [taken && "taken", on_error && "on-error"].filter(Boolean).join(" ");
    whole.append(svg("path", { d, class: classes, "marker-end": "url(#head)" }, svg("title", {}, label)));
    const [x, y] = skips ? [b.x + around, b.y - DOWN / 2] : [(2 * a.x + 3 * b.x) / 5, middle];
    if (b.y > a.y) whole.append(svg("text", { x, y, class: "faint" }, clipped(label, 26)));
  }
  const boxes = new Map(nodes.map((node) => [node.name, node]));
  for (const [name, { x, y }] of places) {
    const { job = "", taken = edges.some((edge) => edge.to === name && edge.taken) } = boxes.get(name) ?? {};
    whole.append(
      svg(
        "g",
        { class: taken ? "taken" : "" },
        svg("rect", { x: x - WIDTH / 2, y: y - HEIGHT / 2, width: WIDTH, height: HEIGHT, rx: 8 }),
        svg("text", { x, y: job ? y - 2 : y + 4 }, clipped(name, 22)),
        svg("text", { x, y: y + 13, class: "faint" }, clipped(job, 28)),
      ),
    );
  }
  return whole;
}
