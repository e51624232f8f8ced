// A simulated fabric with a few things wrong.

/** @param {import("../tests/rig.js").Rig} rig @param {string} fabric */
export async function troubledFabric(rig, fabric) {
  const worker = await rig.worker(["--simulate", fabric, "--counter-interval", "2s"]);
  const { weft } = worker;
  /** @type {{ node_kind: string, name: string, guid: string, peer?: { name: string } }[]} */
  const ports = JSON.parse(await weft("--json", "ports"));
  const ofSwitches = new Set(ports.filter((port) => port.node_kind === "switch").map(({ name }) => name));
  const hosts = ports.filter((port) => port.node_kind === "adapter" && port.peer);
  const trunks = ports.filter(({ name, peer }) => ofSwitches.has(name) && ofSwitches.has(peer?.name ?? ""));
  const at = (/** @type {typeof ports} */ list, /** @type {number} */ share) =>
    list[Math.floor(list.length * share)].name;
  await weft("expected", "accept");
  await weft(
    "partition",
    "create",
    "0x10",
    "--name",
    "storage",
    ...hosts.slice(0, Math.min(200, hosts.length / 3)).map(({ guid }) => guid),
  );
  await weft("sim", "degrade", at(trunks, 0.2));
  await weft("sim", "pull", at(trunks, 0.55));
  await weft("sim", "pull", at(hosts, 0.4));
  await weft("drain", at(trunks, 0.85), "--force");
  return worker;
}
