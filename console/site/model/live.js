// What the page knows of the fabric, and how old that is.

import { Code, call, cause, hasCode } from "../api/client.js";
import { Fabric } from "./fabric.js";
import { Health } from "./health.js";

/** @import { Calls, GetCallerResponse, GetHealthResponse, MapNode, Worker, WorkerStatus } from "#api" */

const INTERVAL_MS = 400;
const HIDDEN_INTERVAL_MS = 5000;
/** An answer that takes longer leaves the page marked as old until it comes. */
const LATE_MS = 1500;
/** Some problems and roles change without an event. */
const REFRESH_MS = 5000;

class Live extends EventTarget {
  /** @type {GetCallerResponse | undefined} */ caller;
  /** @type {WorkerStatus | undefined} */ status;
  /** @type {Worker[]} */ workers = [];
  /** @type {GetHealthResponse} */ report = { problems: [], accepted: [], traps: [] };
  /** @type {Map<string, MapNode>} */ #nodes = new Map();
  fabric = new Fabric([]);
  health = new Health(this.fabric, []);
  revision = "";
  counterMark = "";
  #eventMark = "";
  #refreshedAt = 0;
  /** When all of it was last known to be current; 0 before the first answer. */
  seenAt = 0;
  /** Why it is not current; empty if it is. */
  blindness = "";
  /** Why the server wants a token; empty if it does not. */
  refusal = "";
  /** @type {{ master: string, at: number } | undefined} */ takeover;
  #master = "";

  /** @param {keyof Calls} name */
  may(name) {
    return this.caller?.allowedCalls.includes(name) ?? false;
  }

  /** Sends `contact` after each attempt, and `change` when there is something new to show. */
  async run() {
    for (;;) {
      const late = setTimeout(() => this.#setBlindness("the worker is slow to answer"), LATE_MS);
      try {
        const hasChanged = (await this.#poll()) || this.blindness !== "";
        [this.seenAt, this.refusal] = [Date.now(), ""];
        this.#setBlindness("");
        if (hasChanged) this.dispatchEvent(new Event("change"));
      } catch (error) {
        this.refusal = hasCode(error, Code.UNAUTHENTICATED) ? cause(error) : "";
        this.refresh();
        this.#setBlindness(cause(error));
      }
      clearTimeout(late);
      await new Promise((resolve) => setTimeout(resolve, document.hidden ? HIDDEN_INTERVAL_MS : INTERVAL_MS));
      // Each refused call goes into the history.
      if (this.refusal) return;
    }
  }

  /** Has the next poll read everything. */
  refresh() {
    this.#refreshedAt = 0;
  }

  /** @param {string} blindness */
  #setBlindness(blindness) {
    this.blindness = blindness;
    this.dispatchEvent(new Event("contact"));
  }

  async #poll() {
    const isDue = Date.now() - this.#refreshedAt > REFRESH_MS;
    if (isDue) this.#refreshedAt = Date.now();
    if (isDue || !this.may("MapService/GetMap")) this.caller = await call("WorkerService/GetCaller", {}, 5);
    if (!this.may("MapService/GetMap")) return isDue;

    const [map] = await Promise.all([call("MapService/GetMap", { since: this.revision }), this.#readStatus()]);
    const hasMoved = map.revision !== this.revision;
    if (hasMoved) {
      if (map.whole) this.#nodes.clear();
      for (const node of map.nodes) this.#nodes.set(node.id, node);
      [this.revision, this.fabric] = [map.revision, new Fabric(this.#nodes.values())];
      this.health = new Health(this.fabric, this.report.problems);
    }
    if (!isDue && !hasMoved && map.eventMark === this.#eventMark && map.counterMark === this.counterMark) return false;
    const [report, { workers }] = await Promise.all([
      call("SubnetService/GetHealth", {}),
      call("WorkerService/ListWorkers", {}),
    ]);
    [this.report, this.workers, this.#eventMark, this.counterMark] = [report, workers, map.eventMark, map.counterMark];
    this.health = new Health(this.fabric, report.problems);
    return true;
  }

  async #readStatus() {
    this.status = (await call("WorkerService/GetStatus", {}, 5)).status;
    const master = this.status?.leader?.name;
    if (master && this.#master && master !== this.#master) this.takeover = { master, at: Date.now() };
    this.#master = master ?? this.#master;
  }
}

export const live = new Live();
