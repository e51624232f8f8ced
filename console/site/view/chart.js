// A figure over time.

import { h, svg } from "./dom.js";
import { clock } from "./format.js";

const [WIDTH, HEIGHT] = [400, 80];

/** @param {string} title @param {string} tone @param {[at: number, value: number][]} points
 * @param {(value: number) => string} show */
export function chart(title, tone, points, show) {
  const [[start], [end, last]] = [points[0], points[points.length - 1]];
  const peak = Math.max(...points.map(([, value]) => value));
  const y = (/** @type {number} */ value) => (HEIGHT - 1 - (value / (peak || 1)) * HEIGHT * 0.8).toFixed(1);
  const corners = points.map(
    ([at, value]) => `${(((at - start) / (end - start || 1)) * WIDTH).toFixed(1)},${y(value)}`,
  );
  const line = `${corners.join(" ")} ${WIDTH},${y(last)}`;
  const label = `${title}: ${show(last)} now, and ${show(peak)} at most`;
  return h(
    "figure",
    { class: peak ? tone : "quiet" },
    h("figcaption", {}, h("span", {}, title), h("b", {}, show(last))),
    svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
      svg("polygon", { points: `0,${HEIGHT} ${line} ${WIDTH},${HEIGHT}` }),
      svg("polyline", { points: line }),
    ),
    h("small", {}, h("span", {}, clock(start)), h("span", {}, `peak ${show(peak)}`), h("span", {}, clock(end))),
  );
}
