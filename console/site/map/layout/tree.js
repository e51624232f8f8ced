// Trees: a row for each level, a box for each pod, and the core above them.

import { components, distances } from "./graph.js";
import { MARGIN, SWITCH, enclose, greatestDepth, moveTo, tile } from "./plan.js";

/** @import { Graph } from "./graph.js" */
/** @import { Plan, Point } from "./plan.js" */

/** Leaves are at level 0. Returns nothing for what is no tree. @param {Graph} graph */
function levelsOf(graph) {
  const { neighbors, hostCounts, trunkCounts } = graph;
  const all = [...neighbors.keys()];
  // A spine often has a management host or two.
  const leaves = all.filter((at) => hostCounts[at] * 4 > trunkCounts[at] || trunkCounts[at] === 0);
  const first = distances(graph, leaves);
  const isCabledLikeALeaf = (/** @type {number} */ at) =>
    first[at] === 2 && leaves.some((leaf) => [...neighbors[at]].every((next) => neighbors[leaf].has(next)));
  const levels = distances(graph, [...leaves, ...all.filter(isCabledLikeALeaf)]).map((hops) =>
    hops === Infinity ? 0 : hops,
  );
  const upward = all.filter((at) => levels[at] === 0).flatMap((at) => [...neighbors[at]].map((next) => levels[next]));
  return upward.filter((level) => level === 0).length * 5 <= upward.length ? levels : undefined;
}

/** @param {Graph} graph @param {number[]} levels @param {number[]} members @param {Point[]} centers @param {number} longestRow */
function stack(graph, levels, members, centers, longestRow) {
  const rows = [...new Set(members.map((at) => levels[at]))]
    .sort((a, b) => b - a)
    .map((level) => members.filter((at) => levels[at] === level));
  const columns = Math.min(longestRow, Math.max(...rows.map((row) => row.length)));
  let y = 0;
  for (const row of rows) {
    const length = Math.ceil(row.length / Math.ceil(row.length / columns));
    for (let start = 0; start < row.length; start += length) {
      const line = row.slice(start, start + length);
      line.forEach((at, column) => (centers[at] = { x: ((column + 0.5) / length) * columns * SWITCH.pitch, y }));
      y += greatestDepth(graph, line) + SWITCH.height;
    }
    // A pod that is the whole fabric has the screen's height to itself.
    y += 70 + (members.length === levels.length ? columns * 18 : Math.min(columns, 18) * 9);
  }
}

/** @param {Graph} graph @returns {Plan | undefined} */
export function treePlan(graph) {
  const levels = levelsOf(graph);
  if (!levels) return undefined;
  const [all, top, centers] = [[...levels.keys()], Math.max(...levels), /** @type {Point[]} */ ([])];
  const isCore = (/** @type {number} */ at) => top >= 2 && levels[at] >= 2;
  const pods = components(
    graph,
    all.filter((at) => !isCore(at)),
    (a, b) => levels[a] !== levels[b],
  );
  const groups = pods.map((members, at) => {
    stack(graph, levels, members, centers, 64);
    return enclose(graph, centers, members, pods.length > 1 ? `Pod ${at + 1}` : "");
  });
  const [width, core] = [
    tile(groups, centers, groups.length <= 4 && all.length < 80 ? groups.length : undefined),
    all.filter(isCore),
  ];
  if (core.length > 0) {
    stack(graph, levels, core, centers, Math.max(4, Math.floor((width - MARGIN) / SWITCH.pitch)));
    const group = enclose(graph, centers, core, "Core");
    moveTo(group, centers, (width - group.width) / 2, -group.height - 80 - width / 30);
    groups.push(group);
  }
  return { shape: "tree", centers, groups };
}
