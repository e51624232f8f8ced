// Shows an action's dry run and its command, asks, and then shows what came of it.

import { Code, cause, hasCode } from "../api/client.js";
import { live } from "../model/live.js";
import { h, update } from "../view/dom.js";
import { count } from "../view/format.js";
import { badge, empty, facts, failure, prose } from "../view/parts.js";
import { problemList } from "../view/problems.js";

/** @import { Calls, Change } from "#api" */
/** @import { Child } from "../view/dom.js" */
/** @typedef {{ validateOnly: boolean, force: boolean }} Mode */
/**
 * @typedef {object} Action
 * @property {string} verb
 * @property {string} subject
 * @property {keyof Calls} needs
 * @property {string} command
 * @property {(mode: Mode) => Promise<Change | string | undefined>} run A string says what will be, or was, done.
 */

/** @param {Change} change */
function planned({ changed, plan, summary }) {
  if (!changed || !plan) return h("p", {}, changed ? prose(summary) : "Nothing would change.");
  /** @type {[number, string][]} */
  const writes = [
    [plan.lftBlocks, "routing block"],
    [plan.mftBlocks, "multicast block"],
    [plan.pkeyBlocks, "P_Key block"],
    [plan.portWrites + plan.switchWrites, "setting"],
  ];
  const uplinks = plan.uplinks.slice(0, 3).map((leaf) => `${leaf.left} of ${leaf.total} at ${leaf.displayName}`);
  const known = new Set(live.report.problems.map(({ message }) => message));
  return [
    facts({
      Change: summary,
      Writes: writes.flatMap(([amount, noun]) => (amount ? count(amount, noun) : [])).join(", ") || "None",
      "Links that go down": plan.linksReset || undefined,
      "LIDs that change": plan.lidsChanged || undefined,
      "Uplinks left": uplinks.join(", "),
      "Hosts cut off":
        plan.cutOff.slice(0, 20).join(", ") + (plan.cutOff.length > 20 ? ` and ${plan.cutOff.length - 20} more` : ""),
    }),
    problemList(plan.problems.filter(({ message, kind }) => kind !== "DRAINED" && !known.has(message))),
  ];
}

/** @param {Change | string | undefined} change */
function outcome(change) {
  if (typeof change !== "object") return h("p", {}, badge("good", "✓", "Done"), " ", change);
  if (change.unmet.length > 0) {
    const reasons = h(
      "ul",
      {},
      change.unmet.map((reason) => h("li", {}, prose(reason))),
    );
    return [h("p", {}, badge("warning", "?", "Stored, and not applied")), reasons];
  }
  const label = !change.changed ? "Nothing changed" : change.applied ? "Applied" : "Stored";
  return h(
    "p",
    {},
    badge("good", "✓", label),
    " ",
    change.summary,
    change.sweep && `, with ${count(change.sweep.writes, "write")}`,
  );
}

/** @param {Action} action */
export async function ask({ verb, subject, command, run }) {
  const body = h("div", { "aria-live": "polite" });
  const title = `${verb} ${subject}`;
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, h("h2", {}, title), body);
  /** @param {boolean} force @param {Child} content @param {string} leave @param {Child} [next] */
  const show = (force, content, leave, next) => {
    const same = [h("h3", {}, "The same on the command line"), h("pre", {}, command + (force ? " --force" : ""))];
    const close = h("button", { onclick: () => dialog.close() }, leave);
    update(body, h("div", {}, content), same, h("div", { class: "actions" }, close, next));
    close.focus();
  };
  const perform = async (/** @type {boolean} */ force) => {
    show(force, empty("Working…"), "Close");
    const unknown = (/** @type {unknown} */ error) =>
      hasCode(error, Code.UNAVAILABLE) &&
      empty("It may have been done all the same. Look in the history before you repeat it.");
    show(
      force,
      await run({ validateOnly: false, force }).then(outcome, (error) => [failure(error), unknown(error)]),
      "Close",
    );
    live.refresh();
  };
  const rehearse = async (/** @type {boolean} */ force) => {
    show(force, empty("Trying it without writing…"), "Cancel");
    try {
      const change = await run({ validateOnly: true, force });
      const content = typeof change === "object" ? planned(change) : h("p", {}, change);
      const confirm = h(
        "button",
        { class: force ? "danger" : "primary", onclick: () => perform(force) },
        force ? `${verb} anyway` : verb,
      );
      show(force, [h("h3", {}, "Dry run: nothing is changed yet"), ...[content].flat()], "Cancel", confirm);
    } catch (error) {
      const canForce = !force && cause(error).includes("--force");
      show(
        force,
        failure(error),
        "Cancel",
        canForce && h("button", { onclick: () => rehearse(true) }, "Dry run with force"),
      );
    }
  };
  document.body.append(dialog);
  dialog.showModal();
  await rehearse(false);
}

/** Nothing for a caller who may not do it. @param {Action} action */
export function actionButton(action) {
  return live.may(action.needs) && h("button", { title: action.command, onclick: () => ask(action) }, action.verb);
}
