// The frame around the screens: signing in, addresses, the theme and the keyboard.

import { announce, get, key, news, poll } from "./api.js";
import { batchesScreen, batchScreen } from "./batches.js";
import { fill, h } from "./dom.js";
import { inboxScreen } from "./inbox.js";
import { dialog, empty, field, form, toast } from "./parts.js";
import { runScreen } from "./run.js";
import { runsScreen } from "./runs.js";
import { startDialog } from "./steering.js";
import { trendsScreen } from "./trends.js";

const SCREENS = new Map([
  ["runs", [runsScreen, runScreen]],
  ["batches", [batchesScreen, batchScreen]],
  ["inbox", [inboxScreen]],
  ["trends", [trendsScreen]],
]);
const SHORTCUTS = [
  ["1 2 3 4", "Runs, batches, inbox, trends"],
  ["/", "Search"],
  ["j k", "Next and previous row"],
  ["Enter", "Open the row"],
  ["Esc", "Close a dialog or a node's details"],
  ["n", "Start a run"],
  ["Ctrl+Enter", "Send a form"],
  ["t", "Light or dark"],
];
const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);
let session = new AbortController();
let screen = new AbortController();
let overview = null;

function showRefusal(root, error) {
  const title = error.status === 404 ? "Not found" : "This cannot be shown";
  fill(root, empty(title, error.message, " ", h("a", { href: "#/runs" }, "Back to the runs")));
  if (!error.status) reportError(error);
}

function showScreen() {
  if (!overview) return;
  screen.abort();
  screen = new AbortController();
  const { signal } = screen;
  const [, name = "", id, search] = location.hash.match(/^#\/?([^/?]*)\/?([^?]*)\??(.*)/) ?? [];
  const current = name || "runs";
  const draw = SCREENS.get(current)?.[id ? 1 : 0];
  const root = h("div", h("p.empty.muted.late", "Loading…"));
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === `#/${current}` ? "page" : null;
  document.title = "Orchestrator";
  fill(main, root).focus({ preventScroll: true });
  scrollTo(0, 0);
  if (!draw) return showRefusal(root, { status: 404, message: "The viewer has no such page." });
  const live = (look) => poll(signal, look, (error) => showRefusal(root, error));
  draw({ root, id, query: Object.fromEntries(new URLSearchParams(search)), live, signal, overview });
}

function showOverview(latest) {
  const isFirst = !overview;
  overview = latest;
  Object.assign(byId("waiting"), { hidden: !latest.inbox, textContent: latest.inbox > 999 ? "999+" : latest.inbox });
  Object.assign(byId("flower"), { hidden: !latest.flower_url, href: latest.flower_url ?? "" });
  Object.assign(byId("sign-out"), { hidden: !latest.user_id, textContent: `Sign out ${latest.user_id}` });
  byId("trouble").hidden = true;
  document.body.classList.remove("locked");
  announce("overview", latest);
  if (isFirst) showScreen();
}

function connect() {
  session = new AbortController();
  const look = async () => (showOverview(await get("viewer/overview", {}, session.signal)), 2000);
  poll(session.signal, look, (error) => showRefusal(main, error));
}

function askForKey(reason) {
  session.abort();
  screen.abort();
  overview = null;
  key.set(null);
  document.querySelector("dialog")?.close();
  document.body.classList.add("locked");
  const box = h("input", { type: "password", required: true, autocomplete: "off" });
  const signIn = () => {
    if (!/^[!-~]+$/.test(box.value.trim())) throw new Error("A key has no spaces or accents. Copy it again.");
    key.set(box.value.trim());
    connect();
  };
  const advice = [
    "An operator makes one with ",
    h("code", "orchestrator keys create USER"),
    ". It is kept until this tab closes.",
  ];
  const body = [field("API key", box, advice), reason && h("p.problem", { role: "alert" }, reason)];
  fill(main, h("section.card.sign-in", h("h1", "Sign in"), form(body, h("button.primary", "Sign in"), signIn)));
  box.focus();
}

function setTheme(theme) {
  document.documentElement.style.colorScheme = theme ?? "";
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (localStorage.getItem("orchestrator-theme") ?? system) === "dark" ? "light" : "dark";
  localStorage.setItem("orchestrator-theme", theme);
  setTheme(theme);
}

function moveFocus(step) {
  const timeline = main.querySelector(".timeline");
  if (timeline)
    return (timeline.focus(), timeline.dispatchEvent(new KeyboardEvent("keydown", { key: step > 0 ? "j" : "k" })));
  const rows = [...main.querySelectorAll("[data-row]")];
  rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
}

const start = () => startDialog().catch((error) => toast(error.message, true));
const help = () =>
  dialog(
    "Keyboard shortcuts",
    h(
      "dl.keys",
      SHORTCUTS.map(([keys, what]) => [
        h(
          "dt",
          keys.split(" ").map((one) => h("kbd", one)),
        ),
        h("dd", what),
      ]),
    ),
  );
const KEYS = new Map([
  ...[...SCREENS.keys()].map((name, index) => [String(index + 1), () => (location.hash = `#/${name}`)]),
  ["/", () => main.querySelector("[type=search]")?.select()],
  ["j", () => moveFocus(1)],
  ["k", () => moveFocus(-1)],
  ["n", start],
  ["t", switchTheme],
  ["?", help],
]);

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("input, textarea, select") || document.querySelector("dialog");
  if (
    !overview ||
    isTyping ||
    event.defaultPrevented ||
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    !KEYS.has(event.key)
  )
    return;
  event.preventDefault();
  KEYS.get(event.key)();
});
news.addEventListener("unauthenticated", ({ detail }) => {
  const isOnlyMissing = detail.includes("x-api-key");
  if (!session.signal.aborted) askForKey(!isOnlyMissing && detail);
});
news.addEventListener("trouble", ({ detail }) =>
  Object.assign(byId("trouble"), { hidden: false, textContent: `${detail} The viewer keeps trying.` }),
);
addEventListener("hashchange", showScreen);
byId("sign-out").addEventListener("click", () => askForKey());
byId("theme").addEventListener("click", switchTheme);
byId("help").addEventListener("click", help);
byId("start").addEventListener("click", start);
setTheme(localStorage.getItem("orchestrator-theme"));
connect();
