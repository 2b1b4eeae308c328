// The host as a tool sees it: the real one in a component, and a fake in a unit test.

const KINDS = /** @type {const} */ (["invalid_input", "not_found", "denied", "unavailable", "timeout", "failed"]);

/** @typedef {(typeof KINDS)[number]} ErrorKind */
/** @typedef {[string, string][]} Headers */
/**
 * Values pass as JSON text.
 *
 * @typedef {object} Host
 * @property {string} key
 * @property {(slot: string) => string | undefined} address
 * @property {(method: string, url: string, headers: Headers, body: Uint8Array) => { status: number, headers: Headers, body: Uint8Array }} send
 * @property {(slot: string, statements: { text: string, parameters: string }[]) => string} sql
 * @property {(slot: string, key: string) => Uint8Array | undefined} get
 * @property {(slot: string, key: string, value: Uint8Array) => void} set
 * @property {(slot: string, key: string) => void} delete
 * @property {(slot: string, prefix: string) => string[]} keys
 * @property {(slot: string, blanks: string) => { status: number, output: string }} run
 * @property {(tool: string, input: string) => string} call
 * @property {() => string} settings
 * @property {(done: number, total?: number, message?: string) => void} progress
 */

/** A failed call. A model reads the message, so say what went wrong and what to try. */
export class ToolError extends Error {
  /**
   * @param {ErrorKind} kind
   * @param {string} message
   */
  constructor(kind, message) {
    if (!KINDS.includes(kind)) throw new TypeError(`the kind of the error "${message}" must be one of ${KINDS.join(", ")}, not ${kind}`);
    super(message);
    this.kind = kind;
  }
}

/** The tool worked and found nothing, which is not an error. Say what was looked for. */
export class NoMatch extends Error {}

/**
 * The failed requests of this call whose status the tool has not looked at.
 *
 * @type {Set<ToolError>}
 */
export const unheeded = new Set();

/** @type {Host | undefined} */
let current;

/** @param {Host} next */
export function useHost(next) {
  current = next;
}

export function host() {
  if (!current) throw new Error("there is no host here: in a test, call fake() from testing.js");
  return current;
}
