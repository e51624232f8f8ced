// Events, the newest first.

import { collect } from "../api/client.js";
import { h } from "./dom.js";
import { milliseconds, moment } from "./format.js";
import { address, portLink } from "./links.js";
import { empty, loadedCard, prose } from "./parts.js";

/** @import { Event, Given, WatchEventsRequest } from "#api" */

export const KINDS = /** @type {const} */ ([
  "problem",
  "topology",
  "change",
  "refusal",
  "denial",
  "mastership",
  "trap",
  "sweep",
  "omission",
]);

/** @param {Event} event */
function item(event) {
  const at = milliseconds(event.time);
  const changed = event.change && event.change.ports.length <= 2 ? event.change.ports[0] : undefined;
  const port = event.problem?.port || event.topology?.port || event.trap?.port || changed;
  const link = port && portLink(port);
  return h(
    "li",
    {},
    h("time", { datetime: new Date(at).toISOString(), title: new Date(at).toString() }, moment(at)),
    h(
      "small",
      {},
      KINDS.find((kind) => event[kind]),
    ),
    h("span", {}, prose(event.message), link && [" · ", link]),
  );
}

/** @param {Given<WatchEventsRequest> & { tail: number }} request */
export async function eventList(request) {
  const events = (await collect("EventService/WatchEvents", request)).flatMap(({ events }) => events).reverse();
  if (events.length === 0) return empty("No event fits.");
  return h("ol", { class: "events" }, events.map(item));
}

/** @param {string} [port] Any name of a port, a node or a host. */
export function historyCard(port) {
  const kinds = KINDS.filter((kind) => kind !== "sweep");
  const more = h("p", {}, h("a", { href: address(["history"], { port }) }, "The whole history"));
  return loadedCard("Recent events", async () => [await eventList({ port, kinds, tail: 8 }), more]);
}
