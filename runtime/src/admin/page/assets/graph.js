// Draws the components and their streams. Nothing is scaled down: a large graph gets smaller nodes,
// runs downward if that fits better, and then scrolls.

/** @import { Component, View } from "./types" */
/** @import { Slot } from "./layout.js" */

import { html, svg } from "./dom.js";
import { amount, percent } from "./format.js";
import { arrange } from "./layout.js";

const MARGIN = 14;
/** A graph with more components than this always has small nodes. */
const MOST_ROOMY_NODES = 16;
/** From this share a bar changes its colour. A component this loaded can be the bottleneck. */
const HIGH_LOAD = 0.75;

/** The least width of a node that still has room for a name on two lines. */
const NARROWEST = 96;
/** The most room between two layers. */
const WIDEST_STEP = 200;
/** The most room that the label of an edge takes. */
const LABEL = { width: 104, height: 15 };

/**
 * @typedef {object} Style
 * @property {"roomy" | "compact" | "narrow"} size A class of the style sheet.
 * @property {boolean} isDownward
 * @property {number} width Of a node.
 * @property {number} height
 * @property {number} step The room between two layers.
 * @property {number} gap The room between two nodes of a layer.
 */

/**
 * The ways to draw a graph, best first. Narrow nodes get whatever width is left for them.
 * @type {Style[]}
 */
const STYLES = [
  { size: "roomy", isDownward: false, width: 204, height: 92, step: 112, gap: 22 },
  { size: "roomy", isDownward: true, width: 204, height: 92, step: 48, gap: 22 },
  { size: "compact", isDownward: false, width: 160, height: 48, step: 44, gap: 13 },
  { size: "compact", isDownward: true, width: 160, height: 48, step: 32, gap: 12 },
  { size: "narrow", isDownward: false, width: 160, height: 56, step: 28, gap: 11 },
];

export class Graph {
  /** @type {HTMLElement} */
  #container;
  /** What the layout was made for. */
  #key = "";
  /** @type {Style["size"]} */
  #size = "roomy";
  /** @type {HTMLElement[]} */
  #nodes = [];

  /** @param {HTMLElement} container */
  constructor(container) {
    this.#container = container;
  }

  /** @param {View} view */
  draw({ components, bottleneck }) {
    const shape = components.map(({ name, inputs }) => [name, inputs]);
    const key = JSON.stringify([this.#container.offsetWidth, shape]);
    if (key !== this.#key) {
      this.#key = key;
      this.#layOut(components);
    }
    for (const [index, component] of components.entries()) {
      const node = this.#nodes[index];
      node.replaceChildren(...describe(component, this.#size));
      node.classList.toggle("bottleneck", component.name === bottleneck.component);
    }
  }

  /** @param {Component[]} components */
  #layOut(components) {
    const edges = findEdges(components);
    const layout = chooseLayout(components.length, edges, this.#container.offsetWidth);
    const { style, width, height } = layout;
    const canvas = html("div", `canvas ${style.size}`);
    canvas.classList.toggle("downward", style.isDownward);
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });

    const paths = layout.routes.map((route, index) => {
      const title = svg("title", {}, edges[index].label);
      return svg("path", { class: "edge", d: curve(route, style) }, title);
    });
    canvas.append(svg("svg", { width, height, "aria-hidden": "true" }, arrowhead(), ...paths));
    if (style.size === "roomy") {
      canvas.append(...labelEdges(edges, layout.routes, style));
    }

    this.#nodes = components.map(({ name, is_spout }, index) => {
      const node = html("div", is_spout ? "node spout" : "node");
      const { x, y } = pointOf(layout.nodes[index], 0, style);
      moveTo(node, x - style.width / 2, y - style.height / 2);
      Object.assign(node.style, { width: `${style.width}px`, height: `${style.height}px` });
      node.title = name;
      node.onmouseenter = node.onmouseleave = (event) => {
        for (const [edge, { from, to }] of edges.entries()) {
          const isNear = event.type === "mouseenter" && (from === index || to === index);
          paths[edge].classList.toggle("near", isNear);
        }
      };
      return node;
    });
    canvas.append(...this.#nodes);
    const legend = "Each node has its tuples a second, and a bar for how full its queue is.";
    this.#container.replaceChildren(
      style.size === "roomy" ? "" : html("div", "quiet", legend),
      canvas,
    );
    this.#size = style.size;
  }
}

/**
 * Returns one edge for each pair of components, however many streams join them.
 * @param {Component[]} components
 */
function findEdges(components) {
  const indexes = new Map(components.map(({ name }, index) => [name, index]));
  return components.flatMap(({ inputs }, to) =>
    [...new Set(inputs.map((input) => input.component))].map((source) => {
      const labels = inputs
        .filter((input) => input.component === source)
        .map(({ stream, grouping }) =>
          stream === "default" ? grouping : `${stream}: ${grouping}`,
        );
      return { from: indexes.get(source) ?? 0, to, label: labels.join(", ") };
    }),
  );
}

/**
 * Returns the first layout that fits the screen, or else the one that needs the least scrolling.
 * @param {number} count
 * @param {{ from: number, to: number }[]} edges
 * @param {number} room
 */
