// Signing in, and which view an address shows.

import { brake, charts, doctor, plugins } from "./admin.js";
import { get, isSignedIn, signIn, signOut } from "./api.js";
import { inbox } from "./approvals.js";
import { chat } from "./chat.js";
import { button, card, faint, field, html, onEnter, row, warn } from "./dom.js";
import { sessions } from "./sessions.js";
import { language, say, switchLanguage } from "./words.js";

/** @typedef {Record<string, (page: HTMLElement, visit: import("./api.js").Visit) => Promise<void>>} Views */

/** @type {Views} */
const FOR_ALL = { Chat: chat, Sessions: sessions, Approvals: inbox };
/** @type {Views} */
const FOR_ADMINS = { ...FOR_ALL, Plugins: plugins, Doctor: doctor, Charts: charts, Brake: brake };

let leaving = new AbortController();

function signInForm() {
  const token = field("Token", "password");
  const enter = () => {
    signIn(token.value);
    return get("/v1/me");
  };
  const submit = button("Sign in", enter, "primary");
  onEnter(token, submit);
  return card(row(token, submit), faint(say("An operator makes a token with: host token create NAME")));
}

async function draw() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const nav = html("nav", {}, html("b", {}, "host"));
  const page = html("main", {}, html("p", { role: "alert", class: "text" }));
  const otherLanguage = button(language() === "zh" ? "English" : "中文", switchLanguage);
  document.documentElement.lang = language();
  document.body.replaceChildren(nav, page);

  const me = isSignedIn() ? await get("/v1/me").catch(warn) : undefined;
  if (!me) {
    nav.append(faint(""), otherLanguage);
    return page.append(signInForm());
  }
  const views = me.role === "admin" ? FOR_ADMINS : FOR_ALL;
  const [, wanted, id = ""] = location.hash.split("/").map(decodeURIComponent);
  const current = Object.keys(views).find((name) => name.toLowerCase() === wanted) ?? "Chat";
  for (const name of Object.keys(views)) {
    nav.append(html("a", { href: `#/${name.toLowerCase()}`, "aria-current": name === current }, say(name)));
  }
  nav.append(faint(me.user), otherLanguage, button("Sign out", signOut));
  await views[current](page, { me, id, signal });
}

addEventListener("hashchange", () => draw().catch(warn));
draw().catch(warn);
