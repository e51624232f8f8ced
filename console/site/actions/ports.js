// What can be done to a cable or a switch.

import { call } from "../api/client.js";
import { cableLabel, portName } from "../model/fabric.js";
import { actionButton } from "./dialog.js";

/** @import { Given, PortSettings } from "#api" */
/** @import { Cable, End, Node } from "../model/fabric.js" */

/** By GUID, since a host's description must never reach a shell. @param {End} end */
const argument = ({ node, port }) => (port ? `${node.id}/${port}` : node.id);

/** @param {string} verb @param {string} command @param {string} subject @param {End} end @param {Given<PortSettings>} settings */
function setting(verb, command, subject, end, settings) {
  const request = {
    port: { name: portName(end), settings },
    updateMask: { paths: Object.keys(settings).map((key) => `settings.${key}`) },
  };
  return actionButton({
    verb,
    subject,
    needs: "FabricService/UpdatePort",
    command: `weft ${command} ${argument(end)}`,
    run: async (mode) => (await call("FabricService/UpdatePort", { ...request, ...mode }, 120)).change,
  });
}

/** @param {string} subject @param {End} end @param {boolean} isDrained */
function drain(subject, end, isDrained) {
  return setting(isDrained ? "Undrain" : "Drain", isDrained ? "undrain" : "drain", subject, end, {
    drained: !isDrained,
  });
}

/** @param {string} subject @param {End} end @param {boolean} isAbsent */
function simulations(subject, end, isAbsent) {
  const choices = /** @type {const} */ ([
    ["Pull", "SimulatorService/PullCable", "The simulator would take the link away."],
    ["Degrade", "SimulatorService/DegradeCable", "The simulator would have the link collect symbol errors."],
    ["Restore", "SimulatorService/RestoreCable", "The simulator would put a sound cable in."],
  ]);
  return choices.slice(isAbsent ? 2 : 0).map(([verb, needs, effect]) =>
    actionButton({
      verb,
      subject,
      needs,
      command: `weft sim ${verb.toLowerCase()} ${argument(end)}`,
      run: async ({ validateOnly }) => (validateOnly ? effect : (await call(needs, { port: argument(end) })).summary),
    }),
  );
}

/** @param {string} subject @param {End} end @param {boolean} isDisabled */
export function power(subject, end, isDisabled) {
  const verb = isDisabled ? "Enable" : "Disable";
  return setting(verb, `port ${verb.toLowerCase()}`, subject, end, { enabled: isDisabled });
}

/** @param {Cable} cable */
export function cableActions(cable) {
  const [{ one, other, facts }, subject] = [cable, cableLabel(cable)];
  const end = one.node.absent ? other : one;
  const reset = actionButton({
    verb: "Reset",
    subject,
    needs: "FabricService/ResetPort",
    command: `weft port reset ${argument(end)}`,
    run: async (mode) => (await call("FabricService/ResetPort", { name: portName(end), ...mode }, 120)).change,
  });
  return [
    other.node.kind === "SWITCH" && drain(subject, end, facts.drained),
    power(subject, end, facts.disabled),
    !facts.absent && reset,
    ...simulations(subject, end, facts.absent),
  ];
}

/** @param {Node} node */
export function switchActions(node) {
  const end = { node, port: 0 };
  return [
    !node.absent && drain(node.displayName, end, node.drained),
    ...simulations(`the cables of ${node.displayName}`, end, node.absent),
  ];
}
