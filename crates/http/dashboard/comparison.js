// Learned routing against the control group. The learner works out every interval and verdict.

/** @import { Child, Tile } from "./dom.js" */
/** @import { ComparedFigure, Comparison, Usage } from "./wire.js" */
import { html, noted, table } from "./dom.js";
import { count, dollars, dollarSum, grade, ifKnown, milliseconds, percent, signed } from "./format.js";

/** @type {[string, string?][]} */
const COLUMNS = [
  ["Mean"],
  ["Learned"],
  ["Control group", "Routed as without a learner, for the same mix of keys and times"],
  ["Difference", "With its 95% interval"],
];

/** @type {{ name: keyof Comparison, title: string, format: (value: number) => string, isShare?: true }[]} */
const FIGURES = [
  { name: "cost_usd", title: "Cost of an answer", format: dollars },
  { name: "latency_ms", title: "Latency", format: milliseconds },
  { name: "failure_rate", title: "Failed attempts", format: percent, isShare: true },
  { name: "rating", title: "Rating", format: grade, isShare: true },
];

/** @type {(comparison: Comparison | null) => Tile} */
export function savingTile(comparison) {
  if (!comparison) return ["Saved", "–", "It takes a control group to tell"];
  const { learned, control, difference, verdict, learned_count: answers } = comparison.cost_usd;
  if (learned === null || control === null || !difference || verdict === "too_few_to_tell") {
    return ["Saved", "–", "Too few to tell"];
  }
  if (verdict === "no_clear_difference") return ["Saved", "–", "No clear difference"];
  const inAll = (/** @type {number} */ usd) => dollarSum(Math.abs(usd) * answers);
  const isSaving = verdict === "lower";
  const interval = (isSaving ? difference.toReversed() : difference).map(inAll).join(" to ");
  return [isSaving ? "Saved" : "Extra cost", inAll(learned - control), `Likely ${interval}`, isSaving ? "good" : "bad"];
}

/** @type {(usage: Usage) => Element} */
export function comparisonSentence({ comparison, summary }) {
  // The learner puts a command between backticks.
  const words = summary.split("`").map((part, place) => (place % 2 ? html("code", {}, part) : part));
  return html("p", { class: comparison ? "summary" : "muted" }, ...words);
}

/** @type {(comparison: Comparison) => Child[]} */
export function comparisonTable(comparison) {
  const rows = FIGURES.map(({ name, title, format, isShare }) => {
    const figure = comparison[name];
    return [
      title,
      noted(ifKnown(figure.learned, format), `of ${count(figure.learned_count)}`),
      noted(ifKnown(figure.control, format), `of ${count(figure.control_count)}`),
      differenceOf(figure, name === "rating" ? "higher" : "lower", isShare),
    ];
  });
  return [html("h3", {}, "Against the control group"), table("numbers", COLUMNS, rows)];
}

/** @type {(figure: ComparedFigure, better: string, isShare?: boolean) => Child} */
function differenceOf({ verdict, difference, relative_interval: relativeInterval }, better, isShare) {
  if (verdict === "too_few_to_tell") return html("span", { class: "muted" }, "Too few to tell");
  const hundredths = (/** @type {number} */ value) => signed(100 * value, 1);
  const interval = (isShare ? difference : relativeInterval)?.map(hundredths).join(" to ");
  const words =
    verdict === "no_clear_difference"
      ? "No clear difference"
      : html("b", { class: verdict === better ? "good" : "bad" }, verdict === "lower" ? "Lower" : "Higher");
  return noted(words, interval !== undefined && `${interval}${isShare ? " points" : "%"}`);
}
