// What the page has seen of one key. The learner keeps no time series, so a chart starts when the page opens.

/** @import { ArmParameters, ArmReport, Change, KeyParameters, KeyReport } from "./wire.js" */
/** @typedef {ArmParameters & ArmReport & { name: string }} Arm */
/** @typedef {{ atMs: number, arms: Map<string, ArmReport> }} Sample */

const KEPT_MS = 10 * 60_000;
const COLOURS = [0, 1, 2, 3, 4, 5, 6, 7];

export class Series {
  /** @type {Arm[]} the busiest first */
  arms = [];
  /** @type {Sample[]} the oldest first */
  samples = [];
  /** @type {Change[]} the newest first */
  changes = [];
  /** @type {Map<string, number>} the arms that are drawn; each keeps its colour while it is among them */
  colours = new Map();
  semantics = "";
  composition = "";
  guardedShare = 0;
  qualityEvidence = 0;

  /** @type {(atMs: number, parameters: KeyParameters, report: KeyReport, changes: Change[]) => void} */
  add(atMs, parameters, report, changes) {
    const estimates = new Map(Object.entries(report.arms));
    this.arms = Object.entries(parameters.arms).flatMap(([name, arm]) => {
      const estimate = estimates.get(name);
      return estimate ? [{ name, ...arm, ...estimate }] : [];
    });
    // Whole percents, so that idle arms do not swap places on noise.
    const share = (/** @type {Arm} */ arm) => Math.round(100 * arm.recent_share);
    this.arms.sort((one, other) => share(other) - share(one) || other.mean - one.mean);
    this.semantics = parameters.semantics;
    this.composition = parameters.composition;
    this.guardedShare = report.guarded_share;
    this.qualityEvidence = parameters.quality_evidence;
    this.changes = changes;
    this.samples = this.samples.filter((sample) => sample.atMs < atMs && sample.atMs >= atMs - KEPT_MS);
    this.samples.push({ atMs, arms: estimates });
    this.#recolour();
  }

  /** @type {(arm: string) => string} the class that gives an arm its colour */
  colour(arm) {
    return `colour-${this.colours.get(arm) ?? "other"}`;
  }

  #recolour() {
    const leaders = this.arms.slice(0, COLOURS.length).map((arm) => arm.name);
    this.colours = new Map([...this.colours].filter(([arm]) => leaders.includes(arm)));
    const free = COLOURS.filter((colour) => ![...this.colours.values()].includes(colour));
    const newcomers = leaders.filter((arm) => !this.colours.has(arm)).sort();
    newcomers.forEach((arm, index) => this.colours.set(arm, free[index]));
  }
}
