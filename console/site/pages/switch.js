import { switchActions } from "../actions/ports.js";
import { call } from "../api/client.js";
import { endsFrom } from "../model/fabric.js";
import { STATES } from "../model/health.js";
import { live } from "../model/live.js";
import { h } from "../view/dom.js";
import { historyCard } from "../view/events.js";
import { words } from "../view/format.js";
import { endAddress, mapLink, nodeLink } from "../view/links.js";
import { card, columns, empty, facts, heading, stateBadge, table } from "../view/parts.js";
import { problemList } from "../view/problems.js";
import { crossingCard } from "./crossing.js";

/** @import { Node } from "../model/fabric.js" */

/** Odd ports are in the upper row, as on the device. @param {Node} node */
function frontPanel(node) {
  const last = Math.max(node.portCount, ...node.links.map((cable) => endsFrom(cable, node)[0].port));
  const socket = (/** @type {number} */ port) => {
    const [cable] = live.fabric.cablesAt({ node, port });
    const [state, peer] = [cable && STATES[live.health.of(cable)], cable && endsFrom(cable, node)[1]];
    const title = cable
      ? `Port ${port}: ${state.label}, to ${peer.node.displayName}/${peer.port}`
      : `Port ${port}: empty`;
    const sign = !cable ? "" : state.rank > 0 ? state.sign : peer.node.kind === "SWITCH" ? "◆" : "●";
    return h(
      "a",
      { href: endAddress({ node, port }), class: state?.tone ?? "vacant", title, "aria-label": title },
      port,
      h("b", {}, sign),
    );
  };
  const legend =
    "● to a host   ◆ to a switch   ! failing   ✕ missing   ⇄ not as planned   ? troubled   ‖ drained or disabled";
  return [
    h(
      "div",
      { class: "panel" },
      Array.from({ length: last }, (_, index) => socket(index + 1)),
    ),
    h("small", { class: "key" }, legend),
  ];
}

/** @param {string[]} path */
export async function switchPage([id]) {
  const node = live.fabric.nodes.get(id);
  if (!node) return empty(`There is no switch ${id}. Press \`/\` to search.`);
  const name = `nodes/${id}`;
  const [{ ports }, crossing, events] = await Promise.all([
    node.absent ? { ports: [] } : call("FabricService/ListPorts", { parent: name }),
    !node.absent && crossingCard(name),
    historyCard(id),
  ]);
  const cabled = node.links
    .map((cable) => ({ cable, ends: endsFrom(cable, node) }))
    .sort((a, b) => a.ends[0].port - b.ends[0].port);
  const cables = table(["Port", "Leads to", "Link", "State"], cabled, ({ cable, ends: [near, far] }) => {
    const port = ports.find(({ number }) => number === near.port);
    const link =
      port?.speed && !cable.facts.absent ? `${port.width}x ${port.speed}, ${words(port.state).toLowerCase()}` : "None";
    return [
      h("a", { href: endAddress(near) }, near.port),
      [nodeLink(far.node), `/${far.port}`],
      link,
      stateBadge(live.health.of(cable)),
    ];
  });
  const about = facts({
    GUID: node.id,
    LID: node.lids.join(),
    "Calls itself": node.description,
    Ports: node.portCount || undefined,
  });
  return [
    heading("Switch", node.displayName, stateBadge(live.health.of(node)), mapLink(name), switchActions(node)),
    problemList(live.health.problemsAround(node)),
    card("Front panel", frontPanel(node)),
    columns(card("Cables", cables), h("div", {}, card("About", about), crossing, events)),
  ];
}
