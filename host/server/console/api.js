// The token is kept for this tab alone, and no cookie carries it, so another site can make no request in its name.

/** @typedef {{ user: string, role: string, agents: { name: string, description: string }[] }} Me */
/** @typedef {{ me: Me, id: string, signal: AbortSignal }} Visit */
/** @typedef {{ sequence: number, time: string, path: string, kind: string, body: any }} Entry */

const TOKEN = "token";

export const isSignedIn = () => sessionStorage.getItem(TOKEN) !== null;
export const signIn = (/** @type {string} */ token) => sessionStorage.setItem(TOKEN, token.trim());
export const signOut = () => sessionStorage.removeItem(TOKEN);

/** @type {(id: string, rest?: string) => string} */
export const session = (id, rest = "") => `/v1/sessions/${encodeURIComponent(id)}${rest}`;

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function request(path, options) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem(TOKEN)}`, "content-type": "application/json" };
  const response = await fetch(path, { ...options, headers });
  if (response.status === 401) signOut();
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

/** @type {(path: string) => Promise<any>} */
export const get = async (path) => (await request(path, {})).json();

/** @type {(path: string, body?: object) => Promise<any>} */
export async function post(path, body = {}) {
  const response = await request(path, { method: "POST", body: JSON.stringify(body) });
  return response.status === 204 ? null : response.json();
}

/**
 * A session's events, and as strings the pieces of a reply, until it waits or ends. `EventSource` can send no token.
 * @param {Visit} visit
 * @returns {AsyncGenerator<Entry | string>}
 */
export async function* follow({ id, signal }) {
  const { body } = await request(session(id, "/events"), { signal });
  let rest = "";
  for await (const chunk of body?.pipeThrough(new TextDecoderStream()) ?? []) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      const data = JSON.parse(line.slice("data:".length));
      yield typeof data === "string" ? data : untag(data);
    }
  }
}

/** @type {(event: any) => Entry} */
function untag(event) {
  const [[kind, body]] = typeof event.kind === "string" ? [[event.kind, {}]] : Object.entries(event.kind);
  return { ...event, kind, body };
}
