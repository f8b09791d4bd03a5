// The rate of events, and what it means for the budget.

/** @import { History, Parameters } from "./wire.js" */
/** @typedef {{ atMs: number, accepted: number }} Count */
import { duration, rate } from "./format.js";

const AVERAGED_MS = 60_000;
const SHORTEST_MS = 1500;
/** A rate is steady once it has held in three stretches of at least this length. */
const SHORTEST_STRETCH_MS = 5000;

/** @type {(first: Count, last: Count) => number} */
const between = (first, last) => (1000 * (last.accepted - first.accepted)) / (last.atMs - first.atMs);

/** Measures accepted ts2 events a second. Compaction lowers `ts2_events`, so it goes by the sequence. */
export class Meter {
  /** When an event was last seen to be accepted, or else when the page opened. */
  lastAcceptedMs = 0;
  #sequence = -1;
  /** @type {Count[]} */
  #counts = [];

  /** @param {Parameters} parameters */
  read({ sequence, history }) {
    const [atMs, accepted] = [history.clock.now_ms, sequence - history.ts1_events];
    if (sequence !== this.#sequence) [this.#sequence, this.lastAcceptedMs] = [sequence, atMs];
    // A higher count is from before a restore.
    if (this.#counts.some((count) => count.accepted > accepted)) this.#counts = [];
    const kept = this.#counts.filter((count) => count.atMs >= atMs - AVERAGED_MS && count.atMs < atMs);
    this.#counts = [...kept, { atMs, accepted }];
  }

  /** The mean of the last minute; null until it has watched long enough. */
  get perSecond() {
    const [first, last] = [this.#counts[0], this.#counts[this.#counts.length - 1]];
    return last.atMs - first.atMs < SHORTEST_MS ? null : between(first, last);
  }

  /** The lowest rate of that minute's thirds, which no single burst can raise. */
  get steadyPerSecond() {
    const edges = [0, 1, 2, 3].map((third) => this.#counts[Math.round((third * (this.#counts.length - 1)) / 3)]);
    const thirds = edges.slice(1).map((last, place) => [edges[place], last]);
    if (thirds.some(([first, last]) => last.atMs - first.atMs < SHORTEST_STRETCH_MS)) return null;
    return Math.min(...thirds.map(([first, last]) => between(first, last)));
  }
}

/** @type {(history: History) => number} the events a second that the budget carries for good */
export const sustainable = (history) => (1000 * history.ts2_limit) / (history.window_ms + history.skew_ms);

/** @type {(history: History) => number} expired events give way to new ones, so they use none of the budget */
export const budgetUsed = ({ utilization, ts2_limit: limit, ts2_expired_events: expired }) =>
  Math.max(Math.round(utilization * limit) - expired, 0) / limit;

/** @type {(history: History, meter: Meter) => { level: "good" | "warn" | "bad", text: string }} */
export function forecast(history, { perSecond, steadyPerSecond: steady }) {
  const used = budgetUsed(history);
  const level = used > 0.8 ? "warn" : "good";
  if (used >= 1) return { level: "bad", text: "Full until older events leave the window." };
  if (perSecond === 0) return { level, text: "No events are being accepted." };
  if (steady === null) return { level, text: "Measuring the rate…" };
  if (steady === 0) return { level, text: "Events come too seldom for a forecast." };
  const pace = `At ${rate(steady)} events/s`;
  const load = steady / sustainable(history);
  if (load <= 1) return { level, text: `${pace} it levels off near ${Math.ceil(100 * load)}%.` };
  const soonestMs = (1000 * (1 - used) * history.ts2_limit) / steady;
  return { level: "warn", text: `${pace} it will fill, in ${duration(soonestMs)} at the soonest.` };
}
