// Where switches go, in the map's own units.

/** @import { Graph } from "./graph.js" */
/** @typedef {{ x: number, y: number }} Point */
/** @typedef {Point & { width: number, height: number }} Box */
/** @typedef {Box & { name: string, members: number[] }} Group */
/** @typedef {{ shape: "tree" | "torus" | "groups" | "other", centers: Point[], groups: Group[] }} Plan */

export const SWITCH = { width: 60, height: 22, pitch: 72 };
export const HOST = { width: 29, height: 5.4, pitch: 6.4, gap: 7 };
export const MARGIN = 44;

/** How far a switch's hosts reach below its center. @param {number} count */
export const depth = (count) => SWITCH.height / 2 + (count ? HOST.gap + Math.ceil(count / 2) * HOST.pitch : 0);
/** @param {Graph} graph @param {number[]} members */
export const greatestDepth = (graph, members) => depth(Math.max(0, ...members.map((at) => graph.endCounts[at])));

/** @param {Graph} graph @param {Point[]} centers @param {number[]} members @param {string} name @returns {Group} */
export function enclose(graph, centers, members, name) {
  const [xs, ys] = [members.map((at) => centers[at].x), members.map((at) => centers[at].y)];
  const [x, y] = [Math.min(...xs) - SWITCH.width / 2 - MARGIN / 2, Math.min(...ys) - MARGIN];
  const bottom = Math.max(...members.map((at) => centers[at].y + depth(graph.endCounts[at])));
  return {
    name,
    members,
    x,
    y,
    width: Math.max(...xs) + SWITCH.width / 2 + MARGIN / 2 - x,
    height: bottom + MARGIN / 2 - y,
  };
}

/** @param {Group} group @param {Point[]} centers @param {number} x @param {number} y */
export function moveTo(group, centers, x, y) {
  for (const at of group.members) centers[at] = { x: centers[at].x + x - group.x, y: centers[at].y + y - group.y };
  Object.assign(group, { x, y });
}

/** Sets groups in rows, from the origin, in about a screen's proportions. Returns the width.
 * @param {Group[]} groups @param {Point[]} centers @param {number} [wantedColumns] */
export function tile(groups, centers, wantedColumns) {
  const [widest, tallest] = [
    Math.max(...groups.map(({ width }) => width)),
    Math.max(...groups.map(({ height }) => height)),
  ];
  const gap = 40 + Math.max(widest, tallest) / 12;
  const fitting = Math.ceil(Math.sqrt((groups.length * 1.4 * tallest) / widest));
  const columns = wantedColumns ?? Math.ceil(groups.length / Math.ceil(groups.length / fitting));
  const widths = Array.from({ length: columns }, (_, column) =>
    Math.max(0, ...groups.filter((_, at) => at % columns === column).map(({ width }) => width)),
  );
  const left = (/** @type {number} */ column) => widths.slice(0, column).reduce((sum, width) => sum + width + gap, 0);
  groups.forEach((group, at) => moveTo(group, centers, left(at % columns), Math.floor(at / columns) * (tallest + gap)));
  return left(columns) - gap;
}
