// The search box, which `/` opens from anywhere.

import { live } from "../model/live.js";
import { findNodes } from "../model/search.js";
import { h } from "./dom.js";
import { words } from "./format.js";
import { address, endAddress, nodeAddress, place } from "./links.js";

/** @typedef {{ title: string, detail: string, href: string }} Hit */

/** @param {string} text @returns {Hit[]} */
function hits(text) {
  const [, name = text, port] = text.match(/^(.+)\/(\d+)$/) ?? [];
  const found = findNodes(live.fabric, name, 12).map((node) => {
    const select = `nodes/${node.id}${port ? `/ports/${port}` : ""}`;
    const page = port ? endAddress({ node, port: Number(port) }) : nodeAddress(node);
    return {
      title: node.displayName + (port ? `/${port}` : ""),
      detail: [words(node.kind), node.absent ? "missing" : `LID ${node.lids.join(", ")}`, node.id].join(" · "),
      href: place().path[0] === "map" ? address(["map"], { ...place().query, view: undefined, select }) : page,
    };
  });
  const partition = { title: `Partition ${text}`, detail: "P_Key", href: address(["partition", text]) };
  return /^0x[0-9a-f]{1,4}$/i.test(text) ? [...found, partition] : found;
}

export function openSearch() {
  let [found, chosen] = [/** @type {Hit[]} */ ([]), 0];
  const list = h("ul", { id: "hits", role: "listbox", "aria-label": "Results" });
  const hint = h("p", { class: "empty" }, "Type a name, a GUID, a LID or a P_Key. For a cable, type leaf-3/7.");
  const go = (/** @type {Hit} */ { href }) => {
    dialog.close();
    location.hash = href;
  };
  const show = () => {
    const option = (/** @type {Hit} */ hit, /** @type {number} */ index) =>
      h(
        "li",
        { id: `hit-${index}`, role: "option", "aria-selected": String(index === chosen), onclick: () => go(hit) },
        h("b", {}, hit.title),
        h("small", {}, hit.detail),
      );
    list.replaceChildren(...found.map(option));
    list.children[chosen]?.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", `hit-${chosen}`);
    hint.hidden = found.length > 0;
  };
  const oninput = () => {
    [found, chosen] = [hits(input.value.trim()), 0];
    hint.textContent = "Nothing fits. Try a part of the name, a GUID or a LID.";
    show();
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (step === undefined || found.length === 0) return;
    event.preventDefault();
    if (step === 0) return go(found[chosen]);
    chosen = (chosen + step + found.length) % found.length;
    show();
  };
  const input = h("input", {
    role: "combobox",
    "aria-label": "Search",
    "aria-controls": "hits",
    "aria-expanded": "true",
    spellcheck: "false",
    oninput,
    onkeydown,
  });
  const dialog = h("dialog", { class: "search", closedby: "any", onclose: () => dialog.remove() }, input, list, hint);
  document.body.append(dialog);
  dialog.showModal();
}
