// The route between two hosts, as the forwarding tables have it.

import { call } from "../api/client.js";
import { live } from "../model/live.js";
import { h } from "../view/dom.js";
import { rate } from "../view/format.js";
import { portLink } from "../view/links.js";
import { failure } from "../view/parts.js";

/** @typedef {{ ports: string[], view: import("../view/dom.js").Child }} Route */

/** @param {string} source @param {string} destination @returns {Promise<Route>} */
export async function loadRoute(source, destination) {
  try {
    const route = await call("FabricService/TraceRoute", { source, destination });
    const { path, hops } = route;
    const steps = hops.map(({ one, other }) =>
      h("li", {}, one && portLink(one.name), " → ", other && portLink(other.name)),
    );
    const service = path
      ? `Service level ${path.serviceLevel}, MTU ${path.mtuBytes}, ${rate(path.megabits * 1e6)}, partition ${path.pkey}`
      : route.noPathReason;
    return {
      ports: hops.flatMap(({ one }) => one?.name ?? []),
      view: [
        h("ol", { class: "hops", "aria-label": "Hops" }, steps),
        route.failure ? failure(route.failure) : h("small", {}, service),
      ],
    };
  } catch (error) {
    return { ports: [], view: failure(error) };
  }
}

/** @param {Route | undefined} route */
export function routeCables(route) {
  return (route?.ports ?? [])
    .flatMap((name) => live.fabric.end(name) ?? [])
    .flatMap((end) => live.fabric.cablesAt(end)[0] ?? []);
}
