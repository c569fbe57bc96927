// Lists the components, workers, checkpoints, watermarks and errors.

/** @import { ErrorEntry, View } from "./types" */

import { byId, html, show } from "./dom.js";
import { amount, bytes, clock, duration, eventTime, latency, percent } from "./format.js";

/** How many of a worker's components are named. */
const NAMED_COMPONENTS = 6;

/**
 * @template Row
 * @typedef {object} Table
 * @property {Row[]} rows
 * @property {Record<string, (row: Row) => string | number>} columns By heading.
 * @property {string[]} texts The headings of the columns that are not numbers.
 * @property {string} [empty] What is shown if there are no rows.
 * @property {(row: Row) => boolean} [isMarked]
 */

/**
 * @template Row
 * @param {string} id
 * @param {Table<Row>} table
 */
function list(id, { rows, columns, texts, empty = "", isMarked }) {
  const headings = Object.keys(columns);
  /** @type {(tag: string, content: (heading: string) => string) => HTMLElement[]} */
  const cells = (tag, content) =>
    headings.map((heading) => html(tag, texts.includes(heading) ? "text" : "", content(heading)));
  const head = html("thead", "", html("tr", "", ...cells("th", (heading) => heading)));
  const body = html("tbody", "");
  for (const row of rows) {
    const values = cells("td", (heading) => String(columns[heading](row)));
    body.append(html("tr", isMarked?.(row) ? "marked" : "", ...values));
  }
  show(byId(id), rows.length > 0 ? html("table", "", head, body) : html("div", "quiet", empty));
}

/** @param {View} view */
export function listComponents({ components, bottleneck }) {
  list("components", {
    rows: components,
    columns: {
      Name: (it) => it.name,
      Executors: (it) => it.executors,
      Tasks: (it) => it.tasks,
      "In/s": (it) => amount(it.input_rate),
      "Out/s": (it) => amount(it.output_rate),
      "Fail/s": (it) => amount(it.failure_rate),
      Emitted: (it) => amount(it.emitted),
      Queue: (it) => percent(it.is_spout ? undefined : it.load?.queue),
      Busy: (it) => percent(it.load?.busy),
      Blocked: (it) => percent(it.load?.blocked),
      "Per tuple": (it) => latency(it.time_per_tuple),
      p50: (it) => latency(it.latency?.p50),
      p99: (it) => latency(it.latency?.p99),
    },
    texts: ["Name"],
    isMarked: (it) => it.name === bottleneck.component,
  });
}

/** @param {View} view */
export function listWorkers({ workers }) {
  list("workers", {
    rows: workers.map((worker, number) => ({ ...worker, number })),
    columns: {
      Worker: (it) => it.number,
      Host: (it) => (it.address ? `${it.host} (${it.address})` : it.host),
      State: ({ pid, silent_secs }) => {
        const state = pid === null ? "down" : "up";
        return silent_secs === null ? state : `silent for ${duration(silent_secs)}`;
      },
      Process: (it) => it.pid ?? "–",
      Restarts: (it) => it.restarts,
      Runs: ({ components }) => {
        const more = components.length - NAMED_COMPONENTS;
        const names = components.slice(0, NAMED_COMPONENTS).join(", ");
        return more > 0 ? `${names} and ${more} more` : names;
      },
    },
    texts: ["Worker", "Host", "State", "Runs"],
    isMarked: (it) => it.pid === null || it.silent_secs !== null,
  });
}

/** @param {View} view */
export function listCheckpoints({ checkpoints }) {
  list("checkpoints", {
    rows: checkpoints ? [checkpoints] : [],
    columns: {
      Last: ({ last }) => last?.number ?? "none yet",
      Age: ({ last }) => (last ? duration(last.age_secs) : "–"),
      Size: ({ last }) => (last ? bytes(last.bytes) : "–"),
      Took: ({ last }) => latency(last?.duration_secs),
      Completed: (it) => it.completed,
      Failed: (it) => it.failed,
      Recoveries: (it) => it.recoveries,
    },
    texts: ["Last"],
    empty: "None: topology.guarantee is not exactly-once.",
  });
}

/** @param {View} view */
export function listWatermarks({ components }) {
  const rows = components.filter((it) => it.watermark_ms !== null || it.late > 0);
  const times = rows.flatMap((it) => it.watermark_ms ?? []).filter(Number.isSafeInteger);
  const newest = Math.max(...times);
  list("watermarks", {
    rows,
    columns: {
      Component: (it) => it.name,
      Watermark: (it) => (it.watermark_ms === null ? "–" : eventTime(it.watermark_ms)),
      Behind: ({ watermark_ms: time }) =>
        time !== null && times.includes(time) ? duration((newest - time) / 1000) : "–",
      "Late tuples": (it) => amount(it.late),
    },
    texts: ["Component", "Watermark"],
    empty: "None: no component has a watermark.",
  });
}

/** @param {ErrorEntry[]} errors Oldest first. */
export function listErrors(errors) {
  list("errors", {
    rows: errors.toReversed(),
    columns: {
      Time: (it) => clock(it.time),
      Where: (it) => it.source,
      Seen: (it) => it.count,
      Error: (it) => it.message,
    },
    texts: ["Time", "Where", "Error"],
    empty: "None.",
  });
}
