// The page, in headless Chromium. With SCREENSHOTS set to a directory, each test leaves a picture.

/** @import { TestContext } from "node:test" */
/** @import { Page } from "playwright-core" */
/** @import { Data, View } from "../../runtime/src/admin/page/assets/types" */

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

const { EYEWALL, SCREENSHOTS } = process.env;
assert(EYEWALL, "EYEWALL must name the command");
const HERE = fileURLToPath(new URL(".", import.meta.url));
const EXAMPLE = join(HERE, "../../runtime/examples/python_word_count");
/** Far longer than anything takes on a busy machine. */
const DEADLINE_MS = 60_000;

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
});
after(() => browser.close());

/** @typedef {{ id: string, from?: string[], seconds?: number, error?: string }} Part */

/**
 * Returns a Flux document. A part with no `from` is a spout.
 * @param {string} name
 * @param {Part[]} parts
 */
function flux(name, parts) {
  /** @param {Part} part */
  const component = ({ id, from, seconds = 0, error }) => {
    const words = from ? ["bolt", seconds, ...(error ? [error] : [])] : ["spout"];
    const kind = from ? "bolts.FluxShellBolt" : "spouts.FluxShellSpout";
    return {
      id,
      className: `org.apache.storm.flux.wrappers.${kind}`,
      constructorArgs: [["python3", "-S", "load.py", ...words], ["n"]],
    };
  };
  return {
    name,
    config: {
      "topology.workers": 2,
      "topology.max.spout.pending": 20,
      "topology.metrics.address": 0,
      "topology.subprocess.dir": join(HERE, "components"),
    },
    spouts: parts.filter((part) => !part.from).map(component),
    bolts: parts.filter((part) => part.from).map(component),
    streams: parts.flatMap(({ id, from = [] }) =>
      from.map((source) => ({ from: source, to: id, grouping: { type: "SHUFFLE" } })),
    ),
  };
}

/**
 * Runs a topology until the test ends, and opens its page.
 * @param {TestContext} context
 * @param {string} name
 * @param {Part[]} parts
 */
