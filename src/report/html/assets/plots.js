// The crossover and roofline plots. Each figure carries its own data.

/** @typedef {[title: string, unit: keyof typeof UNITS]} Axis */

/**
 * @typedef {object} Plot
 * @property {string} title
 * @property {Axis} x
 * @property {Axis} y
 * @property {(Trace & { notes: string[] })[]} traces
 * @property {[number, string][]} rules
 */

/**
 * @param {Plot} plot
 * @returns {Chart}
 */
function plotChart({ title, x, y, traces, rules }) {
  const points = traces.flatMap((trace) => trace.points);
  const stops = traces.flatMap((trace) => trace.notes.map((note, at) => (
    { points: [trace.points[at]], text: `${note}: ${UNITS[y[1]](trace.points[at][1])}` }
  )));
  return {
    title,
    x: logScale(x[0], UNITS[x[1]], points.map((point) => point[0])),
    y: logScale(y[0], UNITS[y[1]], points.map((point) => point[1])),
    traces,
    rules,
    stops: stops.sort((a, b) => a.points[0][0] - b.points[0][0]),
    firstStop: stops.length - 1,
  };
}

for (const host of document.querySelectorAll("figure")) {
  if (host.dataset.plot) new Figure(host).show(plotChart(JSON.parse(host.dataset.plot)));
}
