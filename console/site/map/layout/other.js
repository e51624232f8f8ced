// Any other fabric: switches that are few hops apart are drawn near each other, on a grid.

import { distances } from "./graph.js";
import { SWITCH, enclose, greatestDepth } from "./plan.js";

/** @import { Graph } from "./graph.js" */
/** @import { Plan, Point } from "./plan.js" */

const [PIVOTS, ROUNDS, LONGEST] = [48, 30, 64];

/** Moves pairs towards their distance in hops, by ever smaller steps. @param {Graph} graph */
function relax(graph) {
  const all = [...graph.switches.keys()];
  const points = all.map((at) => ({ x: Math.cos(at * 2.4) * Math.sqrt(at), y: Math.sin(at * 2.4) * Math.sqrt(at) }));
  const pivots = all.filter((at) => at % Math.ceil(all.length / PIVOTS) === 0);
  const pairs = [
    ...pivots.flatMap((pivot) => distances(graph, [pivot]).map((hops, at) => [pivot, at, Math.min(hops, LONGEST)])),
    ...all.flatMap((at) => [...graph.neighbors[at]].map((next) => [at, next, 1])),
  ].filter(([a, b]) => a !== b);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [a, b, hops] of pairs) {
      const [x, y] = [points[a].x - points[b].x, points[a].y - points[b].y];
      const length = Math.hypot(x, y) || 1;
      const pull = (Math.min(1, (40 * 0.78 ** round) / hops ** 2) * (length - hops)) / length / 2;
      points[a] = { x: points[a].x - x * pull, y: points[a].y - y * pull };
      points[b] = { x: points[b].x + x * pull, y: points[b].y + y * pull };
    }
  }
  return points;
}

/** @param {Graph} graph @returns {Plan} */
export function otherPlan(graph) {
  const [all, points] = [[...graph.switches.keys()], relax(graph)];
  const [width, height] = [SWITCH.pitch + 40, greatestDepth(graph, all) + 2.5 * SWITCH.height];
  const columns = Math.ceil(Math.sqrt((all.length * 1.6 * height) / width));
  const downward = [...all].sort((a, b) => points[a].y - points[b].y);
  /** @type {Point[]} */
  const centers = [];
  for (let row = 0; row * columns < all.length; row++) {
    const line = downward.slice(row * columns, (row + 1) * columns).sort((a, b) => points[a].x - points[b].x);
    line.forEach((at, column) => (centers[at] = { x: (column + (row % 2) / 2) * width, y: row * height }));
  }
  return { shape: "other", centers, groups: [enclose(graph, centers, all, "")] };
}