async function open(context, name, parts) {
  const directory = mkdtempSync(join(tmpdir(), "eyewall-page-"));
  const file = join(directory, "topology.yaml");
  writeFileSync(file, JSON.stringify(flux(name, parts), null, 1));
  const env = { ...process.env, PYTHONPATH: EXAMPLE, TMPDIR: directory };
  const run = spawn(String(EYEWALL), ["run", file], { env, stdio: ["ignore", "inherit", "pipe"] });
  const exit = once(run, "exit");
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  page.setDefaultTimeout(DEADLINE_MS);
  context.after(async () => {
    await page.close();
    run.kill("SIGKILL");
    await exit;
    rmSync(directory, { recursive: true, maxRetries: 5 });
  });

  /** @type {string} */
  const url = await new Promise((resolve, reject) => {
    let log = "";
    createInterface(run.stderr).on("line", (line) => {
      log += `${line}\n`;
      const found = /page at (\S+)/.exec(line);
      if (found) {
        resolve(found[1]);
      }
    });
    run.on("close", () => reject(new Error(`the run has ended:\n${log}`)));
  });
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("console", (message) => faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  await page.goto(url);
  await page.locator("#state", { hasText: /^active$/ }).waitFor();
  return { page, run, exit, faults };
}

/**
 * Has the page see its topology's data as `change` leaves it.
 * @param {Page} page
 * @param {(view: View) => void} change
 */
async function alter(page, change) {
  /** @type {Data} */
  const data = await page.evaluate(async () => (await fetch("page/data.json")).json());
  assert(data.view);
  change(data.view);
  await page.route("**/data.json", (route) => route.fulfill({ json: data }));
}

/**
 * @param {Page} page
 * @param {string} id
 */
function rows(page, id) {
  return page.$$eval(`#${id} tbody tr`, (all) =>
    all.map((row) => Array.from(row.children, (cell) => cell.textContent)),
  );
}

/**
 * Requires that no node overlaps another or an edge, and that its text is whole and large enough.
 * @param {Page} page
 * @param {string} picture
 */
async function assertLegible(page, picture) {
  if (SCREENSHOTS) {
    await page.screenshot({ path: join(SCREENSHOTS, `${picture}.png`), fullPage: true });
  }
  const faults = await page.evaluate(() => {
    const found = [];
    const origin = document.querySelector(".canvas")?.getBoundingClientRect() ?? new DOMRect();
    const points = Array.from(document.querySelectorAll("path.edge")).flatMap((edge) => {
      const path = /** @type {SVGPathElement} */ (edge);
      const length = Math.floor(path.getTotalLength() / 12);
      return Array.from({ length }, (_, step) => path.getPointAtLength(12 * step));
    });
    const nodes = Array.from(document.querySelectorAll(".node"));
    const boxes = nodes.map((node) => node.getBoundingClientRect());
    for (const [index, { left, right, top, bottom }] of boxes.entries()) {
      const node = nodes[index];
      /** @type {(x: number, y: number) => boolean} */
      const covers = (x, y) => left + 1 < x && x < right - 1 && top + 1 < y && y < bottom - 1;
      /** @param {DOMRect} box */
      const meets = (box) =>
        box.left < right && left < box.right && box.top < bottom && top < box.bottom;
      const texts = Array.from(node.querySelectorAll("span, bdi"));
      const checks = {
        "overlaps a node": boxes.slice(0, index).some(meets),
        "lies on an edge": points.some(({ x, y }) => covers(origin.x + x, origin.y + y)),
        "has small text": texts.some((text) => text.getBoundingClientRect().height < 14),
        "is cut off": node.scrollWidth > node.clientWidth || node.scrollHeight > node.clientHeight,
      };
      for (const [fault, holds] of Object.entries(checks)) {
        if (holds) {
          found.push(`${node.textContent} ${fault}`);
        }
      }
    }
    const scrolling = Array.from(document.querySelectorAll("html, #graph"));
    if (scrolling.some((element) => element.scrollWidth > element.clientWidth)) {
      found.push("it scrolls sideways");
    }
    return found;
  });
  assert.deepEqual(faults, []);
}

test("three components, from their first rates until the topology has gone", async (context) => {
  const markup = '<img src=x onerror="alert(1)">';
  const { page, run, exit, faults } = await open(context, `<b>${process.pid}</b>`, [
    { id: "numbers" },
    { id: markup, from: ["numbers"], error: `</table>${markup}\nsecond line` },
    { id: "slow", from: [markup], seconds: 0.02 },
  ]);
  await page.locator(".node.bottleneck", { hasText: /^slow.*in [1-9]/ }).waitFor();
  assert.deepEqual(await page.locator(".node .name").allTextContents(), [
    "numbers",
    markup,
    "slow",
  ]);
  assert.deepEqual(await page.locator(".edge-label").allTextContents(), ["shuffle", "shuffle"]);
  assert.equal(await page.locator(".node .queue .bar").count(), 2);
  await page.locator("#throughput .legend", { hasText: /acked [1-9]/ }).waitFor();
  await page.locator("#latency .legend", { hasText: /p99 [1-9][\d.]* m?s/ }).waitFor();
  await page.locator('#latency path.blue[d*="L"]').waitFor({ state: "attached" });
  assert.equal(await page.locator("h1").textContent(), `<b>${process.pid}</b>`);
  assert.equal((await rows(page, "errors"))[0][3], `</table>${markup}\nsecond line`);
  assert.equal(await page.locator("img, b").count(), 0);
  await assertLegible(page, "three");

  const workers = await rows(page, "workers");
  assert.deepEqual(
    workers.map(([number, , state, , restarts]) => [number, state, restarts].join()),
    ["0,up,0", "1,up,0"],
  );
  process.kill(Number(workers[1][3]), "SIGKILL");
  await page.locator("#errors tr", { hasText: /worker 1.*was started again/ }).waitFor();
  assert.deepEqual(faults, []);

  assert(await page.locator("#gone").isHidden());
  run.kill("SIGINT");
  await exit;
  await page.locator("#gone", { hasText: "The topology has gone" }).waitFor();
  assert.equal(await page.locator("#state").textContent(), "gone");
  assert.equal(await page.locator(".stale .node").count(), 3);
});

test("fifty components, in layers, in a chain and in a fan", async (context) => {
  /** @type {Part[]} */
  const parts = [{ id: "stage-0" }, { id: "stage-1" }];
  for (let index = 2; index < 50; index += 1) {
    const sources = [Math.floor((index - 2) / (index < 14 ? 3 : 1.4))];
    if (index % 9 === 0) {
      sources.push(index - 3);
    }
    const from = sources.map((source) => `stage-${source}`);
    parts.push({ id: `stage-${index}`, from, seconds: index === 20 ? 0.2 : 0 });
  }
  const { page, faults } = await open(context, `fifty-${process.pid}`, parts);
  await page.locator(".node.bottleneck", { hasText: /^stage-20/ }).waitFor();
  assert.equal(await page.locator(".node").count(), 50);
  await assertLegible(page, "fifty");

  /** @type {Record<string, (index: number) => number>} */
  const shapes = { chain: (index) => index - 1, fan: () => 0 };
  for (const [stream, sourceOf] of Object.entries(shapes)) {
    await alter(page, ({ components }) => {
      for (const [index, component] of [...components.entries()].slice(1)) {
        component.inputs = [{ component: `stage-${sourceOf(index)}`, stream, grouping: "all" }];
      }
    });
    await page.locator(".edge", { hasText: stream }).nth(48).waitFor({ state: "attached" });
    await assertLegible(page, stream);
  }
  assert.deepEqual(faults, []);
});

// Shell components have neither. The runtime's own tests check that the data has them.
test("checkpoints and watermarks are listed", async (context) => {
  const parts = [{ id: "events" }, { id: "windows", from: ["events"], seconds: 0.1 }];
  const { page } = await open(context, `listed-${process.pid}`, parts);
  assert.match(await page.locator("#checkpoints").innerText(), /^None/);
  await alter(page, (view) => {
    const last = { number: 12, age_secs: 3.5, bytes: 3 << 20, duration_secs: 0.04 };
    view.checkpoints = { last, completed: 11, failed: 1, recoveries: 2 };
    Object.assign(view.components[0], { watermark_ms: 90_000, late: 7 });
    Object.assign(view.components[1], { watermark_ms: 0 });
  });
  await page.locator("#watermarks table").waitFor();
  const checkpoint = ["12", "3 s", "3 MiB", "40 ms", "11", "1", "2"];
  assert.deepEqual(await rows(page, "checkpoints"), [checkpoint]);
  assert.deepEqual(await rows(page, "watermarks"), [
    ["events", "1970-01-01 00:01:30.000 UTC", "0 s", "7"],
    ["windows", "1970-01-01 00:00:00.000 UTC", "1 min 30 s", "0"],
  ]);
});
