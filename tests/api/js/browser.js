// node browser.js CHROMIUM PAGE_URL: uses the page as a person would.
// After the reload it prints "reloaded", so that the test lets the model finish its sentence.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [executablePath, url] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
try {
  const page = await browser.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));

  async function shows(lines, { busy = false } = {}) {
    const matches = (wanted) => {
      const texts = [...document.querySelectorAll("p, output")].map((line) => line.textContent.trim());
      return JSON.stringify([texts, document.querySelector("main")?.ariaBusy]) === wanted;
    };
    await page.waitForFunction(matches, JSON.stringify([lines, String(busy)])).catch(async () => {
      assert.fail(`Expected ${JSON.stringify(lines)}, found ${JSON.stringify(await page.innerText("body"))} ${errors}`);
    });
  }
  async function say(text) {
    await page.fill("input", text);
    await page.press("input", "Enter");
  }
  const click = (name) => page.getByRole("button", { name }).last().click();

  await page.goto(url);
  await say("hello");
  await shows(["human: hello", "ai: First answer."]);
  await click("Regenerate");
  await shows(["human: hello", "ai: Second answer."]);
  await click("Previous");
  await shows(["human: hello", "ai: First answer."]);
  await click("Edit");
  const edited = ["human: edited", "ai: Third answer."];
  await shows(edited);

  await say("pay");
  await shows([...edited, "human: pay", "ai: pay"]);
  await click("Approve pay");
  const paid = [...edited, "human: pay", "ai: pay", "tool: decided yes", "ai: Paid."];
  await shows(paid);

  await say("count");
  await shows([...paid, "human: count", "ai: one two"], { busy: true });
  await page.reload();
  await shows([...paid, "human: count", "ai: one two"], { busy: true });
  console.log("reloaded");
  await shows([...paid, "human: count", "ai: one two three four"]);
  assert.deepEqual(errors, []);
} finally {
  await browser.close();
}
