// The page's states, and the loop that refreshes it.

import { linkedKey } from "./address.js";
import * as api from "./api.js";
import { renderAttention } from "./attention.js";
import { Chart } from "./chart.js";
import { enableControlForm } from "./control-form.js";
import { enableLookup } from "./decision.js";
import { byId, input, render } from "./dom.js";
import { enableFolds } from "./folds.js";
import { time } from "./format.js";
import { renderHistory, renderSummary } from "./history.js";
import { renderKey } from "./key.js";
import { enableKeyboard, renderKeys } from "./keys.js";
import { renderHealth, renderState } from "./notices.js";
import { signIn } from "./sign-in.js";
import { renderRanges, renderUsage } from "./usage.js";
import { Watcher } from "./watcher.js";

const POLL_MS = 1000;

const watcher = new Watcher();
const chart = new Chart(byId("chart"));
/** Cuts short the wait before the next poll. */
let wake = () => {};

/** Draws what is known, for the address as it is now. */
function showBoard() {
  const { latest, meter, nowMs, usageSubject, usage } = watcher;
  const [overview, key] = [watcher.found.latest, linkedKey()];
  if (!overview || !latest) return;
  document.title = key ? `${key} · pointsman learner` : "pointsman learner";
  byId("board").className = key ? "on-key" : "on-front";
  byId("empty").hidden = overview.total_keys > 0 || Boolean(key);
  render(byId("first-reward"), firstReward());
  renderKeys(overview, nowMs);
  if (key) {
    renderKey(key, watcher, chart);
  } else {
    renderSummary(latest, overview, meter);
    renderAttention(overview, latest);
    renderHistory(latest.history, meter);
    chart.draw(undefined);
  }
  renderRanges(key, usageSubject[1]);
  renderUsage(usage.about(...usageSubject), usage.error, key ? watcher.palette(key) : undefined, nowMs);
}

function showLive() {
  const { latest, found, meter, storeFailure } = watcher;
  if (latest && found.latest) renderHealth(latest.history, found.latest, meter, storeFailure.latest);
  byId("board").hidden = false;
  document.body.classList.remove("stale");
  showBoard();
}

/** Each run makes a decision of its own, or else repeats the last one exactly. */
function firstReward() {
  const authorization = api.token.get() ? ` -H "Authorization: Bearer $BANDIT_API_TOKEN"` : "";
  return `now=$(date +%s)000
curl ${new URL("policy/rewards", location.href)}${authorization} -d '{
  "kind": "completion", "decision_id": "trial-'$now'", "decision_at_ms": '$now',
  "key": "chat", "arm": "small", "reward": 1, "latency_ms": 420, "cost_usd": 0.002}'`;
}

/** @param {unknown} error */
function showOutage(error) {
  const lastMs = watcher.nowMs;
  const retrying = `Trying again every second${lastMs ? `; the figures below are from ${time(lastMs)}` : ""}.`;
  const [state, title] =
    error instanceof api.Refusal
      ? ["Unavailable", `The learner refuses to answer: ${error.message}.`]
      : ["Unreachable", "The learner cannot be reached."];
  renderState("bad", state, [{ level: "bad", title, text: retrying }]);
  document.body.classList.add("stale");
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
enableFolds(showBoard);
enableControlForm(
  () => watcher.nowMs,
  () => wake(),
);
byId("filter").addEventListener("input", () => {
  watcher.search = input("filter").value;
  listed = watcher.found.refresh(watcher.search).then(showBoard);
});
let openKey = linkedKey();
addEventListener("hashchange", () => {
  if (openKey !== linkedKey()) scrollTo(0, 0);
  openKey = linkedKey();
  showBoard();
  wake();
});

for (;;) {
  try {
    await watcher.poll();
    // Outside this `try`, so that a fault in drawing is not blamed on the learner.
    queueMicrotask(showLive);
    for (const call of watcher.refreshDetails()) call.then(showBoard);
  } catch (error) {
    if (api.isRefusal(error, "unauthorized")) {
      renderState("warn", "Locked", []);
      byId("board").hidden = true;
      await signIn();
      continue;
    }
    showOutage(error);
  }
  await pause();
}
