// Is anything wrong, and what is to be done?

import { acceptCabling, failOver } from "../actions/subnet.js";
import { call } from "../api/client.js";
import { SEVERITIES, severity } from "../model/health.js";
import { live } from "../model/live.js";
import { chart } from "../view/chart.js";
import { h } from "../view/dom.js";
import { historyCard } from "../view/events.js";
import { count, milliseconds, moment, number, rate, words } from "../view/format.js";
import { badge, card, columns, empty, facts, heading, loadedCard, table } from "../view/parts.js";
import { SIGNS, problemList } from "../view/problems.js";

function tiles() {
  const counts = live.status?.fabric;
  /** @param {string} label @param {number} value @param {string} note */
  const tile = (label, value, note) =>
    h("a", { href: "#/map" }, h("small", {}, label), h("b", {}, number(value)), h("small", {}, note));
  const absent = [...live.fabric.nodes.values()].filter((node) => node.absent);
  const missing = (/** @type {number} */ amount) => (amount ? `${number(amount)} missing` : "none missing");
  const switches = absent.filter((node) => node.kind === "SWITCH").length;
  return (
    counts &&
    h(
      "div",
      { class: "tiles" },
      tile("Switches", counts.switches, missing(switches)),
      tile("Adapters", counts.adapters, missing(absent.length - switches)),
      tile("Active links", counts.activeLinks, missing(live.fabric.cables.filter(({ facts }) => facts.absent).length)),
      tile("Unusable host ports", counts.unusableHostPorts, "linked, and not active or routed"),
    )
  );
}

function workers() {
  const { status, report } = live;
  const isStoreDown = report.problems.some(({ kind }) => kind === "STORE_UNAVAILABLE");
  const sweep = status?.lastSweep;
  return card(
    "Workers",
    table(["Name", "Role", ""], live.workers, (worker) => [
      worker.name,
      worker.role === "UNSPECIFIED" ? "No answer" : words(worker.role) + (worker.lag ? `, ${worker.lag} behind` : ""),
      worker.role === "STANDBY" && failOver(worker),
    ]),
    facts({
      Store: [status?.store || "In memory only", " ", isStoreDown && badge("critical", "!", "Unavailable")],
      Routing: status?.routing?.engine || "The tables that were found",
      "Last sweep": sweep && `${moment(milliseconds(sweep.endTime))}, ${count(sweep.writes, "write")}`,
      Version: status?.version,
    }),
  );
}

async function trend() {
  const { points, interval } = await call("CounterService/GetCounterTrend", {});
  if (points.length === 0)
    return empty(`The first figures come after two readings, ${number(milliseconds(interval) / 1000)} s apart.`);
  /** @param {"bitsPerSecond" | "cableErrors" | "discards"} key @returns {[number, number][]} */
  const series = (key) => points.map((point) => [milliseconds(point.endTime), point[key]]);
  return [
    chart("Traffic on all cables", "notice", series("bitsPerSecond"), rate),
    chart("Cable errors per reading", "critical", series("cableErrors"), number),
    chart("Dropped packets per reading", "warning", series("discards"), number),
  ];
}

export async function overviewPage() {
  const [events, counters] = await Promise.all([historyCard(), loadedCard("Traffic and errors", trend)]);
  const { problems, accepted } = live.report;
  const tally = SEVERITIES.map((level) => {
    const amount = problems.filter((problem) => severity(problem) === level).length;
    return amount > 0 && badge(level, SIGNS[level], level === "critical" ? `${amount} critical` : count(amount, level));
  });
  const isUp = live.fabric.nodes.size > 0;
  const title =
    problems.length > 0 ? count(problems.length, "problem") : isUp ? "The fabric is healthy" : "No fabric yet";
  const nothing = empty(
    isUp ? "Nothing is wrong." : "Weft has not found any node. `weft status` says what it is waiting for.",
  );
  const known =
    accepted.length > 0 &&
    h("details", {}, h("summary", {}, `${number(accepted.length)} accepted`), problemList(accepted));
  return [
    heading("", title, tally, acceptCabling()),
    tiles(),
    columns(
      h("div", {}, card("Problems", problemList(problems) || nothing, known), events),
      h("div", {}, workers(), counters),
    ),
  ];
}
