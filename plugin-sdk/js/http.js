// HTTP requests to a granted server. The host adds the slot's secrets, and follows no redirect.

import { ToolError, host } from "./host.js";

/** @typedef {{ query?: Record<string, string | number | boolean>, headers?: Record<string, string>, json?: unknown, body?: string }} Options */

/** @type {[import("./host.js").ErrorKind, number[]][]} */
const KINDS = [
  ["invalid_input", [400, 422]],
  ["denied", [401, 403]],
  ["not_found", [404, 410]],
  ["timeout", [408, 504]],
  ["unavailable", [429, 502, 503]],
];

/** Makes any text safe to stand as one segment of a path. */
export const escape = encodeURIComponent;

/**
 * `path` follows the slot's first address, unless it is a whole address itself.
 *
 * @param {string} method
 * @param {string} slot
 * @param {string} path
 * @param {Options} [options]
 */
export function request(method, slot, path, { query = {}, headers = {}, json, body = "" } = {}) {
  let url = path.replace(/[^\x21-\x7e]+|["<>`{}|^]/g, encodeURIComponent);
  if (!/^https?:\/\//.test(url)) {
    const address = host().address(slot);
    if (!address) throw new ToolError("denied", `\`http.${slot}\` is not granted`);
    url = `${address}/${url.replace(/^\//, "")}`;
  }
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values ?? []].flat()) url += `${url.includes("?") ? "&" : "?"}${escape(name)}=${escape(value)}`;
  }
  const sent = new Map(json === undefined ? [] : [["content-type", "application/json"]]);
  Object.entries(headers).forEach(([name, value]) => sent.set(name.toLowerCase(), value));
  const content = new TextEncoder().encode(json === undefined ? body : JSON.stringify(json));
  const response = host().send(method.toUpperCase(), url, [...sent], content);

  /** The body of a success. Any other status throws the kind of error that it means. */
  function text() {
    const said = new TextDecoder().decode(response.body);
    if (response.status >= 200 && response.status < 300) return said;
    const kind = KINDS.find(([, statuses]) => statuses.includes(response.status))?.[0] ?? "failed";
    throw new ToolError(kind, `the server answered ${response.status}: ${said.slice(0, 500).trim()}`);
  }
  return { ...response, headers: Object.fromEntries(response.headers), text, json: () => JSON.parse(text()) };
}

/** @type {(slot: string, path: string, options?: Options) => ReturnType<typeof request>} */
export const get = (slot, path, options) => request("GET", slot, path, options);

/** @type {typeof get} */
export const post = (slot, path, options) => request("POST", slot, path, options);
