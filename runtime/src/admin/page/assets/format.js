// Turns numbers into short text.

const MISSING = "–";

/**
 * Returns a value with three digits, in the largest unit in which it is at least 1.
 * @param {number} value In the first unit.
 * @param {number} step How many of one unit make the next.
 * @param {string[]} units
 */
function scaled(value, step, units) {
  let index = 0;
  let rest = value;
  while (rest >= 999.5 && index < units.length - 1) {
    rest /= step;
    index += 1;
  }
  return `${Number(rest.toPrecision(3))}${units[index]}`;
}

/** @param {number} value A count or a rate. */
export function amount(value) {
  return scaled(value < 10 ? Number(value.toFixed(2)) : value, 1000, ["", "k", "M", "G", "T"]);
}

/** @param {number} count */
export function bytes(count) {
  return scaled(count, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
}

/** @param {number | null | undefined} seconds */
export function latency(seconds) {
  if (typeof seconds !== "number") {
    return MISSING;
  }
  return seconds === 0 ? "0" : scaled(seconds * 1e9, 1000, [" ns", " µs", " ms", " s"]);
}

/** @param {number | undefined} share From 0 to 1. */
export function percent(share) {
  return share === undefined ? MISSING : `${Math.round(100 * share)}%`;
}

/**
 * Returns a time in its two largest units.
 * @param {number} seconds
 */
export function duration(seconds) {
  const parts = [
    { unit: "d", count: Math.floor(seconds / 86_400) },
    { unit: "h", count: Math.floor(seconds / 3600) % 24 },
    { unit: "min", count: Math.floor(seconds / 60) % 60 },
    { unit: "s", count: Math.floor(seconds) % 60 },
  ];
  const first = parts.findIndex(({ count }) => count > 0);
  const shown = first < 0 ? [] : parts.slice(first, first + 2).filter(({ count }) => count > 0);
  return shown.map(({ unit, count }) => `${count} ${unit}`).join(" ") || "0 s";
}

/**
 * Returns a local time, with its date unless that is today.
 * @param {number} seconds Since the Unix epoch.
 */
export function clock(seconds) {
  const date = new Date(1000 * seconds);
  const time = date.toLocaleTimeString("en-GB");
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? time : `${date.toLocaleDateString()} ${time}`;
}

/** @param {number} milliseconds Since the Unix epoch, though a topology may count otherwise. */
export function eventTime(milliseconds) {
  const date = new Date(milliseconds);
  if (Number.isNaN(date.getTime())) {
    return milliseconds >= 2 ** 63 ? "the end of time" : String(milliseconds);
  }
  return date.toISOString().replace("T", " ").replace("Z", " UTC");
}
