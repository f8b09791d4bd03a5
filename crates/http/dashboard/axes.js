// The ticks of the chart's axes.

/** @typedef {(value: number) => number} Scale */
/** @typedef {{ ticks: [value: number, label: string][], height: Scale }} Axis `height` runs from 0 to 1 */
import { count, day, minute, time } from "./format.js";

const [MINUTE_MS, DAY_MS] = [60_000, 86_400_000];
const TIME_STEPS_MS = [1 / 12, 1 / 4, 1 / 2, 1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 5760, 10_080].map(
  (minutes) => Math.round(minutes * MINUTE_MS),
);

/** @type {(from: number, to: number, start: number, end: number) => Scale} */
export const scale = (from, to, start, end) => (value) => start + ((value - from) / (to - from)) * (end - start);

/** @type {(low: number, high: number, label: (value: number) => string) => Axis} */
const linear = (low, high, label) => ({
  ticks: [low, (low + high) / 2, high].map((value) => [value, label(value)]),
  height: scale(low, high, 0, 1),
});

/** @type {(unit: "$" | "%" | "") => (values: number[]) => Axis} */
export const fromZero = (unit) => (values) => {
  const highest = Math.max(0, ...values) || 1;
  const power = 10 ** Math.floor(Math.log10(highest));
  const top = power * ([1, 2, 4, 6, 8].find((digit) => digit * power >= highest * (1 - 1e-9)) ?? 10);
  const digits = (/** @type {number} */ value) =>
    value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 2 });
  return linear(0, top, (value) => (unit === "%" ? `${digits(100 * value)}%` : `${unit}${digits(value)}`));
};

export const shares = () => fromZero("%")([1]);

/** @type {(values: number[]) => Axis} for scores: it starts as high as they allow, so that close arms stay apart */
export function fromLowest(values) {
  const floor = [0.8, 0.6, 0.2].find((floor) => values.every((value) => floor + 0.03 < value)) ?? 0;
  return linear(floor, 1, (value) => value.toFixed(2));
}

/** @type {(values: number[]) => Axis} for milliseconds */
export function logarithmic(values) {
  const powers = values.map((ms) => Math.log10(Math.max(ms, 1)));
  const low = Math.floor(Math.min(...powers));
  const high = Math.max(Math.ceil(Math.max(...powers)), low + 1);
  const ticks = Array.from({ length: high - low + 1 }, (_, place) => 10 ** (low + place));
  return {
    ticks: ticks.map((ms) => [ms, ms < 1000 ? `${ms} ms` : `${count(ms / 1000)} s`]),
    height: (ms) => scale(low, high, 0, 1)(Math.log10(Math.max(ms, 1))),
  };
}

/** @type {(fromMs: number, toMs: number, most: number) => [atMs: number, label: string][]} on round local times */
export function timeTicks(fromMs, toMs, most) {
  const stepMs = TIME_STEPS_MS.find((step) => (toMs - fromMs) / step <= most) ?? 14 * DAY_MS;
  const offsetMs = (/** @type {number} */ atMs) => new Date(atMs).getTimezoneOffset() * MINUTE_MS;
  /** @type {[number, string][]} */
  const ticks = [];
  for (let localMs = Math.ceil((fromMs - offsetMs(fromMs)) / stepMs) * stepMs; ; localMs += stepMs) {
    const atMs = localMs + offsetMs(localMs + offsetMs(localMs));
    if (atMs > toMs) return ticks;
    ticks.push([atMs, localMs % DAY_MS === 0 ? day(atMs) : stepMs < MINUTE_MS ? time(atMs) : minute(atMs)]);
  }
}
