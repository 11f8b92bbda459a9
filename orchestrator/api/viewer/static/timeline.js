// A row for each attempt. Only the rows in view exist, so a run of any width scrolls alike.

import { h, update, updateEach } from "./dom.js";
import { duration, number } from "./format.js";

const ROW_HEIGHT = 28;
const ROWS_DRAWN = 40;
const FOLD_ABOVE = 8;
const PRESSING = ["active", "failed", "lost", "interrupted", "cancelled"];

/** Maps a time to a percentage. A stretch with no attempt is shortened, or a day's wait for an answer would fill it. */
function scaleOf(attempts, now) {
  const spans = [];
  for (const { queuedAt, endedAt = now } of attempts) {
    const last = spans.at(-1);
    if (last && queuedAt <= last.to) last.to = Math.max(last.to, endedAt);
    else spans.push({ from: queuedAt, to: Math.max(queuedAt, endedAt) });
  }
  const busy = spans.reduce((sum, { from, to }) => sum + to - from, 0);
  let [length, skipped] = [0, 0];
  spans.forEach((span, index) => {
    const gap = index ? span.from - spans[index - 1].to : 0;
    const kept = Math.min(gap, Math.max(busy / 20, 0.02));
    [span.offset, skipped] = [length + kept, skipped + gap - kept];
    length = span.offset + span.to - span.from;
  });
  const at = (time) => {
    const span = spans.findLast(({ from }) => from <= time) ?? spans[0];
    return (100 * (span.offset + Math.min(time, span.to) - span.from)) / (length || 1);
  };
  return { at, skipped };
}

function attemptRow(attempt, now) {
  const { id, node, ordinal, status, queuedAt, endedAt = now, queued, seconds, group } = attempt;
  const detail = [
    (attempt.index > 0 || group.attempts.at(-1).index > 0) && `#${attempt.index}`,
    ordinal > 1 && `attempt ${ordinal}`,
  ]
    .filter(Boolean)
    .join(" ");
  const took = status === "succeeded" ? duration(seconds) : status;
  return {
    id: `attempt-${id}`,
    attempt,
    node,
    detail,
    status,
    took,
    from: queuedAt,
    began: queuedAt + (queued ?? 0),
    to: endedAt,
  };
}

function groupRow(group, now, isOpen) {
  const latest = [...new Map(group.attempts.map((attempt) => [attempt.taskId, attempt])).values()];
  const status = PRESSING.find((one) => latest.some((attempt) => attempt.status === one)) ?? "succeeded";
  const from = group.attempts[0].queuedAt;
  const to = latest.reduce((last, { endedAt = now }) => Math.max(last, endedAt), from);
  const took =
    status === "succeeded"
      ? duration(to - from)
      : `${number(latest.filter((one) => one.status === status).length)} ${status}`;
  return {
    id: `group-${group.attempts[0].id}`,
    group,
    isOpen,
    node: group.node,
    detail: `×${number(latest.length)}`,
    status,
    took,
    from,
    began: from,
    to,
  };
}

export class Timeline {
  #opened = new Set();
  #rows = [];
  #cursor = null;

  /** `chosen` gets an attempt, or null. */
  constructor(story, chosen) {
    Object.assign(this, { story, chosen, rows: h("div.rows"), legend: h("p.legend") });
    const events = {
      onscroll: () => this.#drawRows(),
      onkeydown: (event) => this.#press(event),
      onmousedown: (event) => this.#click(event),
    };
    this.list = h("div.timeline", { role: "listbox", tabindex: 0, "aria-label": "Attempts", ...events }, this.rows);
    this.element = h("div", this.list, this.legend);
  }

