// A key's history, and the comparison with the control group.

import assert from "node:assert/strict";
import { test } from "node:test";
import { completions, failures, inspect, open, ratingOf, shows, startLearner, texts } from "./support.js";

const [HOUR_MS, DAY_MS] = [3_600_000, 86_400_000];
const WIDE_WINDOW = { BANDIT_HISTORY_WINDOW_S: String(30 * 86_400) };

test("a key shows what happened before the page was opened, over each range", async (t) => {
  const learner = await startLearner(t, WIDE_WINDOW);
  const before = (/** @type {number} */ ms, fields = {}) => ({
    decision_at_ms: Date.now() - ms,
    cost_usd: 0.5,
    ...fields,
  });
  const lastNight = before(9 * HOUR_MS, { latency_ms: 9000 });
  const slow = completions("chat", "large", 1, 3, lastNight);
  await learner.send([
    ...completions("chat", "large", 1, 1000, before(20 * DAY_MS)),
    ...completions("chat", "large", 1, 100, before(3 * DAY_MS)),
    ...slow,
    ...completions("chat", "small", 1, 8, { ...lastNight, latency_ms: undefined }),
    ...completions("chat", "small", 1, 1, { ...lastNight, latency_ms: undefined, choice: "sole" }),
    { ...failures("chat", "large", 1)[0], decision_at_ms: lastNight.decision_at_ms },
    ratingOf(slow[0], 0.25),
    ...completions("chat", "small", 1, 1, before(0)),
    ...completions("search", "small", 1, 7, before(0)),
  ]);
  const page = await open(t, learner, "#key=chat");
  await shows(page, "#totals", /Answers13Since.*Spent\$6\.50.*Failures7\.1%1 failed attempt/);
  assert.match(
    (await texts(page, "#by-arm tbody tr"))[1],
    /^large323\.1%\$1\.50\$0\.50[89],\d{3} ms.*25\.0%1 attempt0\.251 rating$/,
  );
  await page.locator("#chart").press("Home");
  await shows(page, ".readout", /large25\.0%\$1\.50[89],\d{3} ms25\.0%0\.25small75\.0%\$4\.50–0\.0%–/);
  assert.equal(await page.locator("#chart [data-figure]").count(), 5);
  await inspect(page, "last-night");

  for (const [range, answers] of Object.entries({ Hour: "1", Week: "113", Month: "1,113" })) {
    await page.getByRole("link", { name: range, exact: true }).press("Enter");
    await shows(page, "#totals", `Answers${answers}Since`);
  }
  await page.reload();
  await shows(page, "#usage", /The last month.*Answers1,113Since/s);
  await page.getByRole("link", { name: "All keys" }).click();
  await shows(page, "#usage", /The last day, in all keys.*Answers20Since/s);
});

test("the comparison gives the learner's verdicts, and the dollars saved", async (t) => {
  const learner = await startLearner(t, WIDE_WINDOW);
  /** @type {(key: string, choice: string, usd: number, count: number) => object[]} */
  const served = (key, choice, usd, count) =>
    Array.from({ length: count }, (_, place) => {
      const varied = { cost_usd: usd * (place % 2 ? 1.5 : 0.5), latency_ms: 300 + 100 * (place % 7) };
      return completions(key, choice, 1, 1, { choice, decision_at_ms: Date.now() - (place % 25) * 600_000, ...varied });
    }).flat();
  await learner.send([...served("chat", "learned", 0.01, 1000), ...served("chat", "control", 0.05, 500)]);
  await learner.send([...served("dear", "learned", 0.05, 1000), ...served("dear", "control", 0.01, 500)]);
  await learner.send([
    ...served("few", "learned", 0.01, 2),
    ...served("few", "control", 0.05, 2),
    ...served("alone", "learned", 0.01, 2),
  ]);
  const page = await open(t, learner, "#key=chat");
  await shows(page, "#totals", /Saved\$40\.00Likely \$3\d\.\d\d to \$4\d\.\d\d/);
  await shows(page, "#totals", (await learner.get("usage?key=chat")).summary);
  const [cost, latency, , rating] = await texts(page, "#comparison tbody tr");
  assert.match(cost, /^Cost of an answer\$0\.010of 1,000\$0\.050of 500Lower−8[\d.]+ to −7[\d.]+%$/);
  assert.match(latency, /No clear difference/);
  assert.match(rating, /Too few to tell$/);
  await inspect(page, "comparison");
  for (const [key, saving] of Object.entries({
    dear: "Extra cost$40.00",
    few: "Saved–Too few to tell",
    alone: "It takes a control group",
  })) {
    await page.goto(`${learner.url}/#key=${key}`);
    await shows(page, "#totals", saving);
  }
});
