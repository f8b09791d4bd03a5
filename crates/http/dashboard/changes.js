// The changes that the learner has detected in one key, in words.

/** @import { Change } from "./wire.js" */
/** @import { Series } from "./series.js" */
import { labelled } from "./arms.js";
import { byId, html, render } from "./dom.js";
import { dateTime, dollars, grade, milliseconds, when } from "./format.js";

const LISTED = 5;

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

/** @type {(change: Change) => string} */
function describe({ track, from, to }) {
  if (from === null || to === null) return `${track} changed`;
  const { format } = TRACKS[track];
  return `${track} ${to > from ? "rose" : "fell"} from ${format(from)} to ${format(to)}`;
}

/** @type {(series: Series | undefined, nowMs: number) => void} */
export function renderChanges(series, nowMs) {
  if (!series?.changes.length) return render(byId("changes"));
  const item = (/** @type {Change} */ change) =>
    html(
      "li",
      { title: dateTime(change.at_ms) },
      html("b", { class: VERDICT_CLASSES[verdict(change)] }, verdict(change)),
      html("span", {}, labelled(series, change.arm), ` ${describe(change)} ${when(change.at_ms, nowMs)}`),
    );
  const items = series.changes.slice(0, LISTED).map(item);
  render(byId("changes"), html("h3", {}, "Detected changes"), html("ul", {}, ...items));
}
