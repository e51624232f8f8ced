import { call } from "../api/client.js";
import { h } from "../view/dom.js";
import { count } from "../view/format.js";
import { empty, loadedCard } from "../view/parts.js";

/** @param {string} through A port or a switch. */
export function crossingCard(through) {
  return loadedCard("Who routes through it", async () => {
    const { hosts, hostlist, routeCount } = await call("HostService/GetCrossingHosts", { through });
    if (routeCount === 0) return empty("No route crosses it.");
    const senders = hosts.filter(({ sends }) => sends).length;
    const summary = `${count(routeCount, "route")}, from ${count(senders, "host")} to ${count(hosts.filter(({ receives }) => receives).length, "host")}.`;
    return [h("p", {}, summary), hostlist && h("pre", {}, hostlist)];
  });
}
