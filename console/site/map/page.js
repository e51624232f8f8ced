// The map's page. All that it shows follows from its address.

import { call } from "../api/client.js";
import { live } from "../model/live.js";
import { h, update } from "../view/dom.js";
import { address, place } from "../view/links.js";
import { card, choice, empty, failure, field, form } from "../view/parts.js";
import { MapCanvas } from "./canvas.js";
import { LAYERS, loadLayer } from "./layers.js";
import { Looks } from "./looks.js";
import { loadRoute, routeCables } from "./route.js";
import { Scene, around } from "./scene.js";
import { legend, nameOf, selectionCard, troublesCard } from "./sidebar.js";

/** @import { Cable, Node } from "../model/fabric.js" */
/** @import { Query } from "../view/links.js" */
/** @import { Layer } from "./layers.js" */
/** @import { Route } from "./route.js" */

const SETTLING_MS = 250;

/** @param {Query} changes */
const go = (changes) => void (location.hash = address(["map"], { ...place().query, ...changes }));

/** @param {string | undefined} name @returns {Cable | Node | undefined} */
function named(name) {
  const end = name ? live.fabric.end(name) : undefined;
  return end && (live.fabric.cablesAt(end)[0] ?? end.node);
}

/** A node's name in place of its GUID, if no other has that name. @param {string | undefined} given */
function readable(given) {
  const name = given && live.fabric.nodes.get(given)?.displayName;
  return name && [...live.fabric.nodes.values()].filter((node) => node.displayName === name).length === 1
    ? name
    : given;
}

export class MapPage {
  #canvas = new MapCanvas({
    moved: () => this.#noteView(),
    choose: (thing) => go({ select: thing && nameOf(thing), view: this.#view() }),
  });
  #sidebar = h("aside");
  #legend = h("div", { class: "legend" });
  /** @type {Scene | undefined} */ #scene;
  /** @type {Layer | undefined} */ #layer;
  /** @type {unknown} */ #layerError;
  /** @type {Route | undefined} */ #route;
  /** @type {Record<string, string>} */ #layers = LAYERS;
  /** What each part was last loaded for. @type {Query} */ #loaded = {};
  #timer = 0;

