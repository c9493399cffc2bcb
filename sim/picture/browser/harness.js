// Runs the simulator, and opens its pages in the Chromium that is on the PATH.

/** @import { TestContext } from "node:test" */
/** @import { Browser, Page } from "playwright-core" */
/** @import { Data } from "../page/data.js" */
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { copyFileSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export const folder = mkdtempSync(join(tmpdir(), "klamm-picture-"));
/** @type {Promise<Browser> | undefined} */
let browser;

process.on("exit", () => rmSync(folder, { recursive: true }));
after(async () => (await browser)?.close());

function launch() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = process.env.CHROMIUM ?? folders.map((it) => join(it, "chromium")).find(existsSync);
  assert(executablePath, "there is no chromium on the PATH: install it, or give its path in CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Gives a copy of the simulator, so that all tests run the same build. */
function build() {
  const [root, copy] = [new URL("../../../", import.meta.url), join(folder, "sim")];
  execFileSync("cargo", ["sim", "--help"], { cwd: root, stdio: ["ignore", "ignore", "inherit"] });
  copyFileSync(new URL("target/sim/sim/examples/sim", root), copy);
  return copy;
}

const simulator = process.env.KLAMM_SIM ?? build();

/** @param {string[]} flags Those of `cargo sim run`. */
export function simulate(...flags) {
  return spawnSync(simulator, ["run", ...flags], { encoding: "utf8" });
}

/**
 * @param {string[]} flags
 * @returns {{headline: string, violation: {invariant: string, detail: string} | null}}
 */
export function reportOf(...flags) {
  const { stdout, stderr } = simulate(...flags, "--json");
  assert(stdout.startsWith("{"), stderr);
  return JSON.parse(stdout);
}

/**
 * Makes a copy of a page with other data, for runs that take too long or names that no node would accept.
 * @param {string} file
 * @param {(data: Data) => void} change
 */
export function rewrite(file, change) {
  const copy = `${file}.rewritten.html`;
  const text = readFileSync(file, "utf8").replace(/(?<=type="application\/json">)[^<]*/, (json) => {
    const data = JSON.parse(json);
    change(data);
    return JSON.stringify(data).replaceAll("<", "\\u003c");
  });
  writeFileSync(copy, text);
  return copy;
}

/** Runs in the page. Notes what goes onto the chart in each frame, which starts with a call of `scale`. */
function spyOnChart() {
  const frame = { texts: /** @type {string[]} */ ([]), marks: 0 };
  Object.assign(window, { frame });
  /** @type {(owner: object, name: string, note: (text: string) => unknown) => void} */
  const spy = (owner, name, note) => {
    const apply = (/** @type {Function} */ real, /** @type {unknown} */ self, /** @type {string[]} */ given) => {
      note(given[0]);
      return Reflect.apply(real, self, given);
    };
    Reflect.set(owner, name, new Proxy(Reflect.get(owner, name), { apply }));
  };
  const pen = CanvasRenderingContext2D.prototype;
  spy(pen, "scale", () => Object.assign(frame, { texts: [], marks: 0 }));
  spy(pen, "fillText", (text) => frame.texts.push(text));
  spy(pen, "fillRect", () => frame.marks++);
  spy(pen, "fill", () => frame.marks++);
  spy(Path2D.prototype, "lineTo", () => frame.marks++);
}

/**
 * The test fails if the page logs anything, throws, opens a dialog or asks for another file.
 * @param {TestContext} test
 * @param {string} file
 */
export async function open(test, file) {
  const page = await (await (browser ??= launch())).newPage({ viewport: { width: 1400, height: 1000 } });
  const address = pathToFileURL(file).href;
  /** @type {string[]} */
  const troubles = [];
  page.on("console", (message) => troubles.push(message.text()));
  page.on("pageerror", (error) => troubles.push(`${error.stack}`));
  page.on("dialog", (dialog) => (troubles.push(`a dialog: ${dialog.message()}`), dialog.dismiss()));
  page.on("request", (request) => request.url() === address || troubles.push(`a request: ${request.url()}`));
  test.after(async () => {
    await page.close();
    assert.deepEqual(troubles, []);
  });
  await page.addInitScript(spyOnChart);
  await page.goto(address);
  // The chart has no size until its first frame, so an earlier click would miss it.
  await look(page);
  return page;
}

/**
 * What the page shows once it has been drawn again.
 * @param {Page} page
 */
export function look(page) {
  return page.evaluate(async () => {
    for (let frames = 0; frames < 3; frames++) await new Promise(requestAnimationFrame);
    const text = (/** @type {string} */ selector) => document.querySelector(selector)?.textContent ?? "";
    const numbers = (/** @type {string} */ it) => (it.replaceAll(",", "").match(/-?\d+(\.\d+)?/g) ?? []).map(Number);
    const lines = [...document.querySelectorAll(".line")].map((line) => {
      const [time, kind, subject, text] = [...line.children].map((cell) => cell.textContent ?? "");
      return { time: Number(time), kind, subject, text, isCurrent: line.ariaSelected === "true" };
    });
    const [from, to] = numbers(document.querySelector("#chart")?.ariaLabel ?? "");
    const [listed, all] = numbers(text("#count"));
    /** @type {{texts: string[], marks: number}} */
    const chart = Reflect.get(window, "frame");
    const [cursor, current] = [numbers(text("#moment"))[0], lines.find((line) => line.isCurrent)];
    return { from, to, span: to - from, cursor, listed, all, lines, current, chart, state: text("#state") };
  });
}
