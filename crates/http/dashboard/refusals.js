// The events that the learner has refused, and what to do about them.

/** @import { Child } from "./dom.js" */
/** @import { History } from "./wire.js" */
/** @typedef {{ reason: string, cause: string, remedy: string, kinds: string[], total: number, lastMs: number }} Tally */
import { html } from "./dom.js";
import { ago, count } from "./format.js";

/** A gateway retries more often than this, so refusals that go on never look as if they had stopped. */
const ONGOING_MS = 60_000;

/** @type {Record<string, [cause: string, remedy: string]>} */
const REASONS = {
  unauthorized: ["a wrong or missing token", "Give every gateway the current BANDIT_API_TOKEN."],
  forbidden: ["a caller that is not local", "Set BANDIT_API_TOKEN to allow other hosts and proxies."],
  too_large: ["too large", "Send smaller events or batches."],
  invalid: ["not a valid event", "The answer to the caller names the field."],
  decision_time_in_future: ["dated in the future", "Check the gateways' clocks, and that times are in milliseconds."],
  outside_history_window: ["too old", "They came too late, or their times are not in milliseconds."],
  history_damaged: ["a damaged decision", "Run learner check."],
  conflict: ["a retry that differs from its original", "A retry must repeat the same event, with the same time."],
  semantics_mismatch: ["ts1 and ts2 events in one key", "Use a key for each."],
  composition_mismatch: ["another recipe than the key's", "Use a new key for a new recipe, or reset this one."],
  too_many_revisions: ["one decision rated over and over", "Look for a caller that loops."],
  arms_full: ["no room for new arms", "Delete unused arms, or raise BANDIT_MAX_ARMS. One key holds 256 at most."],
  history_full_within_window: ["the history budget is full", "Raise BANDIT_HISTORY_MAX_EVENTS."],
  history_full_ts1: ["the cap on ts1 events is reached", "Move to ts2, or raise BANDIT_REWARD_EVENT_LIMIT."],
  store_unavailable: ["the store was locked or failing", "Gateways try again."],
  overloaded: ["the queue was full", "Gateways try again."],
};

/** @type {(reason: string) => string} */
export const remedyFor = (reason) => REASONS[reason][1];

/** @type {(history: History) => Tally[]} the commonest first */
export function tallies({ refused, last_refused_ms: last }) {
  const tally = (/** @type {[string, number]} */ [reason, lastMs]) => {
    const kinds = Object.keys(refused).filter((kind) => reason in refused[kind]);
    const [cause, remedy] = REASONS[reason] ?? [reason, ""];
    return { reason, cause, remedy, kinds, lastMs, total: kinds.reduce((sum, kind) => sum + refused[kind][reason], 0) };
  };
  return Object.entries(last)
    .map(tally)
    .sort((one, other) => other.total - one.total);
}

/** @type {(history: History) => Tally[]} */
export const ongoing = (history) => tallies(history).filter(({ lastMs }) => history.clock.now_ms - lastMs < ONGOING_MS);

/** @type {(history: History) => Child[]} */
export function refusalList(history) {
  const item = (/** @type {Tally} */ { reason, cause, remedy, kinds, total, lastMs }) =>
    html(
      "li",
      {},
      html("span", { class: "sentence" }, cause),
      html("b", {}, count(total)),
      html(
        "small",
        {},
        `Last ${ago(lastMs, history.clock.now_ms)}. ${remedy} `,
        html("code", {}, `${reason} (${kinds.join(", ")})`),
      ),
    );
  return [html("ul", { class: "pairs" }, ...tallies(history).map(item))];
}
