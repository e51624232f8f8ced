// How bad a problem is, and the state in which it puts a node or a cable.

/** @import { Problem, ProblemKind } from "#api" */
/** @import { Cable, Fabric, Node } from "./fabric.js" */
/** @typedef {keyof typeof STATES} State */

/** Each has a sign of its own, so that colour is never needed. A higher rank hides a lower one. */
export const STATES = {
  sound: { rank: 0, sign: "✓", label: "Sound", tone: "good" },
  drained: { rank: 1, sign: "‖", label: "Drained or disabled", tone: "notice" },
  troubled: { rank: 2, sign: "?", label: "Slow, congested or not active", tone: "warning" },
  miscabled: { rank: 3, sign: "⇄", label: "Not as planned", tone: "warning" },
  missing: { rank: 4, sign: "✕", label: "Missing", tone: "critical" },
  failing: { rank: 5, sign: "!", label: "Failing", tone: "critical" },
};

/** @type {ProblemKind[]} */
const CRITICAL = [
  "LOCAL_PORT_DOWN",
  "STORE_UNAVAILABLE",
  "DUPLICATE_GUID",
  "SILENT_NODE",
  "NO_LID",
  "ROUTING_FAILED",
  "LOST_SWITCH",
  "FLAPPING_SWITCH",
  "FAILING_LINK",
  "FLAPPING_LINK",
  "ISOLATION",
];
/** @type {ProblemKind[]} */
const NOTICES = ["DRAINED", "PAUSED", "UNPLANNED", "VIRTUAL_PORTS", "ADAPTIVE_ROUTING"];
/** @type {Partial<Record<ProblemKind, State>>} */
const STATE_OF = {
  FAILING_LINK: "failing",
  FLAPPING_LINK: "failing",
  FLAPPING_SWITCH: "failing",
  MISCABLED: "miscabled",
  UNPLANNED: "miscabled",
  DRAINED: "drained",
  LOST_SWITCH: "sound",
  LOST_LINK: "sound",
  MISSING_HOST: "sound",
};

export const SEVERITIES = /** @type {const} */ (["critical", "warning", "notice"]);

/** @param {Problem} problem @returns {(typeof SEVERITIES)[number]} */
export function severity({ kind }) {
  return CRITICAL.includes(kind) ? "critical" : NOTICES.includes(kind) ? "notice" : "warning";
}

/** @param {State} a @param {State} b */
export const worse = (a, b) => (STATES[b].rank > STATES[a].rank ? b : a);

export class Health {
  /** @param {Fabric} fabric @param {Problem[]} problems */
  constructor(fabric, problems) {
    /** Only what is not sound. @type {Map<Cable | Node, State>} */
    this.states = new Map();
    /** @type {Map<Cable | Node, Problem[]>} */
    this.problems = new Map();
    for (const node of fabric.nodes.values()) {
      if (node.absent || node.drained) this.mark(node, node.absent ? "missing" : "drained");
    }
    for (const cable of fabric.cables) {
      const { absent, disabled, drained, inactive } = cable.facts;
      if (disabled || drained) this.mark(cable, "drained");
      if (inactive) this.mark(cable, "troubled");
      if (!absent || disabled) continue;
      this.mark(cable, "missing");
      const usurpers = [cable.one, cable.other].flatMap((end) => fabric.cablesAt(end));
      for (const other of usurpers.filter(({ facts }) => !facts.absent)) this.mark(other, "miscabled");
    }
    for (const problem of problems) {
      const end = fabric.end(problem.port);
      const place = end && (fabric.cablesAt(end)[0] ?? end.node);
      if (!place) continue;
      this.problems.set(place, [...this.problemsOf(place), problem]);
      this.mark(place, STATE_OF[problem.kind] ?? "troubled");
    }
  }

  /** @param {Cable | Node} place @param {State} state */
  mark(place, state) {
    if (state !== "sound") this.states.set(place, worse(this.of(place), state));
  }

  /** @param {Cable | Node} place @returns {State} */
  of(place) {
    return this.states.get(place) ?? "sound";
  }

  /** @param {Cable | Node} place */
  problemsOf(place) {
    return this.problems.get(place) ?? [];
  }

  /** Those of a node and of its cables. @param {Node} node */
  problemsAround(node) {
    return [node, ...node.links].flatMap((place) => this.problemsOf(place));
  }
}
