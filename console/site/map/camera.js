// What part of the map is in view, and how a mouse, fingers and keys change that.

/** @import { Box, Point } from "./layout/plan.js" */

const [LEAST, MOST] = [0.01, 24];
const KEY_STEP = 80;

export class Camera {
  x = 0;
  y = 0;
  /** Pixels for each of the map's units. */
  scale = 1;
  width = 1;
  height = 1;

  /** @param {Point} point @returns {Point} */
  toMap({ x, y }) {
    return { x: this.x + (x - this.width / 2) / this.scale, y: this.y + (y - this.height / 2) / this.scale };
  }

  /** @param {Point} point @returns {Point} */
  toScreen({ x, y }) {
    return { x: (x - this.x) * this.scale + this.width / 2, y: (y - this.y) * this.scale + this.height / 2 };
  }

  /** @param {Box} box */
  sees({ x, y, width, height }) {
    return (
      Math.abs(x + width / 2 - this.x) < (width + this.width / this.scale) / 2 &&
      Math.abs(y + height / 2 - this.y) < (height + this.height / this.scale) / 2
    );
  }

  /** @param {Box} box @param {number} closest */
  frame(box, closest) {
    [this.x, this.y] = [box.x + box.width / 2, box.y + box.height / 2];
    this.scale = Math.max(LEAST, Math.min(closest, (this.width * 0.94) / box.width, (this.height * 0.88) / box.height));
  }

  /** In pixels. @param {number} x @param {number} y */
  pan(x, y) {
    [this.x, this.y] = [this.x - x / this.scale, this.y - y / this.scale];
  }

  /** @param {number} factor @param {Point} fixed On the screen. */
  zoom(factor, fixed = { x: this.width / 2, y: this.height / 2 }) {
    const anchor = this.toMap(fixed);
    this.scale = Math.min(MOST, Math.max(LEAST, this.scale * factor));
    const moved = this.toScreen(anchor);
    this.pan(fixed.x - moved.x, fixed.y - moved.y);
  }
}

/** @param {HTMLElement} element @param {Camera} camera
 * @param {{ moved(): void, fit(): void, point(at: Point | undefined): void, choose(at: Point): void }} on */
export function steer(element, camera, on) {
  /** @type {Map<number, Point>} */
  const pressed = new Map();
  let travel = 0;
  const at = (/** @type {MouseEvent} */ event) => ({ x: event.offsetX, y: event.offsetY });
  element.addEventListener("pointerdown", (event) => {
    element.setPointerCapture(event.pointerId);
    travel = pressed.set(event.pointerId, at(event)).size > 1 ? Infinity : 0;
  });
  element.addEventListener("pointermove", (event) => {
    const [before, now] = [pressed.get(event.pointerId), at(event)];
    if (!before) return on.point(now);
    const other = [...pressed.values()].find((point) => point !== before);
    const span = (/** @type {Point} */ from, /** @type {Point} */ to) => Math.hypot(from.x - to.x, from.y - to.y);
    if (other) camera.zoom(span(now, other) / (span(before, other) || 1), other);
    else camera.pan(now.x - before.x, now.y - before.y);
    travel += span(before, now);
    pressed.set(event.pointerId, now);
    on.moved();
  });
  element.addEventListener(
    "pointerup",
    (event) => pressed.delete(event.pointerId) && travel < 6 && on.choose(at(event)),
  );
  element.addEventListener("pointercancel", (event) => pressed.delete(event.pointerId));
  element.addEventListener("pointerleave", () => on.point(undefined));
  element.addEventListener("wheel", (event) => {
    event.preventDefault();
    camera.zoom(Math.exp(-event.deltaY * (event.ctrlKey ? 0.01 : 0.002)), at(event));
    on.moved();
  });
  element.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
    const factor = { "+": 1.4, "=": 1.4, "-": 1 / 1.4 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "0") return on.fit();
    if (step) camera.pan(step[0] * KEY_STEP, step[1] * KEY_STEP);
    else if (factor) camera.zoom(factor);
    else return;
    event.preventDefault();
    on.moved();
  });
}
