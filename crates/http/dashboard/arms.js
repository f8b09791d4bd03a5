// One key's arms.

/** @import { Arm, Series } from "./series.js" */
import { bar, byId, html, name, render, svg, table } from "./dom.js";
import { ago, count, counted, dollars, grade, ifKnown, milliseconds, percent, score } from "./format.js";

const ARMS_AT_FIRST = 8;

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

/** @type {(series: Series, arm: string) => Element} */
export const labelled = (series, arm) =>
  html("span", { class: "labelled" }, html("i", { class: `swatch ${series.colour(arm)}` }), name(arm));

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

/** @type {(text: string, note: string | false) => Element} */
const noted = (text, note) => html("span", { class: "noted" }, text, note && html("small", {}, note));

/** @type {(series: Series, arm: Arm, nowMs: number) => (Element | string)[]} */
function row(series, arm, nowMs) {
  const colour = series.colour(arm.name);
  return [
    labelled(series, arm.name),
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
      counted(arm.pulls, "pull"),
    ),
  ];
}

/** @type {(key: string, series: Series | undefined, exists: boolean, showAll: boolean, nowMs: number) => void} */
export function renderArms(key, series, exists, showAll, nowMs) {
  const arms = series?.arms ?? [];
  const tags = series ? [counted(arms.length, "arm"), series.semantics, `composition ${series.composition}`] : [];
  const heading = html(
    "div",
    { class: "heading" },
    html("h2", { id: "key-name" }, name(key)),
    ...tags.map((tag) => html("span", { class: "tag" }, name(tag))),
  );
  const shown = showAll ? arms : arms.slice(0, ARMS_AT_FIRST);
  const absent = html("p", { class: "muted" }, exists ? "Loading…" : "The learner has no such key.");
  const rows = series && shown.map((arm) => row(series, arm, nowMs));
  render(byId("arms"), heading, rows ? table("arms", COLUMNS, rows) : absent);
  byId("all-arms").hidden = arms.length <= ARMS_AT_FIRST;
  render(byId("all-arms"), showAll ? `Show the ${ARMS_AT_FIRST} busiest` : `Show all ${arms.length} arms`);
}
