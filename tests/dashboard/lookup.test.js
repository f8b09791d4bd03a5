// Looking up one decision.

import assert from "node:assert/strict";
import { test } from "node:test";
import { completions, open, ratingOf, shows, startLearner, texts } from "./support.js";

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
  const replaced = "Replaced by a later revision";
  assert.deepEqual(await texts(page, "#decision td:last-child"), [replaced, "Counted", "Counted", replaced]);
  assert.doesNotMatch(await page.locator("#decision").innerText(), /\b(mass|draw)\b/i);
});

test("a lookup forgives pasted spaces, shows no old verdict, and knows of a reset", async (t) => {
  const learner = await startLearner(t);
  const [served] = completions("chat", "small", 1, 1, { choice: "control" });
  await learner.send([served, ratingOf(served, 1), ...completions("chat", "small", 1, 1, { decision_id: "spaced " })]);
  const page = await open(t, learner);
  const lookUp = async (/** @type {string} */ id) => {
    await page.getByLabel("Decision id").fill(id);
    await page.keyboard.press("Enter");
  };
  await lookUp("spaced ");
  await shows(page, "#decision", "No rating has arrived.");
  await lookUp(` ${served.decision_id} `);
  await shows(page, "#decision", /The rating of 1 counted.*in the control group/);

  await learner.post("admin/reset", { key: "chat", arm: "small" });
  let release = () => {};
  const held = new Promise((resolve) => (release = () => resolve(undefined)));
  await page.route("**/policy/decisions/*", (route) => held.then(() => route.continue()));
  await lookUp(served.decision_id);
  await shows(page, "#decision", /^Looking up [\w-]+…$/);
  release();
  await shows(page, "#decision", "The rating of 1 no longer counts: its arm was reset or deleted.");
  assert.deepEqual(await texts(page, "#decision td:last-child"), ["Forgotten with its arm", "Forgotten with its arm"]);
});
