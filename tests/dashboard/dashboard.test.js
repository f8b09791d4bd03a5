import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { test } from "node:test";
import { completions, failures, inspect, open, ratingOf, shows, startLearner } from "./support.js";

const TABLET = { viewport: { width: 768, height: 1024 } };
const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true };

test("an empty learner offers a command that fills it", async (t) => {
  const page = await open(t, await startLearner(t));
  await shows(page, "#empty", "Nothing has been learned yet");
  await inspect(page, "empty");
  execSync(await page.locator("#first-reward").innerText(), { stdio: "ignore" });
  await shows(page, "#arms tbody tr", "small");
  assert.ok(await page.locator("#empty").isHidden());
});

test("arms show their facts in real units, and a fall is told from a recovery", async (t) => {
  const learner = await startLearner(t);
  const measures = { latency_ms: 1300, cost_usd: 0.012 };
  const large = completions("chat", "large", 1, 150, measures);
  await learner.send([...large, ...completions("chat", "small", 0.6, 50, { cost_usd: 0 }), ratingOf(large[0], 1)]);
  const page = await open(t, learner);
  await shows(page, "#arms tbody tr", "large");
  const { mean, interval } = (await (await fetch(`${learner.url}/policy/report`)).json()).keys.chat.arms.large;
  const score = `${mean.toFixed(3)}${interval[0].toFixed(3)}–${interval[1].toFixed(3)}`;
  const cells = (/** @type {number} */ row) => page.locator(`#arms tbody tr:nth-child(${row}) > *`).allTextContents();
  const [first, second] = [await cells(1), await cells(2)];
  assert.deepEqual(first.slice(0, 8), ["large", score, "75.0%", "0.0%", "1.00", "1,300 ms", "$0.012", "1.001 held"]);
  assert.match(first[8], /^\d+ s ago150 pulls$/);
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
  for (let step = 120; step > 0; step--) await page.keyboard.press("ArrowLeft");
  await shows(page, ".readout", `large${mean.toFixed(3)}75.0%`);
});

test("a rise in latency is for the worse, and a fall in cost for the better", async (t) => {
  const learner = await startLearner(t);
  await learner.send(completions("chat", "small", 1, 300, { latency_ms: 420, cost_usd: 0.00002 }));
  await learner.send(completions("chat", "small", 1, 300, { latency_ms: 1300, cost_usd: 0.000004 }));
  const page = await open(t, learner, PHONE);
  await shows(page, "#changes li", /^worsesmall latency rose from 42\d ms to 1,[23]\d\d ms at \d\d:\d\d/);
  await shows(page, "#changes li", /^bettersmall cost fell from \$0\.0000\d\d to \$0\.0000\d+ at/);
  await inspect(page, "changes");
});

test("a model that is no longer offered has no traffic, however well it scores", async (t) => {
  const learner = await startLearner(t);
  const removed = completions("chat", "removed", 1, 300, { decision_at_ms: Date.now() - 600_000 });
  await learner.send([...removed, ...completions("chat", "kept", 0.5, 300)]);
  const page = await open(t, learner);
  await shows(page, "#arms tbody tr:last-child", /^removed.*1\d min ago/);
  assert.deepEqual(await page.locator("[data-label=Traffic]").allTextContents(), ["100.0%", "0.0%"]);
  await page.locator("#chart").press("ArrowLeft");
  await shows(page, ".readout", /removed\d\.\d{3}0\.0%/);
});

