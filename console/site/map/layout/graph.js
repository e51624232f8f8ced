// The switches as a graph. Missing cables count too, so that a failure moves nothing.

import { endsFrom, isSwitch } from "../../model/fabric.js";
import { byName } from "../../model/search.js";

/** @import { Fabric } from "../../model/fabric.js" */
/** @typedef {ReturnType<typeof switchGraph>} Graph */

/** @param {Fabric} fabric */
export function switchGraph(fabric) {
  const switches = [...fabric.nodes.values()].filter(isSwitch).sort(byName);
  const index = new Map(switches.map((node, at) => [node, at]));
  const peers = switches.map((node) =>
    node.links.map((cable) => endsFrom(cable, node)[1].node).filter((peer) => peer !== node),
  );
  return {
    switches,
    neighbors: peers.map((nodes) => new Set(nodes.flatMap((peer) => index.get(peer) ?? []).sort((a, b) => a - b))),
    trunkCounts: peers.map((nodes) => nodes.filter(isSwitch).length),
    hostCounts: peers.map((nodes) => nodes.filter(({ kind }) => kind === "ADAPTER").length),
    /** Of hosts, routers and all else that hangs below a switch. */
    endCounts: peers.map((nodes) => nodes.filter((peer) => !isSwitch(peer)).length),
  };
}

/** Hops from the nearest source. @param {Graph} graph @param {number[]} sources */
export function distances({ neighbors }, sources) {
  const [hops, queue] = [neighbors.map(() => Infinity), [...sources]];
  for (const source of sources) hops[source] = 0;
  for (const at of queue) {
    for (const next of neighbors[at]) {
      if (hops[next] !== Infinity) continue;
      hops[next] = hops[at] + 1;
      queue.push(next);
    }
  }
  return hops;
}

/** @param {Graph} graph @param {number[]} members @param {(a: number, b: number) => boolean} joins */
export function components({ neighbors }, members, joins) {
  const left = new Set(members);
  /** @type {number[][]} */
  const found = [];
  for (const first of left) {
    const component = [first];
    left.delete(first);
    for (const at of component) {
      for (const next of neighbors[at])
        if (left.has(next) && joins(at, next) && left.delete(next)) component.push(next);
    }
    found.push(component.sort((a, b) => a - b));
  }
  return found;
}

/** How many neighbours two switches share. @param {Graph} graph @param {number} a @param {number} b */
export function shared({ neighbors }, a, b) {
  let count = 0;
  for (const next of neighbors[a]) count += Number(neighbors[b].has(next));
  return count;
}
