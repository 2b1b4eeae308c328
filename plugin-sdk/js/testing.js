// A stand-in for the host, so that tools can be tested with `node --test` and no build.

import { ToolError, useHost } from "./host.js";

/**
 * Answers what it is given, and refuses the rest, until it is called again.
 *
 * @param {object} [answers]
 * @param {Record<string, [number, unknown]>} [answers.http] By `"GET /path"`, with or without its query: a status, and text or JSON.
 * @param {Record<string, object[]>} [answers.rows] By statement.
 * @param {Record<string, [number, string]>} [answers.commands]
 * @param {Record<string, unknown>} [answers.tools]
 * @param {object} [answers.settings]
 * @returns {string[]} Each request, statement, command and call so far.
 */
export function fake({ http = {}, rows = {}, commands = {}, tools = {}, settings = {} } = {}) {
  /** @type {string[]} */
  const asked = [];
  /** @type {Map<string, Uint8Array>} */
  const stored = new Map();
  /** @type {<T>(answers: Record<string, T>, ...forms: string[]) => T} */
  const answer = (answers, ...forms) => {
    asked.push(forms[0]);
    const known = forms.find((form) => Object.hasOwn(answers, form));
    if (known === undefined) throw new ToolError("denied", `the fake has no answer to ${forms[0]}`);
    return answers[known];
  };
  /** @param {object[]} found */
  const result = (found) => ({ columns: Object.keys(found[0] ?? {}), rows: found.map(Object.values), truncated: false, changed: 0 });
  useHost({
    key: "test-key",
    address: () => "http://fake",
    send(method, url) {
      const request = `${method} ${url.replace("http://fake", "")}`;
      const [status, body] = answer(http, request, request.split("?")[0]);
      return { status, headers: [], body: new TextEncoder().encode(typeof body === "string" ? body : JSON.stringify(body)) };
    },
    sql: (_, statements) => JSON.stringify(statements.map(({ text }) => result(answer(rows, text)))),
    get: (slot, key) => stored.get(`${slot}/${key}`),
    set: (slot, key, value) => void stored.set(`${slot}/${key}`, value),
    delete: (slot, key) => void stored.delete(`${slot}/${key}`),
    keys: (slot, prefix) => [...stored.keys()].filter((key) => key.startsWith(`${slot}/${prefix}`)).map((key) => key.slice(slot.length + 1)).sort(),
    run(slot) {
      const [status, output] = answer(commands, slot);
      return { status, output };
    },
    call: (tool) => JSON.stringify(answer(tools, tool)),
    settings: () => JSON.stringify(settings),
    progress() {},
  });
  return asked;
}
