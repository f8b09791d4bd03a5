// The controls in force, in words.

/** @import { Child } from "./dom.js" */
/** @import { Control } from "./wire.js" */
/** @typedef {{ title: string, isOfArm: boolean, unit: "switch" | "share" | "fraction" | "count" }} Field */
import { html, keyLink, name, table } from "./dom.js";
import { ancestors } from "./family.js";
import { folded } from "./folds.js";
import { count, dateTime, duration } from "./format.js";

const LISTED_AT_FIRST = 8;

/** @type {Record<string, Field>} */
export const FIELDS = {
  off: { title: "Turned off", isOfArm: true, unit: "switch" },
  min_share: { title: "Least share of traffic", isOfArm: true, unit: "share" },
  max_share: { title: "Greatest share of traffic", isOfArm: true, unit: "share" },
  quality: { title: "Expected rating", isOfArm: true, unit: "fraction" },
  quality_count: { title: "Ratings that the expected one is worth", isOfArm: true, unit: "count" },
  control_share: { title: "Control group", isOfArm: false, unit: "share" },
  rating_weight: { title: "Weight of ratings", isOfArm: false, unit: "fraction" },
  latency_weight: { title: "Weight of latency", isOfArm: false, unit: "fraction" },
  cost_weight: { title: "Weight of cost", isOfArm: false, unit: "fraction" },
  borrow: { title: "Shares evidence with its family", isOfArm: false, unit: "switch" },
};

/** @type {[string, string?][]} */
const COLUMNS = [
  ["Control"],
  ["Value"],
  ["Arm"],
  ["Set for", "It holds for the keys under it too"],
  ["Lapses"],
  ["Edit"],
];

/** @type {(controls: Control[], nowMs: number) => Control[]} */
export const current = (controls, nowMs) => controls.filter((control) => nowMs < (control.lapses_at_ms ?? Infinity));

/** @type {(key: string, arms: Set<string>, controls: Control[]) => Control[]} those that hold in the caller's `key` */
export function reaching(key, arms, controls) {
  const lineage = [undefined, ...ancestors(key), key];
  const all = lineage.flatMap((family) => controls.filter((control) => control.key === family));
  // The nearest key wins, and it comes last.
  const nearest = new Map(all.map((control) => [JSON.stringify([control.arm, control.field]), control]));
  // A folded list must not hide those that concern the key itself and the arms that it has.
  const isRemote = (/** @type {Control} */ { arm }) => Number(arm !== undefined && !arms.has(arm));
  return [...nearest.values()].sort((one, other) => isRemote(one) - isRemote(other));
}

/** @type {(control: Control) => string} */
function valueOf({ field, value }) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  return FIELDS[field].unit === "share" ? `${count(100 * value, 4)}%` : count(value, 6);
}

/** @type {(control: Partial<Control>, text: string, label?: string) => Element} it opens the form on this control */
const formButton = (control, text, label) =>
  html("button", { class: "quiet", "data-control": JSON.stringify(control), "aria-label": label ?? false }, text);

/** @type {(key: string | undefined) => Element} */
export const newControlButton = (key) =>
  html("div", {}, formButton({ key }, key ? "Set a control" : "Set a control for every key"));

/** @type {(controls: Control[], nowMs: number) => Child[]} */
export function controlList(controls, nowMs) {
  const row = (/** @type {Control} */ control) => {
    const { key, arm, field, lapses_at_ms: lapsesAtMs } = control;
    return [
      html("span", { title: field }, FIELDS[field].title),
      valueOf(control),
      arm === undefined ? "–" : name(arm),
      key === undefined ? "every key" : keyLink(key),
      lapsesAtMs ? html("span", { title: dateTime(lapsesAtMs) }, `in ${duration(lapsesAtMs - nowMs)}`) : "never",
      formButton(control, "Change", `Change: ${[FIELDS[field].title, arm ?? [], key ?? []].flat().join(", ")}`),
    ];
  };
  const [shown, button] = folded("controls", controls, "control", (_, place) => place < LISTED_AT_FIRST);
  const ids = shown.map(({ key, arm, field }) => JSON.stringify([key, arm, field]));
  return [table("controls", COLUMNS, shown.map(row), ids), button];
}
