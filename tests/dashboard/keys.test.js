// Finding a key.

import assert from "node:assert/strict";
import { test } from "node:test";
import { completions, failures, inspect, open, shows, startLearner, texts } from "./support.js";

test("one of thousands of keys is reached by keyboard alone", async (t) => {
  const learner = await startLearner(t);
  await learner.send(Array.from({ length: 5000 }, (_, key) => completions(`tenant-${key}`, `arm-${key}`, 1)).flat());
  const page = await open(t, learner);
  /** @type {string[]} */
  const asked = [];
  page.on("request", (request) => asked.push(request.url()));
  await shows(page, "#keys-note", "The 50 busiest of 5,000");
  assert.equal(await page.locator("#keys a[data-key]").count(), 50);
  await shows(page, "#summary", "Keys5,0005,000 arms");
  await inspect(page, "many-keys");

  await page.keyboard.type("/tenant-499");
  await shows(page, "#keys li:last-child", "tenant-4999");
  for (const key of ["ArrowDown", "ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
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
  assert.deepEqual(
    asked.filter((url) => /(parameters|report)\??$/.test(url)),
    [],
  );
});

test("keys show as their families, and a family has a page", async (t) => {
  const learner = await startLearner(t);
  const keys = ["chat/code/rust", "chat/code/go", "chat/help", "chat-old", "search"];
  await learner.send([
    ...keys.flatMap((key) => completions(key, "small", 1, 200)),
    ...failures("chat/help", "small", 30),
  ]);
  const page = await open(t, learner);
  await shows(page, "#keys", "search");
  assert.deepEqual(await texts(page, "#keys .name"), ["chat", "/code", "/go", "/rust", "/help", "chat-old", "search"]);
  assert.deepEqual(await texts(page, "#keys .depth-2 .name"), ["/go", "/rust"]);
  assert.deepEqual(await texts(page, "#keys a:has(.badge) > :not(small)"), ["/help", "worse"]);
  await page.locator("#keys a", { hasText: "3 keys under it · 630 attempts" }).click();
  await shows(page, "#arms", "no events of its own");
  await shows(page, "#changes li", /small reward fell from .* in chat\/help$/);
  await shows(page, "#totals", "Answers600");
  await inspect(page, "family");
});

test("the focus stays on its key when others overtake it", async (t) => {
  const learner = await startLearner(t);
  /** @type {(prefix: string, pulls: number) => object[]} */
  const sixty = (prefix, pulls) =>
    Array.from({ length: 60 }, (_, key) => completions(`${prefix}-${key}`, "small", 1, pulls)).flat();
  await learner.send([...sixty("old", 1), ...completions("mine", "my-arm", 1, 2)]);
  const page = await open(t, learner);
  await page.locator("#keys a", { hasText: "mine" }).focus();
  await learner.send(sixty("busier", 3));
  await shows(page, "#keys", "busier-0");
  await page.keyboard.press("Enter");
  await shows(page, "#arms tbody", "my-arm");
});

test("keys with a long shared start look different, and search forgives accents and spaces", async (t) => {
  const learner = await startLearner(t);
  const long = ["eu-west", "us-east"].map((end) => `acme-corporation-production-customer-support-assistant-${end}`);
  await learner.send([...long, "Café", "cafeteria "].flatMap((key) => completions(key, "small", 1)));
  const page = await open(t, learner);
  await shows(page, "#keys", "Café");
  assert.deepEqual((await texts(page, "#keys .name")).slice(0, 2), [
    "acme-corporation…eu-west",
    "acme-corporation…us-east",
  ]);
  await page.keyboard.type("/cafe \n");
  await shows(page, "#key-name", /^Café$/);
  assert.deepEqual(await texts(page, "#keys .name"), ["Café", "cafeteria "]);
});

test("names stay text", async (t) => {
  const learner = await startLearner(t);
  const markup = `<img src=x onerror="alert(1)">&key=#/?%`;
  await learner.send([{ ...completions(markup, markup, 1)[0], decision_id: markup, composition: markup }]);
  await learner.send(completions("__proto__", "__proto__", 1, 2));
  const page = await open(t, learner, "#key=__proto__");
  await shows(page, "#arms tbody", "__proto__");
  await page.getByLabel("Decision id").fill(markup);
  await page.keyboard.press("Enter");
  await page.locator("#decision a").click();
  await shows(page, "#arms tbody", markup);
  assert.equal(await page.locator("main img").count(), 0);
  page.removeAllListeners("console");
  page.removeAllListeners("pageerror");
  await assert.rejects(page.evaluate("document.body.innerHTML = '<b>'"), /TrustedHTML|blocked by CSP/);
});
