// Keys that the guard on quality leaves to the baseline, since they are waiting for ratings.

/** @import { Child } from "./dom.js" */
/** @import { Series } from "./series.js" */
/** @import { KeySummary, Overview } from "./wire.js" */
import { html, keyLink } from "./dom.js";
import { folded } from "./folds.js";
import { count, percent } from "./format.js";

const LISTED_AT_FIRST = 4;
const REMEDY = "Send ratings, or set each arm's expected rating as a control.";

/** @type {(guardedShare: number) => boolean} the guard never quite ends, so a small share is no news */
export const isWaiting = (guardedShare) => guardedShare >= 0.2;

/** @type {(series: Series) => Child} */
export const guardNotice = ({ guardedShare, qualityEvidence }) =>
  isWaiting(guardedShare) &&
  html(
    "p",
    { class: "notice warn" },
    html("b", {}, "Waiting for ratings:"),
    ` the baseline chose ${percent(guardedShare)} of this key's latest decisions, as it has too little evidence of`,
    ` quality (${count(qualityEvidence)}) to choose among models. ${REMEDY}`,
  );

/** @type {(overview: Overview) => Child[]} */
export function waitingList({ waiting, waiting_keys: all }) {
  const item = (/** @type {KeySummary} */ { key, guarded_share: share }) =>
    html("li", { "data-id": key }, keyLink(key), html("small", {}, `${percent(share)} left to the baseline`));
  const [shown, button] = folded("waiting", waiting, "key", (_, place) => place < LISTED_AT_FIRST);
  const cut = waiting.length < all ? `These are the busiest of ${count(all)}. ` : "";
  return [html("ul", { class: "pairs" }, ...shown.map(item)), button, html("small", {}, cut, REMEDY)];
}
