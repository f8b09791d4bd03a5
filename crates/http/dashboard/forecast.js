// The rate of events, and what it means for the budget.

/** @import { History, Parameters } from "./wire.js" */
import { duration, rate } from "./format.js";

const AVERAGED_MS = 60_000;
const SHORTEST_MS = 1500;

/** Measures accepted ts2 events a second. Compaction lowers `ts2_events`, so it goes by the sequence. */
export class Meter {
  /** @type {{ atMs: number, accepted: number }[]} */
  #readings = [];

  /** @type {(atMs: number, parameters: Parameters) => number | null} null until it has watched long enough */
  read(atMs, { sequence, history }) {
    const accepted = sequence - history.ts1_events;
    // A higher count is from before a restore.
    if (this.#readings.some((reading) => reading.accepted > accepted)) this.#readings = [];
    this.#readings = [...this.#readings.filter((reading) => reading.atMs >= atMs - AVERAGED_MS), { atMs, accepted }];
    const [first] = this.#readings;
    return atMs - first.atMs < SHORTEST_MS ? null : (1000 * (accepted - first.accepted)) / (atMs - first.atMs);
  }
}

/** @type {(history: History) => number} the events a second that the budget carries for good */
export const sustainable = (history) => (1000 * history.ts2_limit) / (history.window_ms + history.skew_ms);

/** @type {(history: History, perSecond: number | null) => { fills: boolean, text: string }} */
export function forecast(history, perSecond) {
  if (history.utilization >= 1) return { fills: true, text: "Full until older events leave the window." };
  if (perSecond === null) return { fills: false, text: "Measuring the rate…" };
  if (perSecond === 0) return { fills: false, text: "No events are arriving." };
  const pace = `At ${rate(perSecond)} events/s`;
  const load = perSecond / sustainable(history);
  if (load <= 1) return { fills: false, text: `${pace} it levels off near ${Math.ceil(100 * load)}%.` };
  const soonestMs = (1000 * (1 - history.utilization) * history.ts2_limit) / perSecond;
  return { fills: true, text: `${pace} it will fill, in ${duration(soonestMs)} at the soonest.` };
}
