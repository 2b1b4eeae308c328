// Drives `host mcp` with the official TypeScript client, on the newest protocol and on the one before.

import assert from "node:assert/strict";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

for (const mode of ["legacy", { pin: "2026-07-28" }]) {
  const options = { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } };
  const client = new Client({ name: "test", version: "1" }, options);
  client.setRequestHandler("elicitation/create", ({ params }) =>
    params.message.includes("approved") ? { action: "accept", content: {} } : { action: "decline" },
  );
  await client.connect(new StdioClientTransport({ command: process.argv[2], args: ["mcp"], env: process.env }));
  const call = (name, input, more) => client.callTool({ name, arguments: input }, more);

  const { tools } = await client.listTools();
  assert.ok(tools.find((tool) => tool.name === "probe_count").annotations.readOnlyHint);
  assert.deepEqual((await call("plain_divide", { a: 7, b: 2 })).structuredContent, { result: 3 });
  assert.ok((await call("probe_append", { path: "/data/out", text: "refused" })).isError);
  assert.ok(!(await call("probe_append", { path: "/data/out", text: "approved" })).isError);

  const controller = new AbortController();
  const spinning = call("probe_misbehave", { how: "spin" }, { signal: controller.signal });
  const reports = [];
  await call("probe_misbehave", { how: "nap" }, { onprogress: (report) => reports.push(report.message) });
  assert.deepEqual(reports, ["dozing"]);
  controller.abort();
  await assert.rejects(spinning);
  await call("probe_misbehave", { how: "nap" });
  await client.close();
}
console.log("all checked");
