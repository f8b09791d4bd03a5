// The learner's rows of usage, laid out for the chart.

/** @import { Usage, UsageRow } from "./wire.js" */
/** @import { Figures, Plot, Sample } from "./chart.js" */
import { fromZero, logarithmic, shares } from "./axes.js";
import { day, dollarSum, duration, grade, milliseconds, minute, percent } from "./format.js";

/** @type {(usage: Usage, stepMs: number) => Plot} */
export function plotSteps({ from_ms: fromMs, to_ms: endMs, rows }, stepMs) {
  const toMs = fromMs + Math.ceil((endMs - fromMs) / stepMs) * stepMs;
  /** @type {Sample[]} */
  const samples = [...Map.groupBy(rows, (row) => row.at_ms)].map(([atMs, rows]) => {
    const served = sum(rows, (row) => row.completions);
    const byArm = [...Map.groupBy(rows, (row) => row.arm)];
    return { fromMs: atMs, toMs: atMs + stepMs, arms: new Map(byArm.map(([arm, own]) => [arm, figures(own, served)])) };
  });
  const spent = `Dollars in each ${duration(stepMs)}`;
  return {
    fromMs,
    toMs,
    samples,
    describe: (sample) => `${day(sample.fromMs)}, ${minute(sample.fromMs)}–${minute(sample.toMs)}`,
    panels: [
      { title: "Share of answers", column: "Share", figure: "share", format: percent, axis: shares, stacks: true },
      { title: spent, column: "Spent", figure: "dollars", format: dollarSum, axis: fromZero("$"), stacks: true },
      { title: "Median latency", column: "Latency", figure: "latency", format: milliseconds, axis: logarithmic },
      { title: "Failed attempts", column: "Failed", figure: "failures", format: percent, axis: fromZero("%") },
      { title: "Mean rating", column: "Rating", figure: "rating", format: grade, axis: fromZero(""), isSparse: true },
    ],
  };
}

/** @type {(rows: UsageRow[], term: (row: UsageRow) => number) => number} */
const sum = (rows, term) => rows.reduce((total, row) => total + term(row), 0);

/** @type {(part: number, whole: number) => number | null} */
export const ratio = (part, whole) => (whole ? part / whole : null);

/** @type {(rows: UsageRow[], served: number) => Figures} of one arm in one step, which has a row for each choice */
function figures(rows, served) {
  const [completions, failures] = [sum(rows, (row) => row.completions), sum(rows, (row) => row.failures)];
  // Medians cannot be added up, so the row with the most answers speaks for the arm.
  const largest = rows.reduce((best, row) => (row.timed_completions > best.timed_completions ? row : best));
  const [ratings, stars] = [sum(rows, (row) => row.ratings), sum(rows, (row) => row.ratings * (row.mean_rating ?? 0))];
  return {
    share: ratio(completions, served),
    dollars: rows.some((row) => row.priced_completions) ? sum(rows, (row) => row.cost_usd) : null,
    latency: largest.latency_p50_ms,
    failures: ratio(failures, completions + failures),
    rating: ratio(stars, ratings),
  };
}
