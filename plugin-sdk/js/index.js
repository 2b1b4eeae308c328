// Write a tool as one typed function. Every helper is synchronous.

export * as http from "./http.js";
export * as t from "./types.js";
export { NoMatch, ToolError } from "./host.js";

import { host } from "./host.js";
import { object } from "./types.js";

/**
 * @template T
 * @typedef {import("./types.js").Type<T>} Type
 */
/** @typedef {import("./types.js").Fields} Fields */
/**
 * @template {Fields} F
 * @typedef {import("./types.js").Values<F>} Values
 */
/** @typedef {{ description: string, effect: "read" | "idempotent" | "once", inputSchema: string, outputSchema: string }} Described */

/** What `tool` and `settings` have been told, for the component's entry point. */
export const declared = {
  /** @type {WeakMap<object, Described>} */
  tools: new WeakMap(),
  /** @type {string | undefined} */
  settingsSchema: undefined,
};

/**
 * Makes a function a tool. Export it from `plugin.js`: the export's name is the tool's.
 *
 * @template {Fields} F
 * @template Output
 * @param {{ description: string, effect: Described["effect"], input: F, output: Type<Output> }} about
 * @param {(input: Values<F>) => Output | Promise<Output>} run
 */
export function tool({ description, effect, input, output }, run) {
  if (!description || !["read", "idempotent", "once"].includes(effect) || !output) {
    throw new TypeError('a tool needs a description, an output, and an effect of "read", "idempotent" or "once"');
  }
  const [inputSchema, outputSchema] = [JSON.stringify(object(input).schema), JSON.stringify(output.schema)];
  // Two tools may share a function, and each has its own effect.
  const own = (/** @type {Values<F>} */ values) => run(values);
  declared.tools.set(own, { description, effect, inputSchema, outputSchema });
  return own;
}

/**
 * Declares the settings, which the host checks. Call the result inside a tool to get them.
 *
 * @template {Fields} F
 * @param {F} fields
 * @returns {() => Values<F>}
 */
export function settings(fields) {
  declared.settingsSchema = JSON.stringify(object(fields).schema);
  return () => JSON.parse(host().settings());
}

/**
 * Calls a granted plugin's tool by its full name. Throws NoMatch or ToolError as that does.
 *
 * @param {string} name
 * @param {object} [input]
 */
export const call = (name, input = {}) => JSON.parse(host().call(name, JSON.stringify(input)));

/** The same when this call is tried again or resumed, and different for every other call. */
export const idempotencyKey = () => host().key;

/**
 * Tells whoever waits how far the call has come.
 *
 * @type {(done: number, total?: number, message?: string) => void}
 */
export const progress = (done, total, message) => host().progress(done, total, message);

/**
 * Shows in `host call` and `host plugin test`. No model sees it.
 *
 * @param {unknown[]} parts
 */
export const log = (...parts) => console.error(...parts);

/** @typedef {{ columns: string[], rows: any[][], truncated: boolean, changed: number }} Rows */

/** @type {(slot: string, statements: [string, ...unknown[]][]) => Rows[]} */
function transaction(slot, statements) {
  const encoded = statements.map(([text, ...values]) => ({ text, parameters: JSON.stringify(values) }));
  return JSON.parse(host().sql(slot, encoded));
}

/** Statements on a granted database. `$1`, `$2` and so on stand for parameters. */
export const sql = {
  /** @type {(slot: string, statement: string, ...parameters: unknown[]) => Rows} */
  query: (slot, statement, ...parameters) => transaction(slot, [[statement, ...parameters]])[0],
  transaction,
};

/** A granted key-value store, with values as JSON. Each user has their own part of it. */
export const kv = {
  /** @type {(slot: string, key: string) => any} */
  get(slot, key) {
    const stored = host().get(slot, key);
    return stored && JSON.parse(new TextDecoder().decode(stored));
  },
  /** @type {(slot: string, key: string, value: unknown) => void} */
  set: (slot, key, value) => host().set(slot, key, new TextEncoder().encode(JSON.stringify(value))),
  /** @type {(slot: string, key: string) => void} */
  delete: (slot, key) => host().delete(slot, key),
  /** @type {(slot: string, prefix?: string) => string[]} */
  keys: (slot, prefix = "") => host().keys(slot, prefix),
};

/** Granted commands. A status other than 0 is not an error. */
export const commands = {
  /** @type {(slot: string, blanks?: object) => { status: number, output: string }} */
  run: (slot, blanks = {}) => host().run(slot, JSON.stringify(blanks)),
};
