// One key's arms, as they stand now.

/** @import { Child } from "./dom.js" */
/** @import { Palette } from "./palette.js" */
/** @import { Arm, Series } from "./series.js" */
/** @import { Control } from "./wire.js" */
import { bar, html, noted, svg, table } from "./dom.js";
import { folded } from "./folds.js";
import { ago, count, counted, dollars, grade, ifKnown, milliseconds, percent, score } from "./format.js";
import { isNotable } from "./palette.js";

/** @type {[string, string?][]} */
const COLUMNS = [
  ["Arm"],
  ["Score, 95% interval", "The expected reward, scaled by ratings, latency and cost"],
  ["Traffic", "Its share of the key's latest first attempts, as counted"],
  ["Failures", "The share of its attempts that failed"],
  ["Reward", "The mean reward that gateways reported, with 0 for a failed attempt"],
  ["Latency", "Of a typical answer; for a stream, until its first token"],
  ["Cost", "Of a typical answer"],
  ["Rating", "The mean of its users' ratings, from 0 to 1"],
  ["Last seen", "Its newest decision, and all its completions and failed attempts"],
];

/** @type {(arm: Arm, colour: string) => Element} */
function scoreFigure({ mean, interval: [low, high] }, colour) {
  const whisker = svg(
    "svg",
    { class: `whisker ${colour}`, "aria-hidden": "true" },
    svg("line", { class: "scale", x1: 0, x2: "100%", y1: "50%", y2: "50%" }),
    svg("line", { class: "interval", x1: percent(low), x2: percent(high), y1: "50%", y2: "50%" }),
    svg("circle", { cx: percent(mean), cy: "50%", r: 3.5 }),
  );
  const interval = html("small", {}, `${score(low)}–${score(high)}`);
  return html("span", { class: "figure" }, html("b", {}, score(mean)), interval, whisker);
}

/** @type {(arm: Arm, isOff: boolean, palette: Palette, nowMs: number) => Child[]} */
function row(arm, isOff, palette, nowMs) {
  const colour = palette.colour(arm.name);
  return [
    noted(palette.label(arm.name), isOff && "Turned off"),
    scoreFigure(arm, colour),
    html("span", { class: "figure" }, html("b", {}, percent(arm.recent_share)), bar(arm.recent_share, colour)),
    ifKnown(arm.failure_rate, percent),
    ifKnown(arm.reward, grade),
    ifKnown(arm.latency_ms, milliseconds),
    ifKnown(arm.cost_usd, dollars),
    noted(
      ifKnown(arm.rating, grade),
      arm.rating !== null && `${count(arm.rating_mass, arm.rating_mass < 10 ? 1 : 0)} held`,
    ),
    noted(
      ifKnown(arm.last_seen_ms, (atMs) => ago(atMs, nowMs)),
      counted(arm.pulls, "attempt"),
    ),
  ];
}

/** @type {(series: Series, controls: Control[], palette: Palette, nowMs: number) => Child[]} */
export function armTable({ arms }, controls, palette, nowMs) {
  const isKept = (/** @type {Arm} */ arm) => palette.arms.includes(arm.name) || isNotable(arm.recent_share);
  const [shown, button] = folded("arms", arms, "arm", isKept);
  const off = controls.filter(({ field, value }) => field === "off" && value).map(({ arm }) => arm);
  const rows = shown.map((arm) => row(arm, off.includes(arm.name), palette, nowMs));
  return [table("arms", COLUMNS, rows), button];
}
