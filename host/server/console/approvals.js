// What waits for a person.

import { get, post, session } from "./api.js";
import { button, code, faint, field, html, onEnter, row } from "./dom.js";
import { say } from "./words.js";

/** @param {any} pending An open question, with its session. */
export function question({ session: id, id: wait, question: asked, user, title, second_person }) {
  const answer = (/** @type {string} */ value) => post(session(id, "/answer"), { wait, value });
  const typed = field(asked.value ? "Answer" : "Reason");
  const deny = button("Deny", () => post(session(id, "/deny"), { wait, reason: typed.value || null }));
  const whole = html("section", { class: "card question" }, user && faint(`${user}: ${title}`));
  if (asked.value) {
    const { text, schema } = asked.value;
    whole.append(html("h2", { class: "text" }, text), schema ? code(schema) : "");
    const submit = button("Answer", () => answer(typed.value), "primary");
    onEnter(typed, submit);
    whole.append(row(typed, submit, deny));
    return whole;
  }
  const { tool, arguments: given, grants } = (asked.approval ?? asked.unknown_outcome).execution;
  whole.append(html("h2", {}, tool), code(given), faint([say("It can reach"), ...grants].join("\n· ")));
  if (second_person) whole.append(html("p", {}, say("A second person must approve this.")));
  if (asked.approval) {
    whole.append(row(button("Approve", () => post(session(id, "/approve"), { wait }), "primary"), typed, deny));
  } else {
    const choices = { "It happened": "happened", "It did not happen": "not-happened", "Run it again": "again" };
    whole.append(html("p", {}, say("Nobody knows whether this call took effect.")), faint(asked.unknown_outcome.cause.message));
    whole.append(row(...Object.entries(choices).map(([label, value]) => button(label, () => answer(value)))));
  }
  return whole;
}

/** @param {HTMLElement} page */
export async function inbox(page) {
  const open = await get("/v1/approvals");
  page.append(html("h1", {}, say("Approvals")), ...(open.length ? open.map(question) : [faint(say("Nothing here."))]));
}
