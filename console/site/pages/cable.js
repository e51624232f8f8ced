import { cableActions, power } from "../actions/ports.js";
import { call } from "../api/client.js";
import { cableLabel, endLabel, portName } from "../model/fabric.js";
import { live } from "../model/live.js";
import { chart } from "../view/chart.js";
import { h } from "../view/dom.js";
import { historyCard } from "../view/events.js";
import { milliseconds, number, rate, words } from "../view/format.js";
import { mapLink, nodeLink } from "../view/links.js";
import { badge, columns, empty, facts, failure, heading, loadedCard, stateBadge, table } from "../view/parts.js";
import { problemList } from "../view/problems.js";
import { crossingCard } from "./crossing.js";

/** @import { CounterReading } from "#api" */
/** @import { End } from "../model/fabric.js" */

const BITS_PER_WORD = 32;
const isTraffic = (/** @type {CounterReading} */ { name }) => /^(transmit|receive)_(words|packets|wait)$/.test(name);

/** @param {End} end */
async function counters(end) {
  const { portCounters, round } = await call("CounterService/ListPortCounters", {
    parent: portName(end),
    withRates: true,
  });
  const found = portCounters.find(({ port }) => port?.name === portName(end));
  if (!found || !found.counters.some(({ rates }) => rates.length > 0))
    return empty("Its counters have not been read twice yet.");
  /** @param {CounterReading} counter @param {number} factor @returns {[number, number][]} */
  const series = ({ rates }, factor) =>
    rates.map((value, index) => [
      milliseconds(round?.endTime) - ((rates.length - 1 - index) * milliseconds(found.window)) / rates.length,
      value * factor,
    ]);
  const charts = found.counters.map((counter) => {
    if (counter.rates.length === 0) return undefined;
    if (counter.name === "transmit_words") return chart("Sent", "notice", series(counter, BITS_PER_WORD), rate);
    return (
      !isTraffic(counter) &&
      counter.recent > 0 &&
      chart(`${words(counter.name)} per second`, "critical", series(counter, 1), number)
    );
  });
  const totals = table(["Counter", "Total", "Recent"], found.counters, ({ name, total, recent, saturated }) => [
    words(name),
    (saturated ? "over " : "") + number(total),
    number(recent),
  ]);
  const verdict = facts({
    Counters: words(found.condition),
    "Bit error rate": found.bitErrorRate > 0 && found.bitErrorRate.toExponential(1),
  });
  return [verdict, ...charts, h("details", {}, h("summary", {}, "All counters"), totals)];
}

/** @param {End} end */
function endCard(end) {
  return loadedCard(endLabel(end), async () => {
    if (end.node.absent) return h("p", {}, nodeLink(end.node), " is not on the fabric.");
    const [{ port }, counted] = await Promise.all([
      call("FabricService/GetPort", { name: portName(end) }),
      counters(end).catch(failure),
    ]);
    const about = facts({
      [words(end.node.kind)]: nodeLink(end.node),
      State: port && `${words(port.state)}, ${words(port.physicalState).toLowerCase()}`,
      Link: port?.speed && `${port.width}x ${port.speed}, ${rate(port.rateMbps * 1e6)}, MTU ${port.mtuBytes}`,
    });
    return [about, ...[counted].flat()];
  });
}

/** @param {string[]} path The node and the port at either end. */
export async function cablePage([id, port]) {
  const end = live.fabric.end(`nodes/${id}/ports/${port}`);
  if (!end) return empty(`There is no node ${id}. Press \`/\` to search.`);
  const [name, [cable, planned]] = [portName(end), live.fabric.cablesAt(end)];
  if (!cable) {
    const { port } = await call("FabricService/GetPort", { name });
    const action = power(endLabel(end), end, port?.physicalState === "DISABLED");
    return [
      heading("Port", endLabel(end), badge("quiet", "○", "No cable"), mapLink(name), action),
      columns(await endCard(end), await historyCard(name)),
    ];
  }
  const [one, other, crossing, events] = await Promise.all([
    endCard(cable.one),
    endCard(cable.other),
    !cable.facts.absent && crossingCard(name),
    historyCard(name),
  ]);
  const drained = live.health.of(cable) !== "drained" && cable.facts.drained && stateBadge("drained");
  return [
    heading(
      "Cable",
      cableLabel(cable),
      [stateBadge(live.health.of(cable)), drained],
      mapLink(name),
      cableActions(cable),
    ),
    problemList(live.health.problemsOf(cable)),
    planned && h("p", {}, `The plan has ${cableLabel(planned)} here.`),
    h("div", { class: "columns even" }, one, other, events, crossing),
  ];
}
