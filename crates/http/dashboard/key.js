// The page of one key or family.

/** @import { Chart } from "./chart.js" */
/** @import { Palette } from "./palette.js" */
/** @import { Series } from "./series.js" */
/** @import { Watcher } from "./watcher.js" */
/** @import { Change, Overview, Usage } from "./wire.js" */
import { armTable } from "./arms.js";
import { changeList, identity } from "./changes.js";
import { controlList, current, newControlButton, reaching } from "./controls.js";
import { byId, html, keyLink, muted, name, render } from "./dom.js";
import { ancestors, callersKey } from "./family.js";
import { counted } from "./format.js";
import { guardNotice, waitingList } from "./guard.js";
import { LIVE } from "./ranges.js";
import { plotSteps, ratio } from "./steps.js";

/** @type {(key: string, watcher: Watcher, chart: Chart) => void} */
export function renderKey(key, watcher, chart) {
  const { nowMs, usageSubject, followed } = watcher;
  const isPolled = followed.key === key;
  const series = isPolled ? followed.series : undefined;
  const [family, usage] = [watcher.family.about(key), watcher.usage.about(...usageSubject)];
  const members = family?.families.find((summary) => summary.key === key)?.keys ?? 0;
  const palette = watcher.palette(key);
  colourArms(palette, series, usage);
  const arms = new Set([...(series?.arms.map((arm) => arm.name) ?? []), ...palette.arms]);
  const controlsKey = callersKey(key, series?.composition);
  const inForce = reaching(controlsKey, arms, current(watcher.latest?.controls ?? [], nowMs));
  const changes = merged(isPolled ? followed.changes : [], family);

  render(byId("key-heading"), ...heading(key, series, members));
  const waiting = family?.waiting.some((other) => other.key !== key) && waitingList(family);
  render(
    byId("guard"),
    series && guardNotice(series),
    ...(waiting ? [html("h3", {}, "Waiting for ratings"), ...waiting] : []),
  );
  const isLoaded = isPolled && family !== undefined;
  render(byId("arms"), ...(series ? armTable(series, inForce, palette, nowMs) : [whyNoArms(isLoaded, members)]));

  const steps = usage?.stepMs ? plotSteps(usage, usage.stepMs) : undefined;
  const plot = usageSubject[1] === LIVE ? series?.plot() : steps;
  chart.draw(plot?.samples.length ? { plot, palette, changes } : undefined);

  const kept = html("small", {}, "The learner keeps the last four of each arm, and the last eight of a family.");
  const list = changes.length ? [...changeList(changes, nowMs, { key, palette }), kept] : [muted("None.")];
  render(byId("changes"), html("h2", {}, "Detected changes"), ...list);
  const controls = inForce.length ? controlList(inForce, nowMs) : [muted("None.")];
  render(byId("controls"), html("h2", {}, "Controls in force"), ...controls, newControlButton(controlsKey));
  render(byId("known-arms"), ...[...arms].map((arm) => html("option", { value: arm })));
}

/** @type {(isLoaded: boolean, members: number) => Element} */
function whyNoArms(isLoaded, members) {
  if (members) return muted("This family has no events of its own. Its history below is that of all its keys.");
  return muted(isLoaded ? "The learner has no such key." : "Loading…");
}

/** @type {(palette: Palette, series: Series | undefined, usage: Usage | undefined) => void} */
function colourArms(palette, series, usage) {
  palette.include(series?.arms.map(({ name, pulls, recent_share: share }) => ({ name, uses: pulls, share })) ?? []);
  const served = usage?.arms.flatMap(({ arm: name, completions: uses }) =>
    name === null ? [] : { name, uses, share: ratio(uses, usage.total.completions) ?? 0 },
  );
  palette.include(served ?? []);
}

/** @type {(key: string, series: Series | undefined, members: number) => Element[]} */
function heading(key, series, members) {
  const parent = ancestors(key).at(-1);
  const tags = [
    series && counted(series.arms.length, "arm"),
    members > 0 && `${counted(members, "key")} under it`,
    series?.semantics === "ts1" && "ts1",
    series && series.composition !== "default" && `recipe ${series.composition}`,
  ];
  return [
    html("h2", { id: "key-name" }, name(key)),
    ...tags.flatMap((tag) => (tag ? html("span", { class: "tag" }, name(tag)) : [])),
    ...(parent ? [html("span", { class: "tag" }, "in ", keyLink(parent))] : []),
  ];
}

/** @type {(reported: Change[], family: Overview | undefined) => Change[]} those above and below it, newest first */
function merged(reported, family) {
  const distinct = new Map([...reported, ...(family?.changes ?? [])].map((change) => [identity(change), change]));
  return [...distinct.values()].sort((one, other) => other.sequence - one.sequence);
}
