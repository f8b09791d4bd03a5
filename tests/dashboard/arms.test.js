// A key's arms as they stand, and the live chart.

import assert from "node:assert/strict";
import { test } from "node:test";
import { completions, failures, inspect, open, PHONE, ratingOf, shows, startLearner, texts } from "./support.js";

test("arms show their facts in real units, and a fall is told from a recovery", async (t) => {
  const learner = await startLearner(t);
  const measures = { latency_ms: 1300, cost_usd: 0.012 };
  const large = completions("chat", "large", 1, 150, measures);
  await learner.send([...large, ...completions("chat", "small", 0.6, 50, { cost_usd: 0 }), ratingOf(large[0], 1)]);
  const page = await open(t, learner, "#key=chat&range=live");
  await shows(page, "#arms tbody tr", "large");
  const { mean, interval } = (await learner.get("report")).keys.chat.arms.large;
  const score = `${mean.toFixed(3)}${interval[0].toFixed(3)}–${interval[1].toFixed(3)}`;
  const cells = (/** @type {number} */ row) => page.locator(`#arms tbody tr:nth-child(${row}) > *`).allTextContents();
  const [first, second] = [await cells(1), await cells(2)];
  assert.deepEqual(first.slice(0, 8), ["large", score, "75.0%", "0.0%", "1.00", "1,300 ms", "$0.012", "1.001 held"]);
  assert.match(first[8], /^\d+ s ago150 attempts$/);
  assert.deepEqual(second.slice(2, 8), ["25.0%", "0.0%", "0.60", "–", "free", "–"]);
  assert.doesNotMatch(await page.locator("#key").innerText(), /quality/i);
  assert.equal(await page.locator("#chart .change").count(), 0);

  await learner.send(failures("chat", "large", 60));
  await shows(page, "#changes li", /^worselarge reward fell from [\d.]+ to 0\.\d\d at \d\d:\d\d/);
  await shows(page, "#arms tbody tr:first-child [data-label=Failures]", /^(9\d|100)\.\d%$/);
  await page.locator("#chart [data-verdict=worse]").first().waitFor();
  assert.equal(await page.locator("#chart [data-verdict=better]").count(), 0);
  await learner.send([...completions("chat", "large", 0.1, 100), ...completions("chat", "large", 1, 100)]);
  await shows(page, "#changes li", /^betterlarge reward rose from 0\.\d\d to/);
  await page.locator("#chart [data-verdict=better]").first().waitFor();

  await page.locator("#chart").focus();
  await page.keyboard.press("Home");
  await shows(page, ".readout", `large${mean.toFixed(3)}75.0%`);
});

test("a rise in latency is for the worse, and a fall in cost for the better", async (t) => {
  const learner = await startLearner(t);
  await learner.send(completions("chat", "small", 1, 300, { latency_ms: 420, cost_usd: 0.00002 }));
  await learner.send(completions("chat", "small", 1, 300, { latency_ms: 1300, cost_usd: 0.000004 }));
  const page = await open(t, learner, "#key=chat&range=live", PHONE);
  await shows(page, "#changes li", /^worsesmall latency rose from 42\d ms to 1,[23]\d\d ms at \d\d:\d\d/);
  await shows(page, "#changes li", /^bettersmall cost fell from \$0\.0000\d\d to \$0\.0000\d+ at/);
  await inspect(page, "changes");
});

test("a model that is no longer offered has no traffic, however well it scores", async (t) => {
  const learner = await startLearner(t);
  const removed = completions("chat", "removed", 1, 300, { decision_at_ms: Date.now() - 600_000 });
  await learner.send([...removed, ...completions("chat", "kept", 0.5, 300)]);
  const page = await open(t, learner, "#key=chat&range=live");
  await shows(page, "#arms tbody tr:last-child", /^removed.*1\d min ago/);
  assert.deepEqual(await page.locator("[data-label=Traffic]").allTextContents(), ["100.0%", "0.0%"]);
  await page.locator("#chart").press("ArrowLeft");
  await shows(page, ".readout", /removed\d\.\d{3}0\.0%/);
});

test("a leader among twelve that fails keeps its row, its colour and its past", async (t) => {
  const learner = await startLearner(t);
  const others = Array.from({ length: 11 }, (_, arm) => `model-${arm}`);
  await learner.send([
    ...others.flatMap((arm) => completions("chat", arm, 0.7, 5)),
    ...completions("chat", "leader", 1, 300),
  ]);
  const page = await open(t, learner, "#key=chat&range=live");
  await shows(page, "#arms tbody tr:first-child", /^leader.*100\.0%/);
  const swatch = page.locator("#arms .labelled", { hasText: "leader" }).locator(".swatch");
  const colour = String(await swatch.getAttribute("class")).replace("swatch ", ".");

  await learner.send([
    ...failures("chat", "leader", 30),
    ...others.flatMap((arm) => completions("chat", arm, 0.7, 20)),
  ]);
  await shows(page, "#arms tbody tr:last-child", /^leader/);
  assert.deepEqual(await texts(page, `#arms .labelled:has(${colour})`), ["leader"]);
  assert.match(String(await page.locator(`#chart .line${colour}`).getAttribute("d")), /L/);
  await page.locator("#chart").press("Home");
  await shows(page, ".readout", /leader\d\.\d{3}100\.0%/);
});

test("a guarded key says what it is waiting for", async (t) => {
  const learner = await startLearner(t);
  const guarded = completions("chat", "small", 1, 3, { choice: "guarded" });
  await learner.send([...guarded, ...completions("chat", "small", 1), ratingOf(guarded[0], 1)]);
  const page = await open(t, learner, "#key=chat");
  await shows(page, "#guard", /baseline chose 75\.0%.*too little evidence of quality \(1\).*Send ratings/);
  await inspect(page, "guarded");
  await learner.send(completions("chat", "small", 1, 64));
  await page.locator("#guard").waitFor({ state: "hidden" });
});
