// Tokens, and a learner that goes away.

import assert from "node:assert/strict";
import { test } from "node:test";
import { startPrimaryAndReplica } from "./postgres.js";
import { completions, inspect, open, PHONE, shows, startLearner } from "./support.js";

test("it asks for the token, and keeps it for the tab", async (t) => {
  const learner = await startLearner(t, { BANDIT_API_TOKEN: "open-sesame" });
  await learner.send(completions("chat", "small", 1));
  const page = await open(t, learner, "#key=chat", PHONE);
  await shows(page, "#sign-in", "needs a token");
  await page.keyboard.type("wrong\n");
  await shows(page, "#sign-in", "did not accept");
  await inspect(page, "token");
  await page.keyboard.type("two words\n");
  await shows(page, "#sign-in", "Paste the token alone.");
  await page.keyboard.type("Bearer open-sesame\n");
  await shows(page, "#arms tbody", "small");
  await page.reload();
  await shows(page, "#arms tbody", "small");
  assert.equal(page.url(), `${learner.url}/#key=chat`);
});

test("it says when the learner is gone, and recovers", async (t) => {
  const learner = await startLearner(t);
  await learner.send(completions("chat", "small", 1));
  const page = await open(t, learner, "#key=chat");
  await shows(page, "#connection", "Live");
  await learner.stop();
  await shows(page, "#notices", /cannot be reached.*figures below are from/);
  await inspect(page, "unreachable");
  await learner.start();
  await learner.send(completions("chat", "large", 1));
  await shows(page, "#arms tbody", "large");
  assert.equal(await page.locator("#notices").innerText(), "");
});

test("it rides out a PostgreSQL failover, and loses nothing", async (t) => {
  const servers = await startPrimaryAndReplica(t);
  const learner = await startLearner(t, { BANDIT_DB: servers.url });
  await learner.send(completions("chat", "small", 1, 5, { cost_usd: 0.25 }));
  await learner.post("admin/set", { key: "chat", arm: "small", max_share: 0.5 });
  const page = await open(t, learner, "#key=chat");
  await shows(page, "#totals", "Spent$1.25");

  servers.crashPrimary();
  await shows(page, "#connection.bad", "Unavailable");
  await shows(page, "#notices", /refuses to answer.*figures below are from/);
  await shows(page, "#arms tbody", "5 attempts");
  await inspect(page, "failover");

  servers.promoteReplica();
  await shows(page, "#connection.good", /^Live$/);
  await learner.send(completions("chat", "small", 1, 2, { cost_usd: 0.25 }));
  await shows(page, "#arms tbody", "7 attempts");
  await shows(page, "#totals", "Spent$1.75");
  await shows(page, "#controls", "50%small");
  await learner.stop();
});
