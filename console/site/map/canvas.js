// The picture, which the pointer and the keys move.

import { h } from "../view/dom.js";
import { Camera, steer } from "./camera.js";
import { Painter } from "./painter.js";
import { pick } from "./pick.js";
import { label } from "./sidebar.js";

/** @import { Cable, Node } from "../model/fabric.js" */
/** @import { Box, Point } from "./layout/plan.js" */
/** @import { Looks } from "./looks.js" */
/** @import { Emphasis } from "./painter.js" */

const CLOSEST_FRAMING = 3;
const DESCRIPTION = "Map of the fabric. The arrow keys move it, plus and minus zoom, and 0 shows all of it.";

export class MapCanvas {
  camera = new Camera();
  element = h("canvas", { tabindex: 0, role: "application", "aria-label": DESCRIPTION });
  tip = h("div", { class: "tip", hidden: true });
  /** @type {Looks | undefined} */ looks;
  /** @type {Emphasis} */ emphasis = { route: [], chosen: [] };
  /** @type {Cable | Node | undefined} */ #hovered;
  #isDue = false;

  /** @param {{ moved(): void, choose(thing: Cable | Node | undefined): void }} on */
  constructor(on) {
    this.on = on;
    new ResizeObserver(() => this.redraw()).observe(this.element);
    steer(this.element, this.camera, {
      moved: () => this.#moved(),
      fit: () => this.fit(),
      point: (at) => this.#point(at),
      choose: (at) => {
        const thing = this.looks && pick(this.looks, this.camera, at);
        if (thing && "members" in thing) this.frame(thing);
        else on.choose(thing);
      },
    });
  }

  fit() {
    if (this.looks?.scene.bodies.size) this.frame(this.looks.scene.bounds);
  }

  /** @param {Box} box */
  frame(box) {
    this.#measure();
    this.camera.frame(box, CLOSEST_FRAMING);
    this.#moved();
  }

  /** @param {number} factor */
  zoom(factor) {
    this.camera.zoom(factor);
    this.#moved();
  }

  redraw() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      const context = this.element.getContext("2d");
      if (!context || !this.looks || !this.element.isConnected) return;
      this.#measure();
      const chosen = [...this.emphasis.chosen, ...(this.#hovered ? [this.#hovered] : [])];
      new Painter(context, this.camera, this.looks).paint({ ...this.emphasis, chosen });
    });
  }

  #measure() {
    const { element, camera } = this;
    [camera.width, camera.height] = [element.clientWidth, element.clientHeight];
    const [width, height] = [camera.width, camera.height].map((length) => Math.round(length * devicePixelRatio));
    if (element.width !== width || element.height !== height) Object.assign(element, { width, height });
  }

  #moved() {
    this.tip.hidden = true;
    this.redraw();
    this.on.moved();
  }

  /** @param {Point | undefined} at */
  #point(at) {
    const thing = at && this.looks && pick(this.looks, this.camera, at);
    const hovered = thing && "members" in thing ? undefined : thing;
    if (hovered !== this.#hovered) this.redraw();
    [this.#hovered, this.tip.hidden, this.element.style.cursor] = [hovered, !hovered, thing ? "pointer" : ""];
    if (!hovered || !at) return;
    const figure = "facts" in hovered && this.looks?.layer?.describe(hovered);
    this.tip.textContent = label(hovered) + (figure ? `: ${figure}` : "");
    this.tip.style.translate = `${Math.min(at.x + 14, this.camera.width - this.tip.offsetWidth)}px ${at.y + 16}px`;
  }
}
