// What steers one key beside its evidence: the controls in force, and the guard on quality.

/** @import { Control } from "./wire.js" */
/** @import { Series } from "./series.js" */
import { byId, html, name, render, table } from "./dom.js";
import { count, dateTime, duration, percent } from "./format.js";

const LISTED = 20;
const MAX_ANCESTORS = 3;
/** The guard on quality never quite ends, so it is mentioned only from this share of decisions. */
const GUARDED_SHARE_MENTIONED = 0.2;

/** @type {[string, string?][]} */
const COLUMNS = [["Applies to"], ["Control"], ["Value"], ["Set for", "The nearest key that sets it"], ["Lapses"]];

/** @type {(key: string, composition: string) => (string | undefined)[]} whose controls reach it, farthest first */
function lineage(key, composition) {
  const recipe = `@${composition}`;
  const callersKey = composition !== "default" && key.endsWith(recipe) ? key.slice(0, -recipe.length) : key;
  const ancestors = [...callersKey.matchAll(/\//g)].map(({ index }) => callersKey.slice(0, index));
  return [undefined, ...ancestors.slice(0, MAX_ANCESTORS), callersKey];
}

/** @type {(key: string, series: Series | undefined, controls: Control[], nowMs: number) => Control[]} */
function inForce(key, series, controls, nowMs) {
  const current = controls.filter((control) => nowMs < (control.lapses_at_ms ?? Infinity));
  const reaching = lineage(key, series?.composition ?? "default").flatMap((family) =>
    current.filter((control) => control.key === family),
  );
  // The nearest key wins, and it comes last.
  const nearest = new Map(reaching.map((control) => [JSON.stringify([control.arm, control.field]), control]));
  // A long list must not cut those that concern the key itself and the arms that it has.
  const arms = new Set(series?.arms.map((arm) => arm.name));
  const isRemote = (/** @type {Control} */ { arm }) => Number(arm !== undefined && !arms.has(arm));
  return [...nearest.values()].sort((one, other) => isRemote(one) - isRemote(other));
}

/** @type {(key: string, series: Series | undefined, controls: Control[], nowMs: number) => void} */
export function renderControls(key, series, controls, nowMs) {
  const listed = inForce(key, series, controls, nowMs);
  if (!listed.length) return render(byId("controls"));
  const row = (/** @type {Control} */ { key, arm, field, value, lapses_at_ms: lapsesAtMs }) => [
    arm === undefined ? "The whole key" : name(arm),
    html("code", {}, field),
    String(value),
    key === undefined ? "every key" : name(key),
    lapsesAtMs ? html("span", { title: dateTime(lapsesAtMs) }, `in ${duration(lapsesAtMs - nowMs)}`) : "never",
  ];
  const cut = `The first ${LISTED} of ${count(listed.length)}. "learner status" lists them all.`;
  render(
    byId("controls"),
    html("h3", {}, "Controls in force"),
    table("controls", COLUMNS, listed.slice(0, LISTED).map(row)),
    listed.length > LISTED && html("p", { class: "muted" }, cut),
  );
}

/** @param {Series | undefined} series */
export function renderGuard(series) {
  if (!series || series.guardedShare < GUARDED_SHARE_MENTIONED) return render(byId("guard"));
  const notice = html(
    "p",
    { class: "notice warn" },
    html("b", {}, "Guarded:"),
    ` the baseline chose ${percent(series.guardedShare)} of this key's latest decisions, as it waits for quality`,
    ` evidence (it has ${count(series.qualityEvidence)}). Send ratings, or state every arm's with `,
    html("code", {}, "learner set --quality"),
    ".",
  );
  render(byId("guard"), notice);
}
