import { groupsPlan } from "./groups.js";
import { otherPlan } from "./other.js";
import { torusPlan } from "./torus.js";
import { treePlan } from "./tree.js";

/** The first shape that fits. @param {import("./graph.js").Graph} graph @returns {import("./plan.js").Plan} */
export function layOut(graph) {
  if (graph.switches.length === 0) return { shape: "other", centers: [], groups: [] };
  return treePlan(graph) ?? torusPlan(graph) ?? groupsPlan(graph) ?? otherPlan(graph);
}
