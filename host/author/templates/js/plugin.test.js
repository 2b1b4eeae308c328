import assert from "node:assert/strict";
import test from "node:test";

import { countWords } from "./plugin.js";

test("counts", () => assert.equal(countWords({ text: "one two" }), 2));
