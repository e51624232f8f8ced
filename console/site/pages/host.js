import { call } from "../api/client.js";
import { endsFrom } from "../model/fabric.js";
import { worse } from "../model/health.js";
import { live } from "../model/live.js";
import { byName } from "../model/search.js";
import { h } from "../view/dom.js";
import { historyCard } from "../view/events.js";
import { words } from "../view/format.js";
import { address, endLink, mapLink, partitionLink } from "../view/links.js";
import { card, columns, empty, facts, heading, stateBadge } from "../view/parts.js";
import { problemList } from "../view/problems.js";

/** @import { Port } from "#api" */
/** @import { Node } from "../model/fabric.js" */

/** @param {string} key With its membership bit. */
function membership(key) {
  const base = `0x${(Number(key) & 0x7fff).toString(16).padStart(4, "0")}`;
  return h("div", {}, partitionLink(base), Number(key) & 0x8000 ? " full" : " limited");
}

/** @param {Port} port */
function portFacts(port) {
  return {
    "Port GUID": port.guid,
    LID: port.lid,
    Link: port.speed && `${port.width}x ${port.speed}, MTU ${port.mtuBytes}, ${words(port.state).toLowerCase()}`,
    Partitions: port.pkeys.filter((key) => Number(key) & 0x7fff).map(membership),
    "Alias GUIDs": port.aliasGuids.join(", "),
    "Virtual ports": port.virtualization?.ports.map(({ guid }) => guid).join(", "),
  };
}

/** @param {Node} node */
async function adapterCard(node) {
  const { ports } = node.absent ? { ports: [] } : await call("FabricService/ListPorts", { parent: `nodes/${node.id}` });
  const cables = node.links.map((cable) => {
    const [near, far] = endsFrom(cable, node);
    const port = cable.facts.absent ? undefined : ports.find(({ number }) => number === near.port);
    return [
      h("h3", {}, `Port ${near.port}`),
      facts({ Cable: [endLink(far), " ", stateBadge(live.health.of(cable))], ...(port && portFacts(port)) }),
    ];
  });
  return card(node.displayName, facts({ "Node GUID": node.id, "Calls itself": node.description }), cables);
}

/** @param {string[]} path The GUID of one of its adapters, or its name. */
export async function hostPage([id]) {
  const all = [...live.fabric.nodes.values()];
  const node = live.fabric.nodes.get(id) ?? all.find(({ host }) => host && host === id);
  if (!node) return empty(`There is no host ${id}. Press \`/\` to search.`);
  const adapters = node.host ? all.filter(({ host }) => host === node.host).sort(byName) : [node];
  const [events, ...cards] = await Promise.all([
    historyCard(adapters.length > 1 ? node.host : node.id),
    ...adapters.slice(0, 32).map(adapterCard),
  ]);
  const state = adapters
    .flatMap((adapter) => [adapter, ...adapter.links])
    .map((place) => live.health.of(place))
    .reduce(worse);
  const route = h(
    "a",
    { class: "button", href: address(["map"], { from: node.id, select: `nodes/${node.id}` }) },
    "Route from here",
  );
  return [
    heading(
      node.kind === "ADAPTER" ? "Host" : words(node.kind),
      node.host || node.displayName,
      stateBadge(state),
      mapLink(`nodes/${node.id}`),
      route,
    ),
    problemList(adapters.flatMap((adapter) => live.health.problemsAround(adapter))),
    columns(h("div", {}, cards), events),
  ];
}
