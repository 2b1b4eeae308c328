// Uses each view of the console in Chromium. Usage: console.js URL TOKEN FOLDER_FOR_SCREENSHOTS

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [url, token, shots] = process.argv.slice(2);
const MARKUP = "<img src=x onerror=alert(1)><b>粗体</b>";

const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
const page = await browser.newPage({ locale: "en-GB", viewport: { width: 1100, height: 640 } });
const troubles = [];
page.on("pageerror", (error) => troubles.push(error));
page.on("dialog", (dialog) => troubles.push(dialog.message()));
page.on("request", (request) => request.url().startsWith(url) || troubles.push(request.url()));

const click = (name) => page.getByRole("button", { name, exact: true }).click();
const open = (name) => page.getByRole("link", { name, exact: true }).click();

async function see(text, shot) {
  await page.getByText(text).first().waitFor();
  assert.equal(await page.locator("main img, main b").count(), 0);
  if (shot) await page.screenshot({ path: `${shots}/${shot}.png`, fullPage: true });
}

async function send(text) {
  await page.getByLabel("Message").fill(text);
  await page.keyboard.press("Enter");
}

try {
  await page.goto(url);
  await page.getByLabel("Token").fill("guess");
  await click("Sign in");
  await page.getByRole("alert").getByText("token").waitFor();
  await page.getByLabel("Token").fill(token);
  await click("Sign in");

  await send(MARKUP);
  await see(`you said ${MARKUP}`);
  await see("done");
  await send(`append ${MARKUP}\u202e`);
  await see("\\u{202e}", "chat");
  await open("Approvals");
  await see("ann: ", "approvals");
  await click("Approve");
  await see("Nothing here.");

  await open("Sessions");
  await open(MARKUP);
  await see("the tool gave", "timeline");

  await open("Chat");
  await page.getByLabel("Agent").selectOption("triage");
  await send("urgent");
  await open("Timeline");
  await page.locator("svg").waitFor();
  assert.deepEqual(await page.locator("g.taken text:not(.faint)").allTextContents(), ["count", "rest", "end"]);
  await see("rested", "graph");

  await open("Plugins");
  await see("dirs.data", "plugins");
  await open("Doctor");
  await see("mock", "doctor");
  await open("Charts");
  await see("Tokens by hour", "charts");

  await open("Brake");
  await page.getByLabel("What users are told").fill(MARKUP);
  await click("Stop everything");
  await see(MARKUP);
  await click("中文");
  await see("解除", "brake");
  await click("解除");
  await page.getByText(MARKUP).waitFor({ state: "detached" });
  await open("会话");
  await see("已完成", "sessions");

  assert.deepEqual(troubles, []);
  console.log("all checked");
} finally {
  await browser.close();
}
