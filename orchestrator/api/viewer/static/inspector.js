// One attempt in full: what went in, what came out, and the model and tool calls between.

import { get, path } from "./api.js";
import { fill, h, update, updateEach } from "./dom.js";
import { asText, callsText, cost, dollars, duration, number } from "./format.js";
import { action, badge, facts, failure, folded, gradually, longText, tree, valueBlock } from "./parts.js";

const MOST_REPLIES = 200;

function message({ role, content, tool_calls: calls }) {
  const call = ({ function: called }) => h("div.mono", `${called?.name}(${called?.arguments})`);
  return h("div.message", h("span.name", String(role)), content && longText(asText(content)), calls?.map(call));
}

async function prompt(runId, promptId) {
  try {
    return h("div.value", gradually(await get(path`viewer/runs/${runId}/prompts/${promptId}`), message));
  } catch (error) {
    return h("p.problem", error.message);
  }
}

export function replyText({ text, retracted, bill }) {
  const calls = bill?.tool_calls?.length > 0 && h("p.muted", `Calls ${bill.tool_calls.join(", ")}`);
  const shown = text && h(retracted ? "del.text" : "span.text", text);
  return [shown, retracted && h("p.muted", "This reply was withdrawn."), calls, bill?.error && h("p.bad", bill.error)];
}

export function billText({ bill }) {
  if (!bill) return "";
  const tokens = bill.usage && `${number(bill.usage.input_tokens)} in, ${number(bill.usage.output_tokens)} out`;
  return [bill.model, tokens, bill.cost_usd == null ? "price unknown" : dollars(bill.cost_usd), duration(bill.latency)]
    .filter(Boolean)
    .join(" · ");
}

function note({ type, data }) {
  const isTool = ["tool_call", "tool_result"].includes(type) && typeof data?.preview === "string";
  const title = isTool
    ? `${type === "tool_call" ? "Call to" : data.failed ? "Error from" : "Result of"} ${data.tool}`
    : type;
  return h("div.message", h("span.name", title), isTool ? longText(data.preview) : data != null && tree(data));
}

function summary(attempt, result) {
  return [
    facts([
      ["Pool", attempt.pool],
      ["Queued", duration(attempt.queued)],
      ["Ran", duration(attempt.seconds)],
      ["Attempt", attempt.ordinal > 1 && attempt.ordinal],
      ["Retried after", duration(attempt.retryIn)],
      ["Tokens", attempt.tokens > 0 && number(attempt.tokens)],
      ["Cost", attempt.tokens > 0 && cost(attempt)],
      ["Route", result && `→ ${callsText(result.next) || "end"}`],
    ]),
    attempt.error && failure(attempt.error),
  ];
}

/** Returns the element, and a function that brings it up to date. `fork` gets a checkpoint's id. */
export function inspector(runId, story, attempt, { signal, showsPrompts, close, fork }) {
  const [head, numbers, calls, notes, values] = [h("header"), h("div"), h("div"), h("div"), h("div")];
  const replies = new Map();
  let asked;

  async function loadValues(result) {
    const mine = (asked = `${attempt.status} ${result?.id}`);
    let blocks;
    try {
      const call = await get(
        path`viewer/runs/${runId}/calls/${attempt.checkpoint}/${attempt.index}`,
        { result: result?.id },
        signal,
      );
      const hasOutput = attempt.status === "succeeded" && "output" in call;
      blocks = [
        hasOutput && valueBlock("Output", call.output),
        valueBlock(call.sent ? "Input, from a Send" : "Input", call.input),
      ];
    } catch (error) {
      blocks = [
        h(
          "p.problem",
          `${error.message} `,
          action("Try again", () => loadValues(result), null, "link"),
        ),
      ];
    }
    if (mine === asked) fill(values, blocks);
  }

  function drawReply(reply) {
    const parts = { bill: h("span.muted"), prompt: h("div"), text: h("div.reply") };
    replies.set(reply, parts);
    return [h("header", h("h3", "Model call"), parts.bill), parts.prompt, parts.text];
  }

  function draw() {
    const result = attempt.status === "succeeded" ? story.resultOf(attempt) : undefined;
    const canFork = story.checkpoints.get(attempt.checkpoint)?.path === "";
    update(head, attempt.status, () => [
      h("h2", attempt.node),
      badge(attempt.status),
      h(
        "div.buttons",
        canFork && action("Fork here", () => fork(attempt.checkpoint), null, "link"),
        action("Close", close, null, "link"),
      ),
    ]);
    update(numbers, [attempt.status, attempt.tokens, result?.id], () => summary(attempt, result));
    updateEach(calls, "section.block", attempt.replies.slice(-MOST_REPLIES), drawReply, ({ id }) => id);
    for (const [reply, parts] of replies) {
      update(parts.bill, billText(reply), () => billText(reply));
      update(
        parts.prompt,
        reply.promptId ?? 0,
        () => showsPrompts && reply.promptId && folded("Prompt", () => prompt(runId, reply.promptId)),
      );
      update(parts.text, [reply.text.length, reply.retracted, reply.bill], () => replyText(reply));
    }
    update(
      notes,
      attempt.notes.length,
      () =>
        attempt.notes.length > 0 &&
        h("section.block", h("h3", "Events"), h("div.value", gradually(attempt.notes, note))),
    );
    if (asked !== `${attempt.status} ${result?.id}`) loadValues(result);
  }

  return { element: h("div", head, numbers, calls, notes, values), draw };
}
