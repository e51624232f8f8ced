// The address of each view.

import { endLabel, isSwitch } from "../model/fabric.js";
import { live } from "../model/live.js";
import { h } from "./dom.js";

/** @import { End, Node } from "../model/fabric.js" */
/** @typedef {Record<string, string | undefined>} Query */

/** @param {string[]} path @param {Query} query */
export function address(path, query = {}) {
  const search = new URLSearchParams(Object.entries(query).flatMap(([key, value]) => (value ? [[key, value]] : [])));
  const readable = String(search).replace(/%2[CF]/g, decodeURIComponent);
  return `#/${path.map(encodeURIComponent).join("/")}${readable && `?${readable}`}`;
}

/** @returns {{ path: string[], query: Query }} */
export function place() {
  const [path, search] = location.hash.slice(2).split(/\?(.*)/);
  const decoded = path.split("/").map((part) => new URLSearchParams(`part=${part}`).get("part") ?? "");
  return { path: decoded, query: Object.fromEntries(new URLSearchParams(search)) };
}

/** @param {Node} node */
export const nodeAddress = (node) => address([isSwitch(node) ? "switch" : "host", node.id]);
/** @param {End} end */
export const endAddress = ({ node, port }) => (port ? address(["cable", node.id, String(port)]) : nodeAddress(node));
/** @param {Node} node */
export const nodeLink = (node) => h("a", { href: nodeAddress(node) }, node.displayName || node.id);
/** @param {End} end */
export const endLink = (end) => h("a", { href: endAddress(end) }, end.port ? endLabel(end) : end.node.displayName);
/** @param {string} key */
export const partitionLink = (key) => h("a", { href: address(["partition", key]) }, key);
/** @param {string} name A node's or a port's resource name. */
export const mapLink = (name) => h("a", { class: "button", href: address(["map"], { select: name }) }, "Show on map");

/** @param {string} name A port's resource name. */
export function portLink(name) {
  const end = live.fabric.end(name);
  return end && endLink(end);
}
