// OpenAI's package for Node, through the proxy that test_packages.py names in the environment.

import assert from "node:assert/strict";
import { test } from "node:test";
import OpenAI from "openai";

const client = new OpenAI({ maxRetries: 0 });
const chat = client.chat.completions;
const messages = [{ role: "user", content: "Hello" }];

test("an answer is served and rated", async () => {
  const headers = { "x-pointsman-session": "thread-1" };
  const { data, response } = await chat.create({ model: "chat/greeting", messages }, { headers }).withResponse();
  assert.equal(data.choices[0].message.content, "Hello ☀");
  const body = { envelope: response.headers.get("x-pointsman-envelope"), rating: 1, revision: 1 };
  assert.equal((await client.post("/feedback", { body }).asResponse()).status, 202);
});

test("a stream shows its usage only when asked", async () => {
  const ask = (more) => chat.stream({ model: "chat", messages, ...more }).finalChatCompletion();
  const [plain, asked] = [await ask({}), await ask({ stream_options: { include_usage: true } })];
  assert.deepEqual([plain.choices[0].message.content, plain.usage], ["Hello ☀", undefined]);
  assert.equal(asked.usage.total_tokens, 15);
});

for (const stream of [false, true]) {
  test(`a tool is run through a fallback, stream: ${stream}`, async () => {
    const weather = ({ city }) => `cold in ${city}`;
    const tools = [{ type: "function", function: { function: weather, parse: JSON.parse, parameters: {} } }];
    assert.equal(await chat.runTools({ model: "fallback", messages, tools, stream }).finalContent(), "It is cold in Oslo");
  });

  test(`errors are thrown as their own kinds, stream: ${stream}`, async () => {
    for (const [model, kind, words] of [
      ["unknown", OpenAI.NotFoundError, "is no route"],
      ["strict", OpenAI.BadRequestError, "Bad temperature."],
      ["limited", OpenAI.RateLimitError, "Slow down."],
      ["down", OpenAI.InternalServerError, "It is down."],
    ]) {
      const isExpected = (error) => error instanceof kind && error.message.includes(words);
      await assert.rejects(chat.create({ model, messages, stream }), isExpected);
    }
    const stranger = new OpenAI({ apiKey: "wrong" });
    await assert.rejects(stranger.chat.completions.create({ model: "chat", messages, stream }), OpenAI.AuthenticationError);
  });
}

test("a broken stream throws", async () => {
  let seen = "";
  const read = async () => {
    for await (const chunk of await chat.create({ model: "breaks", messages, stream: true })) {
      seen += chunk.choices[0].delta.content ?? "";
    }
  };
  await assert.rejects(read, { code: "upstream_connection" });
  assert.equal(seen, "Hel");
});

test("the routes are the models", async () => {
  assert.ok((await client.models.list()).data.some((model) => model.id === "fallback"));
});
