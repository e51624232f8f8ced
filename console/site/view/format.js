// Figures and names as people read them.

/** @import { Duration, Timestamp } from "#api" */

/** @param {number} value */
export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 2 : 0 });
/** @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : noun.endsWith("ch") ? "es" : "s"}`;
/** @param {Timestamp | Duration | undefined} time */
export const milliseconds = (time) => (time ? time.seconds * 1000 + time.nanos / 1e6 : 0);
/** @param {number} at */
export const clock = (at) => new Date(at).toLocaleTimeString("en-GB");

/** @param {number} at */
export function moment(at) {
  const date = new Date(at);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? clock(at) : `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${clock(at)}`;
}

/** @param {number} bitsPerSecond */
export function rate(bitsPerSecond) {
  const step = Math.min(5, Math.floor(Math.log10(Math.max(1, bitsPerSecond)) / 3));
  return `${number(bitsPerSecond / 1000 ** step)} ${["", "k", "M", "G", "T", "P"][step]}b/s`;
}

/** `FAILING_LINK` becomes `Failing link`. @param {string} name */
export function words(name) {
  return (name[0].toUpperCase() + name.slice(1).toLowerCase().replaceAll("_", " ")).replace(/\b(lid|guid)\b/, (word) =>
    word.toUpperCase(),
  );
}
