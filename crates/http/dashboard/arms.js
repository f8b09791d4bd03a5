// One key: its arms, and the changes detected in them.

/** @import { Arm, Series } from "./series.js" */
import { bar, byId, html, name, render, svg, table } from "./dom.js";
import { ago, count, counted, dateTime, percent, score } from "./format.js";

const ARMS_AT_FIRST = 8;
const CHANGES_LISTED = 5;

/** @type {[string, string?][]} */
const COLUMNS = [
  ["Arm"],
  ["Quality, 95% interval", "The expected reward, scaled by ratings"],
  ["Traffic", "Its share of new decisions when all arms are offered"],
  ["Chance best", "The probability that no other arm is better"],
  ["Pulls", "Completions and failed attempts"],
  ["Ratings held", "The rating evidence still held; old ratings fade"],
];

/** @type {(series: Series, arm: string) => Element} */
export const labelled = (series, arm) =>
  html("span", { class: "labelled" }, html("i", { class: `swatch ${series.colour(arm)}` }), name(arm));

/** @type {(arm: Arm, colour: string) => Element} */
function quality({ mean, interval: [low, high] }, colour) {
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

/** @type {(series: Series, arm: Arm) => (Element | string)[]} */
function row(series, arm) {
  const colour = series.colour(arm.name);
  return [
    labelled(series, arm.name),
    quality(arm, colour),
    html("span", { class: "figure" }, html("b", {}, percent(arm.traffic_share)), bar(arm.traffic_share, colour)),
    percent(arm.probability_best),
    count(arm.pulls),
    count(arm.rating_mass, arm.rating_mass < 10 ? 1 : 0),
  ];
}

/** @type {(key: string, series: Series | undefined, exists: boolean, showAll: boolean) => void} */
export function renderArms(key, series, exists, showAll) {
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
  const rows = series && shown.map((arm) => row(series, arm));
  render(byId("arms"), heading, rows ? table("arms", COLUMNS, rows) : absent);
  byId("all-arms").hidden = arms.length <= ARMS_AT_FIRST;
  render(byId("all-arms"), showAll ? `Show the ${ARMS_AT_FIRST} busiest` : `Show all ${arms.length} arms`);
}

/** @type {(series: Series | undefined, nowMs: number) => void} */
export function renderChanges(series, nowMs) {
  if (!series?.changes.length) return render(byId("changes"));
  const items = series.changes.slice(0, CHANGES_LISTED).map(({ arm, track, at_ms }) => {
    const when = html("small", { title: dateTime(at_ms) }, ago(at_ms, nowMs));
    return html("li", {}, labelled(series, arm), ` ${track}s shifted `, when);
  });
  render(byId("changes"), html("h3", {}, "Detected changes"), html("ul", {}, ...items));
}
