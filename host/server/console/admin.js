// An operator's views.

import { get, post } from "./api.js";
import { bar, button, card, faint, field, html, row, status, table, time } from "./dom.js";
import { tokens } from "./sessions.js";
import { say } from "./words.js";

/** @typedef {import("./dom.js").Child} Child */

const HOUR = 3_600_000;

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
const titled = (title, ...children) => card(html("h2", {}, say(title)), ...children);

/** @type {(headings: string[], items: any[], cells: (item: any) => Child[]) => HTMLElement | string} */
const listed = (headings, items, cells) => (items.length ? table(headings, items.map(cells)) : "");

/** @param {HTMLElement} page */
export async function plugins(page) {
  page.append(html("h1", {}, say("Plugins")));
  /** @type {any[]} */
  const all = (await get("/v1/doctor?offline=true")).plugins;
  for (const plugin of all.toSorted((a, b) => Number(a.standing === "off") - Number(b.standing === "off"))) {
    page.append(
      card(
        html("h2", {}, `${plugin.name} ${plugin.version ?? ""} · ${plugin.standing}`),
        faint([plugin.description, plugin.sha256, ...plugin.also_given].filter(Boolean).join("\n")),
        listed(["Name", "Need", "Grant"], plugin.needs, (slot) => [slot.name, slot.need, slot.grant ?? faint(say("not granted"))]),
        listed(["Tool", "Effect", "Description"], plugin.tools, (tool) => [tool.name, tool.effect, tool.description]),
      ),
    );
  }
}

/** @param {HTMLElement} page */
export async function doctor(page) {
  page.append(html("h1", {}, say("Doctor")));
  const { faults, notes, models, storage, certificates } = await get("/v1/doctor");
  const finding = (/** @type {any} */ { message, fix, file, line }) => [
    html("div", { class: "text" }, message, file && faint(line ? `${file}:${line}` : file)),
    html("pre", {}, fix),
  ];
  page.append(
    titled("Faults", listed(["Details", "Fix"], faults, finding) || html("span", { class: "status done" }, say("All is well."))),
    titled("Notes", listed(["Details", "Fix"], notes, finding), faint([...storage, ...certificates].join("\n"))),
    titled("Models", listed(["Name", "Model", "Address", "Status"], models, (one) => [one.name, one.model, one.base_url, one.status])),
  );
}

/** @type {(headings: string[], amounts: [Child, number][]) => HTMLElement} */
function bars(headings, amounts) {
  const most = Math.max(...amounts.map(([, amount]) => amount));
  return table(headings, amounts.map(([label, amount]) => [label, bar(amount, most)]));
}

/** @param {Record<string, any>} byName */
function tallies(byName) {
  const most = Math.max(...Object.values(byName).map(({ usage }) => tokens(usage)));
  const rows = Object.entries(byName).map(([name, one]) => [name, one.runs, one.failures, one.retries, bar(tokens(one.usage), most)]);
  return table(["Name", "Runs", "Failures", "Retries", "Tokens"], rows);
}

/** @param {any} trial */
function trial({ canary, live, of_canary, of_live }) {
  /** @type {(name: string, standing: string, completion: { done: number, ended: number }) => Child[]} */
  const side = (name, standing, { done, ended }) => [name, say(standing), bar(done, ended, `${done} / ${ended}`)];
  return titled("Canary", table(["Name", "Status", "done"], [side(canary.release, "Canary", of_canary), side(live, "Live", of_live)]));
}

/** @param {HTMLElement} page */
export async function charts(page) {
  /** @type {[any[], any]} */
  const [latest, stats] = await Promise.all([get("/v1/sessions?limit=1000"), get("/v1/stats")]);
  const byStatus = [...Map.groupBy(latest, (one) => one.status)];
  const byHour = [...Map.groupBy(latest, (one) => new Date(Math.floor(Date.parse(one.updated) / HOUR) * HOUR).toISOString())];
  const spent = (/** @type {any[]} */ group) => group.reduce((sum, one) => sum + one.tokens, 0);
  page.append(
    html("h1", {}, say("Charts")),
    stats.canary ? trial(stats.canary) : "",
    titled("Latest sessions by status", bars(["Status", "Sessions"], byStatus.map(([name, group]) => [status(name), group.length]))),
    titled("Tokens by hour", bars(["Updated", "Tokens"], byHour.slice(0, 24).map(([hour, group]) => [time(hour), spent(group)]))),
    titled("Models", tallies(stats.models)),
    titled("Nodes", tallies(stats.nodes), faint(stats.advice.join("\n"))),
  );
}

/** @param {HTMLElement} page */
export async function brake(page) {
  const [message, tool, agent] = [field("What users are told"), field("Tool"), field("Agent")];
  const stop = (/** @type {object} */ target) => post("/v1/brakes", { ...target, message: message.value || null });
  const cells = (/** @type {any} */ { on, message, by, since }) => [
    on.tool ?? on.agent ?? say(on),
    html("span", { class: "text" }, message),
    by,
    time(since),
    button("Release", () => post("/v1/brakes/release", on === "everything" ? {} : on)),
  ];
  page.append(
    html("h1", {}, say("Brake")),
    listed(["Stopped", "Message", "User", "Since", ""], await get("/v1/brakes"), cells),
    card(
      row(message),
      row(tool, button("Stop this tool", () => stop({ tool: tool.value }))),
      row(agent, button("Stop this agent", () => stop({ agent: agent.value }))),
      row(button("Stop everything", () => stop({}), "primary")),
    ),
  );
}
