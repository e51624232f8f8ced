// What is under the pointer.

import { endsFrom } from "../model/fabric.js";
import { FROM, MARKER_RADIUS } from "./painter.js";
import { socket } from "./scene.js";

/** @import { Cable, Node } from "../model/fabric.js" */
/** @import { Camera } from "./camera.js" */
/** @import { Box, Group, Point } from "./layout/plan.js" */
/** @import { Looks } from "./looks.js" */

const REACH_PIXELS = 5;

/** @param {Point} point @param {Point} from @param {Point} to */
function distanceToSegment(point, from, to) {
  const [x, y] = [to.x - from.x, to.y - from.y];
  const share = Math.min(1, Math.max(0, ((point.x - from.x) * x + (point.y - from.y) * y) / (x * x + y * y || 1)));
  return Math.hypot(from.x + x * share - point.x, from.y + y * share - point.y);
}

/** @param {Looks} looks @param {Camera} camera @param {Point} pointer @returns {Cable | Node | Group | undefined} */
export function pick({ scene, markers }, camera, pointer) {
  const point = camera.toMap(pointer);
  const holds = (/** @type {Box} */ { x, y, width, height }) =>
    point.x >= x && point.x <= x + width && point.y >= y && point.y <= y + height;
  const marker = markers.findLast(({ x, y }) => Math.hypot(x - point.x, y - point.y) * camera.scale <= MARKER_RADIUS);
  if (marker) return marker.thing;
  if (camera.scale < FROM.switches && scene.plan.groups.length > 1) return scene.plan.groups.find(holds);
  const body = [...scene.bodies.values()].find(({ reach }) => holds(reach));
  if (body) {
    const plugged =
      camera.scale >= FROM.ports
        ? body.node.links.find((cable) => holds(socket(body, endsFrom(cable, body.node)[0].port)))
        : undefined;
    return plugged ?? (camera.scale >= FROM.hosts ? body.cells.find(holds)?.cable : undefined) ?? body.node;
  }
  let [nearest, least] = [/** @type {Cable | undefined} */ (undefined), REACH_PIXELS / camera.scale];
  for (const { points, cables, isInner } of scene.bundles) {
    for (let index = 1; index < points.length && (isInner || scene.trunks.length === 0); index++) {
      const distance = distanceToSegment(point, points[index - 1], points[index]);
      if (distance < least) [nearest, least] = [cables[0], distance];
    }
  }
  return nearest;
}