function chooseLayout(count, edges, room) {
  const styles = STYLES.filter(({ size }) => size !== "roomy" || count <= MOST_ROOMY_NODES);
  const layouts = styles.map(({ ...style }) => {
    const { isDownward, height, step, gap } = style;
    const layout = arrange(count, edges, isDownward ? style.width : height, gap);
    if (style.size === "narrow") {
      const fitting = Math.floor((room - 2 * MARGIN + step) / layout.layers) - step;
      style.width = Math.max(NARROWEST, Math.min(style.width, fitting));
    } else if (!isDownward && layout.layers > 1) {
      // Spare width makes the edges less steep, and easier to follow.
      const spare = room - 2 * MARGIN - layout.layers * style.width;
      style.step = Math.max(step, Math.min(WIDEST_STEP, Math.floor(spare / (layout.layers - 1))));
    }
    const depth = (isDownward ? height : style.width) + style.step;
    const along = layout.layers * depth - style.step + 2 * MARGIN;
    const across = layout.extent + 2 * MARGIN;
    const size = isDownward ? { width: across, height: along } : { width: along, height: across };
    // Scrolling sideways is by far the greater nuisance.
    const sideways = size.width > room ? 4 * (size.width / room) ** 2 : 1;
    return { ...layout, ...size, style, cost: sideways * Math.max(1, size.height / innerHeight) };
  });
  return layouts.reduce((best, layout) => (layout.cost < best.cost ? layout : best));
}

/**
 * Returns where edges enter a slot (-1), its middle (0), or where they leave it (1).
 * @param {Slot} slot
 * @param {number} side
 * @param {Style} style
 */
function pointOf(slot, side, { isDownward, width, height, step }) {
  const depth = isDownward ? height : width;
  const along = MARGIN + slot.layer * (depth + step) + (depth * (side + 1)) / 2;
  const across = MARGIN + slot.center;
  return isDownward ? { x: across, y: along } : { x: along, y: across };
}

/**
 * Returns the path of an edge. It bends only between layers, where there are no nodes.
 * @param {Slot[]} route
 * @param {Style} style
 */
function curve(route, style) {
  const segments = route.slice(1).map((slot, index) => {
    const [from, to] = [pointOf(route[index], 1, style), pointOf(slot, -1, style)];
    const [x, y] = [(from.x + to.x) / 2, (from.y + to.y) / 2];
    const controls = style.isDownward ? [from.x, y, to.x, y] : [x, from.y, x, to.y];
    return `${index === 0 ? "M" : "L"} ${from.x} ${from.y} C ${controls.join(" ")} ${to.x} ${to.y}`;
  });
  return segments.join(" ");
}

/**
 * Returns a label for the last bend of each edge. One that would cover another is moved down.
 * @param {{ label: string }[]} edges
 * @param {Slot[][]} routes
 * @param {Style} style
 */
function labelEdges(edges, routes, style) {
  /** @type {{ x: number, y: number }[]} */
  const taken = [];
  return edges.map((edge, index) => {
    const [before, last] = routes[index].slice(-2);
    const [from, to] = [pointOf(before, 1, style), pointOf(last, -1, style)];
    const place = { x: (from.x + to.x) / 2, y: (from.y + to.y) / 2 };
    /** @param {{ x: number, y: number }} other */
    const meets = ({ x, y }) =>
      Math.abs(x - place.x) < LABEL.width && Math.abs(y - place.y) < LABEL.height;
    while (taken.some(meets)) {
      place.y += LABEL.height;
    }
    taken.push(place);
    const label = html("bdi", "edge-label", edge.label);
    label.title = edge.label;
    moveTo(label, place.x, place.y);
    return label;
  });
}

function arrowhead() {
  const size = { markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse" };
  const head = svg("path", { d: "M 0 0 L 8 4 L 0 8 Z" });
  return svg("marker", { id: "arrow", refX: 8, refY: 4, orient: "auto", ...size }, head);
}

/**
 * @param {HTMLElement} element
 * @param {number} x
 * @param {number} y
 */
function moveTo(element, x, y) {
  Object.assign(element.style, { left: `${x}px`, top: `${y}px` });
}

/**
 * Returns the rows of a node.
 * @param {Component} component
 * @param {Style["size"]} size
 */
function describe(component, size) {
  const { is_spout, load, executors, failure_rate } = component;
  const [taken, emitted] = [amount(component.input_rate), amount(component.output_rate)];
  const heading = html("div", "row", html("bdi", "name", component.name));
  if (failure_rate > 0) {
    heading.append(
      html("span", "bad", size === "roomy" ? `${amount(failure_rate)}/s fail` : "fails"),
    );
  } else if (executors > 1 && size !== "narrow") {
    heading.append(html("span", "quiet", `×${executors}`));
  }
  if (size !== "roomy") {
    const rate = html("span", "rate", `${is_spout ? emitted : taken}/s`);
    return [heading, html("div", "row", rate, is_spout ? "" : bar(load?.queue))];
  }
  const rates = is_spout
    ? [`out ${emitted}/s`, `acked ${taken}/s`]
    : [`in ${taken}/s`, `out ${emitted}/s`];
  return [
    heading,
    html("div", "row", ...rates.map((rate) => html("span", "rate", rate))),
    is_spout ? meter("blocked", load?.blocked) : meter("queue", load?.queue),
    meter("busy", load?.busy),
  ];
}

/**
 * @param {string} label
 * @param {number | undefined} share
 */
function meter(label, share) {
  const figure = html("span", "share", percent(share));
  return html("div", `row ${label}`, html("span", "label", label), bar(share), figure);
}

function bar(share = 0) {
  const fill = html("div", share >= HIGH_LOAD ? "high" : "");
  fill.style.width = percent(share);
  return html("div", "bar", fill);
}
