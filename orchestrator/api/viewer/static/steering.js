// Starting a run, and the buttons that steer one.

import { get, path, post } from "./api.js";
import { fill, h } from "./dom.js";
import { jsonEditor, valueEditor } from "./editor.js";
import { callsText } from "./format.js";
import { action, dialog, field, toast } from "./parts.js";
import { ENDED } from "./story.js";

const open = (run) => (location.hash = path`#/runs/${run.id}`);
const amount = (step) => h("input", { type: "number", min: 0, step });
const valueOf = (input) => (input.value === "" ? undefined : Number(input.value));

export async function startDialog() {
  const graphs = await get("viewer/graphs");
  if (graphs.length === 0)
    return dialog(
      "Start a run",
      h("p", "No graph is served yet. Start a coordinator, or use ", h("code", "orchestrator dev"), "."),
    );
  let editor;
  const [holder, budget] = [h("div"), amount("any")];
  const choose = () => {
    const graph = graphs[choice.selectedIndex];
    editor = valueEditor("Input", graph.input_schema, graph.message_fields);
    fill(holder, editor.element);
  };
  const choice = h(
    "select",
    { onchange: choose },
    graphs.map(({ name }) => h("option", { value: name }, name)),
  );
  choose();
  dialog("Start a run", [field("Graph", choice), holder, field("Budget in dollars", budget)], "Start", async () =>
    open(await post("v1/runs", { graph: choice.value, input: editor.read(), budget_usd: valueOf(budget) })),
  );
}

export function resumeDialog(reason, resume) {
  const [usd, tokens] = [amount("any"), amount(1)];
  const body = [
    h("p", reason),
    field("New budget in dollars", usd),
    field("New budget in tokens", tokens, "Each is a total, with what is spent. One that is left empty stays."),
  ];
  dialog("Resume", body, "Resume", () => resume({ budget_usd: valueOf(usd), budget_tokens: valueOf(tokens) }));
}

export function forkDialog(run, story, chosen) {
  const roots = [...story.checkpoints.values()].filter((checkpoint) => !checkpoint.path).reverse();
  const option = ({ id, step, next }) =>
    h(
      "option",
      { value: id, selected: id === chosen },
      `After step ${step}: ${next.length ? `before ${callsText(next)}` : "the end"}`,
    );
  const choice = h("select", roots.map(option));
  const editor = jsonEditor("Changes to the state", {});
  const body = [
    h("p.muted", "A new run goes on from a copy of the state. This run stays as it is."),
    field("Checkpoint", choice),
    editor.element,
  ];
  dialog("Fork this run", body, "Fork", async () =>
    open(await post(path`v1/runs/${run.id}/fork`, { checkpoint_id: choice.value, update: editor.read() })),
  );
}

function rateDialog(send) {
  const score = h("select", h("option", { value: 1 }, "Good"), h("option", { value: 0 }, "Bad"));
  const comment = h("textarea", { rows: 3 });
  dialog("Rate this run", [field("Result", score), field("Comment", comment)], "Save", async () => {
    await send("feedback", { score: Number(score.value), comment: comment.value || null });
    toast("Saved.");
  });
}

export function runButtons(run, story, refresh) {
  const send = async (verb, body) => (await post(path`v1/runs/${run.id}/${verb}`, body), refresh());
  const { status } = run;
  const resume = () =>
    run.reason?.startsWith("This run's budget")
      ? resumeDialog(run.reason, (budget) => send("resume", budget))
      : send("resume");
  const cancel = () =>
    dialog(
      "Cancel this run?",
      h("p", "Its running nodes are stopped. Retry can continue it later."),
      "Cancel run",
      () => send("cancel"),
    );
  return [
    status === "paused" && action("Resume", resume, null, "primary"),
    ["failed", "cancelled"].includes(status) &&
      action("Retry", () => send("retry"), "Retrying what did not finish.", "primary"),
    status === "running" && action("Pause", () => send("pause"), "Running nodes finish, and no other starts."),
    run.checkpoint_id && action("Fork", () => forkDialog(run, story)),
    action("Rate", () => rateDialog(send)),
    !ENDED.has(status) && status !== "cancelling" && action("Cancel", cancel, null, "danger"),
  ];
}
