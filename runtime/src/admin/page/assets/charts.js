// Plots the last minutes of throughput and latency.

/** @import { Point } from "./types" */

import { byId, html, show, svg } from "./dom.js";
import { amount, duration, latency } from "./format.js";

const HEIGHT = 150;
const MARGIN = { top: 10, right: 14, bottom: 22, left: 58 };
/** A line is broken where two samples are more seconds apart than this. */
const LONGEST_GAP = 12;

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} color A class of the style sheet.
 * @property {(point: Point) => number | undefined} value
 */

/** @param {Point[]} history */
export function plotThroughput(history) {
  plot(byId("throughput"), history, amount, [
    { name: "emitted", color: "blue", value: (point) => point.emitted },
    { name: "acked", color: "green", value: (point) => point.acked },
    { name: "failed", color: "bad", value: (point) => point.failed },
  ]);
}

/** @param {Point[]} history */
export function plotLatency(history) {
  const kind = history.some((point) => point.complete) ? "complete" : "execute";
  show(byId("latency-kind"), kind === "complete" ? "from emit to ack" : "in the slowest bolt");
  plot(byId("latency"), history, latency, [
    { name: "p50", color: "blue", value: (point) => point[kind]?.p50 },
    { name: "p99", color: "amber", value: (point) => point[kind]?.p99 },
  ]);
}

/**
 * @param {HTMLElement} container
 * @param {Point[]} history It is not empty.
 * @param {(value: number) => string} format
 * @param {Series[]} series
 */
function plot(container, history, format, series) {
  const width = container.clientWidth;
  const last = history[history.length - 1];
  const minutes = Math.max(1, Math.ceil((last.time - history[0].time) / 60));
  const highest = Math.max(...series.flatMap(({ value }) => history.map((it) => value(it) ?? 0)));
  const levels = findLevels(highest);
  const top = levels[levels.length - 1] || 1;
  const [left, right, bottom] = [MARGIN.left, width - MARGIN.right, HEIGHT - MARGIN.bottom];
  /** @param {number} age In seconds. */
  const xOf = (age) => right - ((right - left) * age) / (60 * minutes);
  /** @param {number} value */
  const yOf = (value) => bottom - ((bottom - MARGIN.top) * value) / top;

  const chart = svg("svg", { width, height: HEIGHT, "aria-hidden": "true" });
  for (const level of levels) {
    const y = yOf(level);
    chart.append(svg("line", { x1: left, x2: right, y1: y, y2: y }));
    chart.append(svg("text", { x: left - 6, y: y + 4, "text-anchor": "end" }, format(level)));
  }
  for (let age = 0; age <= 60 * minutes; age += minutes === 1 ? 15 : 60) {
    const label = age === 0 ? "now" : `−${duration(age)}`;
    chart.append(svg("text", { x: xOf(age), y: HEIGHT - 4, "text-anchor": "middle" }, label));
  }
  for (const { color, value } of series) {
    let path = "";
    let previous = Number.NEGATIVE_INFINITY;
    for (const point of history) {
      const level = value(point);
      if (level !== undefined) {
        const place = `${xOf(last.time - point.time).toFixed(1)} ${yOf(level).toFixed(1)}`;
        // A segment of no length draws a dot.
        path += point.time - previous > LONGEST_GAP ? `M ${place} h 0 ` : `L ${place} `;
        previous = point.time;
      }
    }
    chart.append(svg("path", { class: color, d: path }));
  }

  const keys = series.map(({ name, color, value }) => {
    const level = value(last);
    return html("span", color, `${name} ${level === undefined ? "–" : format(level)}`);
  });
  show(container, html("div", "legend", ...keys), chart);
}

/**
 * Returns a few round values, from 0 up to at least `highest`.
 * @param {number} highest
 */
function findLevels(highest) {
  if (highest === 0) {
    return [0];
  }
  const power = 10 ** Math.floor(Math.log10(highest / 4));
  const step = power * ([1, 2, 5].find((factor) => 4 * factor * power >= highest) ?? 10);
  return Array.from({ length: Math.ceil(highest / step) + 1 }, (_, index) => index * step);
}
