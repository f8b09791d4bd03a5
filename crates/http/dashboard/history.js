// The state of the learner and its history: headline figures, and details.

/** @import { Child } from "./dom.js" */
/** @import { Meter } from "./forecast.js" */
/** @import { History, Overview, Parameters } from "./wire.js" */
import { bar, byId, card, html, render, tiles } from "./dom.js";
import { budgetUsed, forecast, sustainable } from "./forecast.js";
import { ago, bytes, count, counted, dateTime, duration, percent, rate } from "./format.js";
import { tallies } from "./refusals.js";

/** @type {(latest: Parameters, overview: Overview, meter: Meter) => void} */
export function renderSummary({ history, sequence }, overview, meter) {
  const refused = tallies(history);
  const total = refused.reduce((sum, { total }) => sum + total, 0);
  const summary = tiles([
    ["Events a second", meter.perSecond === null ? "…" : rate(meter.perSecond), `${count(sequence)} accepted in all`],
    ["Keys", count(overview.total_keys), counted(overview.total_arms, "arm")],
    ["History budget", percent(budgetUsed(history)), forecast(history, meter).text],
    ["Refused", count(total), total ? `Mostly: ${refused[0].cause}` : "Since the learner started"],
  ]);
  render(byId("summary"), summary);
}

/** @type {(entries: Record<string, Child>) => Element} */
const facts = (entries) =>
  html(
    "dl",
    { class: "facts" },
    ...Object.entries(entries).flatMap(([term, value]) => [html("dt", {}, term), html("dd", {}, value)]),
  );

/** @type {(history: History, meter: Meter) => void} */
export function renderHistory(history, meter) {
  const { clock, maintenance, storage_bytes: storage } = history;
  const past = (/** @type {number | null} */ atMs) =>
    atMs ? html("span", { title: dateTime(atMs) }, ago(atMs, clock.now_ms)) : "None yet";
  const budget = facts({
    "ts2 events": `${count(history.ts2_events)} of ${count(history.ts2_limit)}`,
    "Of those, expired": count(history.ts2_expired_events),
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
  render(
    byId("history"),
    card("budget", "Budget and storage", bar(budgetUsed(history), forecast(history, meter).level), budget),
    card("window", "Window", window),
    card("maintenance", "Maintenance", compaction),
  );
}
