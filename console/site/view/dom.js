// Builds elements. A string always becomes a text node, never markup.

/** @typedef {Node | string | number | false | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => void)>} Attributes */

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children.flat(2)) {
    if (child !== undefined && child !== false) element.append(typeof child === "number" ? String(child) : child);
  }
  return element;
}

/** An attribute such as `onclick` takes a function.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {Child[]} children */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const FOCUSABLE = "a, button, input, select, summary";

/** Replaces the parts that differ, so that what is focused, selected, opened or typed elsewhere stays.
 * @param {Element} parent @param {Child[]} children */
export function update(parent, ...children) {
  const focused = [...parent.querySelectorAll(FOCUSABLE)].findIndex((element) => element === document.activeElement);
  merge(parent, fill(document.createElement("div"), {}, children));
  const successor = parent.querySelectorAll(FOCUSABLE)[focused];
  if (document.activeElement === document.body && successor instanceof HTMLElement)
    successor.focus({ preventScroll: true });
}

/** @param {Node} old @param {Node} fresh */
function merge(old, fresh) {
  const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
  after.forEach((child, index) => {
    const known = before[index];
    if (known instanceof HTMLDetailsElement && child instanceof HTMLDetailsElement) child.open = known.open;
    if (!known) old.appendChild(child);
    else if (known.isEqualNode(child)) return;
    else if (child.hasChildNodes() && known.cloneNode().isEqualNode(child.cloneNode()) && !hasListeners(child))
      merge(known, child);
    else known.replaceWith(child);
  });
  for (const extra of before.slice(after.length)) extra.remove();
}

/** @param {Node} node */
const hasListeners = (node) => node instanceof HTMLButtonElement || node instanceof HTMLFormElement;
