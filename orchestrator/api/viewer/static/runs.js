import { get, news, withQuery } from "./api.js";
import { fill, h, update, updateEach } from "./dom.js";
import { cost, counted, duration, number, secondsBetween } from "./format.js";
import { badge, empty, runLink, table, time } from "./parts.js";
import { ENDED } from "./story.js";

const PAGE = 50;
const STATUSES = ["queued", "running", "interrupted", "paused", "succeeded", "failed", "cancelled"];
const NARROWING = ["user", "thread", "batch"];

function row(run) {
  const used = run.spent_tokens > 0 || run.unpriced_calls > 0;
  return [
    h("td", runLink(run.id)),
    h("td", badge(run.status)),
    h("td.clip", run.graph),
    h("td.wide", { title: run.error ?? run.input }, run.input, run.error && h("div.bad", run.error)),
    h(
      "td.clip",
      run.user_id && h("a.subtle", { href: withQuery("#/runs", { user: run.user_id }), tabindex: -1 }, run.user_id),
    ),
    h("td.muted", time(run.created_at)),
    h("td.number", ENDED.has(run.status) && duration(secondsBetween(run.created_at, run.updated_at))),
    h("td.number", used && number(run.spent_tokens)),
    h("td.number", used && cost(run)),
  ];
}

export function runsScreen({ root, query, live, signal, overview }) {
  let asked = query;
  let search = new AbortController();
  let counts = overview?.counts;
  const address = (changes) => withQuery("#/runs", { ...asked, score: null, run_id: null, ...changes });
  const isFiltered = () => ["q", "graph", ...NARROWING].some((name) => asked[name]);

  // Not a navigation, which would take the cursor out of the box.
  function narrow(changes) {
    history.replaceState(null, "", address(changes));
    asked = { ...asked, score: null, run_id: null, ...changes };
    search.abort();
    search = new AbortController();
    drawChips();
    refresh();
  }

  function drawChips() {
    const shown = isFiltered() ? null : counts;
    const chip = (status) =>
      h(
        "a.chip",
        { href: address({ status }), "aria-current": (asked.status ?? "") === status && "true" },
        status || "all",
        shown?.[status] > 0 && h("span.muted", number(shown[status])),
      );
    const lift = (name) =>
      asked[name] &&
      h("a.chip.set", { href: address({ [name]: null }), title: "Remove this filter" }, `${name}: ${asked[name]} ✕`);
    update(chips, [asked, shown], () => [["", ...STATUSES].map(chip), NARROWING.map(lift)]);
  }

  function drawRuns(runs, next, progress) {
    updateEach(body, "tr", runs, row);
    list.hidden = runs.length === 0;
    const nothing = () =>
      isFiltered() || asked.status || asked.run_id
        ? empty("No run matches", h("a", { href: "#/runs" }, "Show all runs"))
        : empty("No runs yet", "Press “Start a run”, or use ", h("code", "orchestrator run GRAPH INPUT"), ".");
    update(foot, [runs.length, next, progress, asked], () => {
      if (progress) return h("p.pager.muted", { role: "status" }, progress);
      const links = [
        asked.run_id && h("a", { href: address({}) }, "Newest"),
        next && h("a", { href: address(next) }, "Older"),
      ];
      return runs.length ? h("div.pager", links) : nothing();
    });
  }

  async function look() {
    const mine = search.signal;
    const runs = new Map();
    let [next, lookedAt] = [{}, 0];
    while (next && runs.size < PAGE) {
      const page = await get("viewer/runs", { ...asked, ...next, limit: PAGE - runs.size }, signal);
      if (mine.aborted) return 0;
      for (const run of page.runs) runs.set(run.id, run);
      [next, lookedAt] = [page.next, lookedAt + page.looked_at];
      if (asked.q && next && runs.size < PAGE)
        drawRuns([...runs.values()], null, `Searching… ${counted(lookedAt, "run")} so far.`);
    }
    drawRuns([...runs.values()], next);
    const wasLong = lookedAt > 2000; // repeating such a search would keep Redis busy
    return wasLong ? Infinity : 1500;
  }

  const box = h("input", {
    type: "search",
    value: query.q,
    maxlength: 200,
    placeholder: "Search ids, inputs, errors and metadata",
    "aria-label": "Search",
    oninput: () => narrow({ q: box.value.trim() }),
    onkeydown(event) {
      if (event.key === "Enter") refresh();
      if (event.key === "Escape") (event.preventDefault(), box.blur());
    },
  });
  const graphs = h(
    "select",
    { "aria-label": "Graph", onchange: () => narrow({ graph: graphs.value }) },
    h("option", { value: "" }, "All graphs"),
  );
  const [chips, body, foot] = [h("div.chips"), h("tbody"), h("div")];
  const list = table(["Run", "Status", "Graph", "Input", "User", "Created", ">Took", ">Tokens", ">Cost"], body);
  list.hidden = true;
  fill(root, h("div.heading", h("h1", "Runs"), box, graphs), chips, list, foot);
  drawChips();
  news.addEventListener("overview", ({ detail }) => ((counts = detail.counts), drawChips()), { signal });
  const refresh = live(look);
  live(async () => {
    const names = (await get("viewer/graphs", {}, signal)).map(({ name }) => name);
    update(graphs, names, () => ["", ...names].map((name) => h("option", { value: name }, name || "All graphs")));
    graphs.value = asked.graph ?? "";
    return Infinity;
  });
}
