// Everything on the map, with its place.

import { endsFrom, isSwitch } from "../model/fabric.js";
import { switchGraph } from "./layout/graph.js";
import { layOut } from "./layout/index.js";
import { HOST, SWITCH, depth } from "./layout/plan.js";

/** @import { Cable, Fabric, Node } from "../model/fabric.js" */
/** @import { Box, Group, Plan, Point } from "./layout/plan.js" */
/** @typedef {Box & { node: Node, cable: Cable }} Cell A host's end of a cable. */
/** @typedef {Box & { node: Node, group: Group, cells: Cell[], bundles: Bundle[], reach: Box }} Body A switch. */
/** @typedef {{ points: Point[], cables: Cable[] }} Line */
/** @typedef {Line & { isInner: boolean }} Bundle The cables between two switches. */

/** With more bundles between groups than this, they are drawn as one trunk for each pair of groups. */
const MOST_OUTER_BUNDLES = 150;

/** @param {Box} box @returns {Point} */
export const middle = ({ x, y, width, height }) => ({ x: x + width / 2, y: y + height / 2 });

/** @param {Box[]} boxes @returns {Box} */
export function around(boxes) {
  const [x, y] = [Math.min(...boxes.map((box) => box.x)), Math.min(...boxes.map((box) => box.y))];
  const [right, bottom] = [
    Math.max(...boxes.map((box) => box.x + box.width)),
    Math.max(...boxes.map((box) => box.y + box.height)),
  ];
  return { x, y, width: right - x, height: bottom - y };
}

/** @param {Point} from @param {Point} to @param {number} bulge */
function arc(from, to, bulge) {
  const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  return Array.from({ length: 13 }, (_, step) => {
    const [share, away] = [step / 12, (bulge * Math.min(1, Math.sin((Math.PI * step) / 12) * 3)) / length];
    return {
      x: from.x + (to.x - from.x) * share + (to.y - from.y) * away,
      y: from.y + (to.y - from.y) * share - (to.x - from.x) * away,
    };
  });
}

/** A straight line along a row or a column would hide behind the switches between. @param {Body} one @param {Body} other */
function course(one, other) {
  const [from, to] = [middle(one), middle(other)].sort((a, b) => a.y - b.y || a.x - b.x);
  const skipsColumns = from.y === to.y && to.x - from.x > SWITCH.pitch * 1.6;
  const skipsRows =
    from.x === to.x &&
    one.cells.length * other.cells.length > 0 &&
    to.y - from.y > (one.reach.height + SWITCH.height * 2) * 1.5;
  return skipsColumns ? arc(from, to, SWITCH.height) : skipsRows ? arc(from, to, SWITCH.width * 0.68) : [from, to];
}

/** In a tree, it runs down the gap beside the pods. @param {Group} one @param {Group} other @param {Plan} plan */
function trunkCourse(one, other, plan) {
  const [pod, core] = other.name === "Core" ? [one, other] : [other, one];
  if (core.name !== "Core") return [middle(one), middle(other)];
  const above = plan.groups.filter((group) => group !== core && group.x === pod.x && group.y < pod.y).length;
  const x = above ? pod.x - 14 - (above * pod.width) / 110 : middle(pod).x;
  const start = { x: Math.min(Math.max(x, core.x + 20), core.x + core.width - 20), y: core.y + core.height };
  return above
    ? [start, { x, y: -20 }, { x, y: pod.y + 50 }, { x: pod.x, y: pod.y + 50 }]
    : [start, { x, y: -20 }, { x, y: pod.y }];
}

/** @template Value @param {Map<string, Value>} map @param {string} key @param {() => Value} make */
function entry(map, key, make) {
  const value = map.get(key) ?? make();
  map.set(key, value);
  return value;
}

export class Scene {
  /** @type {Map<string, Body>} */ bodies = new Map();
  /** @type {Bundle[]} */ bundles = [];
  /** @type {Line[]} */ trunks = [];
  /** @type {Map<Cable, Bundle | Cell>} */ places = new Map();

