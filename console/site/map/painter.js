// Draws one frame.

import { endsFrom } from "../model/fabric.js";
import { STATES } from "../model/health.js";
import { count } from "../view/format.js";
import { trace } from "./looks.js";
import { middle, socket } from "./scene.js";

/** @import { Cable, Node } from "../model/fabric.js" */
/** @import { Camera } from "./camera.js" */
/** @import { Box, Group, Point } from "./layout/plan.js" */
/** @import { Looks, Stroke } from "./looks.js" */
/** @import { Body } from "./scene.js" */
/** @typedef {{ route: Cable[], chosen: (Cable | Node)[] }} Emphasis */

/** The scale from which each detail shows. */
export const FROM = { switches: 0.2, hosts: 0.45, names: 0.62, hostNames: 1.5, ports: 3.6, portNumbers: 6 };
export const MARKER_RADIUS = 9;

export class Painter {
  /** @type {Map<string, string>} */ #colors = new Map();

  /** @param {CanvasRenderingContext2D} context @param {Camera} camera @param {Looks} looks */
  constructor(context, camera, looks) {
    this.context = context;
    this.camera = camera;
    this.looks = looks;
    this.font = "";
  }

  /** @param {Emphasis} emphasis */
  paint(emphasis) {
    const { context, camera, looks } = this;
    const [ratio, origin] = [context.canvas.width / camera.width, camera.toScreen({ x: 0, y: 0 })];
    context.reset();
    context.setTransform(ratio * camera.scale, 0, 0, ratio * camera.scale, ratio * origin.x, ratio * origin.y);
    const groups = looks.scene.plan.groups.filter((group) => camera.sees(group));
    const isNear = camera.scale >= FROM.switches || looks.scene.plan.groups.length === 1;
    const bodies = isNear ? [...looks.scene.bodies.values()].filter(({ reach }) => camera.sees(reach)) : [];
    this.#stroke(looks.trunks.all);
    for (const group of groups) if (group.name) this.#box(group, "surface", "border", 10);
    this.#stroke([...looks.outer.all, ...(isNear ? groups.flatMap((group) => looks.inner.get(group)?.all ?? []) : [])]);
    this.#stroke([...looks.troubles.all, ...this.#emphasized(emphasis)]);
    for (const body of bodies) this.#switch(body);
    for (const thing of [...emphasis.chosen, ...emphasis.route]) {
      for (const box of looks.scene.boxesOf(thing)) this.#box(box, undefined, "accent", box.height / 8, 2.5);
    }
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    for (const group of groups) if (group.name) this.#groupLabel(group, isNear);
    if (camera.scale >= FROM.names) for (const body of bodies) this.#labels(body);
    for (const marker of looks.markers) this.#marker(camera.toScreen(marker), STATES[marker.state]);
  }

