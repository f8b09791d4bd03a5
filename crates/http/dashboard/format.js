// Numbers and times, for people.

/** @type {(value: number, decimals?: number) => string} */
export const count = (value, decimals = 0) => value.toLocaleString("en", { maximumFractionDigits: decimals });

/** @type {(value: number, noun: string) => string} */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @type {(perSecond: number) => string} */
export const rate = (perSecond) => count(perSecond, perSecond < 10 ? 2 : 0);

/** @type {(value: number) => string} */
export const score = (value) => value.toFixed(3);

/** @type {(fraction: number) => string} */
export const percent = (fraction) => `${(100 * fraction).toFixed(1)}%`;

/** @type {(value: number) => string} a reward or a rating */
export const grade = (value) => value.toFixed(2);

/** @type {(ms: number) => string} */
export const milliseconds = (ms) => `${count(ms, ms < 10 ? 2 : 0)} ms`;

/** @type {(usd: number) => string} */
export function dollars(usd) {
  // A call can cost a millionth of a dollar.
  const digits = usd < 1 ? { minimumSignificantDigits: 2, maximumSignificantDigits: 2 } : {};
  return usd ? usd.toLocaleString("en", { style: "currency", currency: "USD", ...digits }) : "free";
}

/** @type {(usd: number) => string} */
export const dollarSum = (usd) => (usd ? dollars(usd) : "$0");

/** @type {(value: number, decimals: number) => string} */
export const signed = (value, decimals) =>
  value.toLocaleString("en", { maximumFractionDigits: decimals, signDisplay: "exceptZero" }).replace("-", "−");

/** @type {(value: number | null | undefined, format: (value: number) => string) => string} */
export const ifKnown = (value, format) => (typeof value === "number" ? format(value) : "–");

/** @type {(value: number) => string} */
export function bytes(value) {
  const power = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), 4);
  return `${count(value / 1000 ** power, 1)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @type {(ms: number) => string} */
export function duration(ms) {
  const seconds = Math.max(ms, 0) / 1000;
  if (seconds < 120) return `${count(seconds)} s`;
  if (seconds < 7200) return `${count(seconds / 60)} min`;
  return seconds < 172_800 ? `${count(seconds / 3600, 1)} h` : `${count(seconds / 86_400, 1)} days`;
}

/** @type {(atMs: number, nowMs: number) => string} */
export const ago = (atMs, nowMs) =>
  atMs - nowMs > 1000 ? `${duration(atMs - nowMs)} ahead` : `${duration(nowMs - atMs)} ago`;

/** @type {(atMs: number) => string} */
export const time = (atMs) => new Date(atMs).toLocaleTimeString("en-GB");

/** @type {(atMs: number) => string} */
export const minute = (atMs) => new Date(atMs).toLocaleTimeString("en-GB", { timeStyle: "short" });

/** @type {(atMs: number) => string} */
export const day = (atMs) => new Date(atMs).toLocaleDateString("en-GB", { day: "numeric", month: "short" });

/** @type {(atMs: number, nowMs: number) => string} such as "at 15:09", with the date unless that is today's */
export function when(atMs, nowMs) {
  const [date, now] = [new Date(atMs), new Date(nowMs)];
  if (date.toDateString() === now.toDateString()) return `at ${minute(atMs)}`;
  return `at ${minute(atMs)} on ${day(atMs)}${date.getFullYear() === now.getFullYear() ? "" : ` ${date.getFullYear()}`}`;
}

/** @type {(atMs: number) => string} */
export const dateTime = (atMs) => new Date(atMs).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