  /** The plan of `before` stays for as long as the switches are the same. @param {Fabric} fabric @param {Scene} [before] */
  constructor(fabric, before) {
    const graph = switchGraph(fabric);
    /** @type {string} */
    this.key = graph.switches.map(({ id }, at) => id + Math.ceil(graph.endCounts[at] / 8)).join();
    /** @type {Plan} */
    this.plan = before?.key === this.key ? before.plan : layOut(graph);
    this.fabric = fabric;
    this.bounds = around(this.plan.groups);
    for (const group of this.plan.groups) {
      for (const at of group.members) this.#addSwitch(graph.switches[at], this.plan.centers[at], group);
    }
    this.#addBundles();
  }

  /** @param {Node} node @param {Point} center @param {Group} group */
  #addSwitch(node, center, group) {
    const box = {
      x: center.x - SWITCH.width / 2,
      y: center.y - SWITCH.height / 2,
      width: SWITCH.width,
      height: SWITCH.height,
    };
    const ends = node.links
      .map((cable) => ({ cable, ends: endsFrom(cable, node) }))
      .filter(({ ends }) => !isSwitch(ends[1].node));
    ends.sort((a, b) => a.ends[0].port - b.ends[0].port);
    const cells = ends.map(({ cable, ends }, index) => {
      const [x, y] = [
        box.x + (index % 2) * (SWITCH.width - HOST.width),
        box.y + box.height + HOST.gap + (index >> 1) * HOST.pitch,
      ];
      const cell = { x, y, width: HOST.width, height: HOST.height, node: ends[1].node, cable };
      this.places.set(cable, cell);
      return cell;
    });
    this.bodies.set(node.id, {
      ...box,
      node,
      group,
      cells,
      bundles: [],
      reach: { ...box, height: SWITCH.height / 2 + depth(cells.length) },
    });
  }

  #addBundles() {
    const [bundles, trunks] = [
      /** @type {Map<string, Bundle>} */ (new Map()),
      /** @type {Map<string, Line>} */ (new Map()),
    ];
    for (const cable of this.fabric.cables) {
      const [one, other] = [this.bodies.get(cable.one.node.id), this.bodies.get(cable.other.node.id)];
      if (!one || !other) continue;
      const bundle = entry(bundles, [one.node.id, other.node.id].sort().join(), () => {
        const made = { points: course(one, other), cables: [], isInner: one.group === other.group };
        for (const body of [one, other]) body.bundles.push(made);
        return made;
      });
      bundle.cables.push(cable);
      this.places.set(cable, bundle);
      if (bundle.isInner) continue;
      const make = () => ({ points: trunkCourse(one.group, other.group, this.plan), cables: [] });
      entry(trunks, [one.group.name, other.group.name].sort().join(), make).cables.push(cable);
    }
    this.bundles = [...bundles.values()];
    const outer = this.bundles.filter(({ isInner }) => !isInner);
    if (outer.length > MOST_OUTER_BUNDLES || this.plan.shape === "torus") this.trunks = [...trunks.values()];
  }

  /** @param {Cable | Node} thing @returns {Box[]} */
  boxesOf(thing) {
    const ends = "facts" in thing ? [thing.one.node, thing.other.node] : [thing];
    const cables = "facts" in thing ? [thing] : isSwitch(thing) ? [] : thing.links;
    const cells = cables.flatMap((cable) => this.places.get(cable) ?? []).filter((place) => "cable" in place);
    return [...cells, ...ends.flatMap(({ id }) => this.bodies.get(id) ?? [])];
  }
}

/** Where a port is on its switch, as on the front panel. @param {Body} body @param {number} port @returns {Box} */
export function socket(body, port) {
  const columns = Math.ceil(Math.max(port, body.node.portCount) / 2);
  const pitch = Math.min(5, (body.width - 4) / columns);
  const [x, y] = [
    middle(body).x + (((port - 1) >> 1) - columns / 2) * pitch,
    body.y + body.height - 11.5 + ((port - 1) % 2) * 5,
  ];
  return { x, y, width: pitch * 0.88, height: 4.4 };
}