  /** @param {string} name */
  #color(name) {
    const color = this.#colors.get(name) ?? getComputedStyle(this.context.canvas).getPropertyValue(`--${name}`);
    this.#colors.set(name, color);
    return color;
  }

  /** @param {Stroke[]} strokes */
  #stroke(strokes) {
    const { context, camera } = this;
    for (const { color, width, dash, path } of strokes) {
      // From afar, wide cables would merge. Lines just under a pixel are also drawn many times faster.
      const pixels = /^(cable|step)/.test(color) ? width * Math.min(1, Math.max(0.5, camera.scale)) : width;
      context.strokeStyle = this.#color(color);
      context.lineWidth = (pixels > 1 ? pixels : 0.99 / devicePixelRatio) / camera.scale;
      context.setLineDash(dash.map((length) => length / camera.scale));
      context.stroke(path);
    }
    context.setLineDash([]);
  }

  /** @param {Emphasis} emphasis @returns {Stroke[]} */
  #emphasized({ route, chosen }) {
    const { places, bodies } = this.looks.scene;
    const stroke = (/** @type {Cable[]} */ cables, /** @type {number} */ width) => {
      const path = new Path2D();
      for (const place of new Set(cables.map((cable) => places.get(cable))))
        if (place && "points" in place) trace(place, path);
      return { color: "accent", width, dash: [], path };
    };
    const own = chosen.flatMap((thing) => ("facts" in thing || !bodies.has(thing.id) ? [] : thing.links));
    const isSound = (/** @type {Cable} */ cable) => this.looks.health.of(cable) === "sound";
    return [
      stroke(own.filter(isSound), 1.3),
      stroke(chosen.filter((thing) => "facts" in thing).filter(isSound), 3),
      stroke(route, 4.5),
    ];
  }

  /** @param {Box} box @param {string | undefined} fill @param {string | undefined} border @param {number} radius */
  #box({ x, y, width, height }, fill, border, radius, borderWidth = 1) {
    const { context, camera } = this;
    if (fill) context.fillStyle = this.#color(fill);
    if (!border) return context.fillRect(x, y, width, height);
    context.beginPath();
    context.roundRect(x, y, width, height, radius);
    if (fill) context.fill();
    [context.strokeStyle, context.lineWidth] = [this.#color(border), borderWidth / camera.scale];
    context.stroke();
  }

  /** A bar shows the layer's step by its length too. @param {Box} box @param {Cable} cable */
  #cell(box, cable) {
    const [state, step] = [this.looks.health.of(cable), this.looks.step([cable])];
    if (state === "sound") this.#box(box, "host", undefined, 0);
    else this.#box(box, `${STATES[state].tone}-soft`, STATES[state].tone, 0.5);
    const height = this.camera.scale < FROM.hostNames ? box.height : box.height / 5;
    if (step)
      this.#box(
        { ...box, y: box.y + box.height - height, height, width: (box.width * step) / 4 },
        `step-${step}`,
        undefined,
        0,
      );
  }

  /** @param {Body} body */
  #switch(body) {
    const [{ scale }, state] = [this.camera, this.looks.health.of(body.node)];
    if (state !== "sound") this.#box(body, `${STATES[state].tone}-soft`, STATES[state].tone, 3);
    else if (scale < FROM.names) this.#box(body, "switch-edge", undefined, 0);
    else this.#box(body, "switch", "switch-edge", 3);
    if (scale >= FROM.hosts) {
      if (body.cells.length > 0)
        this.#box(
          { x: middle(body).x - 0.3, y: body.y + body.height, width: 0.6, height: body.reach.height - body.height - 2 },
          "switch-edge",
          undefined,
          0,
        );
      for (const cell of body.cells) this.#cell(cell, cell.cable);
    } else if (body.cells.length > 0) {
      const step = this.looks.step(body.cells.map(({ cable }) => cable));
      this.#box(
        { ...body, y: body.cells[0].y, height: body.reach.height - 28 },
        step ? `step-${step}` : "host",
        undefined,
        0,
      );
    }
    if (scale < FROM.ports) return;
    for (let port = 1; port <= body.node.portCount; port++) this.#box(socket(body, port), undefined, "border", 0.4);
    for (const cable of body.node.links) this.#cell(socket(body, endsFrom(cable, body.node)[0].port), cable);
  }

  /** What does not fit loses its start, since names differ at their ends.
   * @param {string} text @param {Point} at On the screen. @param {number} size @param {number} room */
  #text(text, { x, y }, size, room, color = "text", weight = 400) {
    const { context } = this;
    const font = `${weight} ${Math.round(size)}px system-ui, sans-serif`;
    if (font !== this.font) context.font = this.font = font;
    [context.fillStyle, context.textAlign, context.textBaseline] = [this.#color(color), "center", "middle"];
    const fitting = Math.max(2, Math.floor(room / (size * 0.52)));
    context.fillText(text.length > fitting ? `…${text.slice(1 - fitting)}` : text, x, y, room);
  }

  /** @param {Group} group @param {boolean} isNear */
  #groupLabel(group, isNear) {
    const [{ camera }, room] = [this, group.width * this.camera.scale - 6];
    if (isNear)
      return this.#text(
        group.name,
        camera.toScreen({ x: middle(group).x, y: group.y + 17 }),
        Math.min(15, Math.max(9, 20 * camera.scale)),
        room,
        "muted",
        600,
      );
    const [{ x, y }, peak, isTall] = [
      camera.toScreen(middle(group)),
      this.looks.peaks.get(group),
      group.height * camera.scale > 38,
    ];
    const size = count(group.members.length, "switch");
    this.#text(
      isTall || room < 200 ? group.name : `${group.name}, ${size}`,
      { x, y: isTall ? y - 7 : y },
      Math.min(13, Math.max(8, room / 5)),
      room,
      "text",
      600,
    );
    if (isTall && room > 70) this.#text(size, { x, y: y + 9 }, 11, room, "muted");
    if (!peak) return;
    const corner = camera.toScreen({ x: group.x, y: group.y + group.height });
    this.context.fillStyle = this.#color(`step-${peak}`);
    this.context.fillRect(corner.x + 3, corner.y - 7, (room * peak) / 4, 4);
  }

  /** @param {Body} body */
  #labels(body) {
    const { camera } = this;
    /** @param {string} text @param {Box} box @param {number} size */
    const label = (text, box, size, weight = 400) =>
      this.#text(text, camera.toScreen(middle(box)), size, box.width * camera.scale * 0.92, "text", weight);
    label(
      body.node.displayName,
      camera.scale < FROM.ports ? body : { ...body, height: 10 },
      Math.min(15, 6 + 3.5 * camera.scale),
      600,
    );
    if (camera.scale >= FROM.hostNames) {
      const isShort = camera.scale < FROM.portNumbers;
      for (const cell of body.cells)
        label((isShort && cell.node.host) || cell.node.displayName, cell, Math.min(13, 4 * camera.scale + 1));
    }
    if (camera.scale < FROM.portNumbers) return;
    for (let port = 1; port <= body.node.portCount; port++)
      label(String(port), socket(body, port), Math.min(12, 1.4 * camera.scale));
  }

  /** @param {Point} at @param {{ sign: string, tone: string }} state */
  #marker(at, { sign, tone }) {
    const { context } = this;
    context.beginPath();
    context.arc(at.x, at.y, MARKER_RADIUS, 0, 2 * Math.PI);
    [context.fillStyle, context.strokeStyle, context.lineWidth] = [this.#color(tone), this.#color("surface"), 2];
    context.fill();
    context.stroke();
    this.#text(sign, { x: at.x, y: at.y + 0.5 }, 12, 14, "surface", 700);
  }
}
