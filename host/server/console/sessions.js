// The list of sessions, and one session's timeline.

import { follow, get, session } from "./api.js";
import { bar, card, code, faint, html, status, table, time, warn } from "./dom.js";
import { drawing } from "./graph.js";
import { say } from "./words.js";

/** @typedef {import("./api.js").Entry} Entry */

const PAGE = 50;

/** The events that end a wait for a model or a tool. */
const TIMED = ["replied", "rejected", "summarised", "finished"];

/** @type {(usage?: { input_tokens: number, output_tokens: number }) => number} */
export const tokens = (usage) => (usage ? usage.input_tokens + usage.output_tokens : 0);

/** @param {HTMLElement} page */
async function list(page, before = "") {
  /** @type {any[]} */
  const found = await get(`/v1/sessions?${new URLSearchParams({ limit: `${PAGE}`, ...(before && { before }) })}`);
  const rows = found.map((one) => [
    html("a", { href: `#/sessions/${one.session}`, class: "text" }, one.title || one.session),
    status(one.status),
    one.user,
    html("span", { class: "text" }, one.subject),
    one.tokens.toLocaleString(),
    time(one.updated),
  ]);
  page.append(table(["Title", "Status", "User", "Agent", "Tokens", "Updated"], rows));
  if (found.length === PAGE) {
    const older = page.appendChild(html("button", {}, say("Older")));
    older.onclick = () => list(page, found[PAGE - 1].updated).then(() => older.remove(), warn);
  }
}

/** @param {Entry} entry */
function details({ body }) {
  const calls = body.reply?.calls?.map((/** @type {{ tool: string }} */ call) => call.tool).join(", ");
  const gist = body.text ?? calls ?? body.reply?.text ?? body.tool ?? body.node ?? body.answer ?? body.reason ?? body.by;
  const whole = html("details", {}, html("summary", {}, gist ?? (body.outcome ? JSON.stringify(body.outcome).slice(0, 200) : "…")));
  whole.addEventListener("toggle", () => whole.append(code(body)), { once: true });
  return whole;
}

/**
 * A reply is timed from the event before it, and a tool from its own start, since calls overlap.
 * @param {Entry[]} entries
 */
function steps(entries) {
  /** @type {Map<string, Entry>} */
  const starts = new Map();
  const spans = entries.map((entry, index) => {
    if (entry.kind === "intent") starts.set(entry.path, entry);
    const start = entry.kind === "finished" ? starts.get(entry.path) : entries[index - 1];
    return start && TIMED.includes(entry.kind) ? Date.parse(entry.time) - Date.parse(start.time) : undefined;
  });
  const longest = spans.reduce((/** @type {number} */ most, span) => Math.max(most, span ?? 0), 0);
  const rows = entries.map((entry, index) => [
    html("span", { class: "faint tight" }, entry.path),
    html("span", { class: "tight" }, say(entry.kind)),
    details(entry),
    entry.body.usage && tokens(entry.body.usage).toLocaleString(),
    spans[index] !== undefined && bar(spans[index], longest, `${spans[index]} ms`),
  ]);
  return table(["Step", "Event", "Details", "Tokens", "Time"], rows);
}

/**
 * @param {HTMLElement} page
 * @param {import("./api.js").Visit} visit
 */
async function timeline(page, visit) {
  const [head, body] = [html("div"), html("div")];
  page.append(html("h1", {}, `${say("Timeline")} `, html("a", { href: `#/chat/${visit.id}` }, visit.id)), head, body);
  /** @type {Entry[]} */
  const entries = [];
  let frame = 0;
  for await (const update of follow(visit)) {
    if (typeof update === "string") continue;
    entries.push(update);
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => body.replaceChildren(steps(entries)));
  }
  const report = await get(session(visit.id));
  head.append(status(report.status), faint(`${report.reason}\n${say("Tokens")}: ${tokens(report.usage).toLocaleString()}`));
  if (entries[0]?.body.subject.graph) head.append(card(drawing(await get(session(visit.id, "/graph")))));
}

/** @type {typeof timeline} */
export function sessions(page, visit) {
  if (visit.id) return timeline(page, visit);
  page.append(html("h1", {}, say("Sessions")));
  return list(page);
}
