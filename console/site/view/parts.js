// The pieces that pages are made of.

import { cause } from "../api/client.js";
import { STATES } from "../model/health.js";
import { h } from "./dom.js";
import { number } from "./format.js";

/** @import { State } from "../model/health.js" */
/** @import { Child } from "./dom.js" */

const MOST_ROWS = 500;

/** Sets commands apart, and lets the GUIDs after names recede. @param {string} text */
export function prose(text) {
  return text.split(/(`[^`]*`|\(0x[0-9a-f]{16}(?:\/\d+)?\))/).map((part, index) => {
    if (index % 2 === 0) return part;
    return part.startsWith("`") ? h("code", {}, part.slice(1, -1)) : h("small", {}, part);
  });
}

/** @param {string} text */
export const empty = (text) => h("p", { class: "empty" }, prose(text));
/** @param {unknown} error */
export const failure = (error) => h("p", { class: "failure", role: "alert" }, prose(cause(error)));
/** @param {string} tone @param {string} sign @param {string} label */
export const badge = (tone, sign, label) =>
  h("span", { class: `badge ${tone}` }, h("b", { "aria-hidden": "true" }, sign), label);
/** @param {State} state */
export const stateBadge = (state) => badge(STATES[state].tone, STATES[state].sign, STATES[state].label);
/** @param {string} title @param {Child[]} children */
export const card = (title, ...children) =>
  h("section", { class: "card", "aria-label": title }, h("h2", {}, title), ...children);
/** @param {Child[]} children */
export const columns = (...children) => h("div", { class: "columns" }, ...children);

/** A card that shows its own failure, so that the rest of its page stands.
 * @param {string} title @param {() => Promise<Child>} load */
export const loadedCard = async (title, load) => card(title, await load().catch(failure));

/** @param {string} kind @param {string} title @param {Child} state @param {Child[]} actions */
export function heading(kind, title, state, ...actions) {
  document.title = `${title} · Weft`;
  const name = h("div", {}, kind && h("small", {}, kind), h("h1", {}, title), state);
  return h("div", { class: "heading" }, name, h("div", { class: "actions" }, ...actions));
}

/** Those without a value are left out. @param {Record<string, Child>} facts */
export function facts(facts) {
  const given = Object.entries(facts).filter(([, value]) => value || value === 0);
  return h(
    "dl",
    {},
    given.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @template Item @param {string[]} titles @param {Item[]} items @param {(item: Item) => Child[]} cells */
export function table(titles, items, cells) {
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      titles.map((title) => h("th", { scope: "col" }, title)),
    ),
  );
  const rows = items.slice(0, MOST_ROWS).map((item) =>
    h(
      "tr",
      {},
      cells(item).map((cell) => h("td", {}, cell)),
    ),
  );
  const rest = items.length - rows.length;
  const note = rest > 0 && empty(`${number(rest)} more are left out; the command line lists them all.`);
  return h("div", { class: "table" }, h("table", {}, head, h("tbody", {}, rows)), note);
}

/** @param {string} label @param {string} name @param {Record<string, string>} options @param {string | undefined} chosen */
export function choice(label, name, options, chosen) {
  const items = Object.entries(options).map(([value, text]) =>
    h("option", { value, selected: value === (chosen ?? "") }, text),
  );
  return h("label", {}, h("span", {}, label), h("select", { name }, items));
}

/** @param {string} label @param {string} name @param {string | undefined} value @param {string} placeholder */
export function field(label, name, value, placeholder) {
  return h(
    "label",
    {},
    h("span", {}, label),
    h("input", { name, value, placeholder, spellcheck: "false", autocomplete: "off" }),
  );
}

/** @param {(values: Record<string, string>) => void} submit @param {Child[]} children */
export function form(submit, ...children) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    submit(Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value).trim()])));
  };
  const element = h("form", { onsubmit }, ...children);
  return element;
}
