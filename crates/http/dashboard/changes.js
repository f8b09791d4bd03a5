// The changes that the learner has detected, in words.

/** @import { Child } from "./dom.js" */
/** @import { Palette } from "./palette.js" */
/** @import { Change } from "./wire.js" */
import { html, keyLink, name } from "./dom.js";
import { folded } from "./folds.js";
import { dateTime, dollars, grade, milliseconds, when } from "./format.js";

const LISTED_AT_FIRST = 6;

const TRACKS = {
  reward: { format: grade, isMoreBetter: true },
  rating: { format: grade, isMoreBetter: true },
  latency: { format: milliseconds, isMoreBetter: false },
  cost: { format: dollars, isMoreBetter: false },
};

const VERDICT_CLASSES = { better: "good", worse: "bad", changed: "muted" };

/** @type {(change: Change) => keyof typeof VERDICT_CLASSES} a change that an older release recorded has no direction */
export function verdict({ track, from, to }) {
  if (from === null || to === null) return "changed";
  return to > from === TRACKS[track].isMoreBetter ? "better" : "worse";
}

/** @type {(change: Change) => Element} */
export const verdictBadge = (change) =>
  html("b", { class: `badge ${VERDICT_CLASSES[verdict(change)]}` }, verdict(change));

/** @type {(change: Change) => string} */
function describe({ track, from, to }) {
  if (from === null || to === null) return `${track} changed`;
  const { format } = TRACKS[track];
  return `${track} ${to > from ? "rose" : "fell"} from ${format(from)} to ${format(to)}`;
}

/** @type {(change: Change) => string} one event can reveal changes in several tracks and families */
export const identity = ({ sequence, track, key }) => `${sequence} ${track} ${key}`;

/**
 * Each change names its key, unless that is the `open` one.
 * @type {(changes: Change[], nowMs: number, open?: { key: string, palette: Palette }) => Child[]}
 */
export function changeList(changes, nowMs, open) {
  const item = (/** @type {Change} */ change) =>
    html(
      "li",
      { "data-id": identity(change), title: dateTime(change.at_ms) },
      verdictBadge(change),
      html(
        "span",
        {},
        open ? open.palette.label(change.arm) : html("b", {}, name(change.arm)),
        ` ${describe(change)} ${when(change.at_ms, nowMs)}`,
        ...(change.key === open?.key ? [] : [" in ", keyLink(change.key)]),
      ),
    );
  const [shown, button] = folded("changes", changes, "change", (_, place) => place < LISTED_AT_FIRST);
  return [html("ul", { class: "changes" }, ...shown.map(item)), button];
}
