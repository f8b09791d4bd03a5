// The stretches of time that a key's history can be seen over.

/** @typedef {{ name: string, title: string, spanMs: number, stepMs?: number }} Range */

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];

/** @type {Range} its chart is of what the page itself has seen */
export const LIVE = { name: "live", title: "Live", spanMs: 10 * MINUTE };

/** @type {Range} */
const LAST_DAY = { name: "day", title: "Day", spanMs: DAY, stepMs: 20 * MINUTE };

/** @type {Range[]} */
export const RANGES = [
  LIVE,
  { name: "hour", title: "Hour", spanMs: HOUR, stepMs: 5 * MINUTE },
  LAST_DAY,
  { name: "week", title: "Week", spanMs: 7 * DAY, stepMs: 2 * HOUR },
  { name: "month", title: "Month", spanMs: 30 * DAY, stepMs: 12 * HOUR },
];

/** @type {Range} for all keys together, in one step */
export const FRONT_RANGE = { ...LAST_DAY, stepMs: undefined };

/** @type {(name: string | undefined) => Range} */
export const rangeNamed = (name) => RANGES.find((range) => range.name === name) ?? LAST_DAY;

/** @type {(range: Range, nowMs: number) => number} on a whole step of the local day, so that the steps hold still as time passes */
export function startOf({ spanMs, stepMs = 1 }, nowMs) {
  const localMs = nowMs - spanMs - Math.trunc(new Date(nowMs).getTimezoneOffset() / 60) * HOUR;
  return nowMs - spanMs - (localMs % stepMs);
}
