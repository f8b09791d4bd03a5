// What the page has seen of the open key, poll by poll.

/** @import { ArmParameters, ArmReport, KeyParameters, KeyReport } from "./wire.js" */
/** @import { Plot, Sample } from "./chart.js" */
/** @typedef {ArmParameters & ArmReport & { name: string }} Arm */
import { fromLowest, shares } from "./axes.js";
import { percent, score, time } from "./format.js";
import { LIVE } from "./ranges.js";

/** Polls further apart than this are not joined: the page was not looking. */
const GAP_MS = 10_000;
const SHORTEST_SPAN_MS = 20_000;

export class Series {
  /** @type {Arm[]} the busiest first */
  arms = [];
  semantics = "";
  composition = "";
  guardedShare = 0;
  qualityEvidence = 0;
  /** @type {Sample[]} the oldest first */
  #samples = [];

  /** @type {(atMs: number, parameters: KeyParameters, report: KeyReport) => void} */
  add(atMs, parameters, report) {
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

    this.#samples = this.#samples.filter(({ toMs }) => toMs < atMs && toMs >= atMs - LIVE.spanMs);
    const lastMs = this.#samples.at(-1)?.toMs ?? 0;
    const figures = (/** @type {Arm} */ { mean, interval: [low, high], recent_share: share }) => ({
      score: mean,
      low,
      high,
      share,
    });
    const arms = new Map(this.arms.map((arm) => [arm.name, figures(arm)]));
    this.#samples.push({ fromMs: atMs - lastMs > GAP_MS ? atMs - 1000 : lastMs, toMs: atMs, arms });
  }

  /** @returns {Plot} */
  plot() {
    const samples = this.#samples;
    const { fromMs } = samples[0];
    return {
      fromMs,
      toMs: Math.max(samples[samples.length - 1].toMs, fromMs + SHORTEST_SPAN_MS),
      samples,
      describe: ({ toMs }) => time(toMs),
      panels: [
        { title: "Score", column: "Score", figure: "score", format: score, axis: fromLowest, band: ["low", "high"] },
        { title: "Share of traffic", column: "Traffic", figure: "share", format: percent, axis: shares, stacks: true },
      ],
    };
  }
}
