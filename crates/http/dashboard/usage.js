// What was served and spent in a range of time: in all, and by arm.

/** @import { Child } from "./dom.js" */
/** @import { Palette } from "./palette.js" */
/** @import { Range } from "./ranges.js" */
/** @import { ArmUsage, Usage, UsageFigures } from "./wire.js" */
import { linkTo } from "./address.js";
import { explain } from "./api.js";
import { comparisonSentence, comparisonTable, savingTile } from "./comparison.js";
import { byId, html, muted, noted, render, table, tiles } from "./dom.js";
import { folded } from "./folds.js";
import { count, counted, dollars, dollarSum, grade, ifKnown, milliseconds, percent, when } from "./format.js";
import { RANGES } from "./ranges.js";
import { ratio } from "./steps.js";

const ARMS_AT_FIRST = 8;

/** @type {[string, string?][]} */
const COLUMNS = [
  ["Arm"],
  ["Answers"],
  ["Spent"],
  ["Cost", "The mean cost of an answer"],
  ["Latency", "The median, and the 95th percentile"],
  ["Failures", "The share of its attempts that failed"],
  ["Rating", "The mean of its users' ratings, from 0 to 1"],
];

/** @type {(key: string | undefined, shown: Range) => void} */
export function renderRanges(key, shown) {
  const link = (/** @type {Range} */ range) =>
    key && html("a", { href: linkTo(key, range.name), "aria-current": range === shown && "true" }, range.title);
  byId("ranges").hidden = !key;
  render(byId("ranges"), ...RANGES.map(link));
  render(
    byId("usage-title"),
    `The last ${shown.name === "live" ? "minutes" : shown.name}${key ? "" : ", in all keys"}`,
  );
}

/**
 * Without a `palette`, the arms are left out.
 * @type {(usage: Usage | undefined, error: unknown, palette: Palette | undefined, nowMs: number) => void}
 */
export function renderUsage(usage, error, palette, nowMs) {
  const isShown = usage && usage.arms.length > 0;
  const absence = usage ? "Nothing was served in this time." : "Loading…";
  const note = error ? html("p", { class: "warn" }, `No fresh figures: ${explain(error)}.`) : undefined;
  render(
    byId("totals"),
    isShown && totals(usage, nowMs),
    isShown && comparisonSentence(usage),
    note ?? (!isShown && muted(absence)),
  );
  render(byId("comparison"), ...(usage?.comparison ? comparisonTable(usage.comparison) : []));
  render(byId("by-arm"), ...(isShown && palette ? byArm(usage, palette) : []));
}

/** @type {(figures: UsageFigures) => number | null} */
const failureRate = ({ completions, failures }) => ratio(failures, completions + failures);

/** @type {(figures: UsageFigures) => string} */
const spent = (figures) => (figures.priced_completions ? dollarSum(figures.cost_usd) : "–");

/** @type {(usage: Usage, nowMs: number) => Element} */
function totals({ total, comparison, from_ms: fromMs, kept_from_ms: keptFromMs }, nowMs) {
  const unpriced = total.completions - total.priced_completions;
  const since = when(Math.max(fromMs, keptFromMs ?? 0), nowMs).replace("at", "Since");
  return tiles([
    ["Answers", count(total.completions), since],
    ["Spent", spent(total), unpriced ? `${count(unpriced)} came without a cost` : "As gateways reported"],
    savingTile(comparison),
    ["Failures", ifKnown(failureRate(total), percent), counted(total.failures, "failed attempt")],
  ]);
}

/** @type {(usage: Usage, palette: Palette) => Child[]} */
function byArm({ arms, total }, palette) {
  const row = (/** @type {ArmUsage} */ arm) => [
    palette.label(arm.arm),
    noted(count(arm.completions), ifKnown(ratio(arm.completions, total.completions), percent)),
    spent(arm),
    ifKnown(ratio(arm.cost_usd, arm.priced_completions), dollars),
    noted(
      ifKnown(arm.latency_p50_ms, milliseconds),
      arm.latency_p95_ms !== null && `p95 ${milliseconds(arm.latency_p95_ms)}`,
    ),
    noted(ifKnown(failureRate(arm), percent), arm.failures > 0 && counted(arm.failures, "attempt")),
    noted(ifKnown(arm.mean_rating, grade), arm.ratings > 0 && counted(arm.ratings, "rating")),
  ];
  const [shown, button] = folded("by-arm", arms, "arm", (_, place) => place < ARMS_AT_FIRST);
  return [html("h3", {}, "By arm"), table("numbers", COLUMNS, shown.map(row)), button];
}
