// The crossover and roofline plots. Each figure carries its own data.

/** @typedef {[title: string, unit: keyof typeof UNITS]} Axis */

/**
 * @typedef {object} Plot
 * @property {string} title
 * @property {Axis} x
 * @property {Axis} y
 * @property {(Trace & { notes: string[] })[]} traces
 * @property {[number, string][]} rules
 * @property {string | null} first The note of the dot to read out first.
 */

/**
 * @param {Plot} plot
 * @returns {Chart}
 */
function plotChart({ title, x, y, traces, rules, first }) {
  const points = traces.flatMap((trace) => trace.points);
  const stops = traces.flatMap((trace) => trace.notes.map((text, at) => ({ points: [trace.points[at]], text })));
  stops.sort((a, b) => a.points[0][0] - b.points[0][0]);
  return {
    title,
    x: logScale(x[0], UNITS[x[1]], points.map((point) => point[0])),
    y: logScale(y[0], UNITS[y[1]], points.map((point) => point[1])),
    traces,
    rules,
    stops,
    firstStop: first === null ? stops.length - 1 : stops.findIndex(({ text }) => text === first),
  };
}

for (const host of document.querySelectorAll("figure")) {
  if (host.dataset.plot) new Figure(host).show(plotChart(JSON.parse(host.dataset.plot)));
}
