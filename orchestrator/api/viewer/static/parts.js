// Pieces that several screens use.

import { path } from "./api.js";
import { fill, h } from "./dom.js";
import { asText, moment, number, shortId } from "./format.js";

const FIRST_CHARACTERS = 4000;
const FIRST_ENTRIES = 50;
const OPEN_LEVELS = 3;

export const badge = (status) => h("span.badge", { "data-status": status }, status);
export const time = (when) => h("time", { title: new Date(when).toISOString() }, moment(when));
export const runLink = (id) => h("a.mono", { href: path`#/runs/${id}`, "data-row": true }, shortId(id));
export const empty = (title, ...advice) => h("div.empty", h("h2", title), h("p", advice));
export const card = (title, ...body) => h("section.card", { "aria-label": title }, h("h2", title), body);
export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.map((pair) => pair[1] && h("div", h("dt", pair[0]), h("dd", pair[1]))),
  );

/** A heading that starts with ">" is of a column of numbers. A click on a row follows its main link. */
export function table(headings, body) {
  const cell = (text) => (text.startsWith(">") ? h("th.number", text.slice(1)) : h("th", text));
  const onclick = ({ target }) => {
    if (!target.closest("a") && getSelection().isCollapsed) target.closest("tr")?.querySelector("[data-row]")?.click();
  };
  return h("div.table", h("table", { onclick }, h("thead", h("tr", headings.map(cell))), body));
}

export const traceback = (error) =>
  error?.traceback && h("details", h("summary", "Traceback"), h("pre", error.traceback));

export function failure(error) {
  const { kind, message, node } = error;
  return h("div.failure", h("p", h("strong", kind), node && ` in ${node}`, `: ${message}`), traceback(error));
}

export function longText(text) {
  if (text.length <= FIRST_CHARACTERS) return h("span.text", text);
  const all = h(
    "button.link",
    { type: "button", onclick: () => fill(shown, text) },
    `Show all ${number(text.length)} characters`,
  );
  const shown = h("span.text", text.slice(0, FIRST_CHARACTERS), "… ", all);
  return shown;
}

/** Draws `items` a few at a time. */
export function gradually(items, draw, from = 0) {
  const next = from + (from ? 10 : 1) * FIRST_ENTRIES;
  const onclick = () => more.replaceWith(...gradually(items, draw, next));
  const more = h("button.link", { type: "button", onclick }, `Show more (${number(items.length - next)} left)`);
  return [...items.slice(from, next).map(draw), ...(next < items.length ? [more] : [])];
}

/** Draws its body when it is first opened. */
export function folded(summary, draw, open = false) {
  const details = h("details", { open }, h("summary", summary), open && draw());
  if (!open) details.addEventListener("toggle", async () => details.append(await draw()), { once: true });
  return details;
}

const hasEntries = (value) =>
  value && typeof value === "object" && !JSON.isRawJSON?.(value) && Object.keys(value).length > 0;

/** Any JSON value. Only what is open is drawn, so a large state costs little. */
export function tree(value, level = 0) {
  if (typeof value === "string" && value) return longText(value);
  if (!hasEntries(value)) return h("span.literal", JSON.stringify(value));
  const entries = Object.entries(value);
  const entry = ([name, item]) => {
    if (!hasEntries(item)) return h("div", h("span.name", name), tree(item));
    const count = Object.keys(item).length;
    const size = h("span.muted", Array.isArray(item) ? `[${number(count)}]` : `{${number(count)}}`);
    const open = level < OPEN_LEVELS && entries.length <= 12 && count <= 12;
    return folded([h("span.name", name), size], () => tree(item, level + 1), open);
  };
  return h("div.tree", gradually(entries, entry));
}

export function valueBlock(title, value) {
  const copy =
    navigator.clipboard && action("Copy", () => navigator.clipboard.writeText(asText(value)), "Copied.", "link");
  return h("section.block", { "aria-label": title }, h("header", h("h3", title), copy), h("div.value", tree(value)));
}

let toastTimer;

export function toast(text, isError = false) {
  const element = fill(document.getElementById("toast"), text);
  element.className = isError ? "error" : "";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), isError ? 12000 : 3000);
}

/** Ignores a second press while the first is under way. Unlike a disabled control, it keeps the focus. */
async function once(element, work, failed) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    failed(error.message);
  }
  element.ariaBusy = null;
}

export function action(label, act, done, kind = "plain") {
  const work = async () => (await act(), done && toast(done));
  const button = h(
    `button.${kind}`,
    { type: "button", onclick: () => once(button, work, (text) => toast(text, true)) },
    label,
  );
  return button;
}

/** `submit` gets the value of the button that was pressed. What it throws is shown, and what was typed stays. */
export function form(body, buttons, submit) {
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = (event) => {
    event.preventDefault();
    fill(problem);
    once(
      element,
      () => submit(event.submitter?.value),
      (text) => fill(problem, text),
    );
  };
  const onkeydown = (event) => {
    const isAChoice = element.querySelector("button[value]"); // such as approve or reject, which no shortcut should make
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !isAChoice)
      element.querySelector(".buttons button").click();
  };
  // The second half of a double click would land on the form that has taken this one's place.
  const onclick = (event) => event.detail > 1 && event.target.matches("button") && event.preventDefault();
  const element = h("form", { onsubmit, onkeydown, onclick }, body, problem, h("div.buttons", buttons));
  return element;
}

/** With no `label`, it only informs. */
export function dialog(title, body, label, submit) {
  const close = h("button", { type: "button", onclick: () => box.close() }, "Close");
  const content = form(body, [label && h("button.primary", label), close], async () => (await submit(), box.close()));
  const box = h("dialog", { "aria-label": title, onclose: () => box.remove() }, h("h2", title), content);
  document.body.append(box);
  box.showModal();
}
