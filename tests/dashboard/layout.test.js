// The page at each width, light and dark.

import assert from "node:assert/strict";
import { test } from "node:test";
import { completions, inspect, open, PHONE, shows, startLearner, TABLET } from "./support.js";

const SMALL_LAPTOP = { viewport: { width: 1200, height: 800 } };
/** The narrowest that shows a table as one. */
const HALF_SCREEN = { viewport: { width: 940, height: 800 } };

for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
  for (const [size, device] of Object.entries({ desktop: {}, tablet: TABLET, phone: PHONE })) {
    test(`the page fits and is accessible: ${size}, ${colorScheme}`, async (t) => {
      const learner = await startLearner(t);
      const [rated] = completions("chat", "W".repeat(256), 1, 30);
      const measures = { latency_ms: 12_345, cost_usd: 0.000012 };
      const arms = Array.from({ length: 12 }, (_, arm) => completions("chat", `model-${arm}`, arm / 12, 20, measures));
      const guarded = completions("k".repeat(256), "a", 1, 1, { choice: "guarded" });
      await learner.send([{ ...rated, decision_id: "d" }, {}, ...arms.flat(), ...guarded]);
      await learner.post("admin/set", { key: "k".repeat(256), arm: "W".repeat(256), off: true });
      const page = await open(t, learner, "", { colorScheme, ...device });
      await shows(page, "#totals", "Answers242");
      await inspect(page, `front-${size}-${colorScheme}`);
      await page.getByLabel("Decision id").fill("d");
      await page.keyboard.press("Enter");
      await page.locator("#decision a").click();
      await page.locator("#arms").getByRole("button", { name: "Show all 13 arms" }).click();
      assert.equal(await page.locator("#arms tbody tr").count(), 13);
      await page.locator("#chart").press("End");
      await inspect(page, `key-${size}-${colorScheme}`);
    });
  }
}

for (const [size, device] of Object.entries({
  desktop: {},
  "small laptop": SMALL_LAPTOP,
  "half screen": HALF_SCREEN,
  tablet: TABLET,
  phone: PHONE,
})) {
  test(`names wrap between words, and the readout leaves the cursor in view: ${size}`, async (t) => {
    const learner = await startLearner(t);
    const names = ["openrouter/anthropic/claude-sonnet-thinking", "bedrock_converse/meta-llama-instruct:free"];
    await learner.send(
      names.flatMap((arm) => completions("chat", arm, 1, 1000, { latency_ms: 12_345, cost_usd: 0.00012 })),
    );
    const page = await open(t, learner, "#key=chat", device);
    await page.locator("#chart").press("End");
    await shows(page, ".readout", names[0]);
    const broken = await page.locator("#page .name").evaluateAll((names) =>
      names
        .flatMap((name) => [...name.childNodes])
        .flatMap((text) =>
          [...(text.nodeValue ?? "").matchAll(/[a-z]+/g)].flatMap(({ 0: word, index }) => {
            const range = new Range();
            range.setStart(text, index);
            range.setEnd(text, index + word.length);
            return new Set([...range.getClientRects()].filter(({ width }) => width).map(({ top }) => top)).size > 1
              ? word
              : [];
          }),
        ),
    );
    assert.deepEqual(broken, []);
    const [readout, cursor] = await page.evaluate(() =>
      [".readout", "#chart .cursor"].map((part) => document.querySelector(part)?.getBoundingClientRect().toJSON()),
    );
    assert.ok(["tablet", "phone"].includes(size) ? readout.top >= cursor.bottom : readout.right < cursor.left);
    await inspect(page, `readout-${size.replace(" ", "-")}`);
  });
}
