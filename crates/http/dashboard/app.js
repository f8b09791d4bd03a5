// The page's states, and the loop that refreshes it.

/** @import { Notice } from "./history.js" */
import * as api from "./api.js";
import { renderArms } from "./arms.js";
import { renderChanges } from "./changes.js";
import { Chart } from "./chart.js";
import { renderControls, renderGuard } from "./controls.js";
import { enableLookup } from "./decision.js";
import { byId, html, input, render } from "./dom.js";
import { counted, time } from "./format.js";
import { historyNotices, renderHistory, renderSummary } from "./history.js";
import { enableKeyboard, renderKeys } from "./keys.js";
import { Watcher } from "./watcher.js";

const POLL_MS = 1000;

const watcher = new Watcher();
const chart = new Chart(byId("chart"));
let showAllArms = false;
/** Cuts short the wait before the next poll. */
let wake = () => {};

/** @type {(level: string, text: string, notices: Notice[]) => void} */
function showState(level, text, notices) {
  byId("connection").className = level;
  render(byId("connection"), text);
  const notice = (/** @type {Notice} */ { level, title, text }) =>
    html("p", { class: `notice ${level}` }, html("b", {}, title), " ", text);
  render(byId("notices"), ...notices.map(notice));
}

function showLearning() {
  const { overview, found, latest, selected } = watcher;
  byId("empty").hidden = Boolean(overview?.total_keys);
  byId("learning").hidden = !overview?.total_keys;
  if (!found || !latest || !selected) return;
  const series = watcher.series.get(selected);
  document.title = `${selected} · pointsman learner`;
  renderKeys(found, selected);
  const nowMs = latest.history.clock.now_ms;
  renderArms(selected, series, !watcher.followed.includes(selected), showAllArms, nowMs);
  renderGuard(series);
  renderControls(selected, series, latest.controls, nowMs);
  renderChanges(series, nowMs);
  chart.draw(series);
}

function showBoard() {
  const { overview, latest, perSecond, storeTrouble } = watcher;
  if (!overview || !latest) return;
  const notices = historyNotices(latest.history, perSecond);
  if (storeTrouble) notices.unshift({ level: "bad", title: "The store cannot commit:", text: storeTrouble });
  showState(
    notices.length ? "warn" : "good",
    notices.length ? `Live, ${counted(notices.length, "warning")}` : "Live",
    notices,
  );
  byId("board").hidden = false;
  byId("board").classList.remove("stale");
  renderSummary(latest.history, perSecond, latest.sequence, overview);
  renderHistory(latest.history, perSecond);
  render(byId("first-reward"), firstReward());
  showLearning();
}

function firstReward() {
  const authorization = api.token.get() ? ` -H "Authorization: Bearer $BANDIT_API_TOKEN"` : "";
  return `curl ${new URL("policy/rewards", location.href)}${authorization} -d '{
  "kind": "completion", "decision_id": "first", "decision_at_ms": '$(date +%s)000',
  "key": "chat", "arm": "small", "reward": 1, "latency_ms": 420, "cost_usd": 0.002}'`;
}

/** @param {unknown} error */
function showOutage(error) {
  const lastMs = watcher.latest?.history.clock.now_ms;
  const retrying = `Trying again every second${lastMs ? `; the figures below are from ${time(lastMs)}` : ""}.`;
  const [state, title] =
    error instanceof api.Refusal
      ? ["Unavailable", `The learner refuses to answer: ${error.message}.`]
      : ["Unreachable", "The learner cannot be reached."];
  showState("bad", state, [{ level: "bad", title, text: retrying }]);
  byId("board").classList.add("stale");
}

async function signIn() {
  const form = byId("sign-in");
  showState("warn", "Locked", []);
  render(byId("sign-in-error"), api.token.get() && "The learner did not accept that token.");
  api.token.forget();
  byId("board").hidden = true;
  form.hidden = false;
  input("token").focus();
  await new Promise((resolve) => form.addEventListener("submit", resolve, { once: true }));
  api.token.set(input("token").value.trim());
  input("token").value = "";
  form.hidden = true;
}

function pause() {
  return new Promise((resolve) => {
    wake = () => resolve(undefined);
    setTimeout(wake, POLL_MS);
  });
}

let listed = Promise.resolve();
enableKeyboard(() => listed);
enableLookup();
byId("sign-in").addEventListener("submit", (event) => event.preventDefault());
byId("filter").addEventListener("input", () => {
  listed = watcher.find(input("filter").value).then(showLearning, showOutage);
});
byId("all-arms").addEventListener("click", () => {
  showAllArms = !showAllArms;
  showLearning();
});
addEventListener("hashchange", () => {
  showLearning();
  wake();
});

for (;;) {
  try {
    await watcher.poll();
    // Outside this `try`, so that a fault in drawing is not blamed on the learner.
    queueMicrotask(showBoard);
  } catch (error) {
    if (api.isRefusal(error, "unauthorized")) {
      await signIn();
      continue;
    }
    showOutage(error);
  }
  await pause();
}
