// What colour shows. Each step also has its own width, so that colour is never needed.

import { call } from "../api/client.js";
import { number } from "../view/format.js";

/** @import { Cable } from "../model/fabric.js" */
/**
 * @typedef {object} Layer
 * @property {string[]} steps The legend, from step 1 on. Step 0 is nothing.
 * @property {(cable: Cable) => number} step
 * @property {(cable: Cable) => string} describe
 */

export const LAYERS = { "": "Health", errors: "Errors", traffic: "Traffic", routes: "Route load" };

/** @param {number} share */
const percent = (share) => `${number(share * 100)}%`;

/** @param {string} name One of `LAYERS` but health, or a P_Key. @returns {Promise<Layer>} */
export async function loadLayer(name) {
  const measure = /** @type {const} */ ({ errors: "ERRORS", traffic: "TRAFFIC", routes: "ROUTES" })[name] ?? "MEMBERS";
  const { switches } = await call("MapService/GetMapLayer", { measure, partition: measure === "MEMBERS" ? name : "" });
  const figures = new Map(switches.map(({ id, figures }) => [id, figures]));
  const figure = (/** @type {Cable} */ { one, other, facts }) =>
    facts.absent
      ? -1
      : Math.max(figures.get(one.node.id)?.[one.port] ?? -1, figures.get(other.node.id)?.[other.port] ?? -1);
  /** @param {number[]} bounds @param {(value: number) => string} show @param {string} unit @returns {Layer} */
  const scale = (bounds, show, unit) => ({
    steps: bounds.map((bound) => `${show(bound)}+ ${unit}`),
    step: (cable) => bounds.filter((bound) => figure(cable) >= bound).length,
    describe: (cable) => (figure(cable) < 0 ? "No figure" : `${show(figure(cable))} ${unit}`),
  });
  if (measure === "ERRORS") return scale([1, 10, 100, 1000], number, "errors");
  if (measure === "TRAFFIC") return scale([0.01, 0.25, 0.5, 0.8], percent, "busy");
  if (measure === "ROUTES") {
    const most = Math.max(1, ...switches.map(({ figures }) => Math.max(...figures)));
    return scale(
      [0, 0.4, 0.7, 0.95].map((share) => Math.floor(most * share) + 1),
      number,
      "routes",
    );
  }
  const step = (/** @type {Cable} */ cable) =>
    cable.other.node.kind === "SWITCH" ? 0 : ([0, 1, 4][figure(cable)] ?? 0);
  const steps = ["Limited member", "", "", "Full member"];
  return { steps, step, describe: (cable) => steps[step(cable) - 1] ?? "No member" };
}
