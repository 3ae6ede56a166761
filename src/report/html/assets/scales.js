// Axes: where a value lies, and how it is written.
/* exported UNITS, logScale, countScale, percentileScale */

/**
 * @typedef {object} Scale
 * @property {string} title
 * @property {(value: number) => number} at How far along a value lies, from 0 to 1.
 * @property {(room: number) => [number, string][]} ticks Values and labels, about `room` of them.
 */

/** @typedef {(value: number, digits?: number) => string} Unit */

/**
 * Writes a value in the largest of `names` that it reaches, each 1,000 times the one before.
 * @param {string[]} names
 * @returns {Unit}
 */
function thousands(names) {
  return (value, digits = 3) => {
    const rounded = Number(value.toPrecision(digits));
    let step = 0;
    while (step < names.length - 1 && rounded >= 1000 ** (step + 1)) step += 1;
    const number = rounded / 1000 ** step;
    return number.toLocaleString("en-US", { maximumSignificantDigits: digits }) + names[step];
  };
}

/** @param {string} unit */
function prefixed(unit) {
  return thousands(["", "k", "M", "G", "T", "P"].map((prefix) => ` ${prefix}${unit}`));
}

const UNITS = {
  time: thousands(["ns", "µs", "ms", "s"]),
  count: thousands(["", "k", "M", "G", "T"]),
  number: thousands([""]),
  bytes: prefixed("B"),
  flops: prefixed("FLOP"),
  flopRate: prefixed("FLOP/s"),
};

/**
 * Multiples of 1, 2 or 5 times a power of ten, from `low` to `high`.
 * @param {number} low
 * @param {number} high
 * @param {number} room
 */
function evenTicks(low, high, room) {
  const rough = (high - low) / room;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((times) => times * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

/**
 * @param {number} low
 * @param {number} high
 * @param {number} room
 */
function logTicks(low, high, room) {
  const decades = Math.log10(high / low);
  if (decades < 0.8) return evenTicks(low, high, room);
  const multiples = [[1, 2, 5], [1, 3]].find((each) => each.length * decades <= room) ?? [1];
  const stride = Math.ceil(decades / room);
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power += 1) {
    if (power % stride === 0) ticks.push(...multiples.map((times) => times * 10 ** power));
  }
  return ticks.filter((tick) => low <= tick && tick <= high);
}

/**
 * A logarithmic axis with room for `values`. Zero is drawn at its start.
 * @param {string} title
 * @param {Unit} unit
 * @param {number[]} values
 * @returns {Scale}
 */
function logScale(title, unit, values) {
  const positive = values.filter((value) => value > 0);
  if (positive.length === 0) positive.push(1);
  const least = positive.reduce((a, b) => Math.min(a, b));
  const most = positive.reduce((a, b) => Math.max(a, b));
  const margin = Math.max((most / least) ** 0.06, 1.02);
  const [low, high] = [least / margin, most * margin];
  return {
    title: `${title}, log scale`,
    at: (value) => Math.log(Math.max(value, low) / low) / Math.log(high / low),
    ticks: (room) => logTicks(low, high, room).map((tick) => [tick, unit(tick, 6)]),
  };
}

/**
 * @param {string} title
 * @param {number} most
 * @returns {Scale}
 */
function countScale(title, most) {
  const high = most * 1.12;
  const whole = (/** @type {number} */ room) => evenTicks(0, high, room).filter(Number.isInteger);
  return {
    title,
    at: (value) => value / high,
    ticks: (room) => whole(room).map((tick) => [tick, UNITS.count(tick)]),
  };
}

/**
 * Each further nine takes the same room, and the faster half of the samples takes a little.
 * @returns {Scale}
 */
function percentileScale() {
  const along = (/** @type {number} */ p) => (p < 50 ? (p / 50) * 0.7 : 0.7 + Math.log10(50 / (100 - p)));
  const ticks = [0, 50, 90, 99, 99.9, 99.99, 99.999, 99.9999];
  return {
    title: "percentile",
    at: (p) => along(p) / along(99.9999),
    ticks: () => ticks.map((p) => [p, p === 0 ? "min" : `p${p}`]),
  };
}
