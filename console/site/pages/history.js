import { h } from "../view/dom.js";
import { KINDS, eventList } from "../view/events.js";
import { words } from "../view/format.js";
import { address } from "../view/links.js";
import { choice, field, form, heading, loadedCard } from "../view/parts.js";

const MOST = 500;

/** @param {string} label @param {string} name @param {string | undefined} instant */
function timeField(label, name, instant) {
  const at = new Date(instant ?? NaN);
  const local = isNaN(+at) ? undefined : new Date(+at - at.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  return h("label", {}, h("span", {}, label), h("input", { name, type: "datetime-local", value: local }));
}

/** @param {string | undefined} instant */
function timestamp(instant) {
  if (!instant) return undefined;
  if (!(Date.parse(instant) >= 0)) throw new Error(`"${instant}" is not a time; choose one above`);
  return { seconds: Math.floor(Date.parse(instant) / 1000) };
}

/** @param {string[]} _ @param {import("../view/links.js").Query} query */
export async function historyPage(_, { port, kind, since, until }) {
  // In UTC, so that the address means the same to a reader elsewhere.
  const instant = (/** @type {string} */ local) => local && new Date(local).toISOString();
  const filters = form(
    (values) =>
      (location.hash = address(["history"], { ...values, since: instant(values.since), until: instant(values.until) })),
    field("Port, node or host", "port", port, "Any"),
    choice("Kind", "kind", { "": "Any", ...Object.fromEntries(KINDS.map((kind) => [kind, words(kind)])) }, kind),
    timeField("From", "since", since),
    timeField("Until", "until", until),
    h("button", {}, "Filter"),
  );
  const load = async () =>
    eventList({ port, kinds: kind ? [kind] : [], startTime: timestamp(since), endTime: timestamp(until), tail: MOST });
  return [heading("", "History", undefined), filters, await loadedCard(`The newest ${MOST} events that fit`, load)];
}