  draw(now = this.now) {
    this.now = now;
    this.scale = scaleOf(this.story.attempts, now);
    this.#rows = [...this.story.groups.values()].flatMap((group) => {
      const own = (attempts) => attempts.map((attempt) => attemptRow(attempt, now));
      if (group.attempts.length <= FOLD_ABOVE) return own(group.attempts);
      const isOpen = this.#opened.has(group);
      const shown = isOpen ? group.attempts : group.attempts.filter(({ error }) => error).slice(0, FOLD_ABOVE);
      return [groupRow(group, now, isOpen), ...own(shown).map((row) => ({ ...row, isInner: true }))];
    });
    this.list.hidden = this.#rows.length === 0;
    this.rows.style.height = `${this.#rows.length * ROW_HEIGHT}px`;
    const skipped = this.scale.skipped >= 1 && `${duration(this.scale.skipped)} of waiting left out`;
    update(this.legend, [skipped, this.list.hidden], () =>
      this.list.hidden
        ? "No node has been queued yet."
        : [
            h("span.key.queued"),
            "queued",
            h("span.key", { "data-status": "succeeded" }),
            "ran",
            h("span.aside", skipped),
          ],
    );
    this.#drawRows();
  }

  /** Selects that attempt and brings it into view. With null, selects nothing. */
  select(attempt) {
    if (attempt && !this.#rows.some((row) => row.attempt === attempt)) this.#opened.add(attempt.group);
    this.draw();
    this.#moveTo(attempt && this.#rows.find((row) => row.attempt === attempt));
  }

  #moveTo(row) {
    this.#cursor = row?.id;
    if (row) {
      const top = this.#rows.indexOf(row) * ROW_HEIGHT;
      this.list.scrollTop = Math.min(top, Math.max(this.list.scrollTop, top + ROW_HEIGHT - this.list.clientHeight));
      this.list.setAttribute("aria-activedescendant", row.id);
    } else {
      this.list.removeAttribute("aria-activedescendant");
    }
    this.#drawRows();
    this.chosen(row?.attempt ?? null);
  }

  #toggle(group) {
    if (!this.#opened.delete(group)) this.#opened.add(group);
    this.draw();
  }

  #click({ target }) {
    const row = this.#rows.find(({ id }) => id === target.closest("[role=option]")?.id);
    if (row) this.#moveTo(row);
    if (row?.group) this.#toggle(row.group);
  }

  #press(event) {
    const index = this.#rows.findIndex(({ id }) => id === this.#cursor);
    const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: 12, PageUp: -12, End: Infinity, Home: -Infinity }[
      event.key
    ];
    const group = this.#rows[index]?.group;
    if (step) this.#moveTo(this.#rows[Math.max(0, Math.min(this.#rows.length - 1, index + step))]);
    else if (group && ["Enter", " "].includes(event.key)) this.#toggle(group);
    else return;
    event.preventDefault();
  }

  #drawRows() {
    const first = Math.max(0, Math.floor(this.list.scrollTop / ROW_HEIGHT) - 8);
    const { at } = this.scale;
    const span = (from, to) => ({ left: `${at(from)}%`, width: `${Math.max(0, at(to) - at(from))}%` });
    const draw = ({ id, attempt, group, isOpen, isInner, node, detail, status, took, from, began, to }) =>
      h(
        "div.row",
        { id, role: "option", "aria-selected": String(id === this.#cursor), "data-status": status },
        h("span.step", isInner ? "" : (group ?? attempt.group).step),
        h(
          "span.label",
          { title: node, "data-inner": isInner },
          group && (isOpen ? "▾ " : "▸ "),
          `${node} `,
          h("span.muted", detail),
        ),
        h(
          "span.track",
          began > from && h("span.bar.queued", { style: span(from, began) }),
          h("span.bar", { style: span(began, to) }),
        ),
        h("span.took", took),
      );
    this.rows.style.paddingTop = `${first * ROW_HEIGHT}px`;
    const facts = (row) => [
      row.id === this.#cursor,
      row.isOpen,
      row.isInner,
      row.detail,
      row.took,
      span(row.from, row.to),
      row.began,
    ];
    updateEach(this.rows, "div", this.#rows.slice(first, first + ROWS_DRAWN), draw, facts);
  }
}
