import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { test } from "node:test";
import { completions, inspect, open, shows, startLearner } from "./support.js";

const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true };

test("an empty learner offers a command that fills it", async (t) => {
  const page = await open(t, await startLearner(t));
  await shows(page, "#empty", "Nothing has been learned yet");
  await inspect(page, "empty");
  execSync(await page.locator("#first-reward").innerText(), { stdio: "ignore" });
  await shows(page, "#arms tbody tr", "small");
  assert.ok(await page.locator("#empty").isHidden());
});

test("arms show the learner's figures, and a change is marked on the chart", async (t) => {
  const learner = await startLearner(t);
  await learner.send([...completions("chat", "large", 0.9, 300), ...completions("chat", "small", 0.6, 100)]);
  const page = await open(t, learner);
  await shows(page, "#arms tbody tr", "large");
  const { mean, interval } = (await (await fetch(`${learner.url}/policy/report`)).json()).keys.chat.arms.large;
  const quality = `${mean.toFixed(3)}${interval[0].toFixed(3)}–${interval[1].toFixed(3)}`;
  const cells = await page.locator("#arms tbody tr:first-child > *").allTextContents();
  assert.deepEqual(cells, ["large", quality, "100.0%", "100.0%", "300", "0"]);
  assert.equal(await page.locator("#chart .change").count(), 0);

  await learner.send(completions("chat", "large", 0, 40));
  await shows(page, "#changes", "large rewards shifted");
  await shows(page, "#arms tbody tr:first-child", "small");
  await page.locator("#chart .change").waitFor();

  await page.locator("#chart").focus();
  for (let step = 120; step > 0; step--) await page.keyboard.press("ArrowLeft");
  await shows(page, ".readout", `large${mean.toFixed(3)}100.0%`);
});

for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
  for (const [size, device] of Object.entries({ desktop: {}, phone: PHONE })) {
    test(`the page fits and is accessible: ${size}, ${colorScheme}`, async (t) => {
      const learner = await startLearner(t);
      const [rated] = completions("chat", "W".repeat(256), 1);
      const arms = Array.from({ length: 12 }, (_, arm) => completions("chat", `model-${arm}`, arm / 12, 20));
      await learner.send([{ ...rated, decision_id: "d" }, {}, ...arms.flat(), ...completions("k".repeat(256), "a", 1)]);
      const page = await open(t, learner, { colorScheme, ...device });
      await page.getByLabel("Decision id").fill("d");
      await page.keyboard.press("Enter");
      await shows(page, "#decision", "No rating has arrived.");
      await page.getByRole("button", { name: "Show all 13 arms" }).click();
      assert.equal(await page.locator("#arms tbody tr").count(), 13);
      await inspect(page, `${size}-${colorScheme}`);
    });
  }
}

test("one of thousands of keys is reached by keyboard alone", async (t) => {
  const learner = await startLearner(t);
  await learner.send(Array.from({ length: 5000 }, (_, key) => completions(`tenant-${key}`, `arm-${key}`, 1)).flat());
  const page = await open(t, learner);
  await shows(page, "#keys-note", "The 50 busiest of 5,000");
  assert.equal(await page.locator("#keys a").count(), 50);
  await inspect(page, "many-keys");

  await page.keyboard.type("/tenant-499");
  for (const key of ["ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await shows(page, "#arms tbody", "arm-4990");
  assert.match(await page.locator(":focus").innerText(), /tenant-4990/);
  await page.reload();
  await shows(page, "#arms tbody", "arm-4990");
  await page.keyboard.type("/tenant-4\n");
  await shows(page, "#key-name", /^tenant-4$/);
  await page.goto(`${learner.url}/#key=constructor`);
  await shows(page, "#arms", "no such key");
});

test("names stay text", async (t) => {
  const learner = await startLearner(t);
  const markup = `<img src=x onerror="alert(1)">&key=#/?%`;
  await learner.send([{ ...completions(markup, markup, 1)[0], decision_id: markup, composition: markup }]);
  await learner.send(completions("__proto__", "__proto__", 1, 2));
  const page = await open(t, learner);
  await shows(page, "#arms tbody", "__proto__");
  await page.getByLabel("Decision id").fill(markup);
  await page.keyboard.press("Enter");
  await page.locator("#decision a").click();
  await shows(page, "#arms tbody", markup);
  assert.equal(await page.locator("main img").count(), 0);
  page.removeAllListeners("console");
  await assert.rejects(page.evaluate("document.body.innerHTML = '<b>'"), /TrustedHTML/);
});

test("a lookup says whether the rating counted", async (t) => {
  const learner = await startLearner(t);
  const decision = { decision_id: "d/1", decision_at_ms: Date.now(), key: "chat" };
  const page = await open(t, learner);
  /** @type {[object[], string][]} */
  const steps = [
    [[], "the history holds nothing of this decision"],
    [[{ kind: "rating", revision: 2, rating: 0.25 }], "waiting for its completion"],
    [[{ kind: "completion", arm: "small", reward: 1 }], "The rating of 0.25 counted."],
    [
      [
        { kind: "rating", revision: 3, rating: null },
        { kind: "rating", revision: 1, rating: 1 },
      ],
      "was withdrawn",
    ],
  ];
  await page.getByLabel("Decision id").fill("d/1");
  for (const [events, verdict] of steps) {
    await learner.send(events.map((event) => ({ ...decision, ...event })));
    await page.keyboard.press("Enter");
    await shows(page, "#decision", verdict);
  }
  const outcomes = await page.locator("[data-label=Acknowledged]").allTextContents();
  assert.deepEqual(outcomes, ["pending", "applied", "applied", "superseded"]);
});

test("it asks for the token, and keeps it for the tab", async (t) => {
  const learner = await startLearner(t, { BANDIT_API_TOKEN: "open-sesame" });
  await learner.send(completions("chat", "small", 1));
  const page = await open(t, learner);
  await shows(page, "#sign-in", "needs a token");
  await page.keyboard.type("wrong\n");
  await shows(page, "#sign-in", "did not accept");
  await inspect(page, "token");
  await page.keyboard.type("open-sesame\n");
  await shows(page, "#arms tbody", "small");
  await page.reload();
  await shows(page, "#arms tbody", "small");
  assert.equal(page.url(), `${learner.url}/`);
});

test("it says when the learner is gone, and recovers", async (t) => {
  const learner = await startLearner(t);
  await learner.send(completions("chat", "small", 1));
  const page = await open(t, learner);
  await shows(page, "#connection", "Live");
  await learner.stop();
  await shows(page, "#notices", /cannot be reached.*figures below are from/);
  await inspect(page, "unreachable");
  await learner.start();
  await learner.send(completions("chat", "large", 1));
  await shows(page, "#arms tbody", "large");
  assert.equal(await page.locator("#notices").innerText(), "");
});

test("it warns of a budget that will fill, and counts the refusals once it has", async (t) => {
  const learner = await startLearner(t, { BANDIT_HISTORY_MAX_EVENTS: "1000" });
  const page = await open(t, learner);
  await shows(page, "#summary", "No events are arriving");
  await learner.send(completions("chat", "small", 1, 500));
  await shows(page, "#notices", /50\.0% used.*it will fill/);
  await learner.send(completions("chat", "small", 1, 507));
  await shows(page, "#notices", /100\.0% used.*Full until/);
  await shows(page, "#refusals li", "history_full_within_window7completion");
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
