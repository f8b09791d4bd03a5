// The banners, and the word in the header that sums them up.

/** @import { Meter } from "./forecast.js" */
/** @import { History, Overview } from "./wire.js" */
/** @typedef {{ level: string, title: string, text: string }} Notice */
import { byId, html, render } from "./dom.js";
import { budgetUsed, forecast } from "./forecast.js";
import { ago, count, counted, duration, percent } from "./format.js";
import { ongoing, remedyFor } from "./refusals.js";

const NEAR_LIMIT = 0.8;

/** @type {(level: string, text: string, notices: Notice[]) => void} */
export function renderState(level, text, notices) {
  byId("connection").className = level;
  render(byId("connection"), text);
  const notice = (/** @type {Notice} */ { level, title, text }) =>
    html("p", { class: `notice ${level}` }, html("b", {}, title), " ", text);
  render(byId("notices"), ...notices.map(notice));
}

/** @type {(history: History, overview: Overview, meter: Meter, storeFailure?: string) => void} */
export function renderHealth(history, overview, meter, storeFailure) {
  const refused = ongoing(history);
  const refusesAll = refused.some(({ lastMs }) => lastMs > meter.lastAcceptedMs + 1000);
  const refusalNotices = refused.map(({ cause, remedy, total, lastMs }) => ({
    level: refusesAll ? "bad" : "warn",
    title: `Events are being refused: ${cause}.`,
    text: `${count(total)} so far, the last ${ago(lastMs, history.clock.now_ms)}. ${remedy}`,
  }));
  const notices = [
    storeFailure ? { level: "bad", title: "The store cannot commit:", text: storeFailure } : false,
    ...refusalNotices,
    ...limitNotices(history, overview, meter),
    ...faultNotices(history),
  ].filter((notice) => typeof notice === "object");
  if (refusesAll) return renderState("bad", "Refusing events", notices);
  const level = ["bad", "warn"].find((level) => notices.some((notice) => notice.level === level)) ?? "good";
  renderState(level, notices.length ? `Live, ${counted(notices.length, "warning")}` : "Live", notices);
}

/** @type {(history: History, overview: Overview, meter: Meter) => (Notice | false)[]} */
function limitNotices(history, overview, meter) {
  const { level, text } = forecast(history, meter);
  /** @type {(used: number, limit: number, noun: string, reason: string) => Notice | false} */
  const near = (used, limit, noun, reason) =>
    used > NEAR_LIMIT * limit && {
      level: used >= limit ? "bad" : "warn",
      title: `${count(used)} of ${counted(limit, noun)} are used.`,
      text: remedyFor(reason),
    };
  return [
    level !== "good" && {
      level,
      title: `The history budget is ${percent(budgetUsed(history))} used.`,
      text: `${text} A full budget refuses new events; BANDIT_HISTORY_MAX_EVENTS raises it.`,
    },
    near(history.ts1_events, history.ts1_limit, "ts1 event", "history_full_ts1"),
    near(overview.total_arms, overview.arm_limit, "arm", "arms_full"),
  ];
}

/** @type {(history: History) => (Notice | false)[]} */
function faultNotices(history) {
  const { clock, maintenance } = history;
  return [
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
}
