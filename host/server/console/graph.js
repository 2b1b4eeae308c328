// Draws a graph in rows, each node as far down as its shortest path from the start.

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
  const [rows, seen, leaving] = [[[start]], new Set([start]), Map.groupBy(edges, ({ from }) => from)];
  for (const names of rows) {
    const next = names.flatMap((name) => leaving.get(name) ?? []).map(({ to }) => to);
    const fresh = next.filter((name) => !seen.has(name) && seen.add(name));
    if (fresh.length) rows.push(fresh);
  }
  return rows;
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
  for (const { from, to, label, on_error, taken } of edges) {
    const [a, b] = [places.get(from), places.get(to)];
    if (!a || !b) continue;
    const [side, half, middle] = [WIDTH / 2, HEIGHT / 2, (a.y + b.y) / 2];
    // An edge that does not lead down goes around the right.
    const d =
      b.y > a.y
        ? `M${a.x} ${a.y + half}C${a.x} ${middle} ${b.x} ${middle - 10} ${b.x} ${b.y - half}`
        : `M${a.x + side} ${a.y + 8}C${a.x + side + MARGIN} ${a.y + 60} ${b.x + side + MARGIN} ${b.y - 60} ${b.x + side} ${b.y - 8}`;
    const classes = [taken && "taken", on_error && "on-error"].filter(Boolean).join(" ");
    whole.append(svg("path", { d, class: classes, "marker-end": "url(#head)" }, svg("title", {}, label)));
    if (b.y > a.y) whole.append(svg("text", { x: (a.x + 3 * b.x) / 4, y: middle, class: "faint" }, clipped(label ?? "", 26)));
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
