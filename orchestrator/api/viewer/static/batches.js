import { get, path, post, withQuery } from "./api.js";
import { fill, h, update, updateEach } from "./dom.js";
import { counted, dollars, duration, number, shortId } from "./format.js";
import { action, badge, card, dialog, empty, facts, failure, runLink, table, time } from "./parts.js";
import { resumeDialog } from "./steering.js";

const PAGE = 50;
const ORDER = ["succeeded", "failed", "cancelled", "interrupted", "paused", "running", "queued"];
const nameOf = (batch) => batch.name ?? shortId(batch.id);

function progress({ counts, total, ended }) {
  const part = (status) => h("span", { "data-status": status, style: { width: `${(100 * counts[status]) / total}%` } });
  return h(
    "div.progress",
    { role: "img", "aria-label": `${number(ended)} of ${number(total)} ended` },
    ORDER.map(part),
  );
}

function row(batch) {
  return [
    h("td.clip", h("a", { href: path`#/batches/${batch.id}`, "data-row": true }, nameOf(batch))),
    h("td", badge(batch.status)),
    h("td.clip", batch.graph),
    h("td.wide", progress(batch)),
    h("td.number", `${number(batch.ended)} / ${number(batch.total)}`),
    h("td.number.bad", batch.counts.failed > 0 && number(batch.counts.failed)),
    h("td.number", dollars(batch.spent_usd)),
    h("td.clip", batch.user_id),
    h("td.muted", time(batch.created_at)),
  ];
}

export function batchesScreen({ root, query, live, signal }) {
  let [batches, limit] = [[], PAGE];
  const [body, foot] = [h("tbody"), h("div")];
  const list = table(["Batch", "Status", "Graph", "Progress", ">Ended", ">Failed", ">Cost", "User", "Created"], body);
  const box = h("input", {
    type: "search",
    value: query.q,
    placeholder: "Search names, graphs and users",
    "aria-label": "Search",
    oninput: draw,
  });
  list.hidden = true;
  fill(root, h("div.heading", h("h1", "Batches"), box), list, foot);

  function draw() {
    const text = box.value.trim().toLowerCase();
    const shown = batches.filter(({ id, name, graph, user_id, status }) =>
      [id, name, graph, user_id, status].join(" ").toLowerCase().includes(text),
    );
    updateEach(body, "tr", shown, row);
    list.hidden = shown.length === 0;
    const hasOlder = batches.length === limit && limit < 1000;
    update(foot, [shown.length, batches.length, hasOlder], () => [
      batches.length === 0 &&
        empty(
          "No batches yet",
          "A batch is one run for each row of a file. See ",
          h("code", "orchestrator batch --help"),
          ".",
        ),
      batches.length > 0 &&
        shown.length === 0 &&
        empty("No batch matches", `Among the newest ${number(batches.length)}.`),
      hasOlder &&
        h(
          "div.pager",
          action("Show older batches", () => ((limit = Math.min(1000, limit * 4)), refresh())),
        ),
    ]);
  }

  const refresh = live(async () => {
    batches = await get("v1/batches", { limit }, signal);
    draw();
    return 2000;
  });
}

function buttons(batch, refresh) {
  const send = async (verb, body) => (await post(path`v1/batches/${batch.id}/${verb}`, body), refresh());
  const { status, counts } = batch;
  const resume = () =>
    batch.paused_by === "budget" ? resumeDialog(batch.reason, (budget) => send("resume", budget)) : send("resume");
  const warning = h("p", `This cancels ${counted(batch.submitted - batch.ended, "run")}. Those that have ended stay.`);
  return [
    status === "running" && action("Pause", () => send("pause"), "No more runs will start."),
    ["paused", "pausing"].includes(status) && action("Resume", resume, null, "primary"),
    counts.failed > 0 && action("Retry failed runs", () => send("retry"), "Retrying."),
    batch.ended < batch.submitted &&
      action(
        "Cancel",
        () => dialog("Cancel this batch?", warning, "Cancel batch", () => send("cancel")),
        null,
        "danger",
      ),
  ];
}

function summary(batch) {
  const { projection, counts } = batch;
  const isOpen = projection && batch.ended < batch.total;
  const chip = (status) =>
    counts[status] > 0 &&
    h("a.chip", { href: withQuery("#/runs", { batch: batch.id, status }) }, badge(status), number(counts[status]));
  return [
    facts([
      ["Graph", batch.graph],
      ["Ended", `${number(batch.ended)} of ${number(batch.total)}`],
      ["Rate", batch.rate && `${batch.rate.toFixed(1)} runs/s`],
      ["Tokens", number(batch.spent_tokens)],
      ["Cost", dollars(batch.spent_usd) + (batch.budget_usd == null ? "" : ` of ${dollars(batch.budget_usd)}`)],
      ["Projected cost", isOpen && dollars(projection.usd)],
      ["Time left", isOpen && duration(projection.seconds_left)],
      ["User", batch.user_id],
      ["Created", time(batch.created_at)],
    ]),
    batch.reason && h("p.why", { "data-status": "paused" }, batch.reason),
    progress(batch),
    h("div.chips", h("a.chip", { href: withQuery("#/runs", { batch: batch.id }) }, "all runs"), ORDER.map(chip)),
  ];
}

function cause({ count, error, run_ids }) {
  return h(
    "div.cause",
    h("strong", counted(count, "run")),
    h("div", failure(error), h("p.links", run_ids.map(runLink))),
  );
}

export function batchScreen({ root, id, live, signal }) {
  const [heading, numbers, causes] = [h("div.heading"), h("div"), h("div")];
  fill(root, heading, numbers, causes);
  const refresh = live(async () => {
    const [batch, errors] = await Promise.all([
      get(path`v1/batches/${id}`, {}, signal),
      get(path`v1/batches/${id}/errors`, {}, signal),
    ]);
    update(heading, [batch.status, batch.counts.failed > 0, batch.ended], () => [
      h("h1", nameOf(batch)),
      badge(batch.status),
      h("span.mono.muted", batch.id),
      h(
        "div.buttons",
        buttons(batch, () => refresh()),
      ),
    ]);
    update(numbers, batch, () => summary(batch));
    update(causes, errors, () => errors.length > 0 && card("Causes of failure", errors.map(cause)));
    return 1000;
  });
}
