// The map's nodes, joined by their cables.

/** @import { MapCable, MapNode } from "#api" */
/** @typedef {MapNode & { links: Cable[] }} Node */
/** @typedef {{ node: Node, port: number }} End */
/** @typedef {{ one: End, other: End, facts: MapCable }} Cable */

/** @param {End} end */
export const portName = ({ node, port }) => `nodes/${node.id}/ports/${port}`;
/** @param {End} end */
export const endLabel = ({ node, port }) => `${node.displayName || node.id}/${port}`;
/** @param {Cable} cable */
export const cableLabel = ({ one, other }) => `${endLabel(one)} – ${endLabel(other)}`;
/** @param {Node} node */
export const isSwitch = (node) => node.kind === "SWITCH";
/** The end at `node`, and then the other. @param {Cable} cable @param {Node} node */
export const endsFrom = ({ one, other }, node) => (one.node === node ? [one, other] : [other, one]);

export class Fabric {
  /** @param {Iterable<MapNode>} nodes */
  constructor(nodes) {
    /** @type {Map<string, Node>} */
    this.nodes = new Map();
    /** @type {Cable[]} */
    this.cables = [];
    for (const node of nodes) {
      // NVIDIA's switches wrap their names in their model.
      const displayName = node.displayName.replace(/^MF0;([^:]+):\w+\/U1$/, "$1");
      const description = node.description || (displayName === node.displayName ? "" : node.displayName);
      this.nodes.set(node.id, { ...node, displayName, description, links: [] });
    }
    for (const node of this.nodes.values()) {
      for (const facts of node.cables) {
        const peer = this.nodes.get(facts.peer);
        if (!peer) continue;
        const cable = { one: { node, port: facts.port }, other: { node: peer, port: facts.peerPort }, facts };
        this.cables.push(cable);
        for (const end of new Set([node, peer])) end.links.push(cable);
      }
    }
  }

  /** @param {string} name A port's resource name. @returns {End | undefined} */
  end(name) {
    const [, id, , port = "0"] = name.split("/");
    const node = this.nodes.get(id);
    return node && { node, port: Number(port) };
  }

  /** The cable that is there comes before one that should be. @param {End} end */
  cablesAt({ node, port }) {
    const isHere = (/** @type {End} */ end) => end.node === node && end.port === port;
    return node.links
      .filter(({ one, other }) => isHere(one) || isHere(other))
      .sort((a, b) => +a.facts.absent - +b.facts.absent);
  }
}