  constructor() {
    const canvas = this.#canvas;
    /** @param {string} text @param {string} name @param {() => void} onclick */
    const button = (text, name, onclick) => h("button", { "aria-label": name, onclick }, text);
    const zoom = [
      button("+", "Zoom in", () => canvas.zoom(1.6)),
      button("−", "Zoom out", () => canvas.zoom(1 / 1.6)),
      button("Fit", "Show all", () => canvas.fit()),
    ];
    const picture = h("div", { class: "picture" }, canvas.element, canvas.tip, h("div", { class: "zoom" }, zoom));
    this.element = h("div", { class: "map" }, picture, this.#legend, this.#sidebar);
    live.addEventListener("theme", () => canvas.redraw());
  }

  /** @param {Query} query */
  async show(query) {
    document.title = "Map · Weft";
    const { layer, from, to } = query;
    if (this.#isNew("layerName", layer)) this.#layer = undefined;
    this.#draw();
    const [isLayerDue, isRouteDue] = [
      this.#isNew("layer", layer && [layer, live.revision, live.counterMark, live.status?.lastSweep?.number].join()),
      this.#isNew("route", from && to && [from, to, live.revision, live.status?.lastSweep?.number].join()),
    ];
    if (!isLayerDue && !isRouteDue && this.#layers !== LAYERS) return;
    await Promise.all([
      isLayerDue && this.#loadLayer(layer),
      isRouteDue && this.#loadRoute(from, to),
      this.#loadPartitions(),
    ]);
    this.#draw();
  }

  /** @param {string} part @param {string | undefined} key */
  #isNew(part, key) {
    const isNew = this.#loaded[part] !== key;
    this.#loaded[part] = key;
    return isNew;
  }

  /** @param {string | undefined} name */
  async #loadLayer(name) {
    const [outcome] = await Promise.allSettled([name ? loadLayer(name) : undefined]);
    if (name !== place().query.layer) return;
    [this.#layer, this.#layerError] =
      outcome.status === "fulfilled" ? [outcome.value, undefined] : [undefined, outcome.reason];
  }

  /** @param {string | undefined} from @param {string | undefined} to */
  async #loadRoute(from, to) {
    const route = from && to ? await loadRoute(from, to) : undefined;
    if (from === place().query.from && to === place().query.to) this.#route = route;
  }

  async #loadPartitions() {
    const { partitions } = await call("PartitionService/ListPartitions", {}).catch(() => ({ partitions: [] }));
    this.#layers = {
      ...LAYERS,
      ...Object.fromEntries(partitions.map(({ pkey, displayName }) => [pkey, `Members of ${pkey} ${displayName}`])),
    };
  }

  #draw() {
    const [canvas, { path, query }] = [this.#canvas, place()];
    if (path[0] !== "map") return;
    const scene = this.#scene?.fabric === live.fabric ? this.#scene : new Scene(live.fabric, this.#scene);
    const known = canvas.looks;
    const isCurrent = known?.scene === scene && known.health === live.health && known.layer === this.#layer;
    const [looks, chosen] = [isCurrent ? known : new Looks(scene, live.health, this.#layer), named(query.select)];
    [this.#scene, canvas.looks, canvas.emphasis] = [
      scene,
      looks,
      { route: routeCables(this.#route), chosen: chosen ? [chosen] : [] },
    ];
    update(
      this.#legend,
      query.layer && !this.#layer && !this.#layerError ? "Loading the figures…" : legend(this.#layer),
    );
    const nothing =
      scene.bodies.size === 0 &&
      card("No switches", empty("Weft has found no switch. `weft status` says what it sees."));
    update(
      this.#sidebar,
      this.#controls(query),
      h("div", {}, chosen && selectionCard(chosen, looks, query)),
      nothing || troublesCard(looks, query),
    );
    if (scene.bodies.size > 0) this.#aim(scene, query);
    canvas.redraw();
  }

  /** An address without a view gets one that shows its subject. @param {Scene} scene @param {Query} query */
  #aim(scene, query) {
    const { camera, emphasis } = this.#canvas;
    const subjects = emphasis.route.length > 0 && !query.select ? emphasis.route : emphasis.chosen;
    if (!this.#isNew("view", query.view ?? [query.select, subjects.map(nameOf)].join())) return;
    const [x, y, scale] = query.view?.split(",").map(Number) ?? [];
    const boxes = subjects.flatMap((thing) => scene.boxesOf(thing));
    if (Number.isFinite(x + y + scale) && scale > 0) return void Object.assign(camera, { x, y, scale });
    if (boxes.length === 0) return this.#canvas.fit();
    const box = around(boxes);
    const [across, down] = [Math.max(60, 220 - box.width / 2), 80];
    this.#canvas.frame({
      x: box.x - across,
      y: box.y - down,
      width: box.width + 2 * across,
      height: box.height + 2 * down,
    });
  }

  /** @param {Query} query */
  #controls({ layer, from, to }) {
    const colors = choice("Colour shows", "layer", this.#layers, layer);
    colors.addEventListener("change", () => go({ layer: colors.querySelector("select")?.value }));
    const ends = form(
      (values) => go({ ...values, view: undefined, select: undefined }),
      field("Route from", "from", readable(from), "A host"),
      field("To", "to", readable(to), "A host"),
      h("button", {}, "Trace"),
    );
    return h(
      "section",
      { class: "card" },
      colors,
      h("div", {}, this.#layerError ? failure(this.#layerError) : undefined),
      ends,
      this.#route?.view,
    );
  }

  #view() {
    const { x, y, scale } = this.#canvas.camera;
    return `${Math.round(x)},${Math.round(y)},${scale.toPrecision(3)}`;
  }

  /** Keeps the view in the address, without filling the browser's history. */
  #noteView() {
    const hash = location.hash;
    clearTimeout(this.#timer);
    this.#timer = window.setTimeout(() => {
      if (location.hash !== hash) return;
      this.#loaded.view = this.#view();
      history.replaceState(null, "", address(["map"], { ...place().query, view: this.#loaded.view }));
    }, SETTLING_MS);
  }
}
