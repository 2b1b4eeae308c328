// Every string becomes a text node or an attribute's value, and never markup.

import { say } from "./words.js";

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean>} Attributes */

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.flatMap((child) => (child instanceof Node ? child : child || child === 0 ? String(child) : [])));
  return element;
}

/** @type {<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, attributes?: Attributes, ...children: Child[]) => HTMLElementTagNameMap[Tag]} */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(...children: Child[]) => HTMLElement} */
export const card = (...children) => html("section", { class: "card" }, ...children);

/** @type {(...children: Child[]) => HTMLElement} */
export const row = (...children) => html("div", { class: "row" }, ...children);

/** @type {(text: string) => HTMLElement} */
export const faint = (text) => html("div", { class: "faint text" }, text);

/** @type {(name: string) => HTMLElement} */
export const status = (name) => html("span", { class: `status ${name}` }, say(name));

/** @type {(moment: string) => HTMLElement} */
export const time = (moment) => html("span", { class: "tight" }, new Date(moment).toLocaleString(document.documentElement.lang));

/** @type {(value: number, most: number, label?: string) => HTMLElement} */
export const bar = (value, most, label = value.toLocaleString()) =>
  html("span", { class: "tight" }, html("meter", { value, max: most || 1 }), label);

/** @type {(name: string, type?: string) => HTMLInputElement} */
export const field = (name, type = "text") => html("input", { type, placeholder: say(name), "aria-label": say(name) });

/**
 * Characters that hide or reorder text are shown by their numbers, so that a person approves what they see.
 * @param {unknown} value
 */
export function code(value) {
  const visible = (/** @type {string} */ hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`;
  return html("pre", {}, JSON.stringify(value, null, 2).replace(/\p{Cf}/gu, visible));
}

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  if (rows.length === 0) return faint(say("Nothing here."));
  const whole = html("table", {}, html("tr", {}, ...headings.map((heading) => html("th", {}, say(heading)))));
  for (const cells of rows) whole.append(html("tr", {}, ...cells.map((cell) => html("td", {}, cell))));
  return html("div", { class: "wide" }, whole);
}

/** @param {unknown} error */
export function warn(error) {
  if (error instanceof DOMException && error.name === "AbortError") return;
  document.querySelector("[role=alert]")?.replaceChildren(error instanceof Error ? error.message : String(error));
}

/** Draws the page anew. */
export const redraw = () => dispatchEvent(new HashChangeEvent("hashchange"));

/**
 * It is off while `act` runs. The page is then drawn anew, or stays as it is with the error.
 * @param {string} label
 * @param {() => unknown} act
 */
export function button(label, act, kind = "") {
  const element = html("button", { class: kind }, say(label));
  element.onclick = async () => {
    element.disabled = true;
    await Promise.resolve().then(act).then(redraw, warn);
    element.disabled = false;
  };
  return element;
}

/**
 * @param {HTMLElement} input
 * @param {HTMLButtonElement} submit
 */
export function onEnter(input, submit) {
  input.onkeydown = (event) => {
    // Enter also ends a word in a Chinese input method.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit.click();
  };
}
