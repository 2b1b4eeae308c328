// The component's entry point: joins the tools that `plugin.js` exports to the contract.

import * as commands from "agent-host:plugin/commands@1.0.0";
import * as http from "agent-host:plugin/http-grants@1.0.0";
import * as kv from "agent-host:plugin/key-value@1.0.0";
import * as plugins from "agent-host:plugin/plugins@1.0.0";
import * as progress from "agent-host:plugin/progress@1.0.0";
import * as settings from "agent-host:plugin/settings@1.0.0";
import * as sql from "agent-host:plugin/sql@1.0.0";

import * as exported from "../plugin.js";
import { NoMatch, ToolError, host, unheeded, useHost } from "./host.js";
import { declared } from "./index.js";

/** @type {(imported: Function) => (...values: any[]) => any} */
const asking = (imported) => (...values) => {
  try {
    return imported(...values);
  } catch (/** @type {any} */ error) {
    throw error.payload ? new ToolError(error.payload.kind.replace("-", "_"), error.payload.message) : error;
  }
};

useHost({
  key: "",
  address: (slot) => http.granted().find((/** @type {any} */ server) => server.slot === slot)?.addresses[0],
  send: asking(http.send),
  sql: asking(sql.run),
  get: asking(kv.get),
  set: asking(kv.set),
  delete: asking(kv.delete),
  keys: asking(kv.keys),
  run: asking(commands.run),
  call(tool, input) {
    const answer = asking(plugins.call)(tool, input);
    if (answer.tag === "no-match") throw new NoMatch(answer.val);
    return answer.val;
  },
  settings: settings.get,
  progress: progress.report,
});

/** @type {Map<string, any>} */
const functions = new Map(
  Object.entries(exported)
    .filter(([, value]) => declared.tools.has(value))
    .map(([name, run]) => [name.replace(/(?<=[a-z\d])[A-Z]/g, (letter) => `_${letter}`).toLowerCase(), run]),
);

/** @param {unknown} value */
function answer(value) {
  const [failed] = unheeded;
  if (failed) throw failed;
  return { tag: "value", val: JSON.stringify(value ?? null) };
}

/**
 * @param {any} error
 * @returns {unknown}
 */
function failure(error) {
  if (error instanceof NoMatch && unheeded.size) return failure([...unheeded][0]);
  if (error instanceof NoMatch) return { tag: "no-match", val: error.message };
  if (error instanceof ToolError) throw { kind: error.kind.replace("_", "-"), message: error.message };
  const places = String(error?.stack ?? "").match(/[^@\s]+\.js:\d+/g) ?? [];
  const own = places.find((place) => !place.includes("sdk/"));
  throw { kind: "failed", message: own ? `${error} (at ${own.split("/").pop()})` : String(error) };
}

export const tools = {
  describe: () => ({
    tools: [...functions].map(([name, run]) => ({ name, ...declared.tools.get(run) })),
    settingsSchema: declared.settingsSchema,
  }),
  /** @type {(name: string, input: string, key: string) => unknown} */
  call(name, input, key) {
    host().key = key;
    try {
      const value = functions.get(name)(JSON.parse(input));
      return value instanceof Promise ? value.then(answer).catch(failure) : answer(value);
    } catch (error) {
      return failure(error);
    }
  },
};
