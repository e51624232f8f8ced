// Dragonflies: a ring of groups, in each of which all switches are joined.

import { components, shared } from "./graph.js";
import { SWITCH, enclose, greatestDepth, moveTo } from "./plan.js";

/** @import { Graph } from "./graph.js" */
/** @import { Plan, Point } from "./plan.js" */

/** @param {number} index @param {number} count @param {number} spacing @returns {Point} */
function onRing(index, count, spacing) {
  const [angle, radius] = [(2 * Math.PI * index) / count, spacing / 2 / Math.sin(Math.PI / Math.max(2, count))];
  return { x: radius * Math.sin(angle), y: -radius * Math.cos(angle) };
}

/** @param {Graph} graph @returns {Plan | undefined} */
export function groupsPlan(graph) {
  const all = [...graph.switches.keys()];
  const most = all.map((at) => Math.max(0, ...[...graph.neighbors[at]].map((next) => shared(graph, at, next))));
  const cliques = components(graph, all, (a, b) => shared(graph, a, b) >= Math.max(1, 0.7 * most[a], 0.7 * most[b]));
  const isDense = (/** @type {number[]} */ members) =>
    members.length >= 3 && members.filter((at) => graph.neighbors[members[0]].has(at)).length * 2 >= members.length;
  if (cliques.length < 2 || !cliques.every(isDense)) return undefined;
  /** @type {Point[]} */
  const centers = [];
  const groups = cliques.map((members, index) => {
    const spacing = Math.hypot(SWITCH.pitch, greatestDepth(graph, members) + SWITCH.height);
    members.forEach((at, place) => (centers[at] = onRing(place, members.length, spacing)));
    return enclose(graph, centers, members, `Group ${index + 1}`);
  });
  const spacing = Math.max(...groups.map(({ width, height }) => Math.hypot(width, height)));
  groups.forEach((group, index) => {
    const { x, y } = onRing(index, groups.length, spacing);
    moveTo(group, centers, x, y);
  });
  return { shape: "groups", centers, groups };
}
