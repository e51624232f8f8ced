import { addMembers, removeMember } from "../actions/subnet.js";
import { allPages, call } from "../api/client.js";
import { live } from "../model/live.js";
import { byName } from "../model/search.js";
import { h } from "../view/dom.js";
import { count, number, rate, words } from "../view/format.js";
import { address, nodeLink, partitionLink } from "../view/links.js";
import {
  badge,
  card,
  choice,
  columns,
  empty,
  facts,
  field,
  form,
  heading,
  loadedCard,
  prose,
  table,
} from "../view/parts.js";

/** @import { Partition, PartitionMember } from "#api" */

const isClass = (/** @type {PartitionMember} */ { port }) => !port.startsWith("0x");
const origin = (/** @type {Partition} */ { policyDefined, apiDefined }) =>
  [policyDefined && "Policy", apiDefined && "API"].filter(Boolean).join(" and ");

/** @param {Partition} partition */
function size({ members }) {
  const classes = members.filter(isClass).map(({ port }) => port);
  const ports = members.length - classes.length;
  return [...classes, ...(ports || classes.length === 0 ? [count(ports, "port")] : [])].join(", ");
}

export async function partitionsPage() {
  const pages = await allPages((pageToken) => call("PartitionService/ListPartitions", { pageToken }));
  const partitions = pages.flatMap((page) => page.partitions);
  const list = table(["Key", "Name", "Members", "IPoIB", "Defined by"], partitions, (partition) => [
    partitionLink(partition.pkey),
    partition.displayName,
    size(partition),
    partition.ipoib ? "Yes" : "No",
    origin(partition),
  ]);
  const hint = empty("To make one, run `weft partition create`.");
  return [
    heading("", "Partitions", undefined),
    card(count(partitions.length, "partition"), partitions.length > 0 && list, hint),
  ];
}

/** @param {string} name */
async function isolation(name) {
  const { isolated, holes, memberCount } = await call("PartitionService/GetIsolation", { name });
  if (isolated)
    return h("p", {}, badge("good", "✓", "Isolated"), ` Nobody outside reaches its ${count(memberCount, "port")}.`);
  const items = holes.map(({ kind, cause, remedy }) =>
    h(
      "li",
      { class: "warning" },
      h("strong", {}, words(kind)),
      cause && h("p", {}, prose(cause)),
      remedy && h("p", { class: "remedy" }, h("span", {}, "What to do: "), prose(remedy)),
    ),
  );
  return [h("p", {}, badge("warning", "?", "Not isolated")), h("ul", { class: "problems" }, items)];
}

/** Names the ports that the caller can see. */
async function portNames() {
  /** In order of name. @type {Map<string, () => import("../view/dom.js").Child>} */
  const names = new Map();
  for (const node of [...live.fabric.nodes.values()].sort(byName)) {
    for (const guid of [node.id, ...node.portGuids]) names.set(guid, () => nodeLink(node));
  }
  if (live.may("MapService/GetMap")) return names;
  for (const { ports } of await allPages((pageToken) => call("FabricService/ListPorts", { pageToken }))) {
    for (const port of ports) names.set(port.guid, () => port.nodeDisplayName);
  }
  return names;
}

/** @param {string[]} path */
export async function partitionPage([name]) {
  const { partition } = await call("PartitionService/GetPartition", { name });
  if (!partition) return undefined;
  const { pkey, qos } = partition;
  const [names, proof] = await Promise.all([
    portNames(),
    pkey !== "0x7fff" && loadedCard("Isolation", () => isolation(pkey)),
  ]);
  const ranks = new Map([...names.keys()].map((guid, rank) => [guid, rank]));
  const sorted = partition.members.toSorted((a, b) => (ranks.get(a.port) ?? -1) - (ranks.get(b.port) ?? -1));
  const members = table(["Port", "Node", "Membership", ""], sorted, (member) => [
    member.port,
    names.get(member.port)?.() ?? (isClass(member) ? "" : "Not on the fabric"),
    words(member.membership) + (member.index0 ? ", tenant" : ""),
    partition.apiDefined && removeMember(pkey, member.port),
  ]);
  const adding = form(
    ({ ports, kind }) => void (ports && addMembers(pkey, ports.split(/[\s,;]+/).filter(Boolean), kind)),
    field("Ports", "ports", undefined, "Port GUIDs"),
    choice(
      "As",
      "kind",
      { full: "Full members", tenant: "Tenants", limited: "Limited members" },
      partition.members.some(({ index0 }) => index0) ? "tenant" : "full",
    ),
    h("button", {}, "Add"),
  );
  const about = facts({
    "Defined by": origin(partition),
    IPoIB: partition.ipoib && qos ? `MTU ${qos.mtuBytes}, ${rate(qos.rateMbps * 1e6)}` : "No",
    "Service level": qos && number(qos.serviceLevel),
  });
  const map =
    live.may("MapService/GetMap") &&
    h("a", { class: "button", href: address(["map"], { layer: pkey }) }, "Show on map");
  return [
    heading("Partition", `${pkey} ${partition.displayName}`, undefined, map),
    columns(
      card(
        "Members",
        partition.members.length > 0 ? members : empty("It has no members."),
        live.may("PartitionService/AddMembers") && adding,
      ),
      h("div", {}, proof, card("About", about)),
    ),
  ];
}
