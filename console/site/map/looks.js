// How each thing on the map looks. It is worked out once for each change, and not for each frame.

import { STATES, worse } from "../model/health.js";
import { middle } from "./scene.js";

/** @import { Cable, Node } from "../model/fabric.js" */
/** @import { Health, State } from "../model/health.js" */
/** @import { Layer } from "./layers.js" */
/** @import { Group, Point } from "./layout/plan.js" */
/** @import { Line, Scene } from "./scene.js" */
/** @typedef {{ color: string, width: number, dash: number[], path: Path2D }} Stroke */
/** @typedef {Point & { state: State, thing: Cable | Node }} Marker */

/** @type {Record<State, number[]>} */
const DASHES = {
  sound: [],
  failing: [],
  troubled: [10, 3],
  miscabled: [10, 3, 2, 3],
  missing: [6, 5],
  drained: [2, 4],
};
const MOST_MARKERS = 1000;

/** @param {Line} line @param {Path2D} path */
export function trace({ points }, path = new Path2D()) {
  points.forEach(({ x, y }, index) => (index ? path.lineTo(x, y) : path.moveTo(x, y)));
  return path;
}

/** Not the very middle, where the lines of a tree cross. @param {Line} line @returns {Point} */
function along({ points }) {
  const [from, to] = points;
  return points.length > 2
    ? points[points.length >> 1]
    : { x: from.x + (to.x - from.x) * 0.56, y: from.y + (to.y - from.y) * 0.56 };
}

/** Lines that look the same share one path. */
class Strokes {
  /** @type {Map<string, Stroke>} */ #all = new Map();

  /** @param {Line} line @param {string} color @param {number} width @param {number[]} dash */
  add(line, color, width, dash = []) {
    const key = [color, width, dash].join();
    const stroke = this.#all.get(key) ?? { color, width, dash, path: new Path2D() };
    this.#all.set(key, stroke);
    trace(line, stroke.path);
  }

  get all() {
    return [...this.#all.values()].sort((a, b) => a.width - b.width);
  }
}

export class Looks {
  /** Below the groups. */ trunks = new Strokes();
  /** Bundles between groups, where there are no trunks. */ outer = new Strokes();
  /** @type {Map<Group, Strokes>} */ inner = new Map();
  /** Shown at every zoom. */ troubles = new Strokes();
  /** @type {Marker[]} */ markers = [];
  /** The highest step of the layer in each. @type {Map<Group, number>} */ peaks = new Map();

  /** @param {Scene} scene @param {Health} health @param {Layer | undefined} layer */
  constructor(scene, health, layer) {
    this.scene = scene;
    this.health = health;
    this.layer = layer;
    const trunkLook = /** @type {[number, string]} */ (scene.trunks.length > 100 ? [1, "border"] : [2, "trunk"]);
    for (const trunk of scene.trunks) this.#addPlain(this.trunks, trunk, ...trunkLook);
    for (const bundle of scene.bundles) {
      const group = scene.bodies.get(bundle.cables[0].one.node.id)?.group;
      const state = bundle.cables.map((cable) => health.of(cable)).reduce(worse);
      if (state !== "sound") this.troubles.add(bundle, STATES[state].tone, 2.5, DASHES[state]);
      if (!group || bundle.cables.every(({ facts }) => facts.absent)) continue;
      if (!this.inner.has(group)) this.inner.set(group, new Strokes());
      const strokes = bundle.isInner ? this.inner.get(group) : scene.trunks.length === 0 && this.outer;
      if (strokes) this.#addPlain(strokes, bundle, Math.min(3, 1 + Math.log2(bundle.cables.length) * 0.7));
    }
    for (const { group, node } of layer ? scene.bodies.values() : []) {
      this.peaks.set(group, Math.max(this.peaks.get(group) ?? 0, this.step(node.links)));
    }
    for (const [thing, state] of health.states) this.#addMarker(thing, state);
    this.markers = this.markers.sort((a, b) => STATES[a.state].rank - STATES[b.state].rank).slice(-MOST_MARKERS);
  }

  /** @param {Cable[]} cables */
  step(cables) {
    return cables.reduce((most, cable) => Math.max(most, this.layer?.step(cable) ?? 0), 0);
  }

  /** @param {Strokes} strokes @param {Line} line @param {number} width */
  #addPlain(strokes, line, width, color = "cable") {
    const step = this.step(line.cables);
    strokes.add(line, step ? `step-${step}` : color, this.layer ? 1 + step * 0.6 : width);
  }

  /** A missing switch has one marker, and not one for each cable. @param {Cable | Node} thing @param {State} state */
  #addMarker(thing, state) {
    if (!("facts" in thing)) {
      const body = this.scene.bodies.get(thing.id);
      if (body) this.markers.push({ x: body.x + body.width, y: body.y, state, thing });
    } else if (![thing.one, thing.other].some(({ node }) => node.absent && node.kind === "SWITCH")) {
      const place = this.scene.places.get(thing);
      if (place)
        this.markers.push({
          ...("points" in place ? along(place) : { x: place.x + place.width - 2, y: middle(place).y }),
          state,
          thing,
        });
    }
  }
}
