// node sdk.js URL KEY: drives the API with the JavaScript SDK, and fails on the first surprise.
import assert from "node:assert/strict";
import { Client } from "@langchain/langgraph-sdk";

const [apiUrl, apiKey] = process.argv.slice(2);
const { assistants, threads, runs } = new Client({ apiUrl, apiKey });

async function all(stream) {
  const parts = [];
  for await (const part of stream) parts.push(part);
  return parts;
}

const [chat] = await assistants.search({ graphId: "chat" });
const { thread_id: thread } = await threads.create({ metadata: { from: "js" } });

let created;
const asked = await all(
  runs.stream(thread, chat.assistant_id, {
    input: { messages: [{ type: "human", content: "pay" }] },
    streamMode: ["values", "messages-tuple"],
    onRunCreated: (run) => (created = run),
  }),
);
assert.deepEqual(asked.findLast((part) => part.event === "values").data.__interrupt__[0].value, { approve: "pay" });
assert.equal((await runs.get(thread, created.run_id)).status, "interrupted");
const rejoined = runs.joinStream(thread, created.run_id, { lastEventId: asked[1].id, streamMode: ["values", "messages-tuple"] });
assert.deepEqual(await all(rejoined), asked.slice(2));

const { messages } = await runs.wait(thread, "chat", { command: { resume: "yes" } });
assert.deepEqual(messages.map((message) => message.type), ["human", "ai", "tool", "ai"]);
await threads.updateState(thread, { values: { messages: [{ type: "remove", id: messages[3].id }] } });
const [newest, before] = await threads.getHistory(thread);
assert.deepEqual([newest.values.messages.length, before.values.messages.length], [3, 4]);
assert.deepEqual(await threads.getState(thread, before.checkpoint), before);
assert.equal((await runs.list(thread, { select: ["run_id", "status"] })).length, 2);

const [job] = await runs.createBatch([{ assistantId: "job", input: {} }]);
assert.deepEqual(await runs.join(job.thread_id, job.run_id), { log: ["first", "second"] });
await assert.rejects(runs.wait(null, "job", { input: { fail: true } }), /ValueError: second failed/);
await assert.rejects(runs.create(thread, "chat", { input: {}, afterSeconds: 5 }), /after_seconds/);

assert.equal((await threads.search({ metadata: { from: "js" } }))[0].thread_id, thread);
await threads.delete(thread);
assert.equal(await threads.count({ metadata: { from: "js" } }), 0);
console.log("done");
