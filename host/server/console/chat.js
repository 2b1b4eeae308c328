// One conversation, live.

import { follow, get, post, session } from "./api.js";
import { question } from "./approvals.js";
import { button, faint, html, onEnter, row, status } from "./dom.js";
import { say } from "./words.js";

/** @typedef {import("./api.js").Visit} Visit */

/** @type {(text: string, whose?: string) => HTMLElement} */
const speech = (text, whose = "") => html("div", { class: `card text ${whose}` }, text);

/** @param {Visit} visit */
function composer({ me, id }) {
  const text = html("textarea", { rows: 2, placeholder: say("Message"), "aria-label": say("Message") });
  const offers = me.agents.map(({ name, description }) => html("option", { title: description }, name));
  const agent = html("select", { "aria-label": say("Agent") }, ...offers);
  const send = async () => {
    if (id) return post(session(id, "/messages"), { input: text.value });
    const report = await post("/v1/sessions", { input: text.value, agent: agent.value });
    history.pushState(null, "", `#/chat/${report.session}`);
  };
  const submit = button("Send", send, "primary");
  onEnter(text, submit);
  return row(!id && agent, text, submit);
}

/**
 * @param {import("./api.js").Entry} entry
 * @returns {HTMLElement[]}
 */
function shown({ kind, body, path }) {
  if (kind === "intent") return [faint(`→ ${body.tool}`)];
  if (kind === "asked" && body.value) return [speech(body.value.text)];
  if (kind === "decided" && body.decision.answered !== undefined) {
    const { answered } = body.decision;
    return [speech(typeof answered === "string" ? answered : JSON.stringify(answered), "mine")];
  }
  if (path) return [];
  if (kind === "input") return [speech(body.text, "mine")];
  if (kind === "imported") {
    return body.map((/** @type {any} */ { user, assistant }) => speech(user ?? assistant, user === undefined ? "" : "mine"));
  }
  return kind === "stopped" && body.answer ? [speech(body.answer)] : [];
}

/**
 * @param {HTMLElement} page
 * @param {Visit} visit
 */
export async function chat(page, visit) {
  const { id } = visit;
  const [talk, foot] = [html("div"), html("div")];
  page.append(html("h1", {}, say("Chat")), talk, foot);
  if (id) {
    const draft = speech("");
    const standing = html("span", {}, status((await get(session(id))).status));
    foot.append(row(standing, button("Cancel", () => post(session(id, "/cancel")))));
    for await (const update of follow(visit)) {
      const isAtFoot = foot.getBoundingClientRect().top <= innerHeight;
      if (typeof update === "string") {
        talk.appendChild(draft).append(update);
      } else {
        draft.replaceChildren();
        draft.remove();
        talk.append(...shown(update));
        if (!update.path) standing.replaceChildren(status(update.kind === "queued" ? "queued" : "running"));
      }
      if (isAtFoot) foot.scrollIntoView({ block: "end" });
    }
    const report = await get(session(id));
    const canResume = ["failed", "cancelled"].includes(report.status);
    foot.replaceChildren(
      ...(report.waits ?? []).map((/** @type {any} */ wait) => question({ ...wait, session: id })),
      row(
        status(report.status),
        report.status !== "done" && faint(report.reason),
        canResume && button("Resume", () => post(session(id, "/resume"))),
        html("a", { href: `#/sessions/${id}` }, say("Timeline")),
      ),
    );
    foot.scrollIntoView({ block: "end" });
    if (report.status === "waiting") return;
  }
  foot.append(composer(visit));
  foot.querySelector("textarea")?.focus();
}
