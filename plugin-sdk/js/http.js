// HTTP requests to a granted server. The host adds the slot's secrets, and follows no redirect.

import { ToolError, host, unheeded } from "./host.js";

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
    if (!address) throw new ToolError("denied", `that takes \`http.${slot}\` in the plugin's needs and in its grants`);
    url = `${address}/${url.replace(/^\//, "")}`;
  }
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values ?? []].flat()) url += `${url.includes("?") ? "&" : "?"}${escape(name)}=${escape(value)}`;
  }
  const sent = new Map(json === undefined ? [] : [["content-type", "application/json"]]);
  Object.entries(headers).forEach(([name, value]) => sent.set(name.toLowerCase(), value));
  const content = new TextEncoder().encode(json === undefined ? body : JSON.stringify(json));
  return responseOf(host().send(method.toUpperCase(), url, [...sent], content));
}

/**
 * A failure that the tool never looks at fails the call, so that no refused request passes for done.
 *
 * @param {{ status: number, headers: import("./host.js").Headers, body: Uint8Array }} received
 */
function responseOf({ status, headers, body }) {
  const said = () => new TextDecoder().decode(body);
  const kind = KINDS.find(([, statuses]) => statuses.includes(status))?.[0] ?? "failed";
  const failure = status >= 200 && status < 300 ? undefined : new ToolError(kind, `the server answered ${status}: ${said().slice(0, 500).trim()}`);
  if (failure) unheeded.add(failure);
  const heed = () => failure && unheeded.delete(failure);

  /** Any status but a success throws the kind of error that it means. */
  function success() {
    heed();
    if (failure) throw failure;
  }
  /** The body of a success. */
  function text() {
    success();
    return said();
  }
  return {
    get status() {
      heed();
      return status;
    },
    headers: Object.fromEntries(headers),
    body,
    success,
    text,
    json: () => JSON.parse(text()),
  };
}

/** @type {(slot: string, path: string, options?: Options) => ReturnType<typeof request>} */
export const get = (slot, path, options) => request("GET", slot, path, options);

/** @type {typeof get} */
export const post = (slot, path, options) => request("POST", slot, path, options);
