// Problems, the worst first.

import { SEVERITIES, severity } from "../model/health.js";
import { live } from "../model/live.js";
import { h } from "./dom.js";
import { number, words } from "./format.js";
import { address, endAddress } from "./links.js";
import { badge, empty, prose } from "./parts.js";

/** @import { Problem } from "#api" */

const MOST = 50;
export const SIGNS = { critical: "!", warning: "?", notice: "i" };

/** @param {Problem} problem */
function item(problem) {
  const [level, end] = [severity(problem), live.fabric.end(problem.port)];
  // A message ends with its remedy.
  const [, what = problem.message, remedy] = problem.message.match(/^(.*); (.*)$/s) ?? [];
  const links = end && [
    h("a", { href: endAddress(end) }, end.port ? "Open the cable" : "Open the node"),
    h("a", { href: address(["map"], { select: problem.port }) }, "Show on map"),
  ];
  return h(
    "li",
    { class: level },
    h(
      "div",
      {},
      badge(level, SIGNS[level], words(level)),
      h("strong", {}, words(problem.kind)),
      h("span", { class: "links" }, links),
    ),
    h("p", {}, prose(what)),
    remedy && h("p", { class: "remedy" }, h("span", {}, "What to do: "), prose(remedy)),
  );
}

/** @param {Problem[]} problems */
export function problemList(problems) {
  const sorted = SEVERITIES.flatMap((level) => problems.filter((problem) => severity(problem) === level));
  const rest = sorted.length > MOST && empty(`${number(sorted.length - MOST)} more; \`weft health\` lists them all.`);
  return sorted.length > 0 && h("div", {}, h("ul", { class: "problems" }, sorted.slice(0, MOST).map(item)), rest);
}
