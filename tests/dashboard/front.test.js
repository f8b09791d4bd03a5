// The front page, and the banners.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { test } from "node:test";
import { forecast, Meter } from "../../crates/http/dashboard/forecast.js";
import { completions, failures, inspect, open, shows, startLearner, texts } from "./support.js";

test("an empty learner offers a command that fills it, and can be run again", async (t) => {
  const page = await open(t, await startLearner(t));
  await shows(page, "#empty", "Nothing has been learned yet");
  await inspect(page, "empty");
  const command = await page.locator("#first-reward").innerText();
  for (const pause of ["", "", "sleep 1; "]) {
    assert.match(execSync(pause + command, { stdio: "pipe" }).toString(), /"outcome":"applied"/);
  }
  await shows(page, "#keys", "chat");
  assert.ok(await page.locator("#empty").isHidden());
});

test("the front page tells which of 300 keys need attention", async (t) => {
  const learner = await startLearner(t);
  const troubled = Array.from({ length: 8 }, (_, key) => `quiet-${key}`);
  await learner.send(
    troubled.flatMap((key) => [...completions(key, "small", 0.95, 200), ...failures(key, "small", 30)]),
  );
  await learner.send(Array.from({ length: 291 }, (_, key) => completions(`other-${key}`, "small", 1)).flat());
  await learner.send([...completions("unrated", "small", 1, 4, { choice: "guarded" }), {}]);
  await learner.post("admin/set", { arm: "large", off: true, for_s: 3600 });
  const page = await open(t, learner);
  await shows(
    page,
    "#recent-changes li:first-child",
    /^worsesmall reward fell from 0\.9\d to 0\.\d\d at \d\d:\d\d.* in quiet-7$/,
  );
  await shows(page, "#recent-changes", "from 8 keys with a change");
  assert.deepEqual(await texts(page, "#waiting li"), ["unrated100.0% left to the baseline"]);
  await shows(page, "#refusals li", /^not a valid event1Last \d+ s ago/);
  await shows(page, "#all-controls", /Turned offyeslargeevery keyin/);
  await inspect(page, "front");
  await page.getByRole("button", { name: /^Show all \d+ changes$/ }).click();
  await page.locator("#recent-changes a", { hasText: "quiet-0" }).first().click();
  await shows(page, "#changes li", "small reward fell");
});

for (const [cause, settings, token, decidedAt] of /** @type {const} */ ([
  ["a wrong or missing token", { BANDIT_API_TOKEN: "new" }, "old", Date.now],
  ["too old", { BANDIT_API_TOKEN: "new" }, "new", () => Math.floor(Date.now() / 1000)],
  ["no room for new arms", { BANDIT_API_TOKEN: "new", BANDIT_MAX_ARMS: "1" }, "new", Date.now],
])) {
  test(`it is not called live while every event is refused: ${cause}`, async (t) => {
    const learner = await startLearner(t, settings);
    await learner.send(completions("chat", "small", 1));
    const page = await open(t, learner);
    await page.getByLabel("Token", { exact: true }).fill("new");
    await page.keyboard.press("Enter");
    await shows(page, "#connection", "Live");
    const refuse = () => {
      const body = JSON.stringify(completions("chat", "large", 1, 1, { decision_at_ms: decidedAt() })[0]);
      return fetch(`${learner.url}/policy/rewards`, {
        method: "POST",
        headers: { authorization: `Bearer ${token}` },
        body,
      });
    };
    for (let tries = 0; tries < 200 && (await page.locator("#connection").innerText()) !== "Refusing events"; tries++) {
      assert.notEqual((await refuse()).status, 200);
      await page.waitForTimeout(300);
    }
    await shows(page, "#connection.bad", "Refusing events");
    await shows(page, "#notices .bad", `Events are being refused: ${cause}.`);
  });
}

test("the budget's banner comes with its use, and goes when the events expire", async (t) => {
  const seconds = {
    WINDOW_S: "15",
    ENVELOPE_TTL_S: "1",
    RETRY_HORIZON_S: "1",
    SKEW_S: "1",
    MAINTENANCE_INTERVAL_S: "3600",
  };
  const settings = Object.entries({ ...seconds, MAX_EVENTS: "1000" }).map(([name, value]) => [
    `BANDIT_HISTORY_${name}`,
    value,
  ]);
  const learner = await startLearner(t, Object.fromEntries(settings));
  const page = await open(t, learner);
  await shows(page, "#summary", "No events are being accepted");
  await learner.send(completions("chat", "small", 1, 1000));
  await shows(page, "#notices .bad", /100\.0% used.*Full until/);
  await shows(page, "#connection.good", /^Live$/);
  await shows(page, "#budget", "Of those, expired1,000");
});

test("a steady rate is forecast to fill the budget, and one batch is not", () => {
  const budget = {
    ts1_events: 0,
    ts2_limit: 1e6,
    ts2_expired_events: 0,
    utilization: 0.001,
    window_ms: 7.2e6,
    skew_ms: 3e5,
  };
  const levels = (/** @type {(second: number) => number} */ sequence) => {
    const meter = new Meter();
    return Array.from({ length: 90 }, (_, second) => {
      const history = /** @type {any} */ ({ ...budget, clock: { now_ms: 1000 * second } });
      meter.read({ sequence: sequence(second), history, keys: {}, controls: [] });
      return forecast(history, meter).level;
    });
  };
  for (const at of [1, 20])
    assert.deepEqual(new Set(levels((second) => (second < at ? 0 : 10_000))), new Set(["good"]));
  assert.equal(levels((second) => 100 * second).at(-1), "good");
  assert.equal(levels((second) => 200 * second).indexOf("warn"), 15);
});

test("it shows clock doubt, failing maintenance and a failing store", async (t) => {
  const page = await open(t, await startLearner(t));
  await page.route("**/policy/parameters*", async (route) => {
    const json = await (await route.fetch()).json();
    json.history.clock.uncertainty_ms = 600_000;
    json.history.maintenance.last_error = "the disk is full";
    await route.fulfill({ json });
  });
  await shows(page, "#notices", "clock stepped by 10 min");
  await shows(page, "#notices", "Maintenance is failing: the disk is full");
  const problem = { status: 503, reason: "store_unavailable", detail: "it is locked" };
  await page.route("**/readyz", (route) =>
    route.fulfill({ status: 503, contentType: "application/problem+json", json: problem }),
  );
  await shows(page, "#notices", "The store cannot commit: it is locked");
  await inspect(page, "trouble");
  await page.unrouteAll({ behavior: "wait" });
});
