// The state of the history: headline figures, details, and what needs attention.

/** @import { History, Overview } from "./wire.js" */
/** @import { Child } from "./dom.js" */
/** @typedef {{ level: "warn" | "bad", title: string, text: string }} Notice */
import { bar, byId, html, render } from "./dom.js";
import { forecast, sustainable } from "./forecast.js";
import { ago, bytes, count, counted, dateTime, duration, percent, rate } from "./format.js";

const BUDGET_WARNING = 0.8;

/** @type {Record<string, string>} */
const ADVICE = {
  unauthorized: "A caller has no token, or an old one.",
  forbidden: "A caller came from a web page or by another host name.",
  too_large: "Send smaller events or batches.",
  invalid: "The answer to the caller names the field.",
  decision_time_in_future: "Compare the gateways' clocks with this one.",
  outside_history_window: "It came too late, or its time is not in milliseconds.",
  history_damaged: "A stored event of the decision is damaged. Run learner check.",
  conflict: "A retry differed from the original.",
  semantics_mismatch: "One key is getting both ts1 and ts2 events.",
  composition_mismatch: "Use a new key for a new recipe, or reset this one.",
  too_many_revisions: "One decision was rated over and over.",
  arms_full: "Delete unused arms, or raise BANDIT_MAX_ARMS.",
  history_full_within_window: "Raise BANDIT_HISTORY_MAX_EVENTS.",
  history_full_ts1: "Move to ts2, or raise BANDIT_REWARD_EVENT_LIMIT.",
  store_unavailable: "The store was locked or failing; gateways retry.",
  overloaded: "The queue was full; gateways retry.",
};

/** @type {(history: History) => { reason: string, kinds: string[], total: number }[]} the commonest first */
function refusals({ refused }) {
  const reasons = new Set(Object.values(refused).flatMap(Object.keys));
  const tallies = [...reasons].map((reason) => {
    const kinds = Object.keys(refused).filter((kind) => reason in refused[kind]);
    return { reason, kinds, total: kinds.reduce((sum, kind) => sum + refused[kind][reason], 0) };
  });
  return tallies.sort((one, other) => other.total - one.total);
}

/** @type {(history: History, perSecond: number | null) => Notice[]} */
export function historyNotices(history, perSecond) {
  const { clock, maintenance, utilization } = history;
  const outlook = forecast(history, perSecond);
  /** @type {(Notice | false)[]} */
  const notices = [
    (outlook.fills || utilization > BUDGET_WARNING) && {
      level: utilization >= 1 ? "bad" : "warn",
      title: `The history budget is ${percent(utilization)} used.`,
      text: `${outlook.text} A full budget refuses new events; BANDIT_HISTORY_MAX_EVENTS raises it.`,
    },
    history.ts1_events > BUDGET_WARNING * history.ts1_limit && {
      level: history.ts1_events >= history.ts1_limit ? "bad" : "warn",
      title: `${count(history.ts1_events)} of ${counted(history.ts1_limit, "ts1 event")} are used.`,
      text: ADVICE.history_full_ts1,
    },
    maintenance.last_error !== null && { level: "bad", title: "Maintenance is failing:", text: maintenance.last_error },
    clock.uncertainty_ms > 0 && {
      level: "warn",
      title: `The learner's clock stepped by ${duration(clock.uncertainty_ms)}.`,
      text: "Events are accepted by either time, and compacted by the earlier. Check the machine's time service.",
    },
    history.damaged_events > 0 && {
      level: "bad",
      title: `The store holds ${counted(history.damaged_events, "damaged event")}.`,
      text: "Their decisions are refused, and all others are served. Run learner check, and then learner repair.",
    },
    history.ts2_future_events > 0 && {
      level: "warn",
      title: `The history holds ${counted(history.ts2_future_events, "event")} from the future.`,
      text: "They were taken under a wrong clock, and do not use the budget.",
    },
  ];
  return notices.filter((notice) => notice !== false);
}

/** @type {(history: History, perSecond: number | null, sequence: number, overview: Overview) => void} */
export function renderSummary(history, perSecond, sequence, overview) {
  const refused = refusals(history);
  const total = refused.reduce((sum, { total }) => sum + total, 0);
  const tiles = [
    ["Events a second", perSecond === null ? "…" : rate(perSecond), `${count(sequence)} accepted in all`],
    ["Keys", count(overview.total_keys), counted(overview.total_arms, "arm")],
    ["Budget used", percent(history.utilization), forecast(history, perSecond).text],
    ["Refused", count(total), total ? `Mostly ${refused[0].reason.replaceAll("_", " ")}` : "Since the start"],
  ];
  const tile = (/** @type {string[]} */ [title, value, note]) =>
    html(
      "div",
      { class: "card" },
      html("dt", {}, title),
      html("dd", {}, html("b", {}, value), html("small", {}, note)),
    );
  render(byId("summary"), ...tiles.map(tile));
}

/** @type {(title: string, ...content: Child[]) => Element} */
const card = (title, ...content) => html("div", { class: "card" }, html("h3", {}, title), ...content);

/** @type {(entries: Record<string, Child>) => Element} */
const facts = (entries) =>
  html(
    "dl",
    { class: "facts" },
    ...Object.entries(entries).flatMap(([term, value]) => [html("dt", {}, term), html("dd", {}, value)]),
  );

/** @type {(history: History, perSecond: number | null) => void} */
export function renderHistory(history, perSecond) {
  const { clock, maintenance, storage_bytes: storage, utilization } = history;
  const past = (/** @type {number | null} */ atMs) =>
    atMs ? html("span", { title: dateTime(atMs) }, ago(atMs, clock.now_ms)) : "None yet";
  const budget = facts({
    "ts2 events": `${count(history.ts2_events)} of ${count(history.ts2_limit)}`,
    "Carries for good": `${rate(sustainable(history))} events/s`,
    "ts1 events": `${count(history.ts1_events)} of ${count(history.ts1_limit)}`,
    Database: bytes(storage.database),
    "Write-ahead log": bytes(storage.wal),
  });
  const window = facts({
    Window: duration(history.window_ms),
    "Allowed skew": duration(history.skew_ms),
    Watermark: past(history.watermark_ms),
    "Envelope TTL": duration(history.envelope_ttl_ms),
    "Retry horizon": duration(history.retry_horizon_ms),
    Clock: clock.uncertainty_ms ? `In doubt by ${duration(clock.uncertainty_ms)}` : "Steady",
  });
  const compaction = facts({
    "Last run": past(maintenance.last_run_ms),
    Runs: `${count(maintenance.runs)}${maintenance.last_error === null ? "" : ", the last failed"}`,
    Compacted: count(maintenance.compacted_events),
    "At a full budget": count(maintenance.inline_compacted_events),
    "Ratings left pending": count(maintenance.expired_pending_ratings),
    "Longest lock": `${count(maintenance.max_lock_ms)} ms`,
  });
  const refused = refusals(history).map(({ reason, kinds, total }) => {
    const note = html("small", {}, `${kinds.join(", ")} · ${ADVICE[reason] ?? ""}`);
    return html("li", {}, html("code", {}, reason), html("b", {}, count(total)), note);
  });
  const level =
    utilization >= 1 ? "bad" : forecast(history, perSecond).fills || utilization > BUDGET_WARNING ? "warn" : "good";
  render(
    byId("history"),
    card("Budget and storage", bar(utilization, level), budget),
    card("Window", window),
    card("Maintenance", compaction),
    card(
      "Refusals",
      refused.length ? html("ul", { id: "refusals" }, ...refused) : html("p", { class: "muted" }, "None."),
    ),
  );
}
