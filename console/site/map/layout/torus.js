// Tori and meshes: two dimensions make a grid, and the others a grid of such planes.

import { distances, shared } from "./graph.js";
import { SWITCH, enclose, greatestDepth, tile } from "./plan.js";

/** @import { Graph } from "./graph.js" */
/** @import { Plan, Point } from "./plan.js" */

const ORIGINS_TRIED = 8;

/** Goes straight on. Two steps that turn a corner are two sides of a square.
 * @param {Graph} graph @param {number} origin @param {number} first */
function line(graph, origin, first) {
  const walked = [origin];
  for (let at = /** @type {number | undefined} */ (first); at !== undefined && !walked.includes(at);) {
    const previous = walked[walked.push(at) - 2];
    at = [...graph.neighbors[at]].find((next) => next !== previous && shared(graph, previous, next) === 1);
  }
  return walked;
}

/** A switch's place along a line is that of the line's nearest switch. @param {Graph} graph @param {number} origin */
function coordinatesFrom(graph, origin) {
  /** @type {number[][]} */
  const lines = [];
  for (const first of graph.neighbors[origin]) {
    if (!lines.some((known) => known.includes(first))) lines.push(line(graph, origin, first));
  }
  const all = [...graph.switches.keys()];
  if (lines.length < 2 || lines.reduce((product, { length }) => product * length, 1) > all.length * 1.25)
    return undefined;
  const axes = lines.map((members) => {
    const hops = members.map((member) => distances(graph, [member]));
    return {
      size: members.length,
      of: all.map((at) => hops.reduce((best, from, index) => (from[at] < hops[best][at] ? index : best), 0)),
    };
  });
  const places = new Set(all.map((at) => axes.map(({ of }) => of[at]).join()));
  return places.size === all.length ? axes.sort((a, b) => b.size - a.size) : undefined;
}

/** @param {Graph} graph @returns {Plan | undefined} */
export function torusPlan(graph) {
  const all = [...graph.switches.keys()];
  for (let attempt = 0; attempt < ORIGINS_TRIED; attempt++) {
    const [across, down, ...others] = coordinatesFrom(graph, Math.floor((attempt * all.length) / ORIGINS_TRIED)) ?? [];
    if (!down) continue;
    const height = greatestDepth(graph, all) + 2 * SWITCH.height;
    /** @type {Point[]} */
    const centers = all.map((at) => ({ x: across.of[at] * (SWITCH.pitch + 24), y: down.of[at] * height }));
    const planeOf = (/** @type {number} */ at) => others.reduce((index, { size, of }) => index * size + of[at], 0);
    const planes = [...new Set(all.map(planeOf))].sort((a, b) => a - b);
    const groups = planes.map((plane) =>
      enclose(
        graph,
        centers,
        all.filter((at) => planeOf(at) === plane),
        planes.length > 1 ? `Plane ${plane + 1}` : "",
      ),
    );
    tile(groups, centers);
    return { shape: "torus", centers, groups };
  }
  return undefined;
}