for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
  for (const [size, device] of Object.entries({ desktop: {}, tablet: TABLET, phone: PHONE })) {
    test(`the page fits and is accessible: ${size}, ${colorScheme}`, async (t) => {
      const learner = await startLearner(t);
      const [rated] = completions("chat", "W".repeat(256), 1);
      const measures = { latency_ms: 12_345, cost_usd: 0.000012 };
      const arms = Array.from({ length: 12 }, (_, arm) => completions("chat", `model-${arm}`, arm / 12, 20, measures));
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
  /** @type {string[]} */
  const asked = [];
  page.on("request", (request) => asked.push(request.url()));
  await shows(page, "#keys-note", "The 50 busiest of 5,000");
  assert.equal(await page.locator("#keys a").count(), 50);
  await inspect(page, "many-keys");

  await page.keyboard.type("/tenant-499");
  await shows(page, "#keys li:last-child", "tenant-4999");
  for (const key of ["ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await shows(page, "#arms tbody", "arm-4990");
  assert.match(await page.locator(":focus").innerText(), /tenant-4990/);
  await page.reload();
  await shows(page, "#arms tbody", "arm-4990");
  await page.keyboard.type("/tenant-4\n");
  await shows(page, "#key-name", /^tenant-4$/);
  await page.goto(`${learner.url}/#key=constructor`);
  await shows(page, "#arms", "no such key");
  await page.getByLabel("Find a key").fill("TENANT-1");
  await shows(page, "#keys-note", "The 50 busiest of 1,111");
  await page.getByLabel("Find a key").fill("nobody");
  await shows(page, "#keys-note", "No key matches");
  await shows(page, "#summary", "Keys5,0005,000 arms");
  assert.deepEqual(
    asked.filter((url) => /(parameters|report)$/.test(url)),
    [],
  );
});

test("a key shows the controls in force in it, and when they lapse", async (t) => {
  const learner = await startLearner(t);
  await learner.send(completions("chat/code@thrifty", "small", 1, 2, { composition: "thrifty" }));
  await learner.send(completions("chatter", "small", 1));
  for (const control of [
    { arm: "small", max_share: 0.5 },
    { key: "chat", arm: "large", off: true, for_s: 3600 },
    { key: "chat/code", arm: "small", max_share: 0.2 },
    { key: "search", cost_weight: 0.1 },
  ]) {
    await learner.post("admin/set", control);
  }
  const page = await open(t, learner, PHONE);
  await shows(page, "#controls", "Controls in force");
  const rows = () => page.locator("#controls tbody tr").allTextContents();
  assert.match((await rows()).join("\n"), /^smallmax_share0\.2chat\/codenever\nlargeofftruechatin (60|59|58) min$/);
  await inspect(page, "controls");

  await page.goto(`${learner.url}/#key=chatter`);
  await shows(page, "#controls", "every key");
  assert.deepEqual(await rows(), ["smallmax_share0.5every keynever"]);
  await learner.post("admin/set", { arm: "small", max_share: 0.5, for_s: 1 });
  await page.locator("#controls").waitFor({ state: "hidden" });

  for (let arm = 0; arm < 21; arm++) await learner.post("admin/set", { arm: `elsewhere-${arm}`, off: true });
  await learner.post("admin/set", { key: "chatter", control_share: 1 });
  await shows(page, "#controls", "The first 20 of 22");
  assert.equal((await rows())[0], "The whole keycontrol_share1chatternever");
});

test("a guarded key says what it is waiting for", async (t) => {
  const learner = await startLearner(t);
  const guarded = completions("chat", "small", 1, 3, { choice: "guarded" });
  await learner.send([...guarded, ...completions("chat", "small", 1), ratingOf(guarded[0], 1)]);
  const page = await open(t, learner);
  await shows(page, "#guard", /baseline chose 75\.0%.*waits for quality evidence \(it has 1\)\. Send ratings/);
  await inspect(page, "guarded");
  await learner.send(completions("chat", "small", 1, 64));
  await page.locator("#guard").waitFor({ state: "hidden" });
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
  /** @type {[object[], string | RegExp][]} */
  const steps = [
    [[], "the history holds nothing of this decision"],
    [[{ kind: "rating", revision: 2, rating: 0.25 }], "waiting for its completion"],
    [[{ kind: "completion", arm: "small", reward: 1, latency_ms: 420 }], /The rating of 0.25 counted.*420 ms/],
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
