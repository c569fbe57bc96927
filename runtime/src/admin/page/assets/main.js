// Asks for the data every second, and hands it to the parts of the page.

/** @import { Data, View } from "./types" */

import { plotLatency, plotThroughput } from "./charts.js";
import { byId, html, show } from "./dom.js";
import { clock, duration } from "./format.js";
import { Graph } from "./graph.js";
import {
  listCheckpoints,
  listComponents,
  listErrors,
  listWatermarks,
  listWorkers,
} from "./tables.js";

const PERIOD_MS = 1000;
const TIMEOUT_MS = 5000;

const graph = new Graph(byId("graph"));
/**
 * What is on the screen.
 * @type {(Data & { view: View }) | undefined}
 */
let shown;

/** Returns `undefined` if no supervisor answers. */
async function load() {
  try {
    const response = await fetch("page/data.json", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    return response.ok ? /** @type {Data} */ (await response.json()) : undefined;
  } catch {
    return undefined;
  }
}

function draw() {
  if (!shown) {
    return;
  }
  const { view, history, errors } = shown;
  byId("main").hidden = false;
  document.title = `${view.name} – Eyewall`;
  show(byId("name"), view.name);
  const sizes = [count(view.components.length, "component"), count(view.workers.length, "worker")];
  show(byId("summary"), [`up ${duration(view.uptime)}`, ...sizes].join(" · "));
  byId("problems").hidden = view.problems.length === 0;
  show(byId("problems"), ...view.problems.map((problem) => html("li", "", problem)));
  const { component, text } = view.bottleneck;
  show(byId("bottleneck"), html("bdi", component ? "bad" : "quiet", `bottleneck: ${text}`));

  graph.draw(view);
  plotThroughput(history);
  plotLatency(history);
  listErrors(errors);
  listComponents(view);
  listWorkers(view);
  listCheckpoints(view);
  listWatermarks(view);
}

/**
 * @param {number} number
 * @param {string} noun
 */
function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * @param {string} state
 * @param {string} [trouble] Why the figures are out of date, if they are.
 */
function showState(state, trouble) {
  byId("state").textContent = state;
  byId("state").dataset.state = state;
  byId("main").classList.toggle("stale", trouble !== undefined);
  byId("gone").hidden = trouble === undefined;
  const age = shown ? ` These figures are from ${clock(shown.view.time)}.` : "";
  // A screen reader would announce the same alert at each change.
  const alert = trouble === undefined ? "" : trouble + age;
  if (byId("gone").textContent !== alert) {
    byId("gone").textContent = alert;
  }
}

async function refresh() {
  const data = await load();
  setTimeout(refresh, PERIOD_MS);
  if (!data) {
    showState("gone", "The topology has gone: it has ended, or cannot be reached.");
    return;
  }
  if (data.view) {
    shown = { ...data, view: data.view };
    draw();
  }
  if (data.failure !== null) {
    showState("unreachable", `There are no new figures: ${data.failure}.`);
  } else if (data.view) {
    showState(data.view.state);
  }
}

addEventListener("resize", draw);
refresh();
