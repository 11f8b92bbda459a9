import { get, withQuery } from "./api.js";
import { fill, h, update } from "./dom.js";
import { cost, dollars, number } from "./format.js";
import { card, facts, folded, table } from "./parts.js";

const RANGES = [7, 30, 90];
const MOST_ROWS = 12;
const NO_SPEND = { calls: 0, spent_usd: 0, spent_tokens: 0, unpriced_calls: 0 };
const sum = (rows, name) => rows.reduce((total, row) => total + row[name], 0);
const dayName = (day) =>
  new Date(day).toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

function failureRate({ failed, succeeded }) {
  return failed + succeeded ? `${((100 * failed) / (failed + succeeded)).toFixed(1)}%` : "–";
}

/** The least number of 2, 4, 6, 8 or 10 times a power of ten that is no less, so that its half is round too. */
function roundUp(value) {
  const unit = 2 * 10 ** Math.floor(Math.log10(value));
  return Math.ceil(value / unit) * unit;
}

/** `parts` gives a day's stack as pairs of a status and an amount. */
function chart(days, parts, format, describe) {
  const most = Math.max(...days.map((day) => parts(day).reduce((total, [, amount]) => total + amount, 0)));
  if (!most) return h("p.empty.muted", "Nothing in these days.");
  const top = roundUp(most);
  const column = (day) => {
    const text = `${dayName(day.day)}: ${describe(day)}`;
    const part = ([status, amount]) =>
      amount > 0 && h("span", { "data-status": status, style: { height: `${(100 * amount) / top}%` } });
    return h("div.column", { title: text, role: "img", "aria-label": text }, parts(day).map(part));
  };
  return h(
    "div.chart",
    h(
      "div.scale",
      [top, top / 2, 0].map((value) => h("span", format(value))),
    ),
    h("div.columns", days.map(column)),
    h(
      "div.days",
      [days[0], days[days.length >> 1], days.at(-1)].map(({ day }) => h("span", dayName(day))),
    ),
  );
}

function breakdown(label, rows) {
  const row = (spend) =>
    h(
      "tr",
      h("td.wide", spend.group[label] ?? "(none)"),
      h("td.number", number(spend.spent_tokens)),
      h("td.number", cost(spend)),
    );
  const dearest = rows
    .toSorted((a, b) => b.spent_usd - a.spent_usd || b.spent_tokens - a.spent_tokens)
    .slice(0, MOST_ROWS);
  return card(
    `Cost by ${label}`,
    rows.length ? table([label, ">Tokens", ">Cost"], h("tbody", dearest.map(row))) : h("p.muted", "No model calls."),
  );
}

function figures(days) {
  const cells = (day) => [
    number(day.created),
    number(day.failed),
    failureRate(day),
    number(day.spent_tokens),
    cost(day),
  ];
  const row = (day) =>
    h(
      "tr",
      h("td", day.day),
      cells(day).map((text) => h("td.number", text)),
    );
  return table(
    ["Day", ">Runs", ">Failed", ">Failure rate", ">Tokens", ">Cost"],
    h("tbody", days.toReversed().map(row)),
  );
}

function report(days, breakdowns) {
  const total = Object.fromEntries(
    ["created", "succeeded", "failed", ...Object.keys(NO_SPEND)].map((name) => [name, sum(days, name)]),
  );
  const open = (day) => Math.max(0, day.created - day.succeeded - day.failed - day.cancelled);
  const outcomes = (day) => [
    ["failed", day.failed],
    ["succeeded", day.succeeded],
    ["cancelled", day.cancelled],
    ["running", open(day)],
  ];
  const legend = [
    ["failed", "failed"],
    ["succeeded", "succeeded"],
    ["cancelled", "cancelled"],
    ["running", "not ended"],
  ];
  return [
    facts([
      ["Runs", number(total.created)],
      ["Failed", h("a", { href: "#/runs?status=failed" }, number(total.failed))],
      ["Failure rate", failureRate(total)],
      ["Model calls", number(total.calls)],
      ["Tokens", number(total.spent_tokens)],
      ["Cost", cost(total)],
      ["Calls with no known price", total.unpriced_calls > 0 && number(total.unpriced_calls)],
    ]),
    h(
      "div.tiles",
      card(
        "Cost by day",
        chart(days, (day) => [["running", day.spent_usd]], dollars, cost),
      ),
      card(
        "Runs by the day they were created",
        chart(days, outcomes, number, (day) => `${number(day.failed)} of ${number(day.created)} failed`),
        h(
          "p.legend",
          legend.map(([status, text]) => [h("span.key", { "data-status": status }), text]),
        ),
      ),
    ),
    h("div.tiles", breakdowns),
    folded("Each day's figures", () => figures(days)),
  ];
}

export function trendsScreen({ root, query, live, signal, overview }) {
  const count = RANGES.find((range) => String(range) === query.days) ?? 30;
  const chip = (days) =>
    h("a.chip", { href: withQuery("#/trends", { days }), "aria-current": days === count && "true" }, `${days} days`);
  const body = h("div");
  const labels = ["graph", "model", ...(overview.is_operator ? ["user"] : [])];
  fill(
    root,
    h("div.heading", h("h1", "Trends"), h("p.muted", "Days are UTC."), h("div.buttons", RANGES.map(chip))),
    body,
  );
  live(async () => {
    const outcomes = await get("viewer/outcomes", { days: count }, signal);
    const usage = async (by) => {
      const rows = [];
      for (let page; !page || page.length === 1000; rows.push(...page)) {
        page = await get("v1/usage", { by, since: outcomes[0].day, offset: rows.length }, signal);
      }
      return rows;
    };
    const [daily, ...grouped] = await Promise.all(["day", ...labels].map(usage));
    const days = outcomes.map((day) => ({ ...NO_SPEND, ...daily.find(({ group }) => group.day === day.day), ...day }));
    update(body, [days, grouped], () =>
      report(
        days,
        labels.map((label, index) => breakdown(label, grouped[index])),
      ),
    );
    return 30000;
  });
}
