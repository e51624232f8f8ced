// Says so when the page cannot be believed.

import { live } from "../model/live.js";
import { h } from "./dom.js";
import { clock } from "./format.js";
import { prose } from "./parts.js";

const TAKEOVER_SHOWN_MS = 30_000;

/** @param {string} tone @param {string} title @param {import("./dom.js").Child[]} rest */
const notice = (tone, title, ...rest) => h("p", { class: tone }, h("strong", {}, title), " ", ...rest);

function otherWorkers() {
  const others = live.workers.filter(({ name, address }) => name !== live.status?.name && /^https?:\/\//.test(address));
  const links = others.map(({ name, address }) => [
    " ",
    h("a", { href: `${address.replace(/\/$/, "")}/${location.hash}` }, name),
  ]);
  return others.length > 0 && h("span", {}, " Or open another worker's console:", links);
}

export function banner() {
  const { status, takeover, blindness, seenAt } = live;
  if (live.refusal || (!seenAt && !blindness)) return undefined;
  if (!seenAt) return notice("warning", "Waiting for Weft:", prose(blindness), ". Still trying.");
  if (blindness) {
    const age = `. What you see is from ${clock(seenAt)}. Reconnecting by itself.`;
    return notice("critical", "Out of date:", prose(blindness), age, otherWorkers());
  }
  if (status?.foreignMaster) return notice("warning", "Another subnet manager runs the fabric.", "Weft only watches.");
  if (status && (!status.leader || ["TAKING_OVER", "FENCED", "OFFLINE"].includes(status.role))) {
    return notice("critical", "No master is in touch with this worker.", "What you see may be old.", otherWorkers());
  }
  if (takeover && Date.now() - takeover.at < TAKEOVER_SHOWN_MS) {
    return notice("notice", "Failover:", `${takeover.master} took over at ${clock(takeover.at)}.`);
  }
  return status?.paused && notice("warning", "Paused:", prose("Weft writes nothing until `weft resume`."));
}
