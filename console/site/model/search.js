// Finds nodes by name, GUID or LID.

/** @import { Fabric, Node } from "./fabric.js" */

const order = new Intl.Collator("en", { numeric: true });
/** @param {Node} a @param {Node} b */
export const byName = (a, b) => order.compare(a.displayName, b.displayName) || order.compare(a.id, b.id);

/** The best first. @param {Fabric} fabric @param {string} text @param {number} limit */
export function findNodes(fabric, text, limit) {
  const query = text.trim().toLowerCase();
  const digits = query.replace(/^0x|:/g, "");
  const lid = /^(lid )?(\d+|0x[0-9a-f]{1,4})$/.test(query) ? Number(query.replace("lid ", "")) : -1;
  const isGuid = /^[0-9a-f]{4,16}$/.test(digits);
  /** @type {Node[][]} */
  const [exact, starting, holding] = [[], [], []];
  for (const node of query ? fabric.nodes.values() : []) {
    const names = [node.displayName, node.host, node.description].map((name) => name.toLowerCase());
    if (names.includes(query) || node.lids.includes(lid)) exact.push(node);
    else if (names.some((name) => name.startsWith(query))) starting.push(node);
    else if (names.some((name) => name.includes(query))) holding.push(node);
    else if (isGuid && [node.id, ...node.portGuids].some((guid) => guid.includes(digits))) holding.push(node);
  }
  return [exact, starting, holding].flatMap((nodes) => nodes.sort(byName)).slice(0, limit);
}
