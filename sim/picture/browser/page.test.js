import assert from "node:assert/strict";
import { copyFileSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { folder, look, open, reportOf, rewrite, simulate } from "./harness.js";

const HOSTILE = `</script><!--<img src=x onerror=alert(1)>"'\u2028&amp;`;
/** A point on the lanes. */
const [X, Y] = [600, 300];
/** A plan, since a seed's run changes with the code. */
const STORY = fileURLToPath(new URL("../../stories/isr-shrink-and-expand.plan", import.meta.url));

/**
 * @param {string} name
 * @param {string[]} choices
 */
function draw(name, choices) {
  const [file, flags] = [join(folder, name), ["--plan", STORY, ...choices]];
  return { file, flags, report: reportOf(...flags, "--html", file) };
}

const passed = draw("passed.html", []);
const failed = draw("failed.html", ["--mutant", "commit-below-min-isr"]);

test("drawing a run changes neither it nor its hash", () => {
  for (const { flags, report } of [passed, failed]) {
    // Only a run that prints JSON and draws nothing goes without the recorder.
    assert.deepEqual(reportOf(...flags), report);
    const [plain, drawn] = [simulate(...flags), simulate(...flags, "--html", join(folder, "again.html"))];
    assert.match(plain.stdout, /^trace [0-9a-f]{16}$/m);
    assert.deepEqual([drawn.stdout, drawn.status], [plain.stdout, plain.status]);
  }
});

test("a path that cannot be written fails the command, and is named", () => {
  const path = join(folder, "missing", "run.html");
  const { status, stderr } = simulate(...passed.flags, "--html", path);
  assert.equal(status, 2);
  assert(stderr.includes(`'${path}' for '--html <FILE>': No such file or directory`), stderr);
});

test("a run that passed opens whole, with a lane for a node", async (t) => {
  const page = await open(t, passed.file);
  const { from, to, chart } = await look(page);
  assert.match(await page.innerText("#verdict"), /passed/);
  assert.equal(await page.innerText("#headline"), passed.report.headline);
  assert.equal(await page.isVisible("#violation"), false);
  for (const words of [/^node \d+$/, /^up$/, /^unfenced$/, /^offsets$/, /^leader \d+, ISR/, /^node \d+, epoch/]) {
    assert(chart.texts.some((text) => words.test(text)), `${words} is not among ${chart.texts}`);
  }
  await page.press("#events", "End");
  const { current } = await look(page);
  assert(current && from <= 0 && current.time <= to);
});

test("a run that failed opens at the violation", async (t) => {
  const page = await open(t, failed.file);
  const [{ from, to, cursor, current, state }, detail] = [await look(page), failed.report.violation?.detail];
  assert.equal(await page.innerText("#detail"), detail);
  assert.equal(current?.text, `R6: ${detail}`);
  assert(current.time === cursor && from < cursor && cursor < to);
  assert(detail?.includes(await page.inputValue("#partition")));
  assert.match(state, /leads in epoch/);
  assert.match(await page.innerText("#lead-up li:last-child"), /moves the high watermark/);
  assert.equal(await page.innerText("#replay"), `cargo sim run ${failed.flags.join(" ")}`);

  await page.click("#lead-up li:first-child button");
  assert((await look(page)).cursor < cursor);
  await page.keyboard.press("v");
  assert.equal((await look(page)).cursor, cursor);
});

test("it zooms and pans by mouse and by keyboard", async (t) => {
  const page = await open(t, passed.file);
  const whole = await look(page);
  let before = whole;
  /** @type {(gesture: Promise<unknown>, expected: "in" | "out" | "earlier" | "later") => Promise<void>} */
  const expect = async (gesture, expected) => {
    await gesture;
    const now = await look(page);
    const [growth, shift] = [now.span / before.span, (now.from - before.from) / now.span];
    const zoom = growth < 0.9 ? "in" : growth > 1.1 ? "out" : null;
    assert.equal(zoom ?? (shift < -0.05 ? "earlier" : shift > 0.05 ? "later" : "still"), expected);
    before = now;
  };
  const drag = async (/** @type {number} */ pixels) => {
    await page.mouse.down();
    await page.mouse.move(X + pixels, Y, { steps: 3 });
    await page.mouse.up();
  };
  await page.mouse.move(X, Y);
  await expect(page.mouse.wheel(0, -500), "in");
  await expect(drag(150), "earlier");
  await expect(page.keyboard.press("ArrowRight"), "later");
  await expect(page.keyboard.press("ArrowLeft"), "earlier");
  await expect(page.keyboard.press("+"), "in");
  await expect(page.keyboard.press("-"), "out");
  await expect(page.click("#zoom-in"), "in");
  await expect(page.keyboard.press("0"), "out");
  assert.deepEqual([before.from, before.to], [whole.from, whole.to]);
});

test("it shows the state at a moment", async (t) => {
  const page = await open(t, passed.file);
  const life = () => page.locator("#state table").first().locator("td:nth-child(2)").allInnerTexts();
  await page.mouse.click(X, Y);
  const middle = await look(page);
  assert(middle.cursor > middle.span / 4 && middle.cursor < (middle.span * 3) / 4);
  await page.fill("#search", "becomes the active controller");
  await page.press("#events", "Home");
  const { state, current } = await look(page);
  assert(state.startsWith(`Controller: ${current?.subject}, epoch`), state);
  assert((await life()).some((it) => it.startsWith("up")));
  await page.fill("#search", "the run ends");
  await page.press("#search", "Enter");
  assert.match((await look(page)).state, /^Controller: none/);
  assert((await life()).every((it) => it.startsWith("down")));
});

test("it filters by partition, kind, node and text", async (t) => {
  const page = await open(t, passed.file);
  const partition = await page.inputValue("#partition");
  /** @type {(group: string, name: string) => import("playwright-core").Locator} */
  const box = (group, name) => page.locator(group).getByLabel(name, { exact: true });

  await box("#kinds", "replication").click({ modifiers: ["Shift"] });
  const one = await look(page);
  assert(one.listed > 0 && one.lines.every((it) => it.kind === "replication" && it.subject.endsWith(partition)));
  await page.selectOption("#partition", "all partitions");
  const all = await look(page);
  assert(all.listed > one.listed && !all.chart.texts.includes("offsets"));

  const [node, id] = one.lines[0].subject.match(/^node (\d+)/) ?? [];
  await box("#nodes", id).click({ modifiers: ["Shift"] });
  const alone = await look(page);
  assert(alone.listed < all.listed && alone.lines.every((it) => it.subject.startsWith(`${node} `)));
  assert.deepEqual(alone.chart.texts.filter((it) => /^node \d+$/.test(it)), [node]);

  await page.fill("#search", "IS UNFENCED");
  const found = await look(page);
  assert(found.listed > 0 && found.lines.every((it) => it.text.includes("is unfenced")));
  await page.fill("#search", "no event says this");
  assert.equal((await look(page)).listed, 0);
  await page.fill("#search", "");
  assert.equal((await look(page)).listed, alone.listed);
});

test("hostile text from the simulator stays text", async (t) => {
  const [file, plan] = [join(folder, "hostile.html"), join(folder, HOSTILE)];
  mkdirSync(dirname(plan));
  copyFileSync(STORY, plan);
  reportOf("--plan", plan, "--mutant", "commit-below-min-isr", "--html", file);
  const page = await open(t, file);
  assert((await page.textContent("#replay"))?.includes(plan.replace("'", "'\\''")));
  assert.equal(await page.locator("img").count(), 0);
});

test("hostile names and messages stay text wherever they show", async (t) => {
  const page = await open(t, rewrite(failed.file, (data) => {
    Object.assign(data, { headline: HOSTILE, plan: HOSTILE, totals: HOSTILE, texts: data.texts.map(() => HOSTILE) });
    for (const partition of data.partitions) partition.name = HOSTILE;
    for (const change of data.changes) if (change.of === "violation") change.invariant = change.detail = HOSTILE;
  }));
  // The label of the partition's row, which is the second.
  await page.hover("#chart", { position: { x: 40, y: 104 } });
  const places = "#verdict #headline #plan #totals #invariant #detail #lead-up #state #partition #tip .subject .text";
  for (const place of places.split(" ")) {
    const texts = await page.locator(place).allTextContents();
    assert(texts.some((it) => it.includes(HOSTILE)), `${place} has ${texts}`);
  }
  assert.deepEqual([await page.locator("img").count(), await page.locator("script").count()], [0, 2]);
});

test("a long run lists and draws only what is in sight", async (t) => {
  const LENGTH = 500_000;
  const page = await open(t, rewrite(passed.file, (data) => {
    const { events } = data;
    const period = events[events.length - 1][0];
    data.events = Array.from({ length: LENGTH }, (_, index) => {
      const [micros, ...rest] = events[index % events.length];
      return [micros + period * Math.floor(index / events.length), ...rest];
    });
    data.events[LENGTH - 1] = [data.events[LENGTH - 1][0], -1, -1, 0, data.texts.push("the last event") - 1, -1];
  }));
  const whole = await look(page);
  assert(whole.chart.marks > 500 && whole.chart.marks < 50_000, `${whole.chart.marks} marks`);

  await page.selectOption("#partition", "all partitions");
  for (const box of await page.locator("#kinds input").all()) await box.check();
  await page.locator("#events").evaluate((list) => (list.scrollTop = list.scrollHeight));
  const end = await look(page);
  assert.deepEqual([end.listed, end.lines.at(-1)?.text], [LENGTH, "the last event"]);
  assert(end.lines.length < 50);

  await page.mouse.click(X, Y);
  await page.mouse.wheel(0, -2000);
  const close = await look(page);
  assert(close.span < whole.span / 100 && close.current && close.chart.marks < whole.chart.marks);
});
