// What can be done to the subnet as a whole, and to its partitions.

import { call } from "../api/client.js";
import { live } from "../model/live.js";
import { actionButton, ask } from "./dialog.js";

/** @import { Worker } from "#api" */

/** @param {string} word */
const quoted = (word) => (/^[\w.:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

export function acceptCabling() {
  return actionButton({
    verb: "Accept the cabling",
    subject: "as it is now",
    needs: "CablingService/AcceptCabling",
    command: "weft expected accept",
    run: async ({ validateOnly }) => (await call("CablingService/AcceptCabling", { validateOnly }, 120)).change,
  });
}

/** @param {Worker} standby */
export function failOver({ name }) {
  const rehearse = async () => {
    const { workers } = await call("WorkerService/ListWorkers", {});
    const standby = workers.find((worker) => worker.name === name && worker.role === "STANDBY");
    if (!standby) throw new Error(`${name} is no standby now; see \`weft members\``);
    const copy =
      standby.lag === 0 ? "has a current copy of the fabric" : "lacks a current copy, and may read the fabric first";
    return `${live.status?.leader?.name} would hand over to ${name}, which ${copy}. No LID changes.`;
  };
  const perform = async () => {
    const { formerMaster, master } = await call("WorkerService/Failover", { to: name }, 120);
    return `${master?.name} is the master, in place of ${formerMaster}.`;
  };
  return actionButton({
    verb: "Fail over",
    subject: `to ${name}`,
    needs: "WorkerService/Failover",
    command: `weft failover --to ${quoted(name)}`,
    run: ({ validateOnly }) => (validateOnly ? rehearse() : perform()),
  });
}

/** @param {string} key @param {string} port */
export function removeMember(key, port) {
  return actionButton({
    verb: "Remove",
    subject: `${port} from ${key}`,
    needs: "PartitionService/RemoveMembers",
    command: `weft partition remove ${key} ${quoted(port)} --wait`,
    run: async ({ validateOnly }) =>
      (await call("PartitionService/RemoveMembers", { name: key, ports: [port], validateOnly, wait: true }, 120))
        .change,
  });
}

/** @param {string} key @param {string[]} ports @param {string} kind `tenant`, `full` or `limited`. */
export function addMembers(key, ports, kind) {
  /** @type {import("#api").PartitionMember[]} */
  const members = ports.map((port) => ({
    port,
    membership: kind === "limited" ? "LIMITED" : "FULL",
    index0: kind === "tenant",
  }));
  const flag = kind === "tenant" ? "--index0" : `--membership ${kind}`;
  return ask({
    verb: "Add",
    subject: `${ports.join(", ")} to ${key}`,
    needs: "PartitionService/AddMembers",
    command: `weft partition add ${key} ${ports.map(quoted).join(" ")} ${flag} --wait`,
    run: async ({ validateOnly }) =>
      (await call("PartitionService/AddMembers", { name: key, members, validateOnly, wait: true }, 120)).change,
  });
}
