// Seeing and changing controls.

import assert from "node:assert/strict";
import { test } from "node:test";
import { completions, inspect, open, PHONE, shows, startLearner, texts } from "./support.js";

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
  const page = await open(t, learner, "#key=chat/code@thrifty", PHONE);
  await shows(page, "#controls", "Turned off");
  const rows = () => page.locator("#controls tbody tr").allTextContents();
  assert.match(
    (await rows()).join("\n"),
    /^Greatest share of traffic20%smallchat\/codeneverChange\nTurned offyeslargechatin (60|59|58) minChange$/,
  );
  await learner.send(completions("chat/code@thrifty", "large", 1, 1, { composition: "thrifty" }));
  await shows(page, "#arms tbody th", /^largeTurned off$/);
  await inspect(page, "controls");

  await page.goto(`${learner.url}/#key=chatter`);
  await shows(page, "#controls", "every key");
  assert.deepEqual(await rows(), ["Greatest share of traffic50%smallevery keyneverChange"]);
  await learner.post("admin/set", { arm: "small", max_share: 0.5, for_s: 1 });
  await shows(page, "#controls", "None.");

  for (let arm = 0; arm < 21; arm++) await learner.post("admin/set", { arm: `elsewhere-${arm}`, off: true });
  await learner.post("admin/set", { key: "chatter", control_share: 1 });
  await shows(page, "#controls", "Show all 22 controls");
  assert.equal((await rows())[0], "Control group100%–chatterneverChange");
});

test("a control is set, changed and removed with the admin token", async (t) => {
  const learner = await startLearner(t, { BANDIT_ADMIN_TOKEN: "keys-to-the-shed" });
  await learner.send(completions("chat", "small", 1));
  const page = await open(t, learner, "#key=chat");
  const dialog = page.locator("dialog");
  const press = (/** @type {string} */ name) => dialog.getByRole("button", { name }).click();
  await page.getByRole("button", { name: "Set a control" }).press("Enter");
  await page.locator("#control-field").selectOption("max_share");
  await page.locator("#control-arm").fill("small");
  await page.getByLabel("Percent of requests").fill("7");
  await page.locator("#control-lapse").selectOption("3600");
  await page.getByLabel("Percent of requests").press("Enter");
  await shows(page, "dialog", "This needs the admin token.");
  await page.keyboard.type("wrong\n");
  await shows(page, "dialog", "did not accept that");
  await inspect(page, "control-dialog");
  assert.deepEqual((await learner.get("controls")).controls, []);
  await page.keyboard.type("Bearer keys-to-the-shed\n");
  await shows(page, "#controls", /7%smallchatin (60|59) min/);
  const [first] = (await learner.get("controls")).controls;
  assert.equal(first.value, 0.07);

  await page.getByRole("button", { name: "Change" }).click();
  assert.equal(await page.getByLabel("Percent of requests").inputValue(), "7");
  await page.getByLabel("Percent of requests").press("Control+a");
  await page.keyboard.type("20");
  await press("Save");
  await shows(page, "#controls", "20%");
  const [second] = (await learner.get("controls")).controls;
  assert.ok(Math.abs(second.lapses_at_ms - first.lapses_at_ms) < 60_000);

  await page.getByRole("button", { name: "Set a control" }).click();
  await page.locator("#control-field").selectOption("min_share");
  await page.locator("#control-arm").fill("small");
  await page.getByLabel("Percent of requests").fill("50");
  await press("Save");
  await shows(page, "dialog", /did not go through:.*max/);
  await page.locator("#control-arm").fill("smal");
  await press("Save");
  await shows(page, "dialog", "has seen no such arm");
  await press("Remove");
  await dialog.waitFor({ state: "hidden" });
  assert.deepEqual((await learner.get("controls")).controls, [second]);

  await page.getByRole("link", { name: "All keys" }).click();
  assert.doesNotMatch(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage])), /shed/);
  await page.reload();
  await page.getByRole("button", { name: "Change: Greatest share" }).click();
  await press("Remove");
  await shows(page, "dialog", "This needs the admin token.");
  await page.keyboard.type("keys-to-the-shed\n");
  await shows(page, "#all-controls", "None: the learner alone steers.");
  assert.deepEqual(await texts(page, "#all-controls tr"), []);
});
