// What stands beside the map. It offers by keyboard what the map offers by pointer.

import { cableActions, switchActions } from "../actions/ports.js";
import { cableLabel, isSwitch, portName } from "../model/fabric.js";
import { STATES } from "../model/health.js";
import { live } from "../model/live.js";
import { h } from "../view/dom.js";
import { count, rate } from "../view/format.js";
import { address, endAddress, nodeLink } from "../view/links.js";
import { badge, card, empty, stateBadge } from "../view/parts.js";
import { problemList } from "../view/problems.js";

/** @import { Cable, Node } from "../model/fabric.js" */
/** @import { Query } from "../view/links.js" */
/** @import { Layer } from "./layers.js" */
/** @import { Looks } from "./looks.js" */

const MOST_TROUBLES = 30;

/** @param {Cable | Node} thing */
export const label = (thing) => ("facts" in thing ? cableLabel(thing) : thing.displayName);
/** A missing cable may share one port with the cable that took its place. @param {Cable | Node} thing */
export function nameOf(thing) {
  if (!("facts" in thing)) return `nodes/${thing.id}`;
  return portName([thing.one, thing.other].find((end) => live.fabric.cablesAt(end)[0] === thing) ?? thing.one);
}

/** @param {Node} host @param {Query} query */
function routeButtons(host, query) {
  const button = (/** @type {string} */ end) =>
    h("a", { class: "button", href: address(["map"], { ...query, [end]: host.id }) }, `Route ${end} here`);
  return !host.absent && h("div", { class: "actions" }, button("from"), button("to"));
}

/** @param {Cable} cable @param {Looks} looks @param {Query} query */
function cableCard(cable, { scene, layer }, query) {
  const place = scene.places.get(cable);
  const siblings = place && "cables" in place ? place.cables.filter((other) => other !== cable) : [];
  const link = (/** @type {Cable} */ other) =>
    h("li", {}, h("a", { href: address(["map"], { ...query, select: nameOf(other) }) }, label(other)));
  const figures = [cable.facts.rateMbps > 0 && rate(cable.facts.rateMbps * 1e6), layer?.describe(cable)]
    .filter(Boolean)
    .join(" · ");
  return card(
    "Cable",
    h("p", {}, h("a", { href: endAddress(cable.one) }, label(cable))),
    h("p", {}, stateBadge(live.health.of(cable)), " ", figures),
    h("div", { class: "actions" }, cableActions(cable)),
    !isSwitch(cable.other.node) && [h("h3", {}, nodeLink(cable.other.node)), routeButtons(cable.other.node, query)],
    problemList(live.health.problemsOf(cable)),
    siblings.length > 0 && [
      h("h3", {}, `${count(siblings.length, "cable")} beside it`),
      h("ul", { class: "plain" }, siblings.map(link)),
    ],
  );
}

/** @param {Cable | Node} thing @param {Looks} looks @param {Query} query */
export function selectionCard(thing, looks, query) {
  if ("facts" in thing) return cableCard(thing, looks, query);
  return card(
    isSwitch(thing) ? "Switch" : "Host",
    h("p", {}, nodeLink(thing)),
    h(
      "p",
      {},
      stateBadge(live.health.of(thing)),
      !thing.absent && ` LID ${thing.lids.join(", ")} · ${count(thing.links.length, "cable")}`,
    ),
    isSwitch(thing) ? h("div", { class: "actions" }, switchActions(thing)) : routeButtons(thing, query),
    problemList(live.health.problemsAround(thing)),
  );
}

/** @param {Looks} looks @param {Query} query */
export function troublesCard({ markers }, query) {
  const item = (/** @type {Looks["markers"][0]} */ { thing, state }) =>
    h(
      "li",
      {},
      badge(STATES[state].tone, STATES[state].sign, state),
      h("a", { href: address(["map"], { ...query, view: undefined, select: nameOf(thing) }) }, label(thing)),
    );
  const rest = markers.length > MOST_TROUBLES && h("a", { href: "#/" }, "The overview has the rest");
  return card(
    "Trouble",
    markers.length
      ? h("ul", { class: "plain" }, markers.slice(-MOST_TROUBLES).reverse().map(item))
      : empty("Every cable is sound."),
    rest,
  );
}

/** @param {Layer | undefined} layer */
export function legend(layer) {
  const steps = layer?.steps.map((text, index) => text && h("span", {}, h("i", { class: `step-${index + 1}` }), text));
  return (
    steps ?? Object.values(STATES).flatMap(({ rank, tone, sign, label }) => (rank ? badge(tone, sign, label) : []))
  );
}
