// Draws a chart to fit its figure, and reads it out to a pointer or to the arrow keys.
/* exported Figure */

/** @typedef {[number, number]} Point */

/**
 * @typedef {object} Trace
 * @property {"line" | "dashed" | "dots" | "bars"} kind A bar runs from its point to the next one.
 * @property {Point[]} points
 * @property {number | null} colour `null` is grey.
 * @property {string} [name] What the legend calls it.
 */

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {Scale} x
 * @property {Scale} y
 * @property {Trace[]} traces
 * @property {[at: number, label: string, fails?: boolean][]} rules Upright lines.
 * @property {{ points: Point[], text: string }[]} stops What can be read out, from left to right.
 * @property {number} firstStop The one that is read out until another is chosen.
 */

const CHART_HEIGHT = 250;
const CHARACTER_WIDTH = 6.6;
const COLOURS = 6;

/** @param {Trace} trace */
function traceClass({ kind, colour }) {
  return colour === null ? kind : `${kind} colour-${colour % COLOURS}`;
}

class Figure {
  /** @param {HTMLElement} host */
  constructor(host) {
    this.host = host;
    /** @type {Chart | null} */
    this.chart = null;
    this.stop = 0;
    this.box = { left: 0, right: 0, top: 10, bottom: CHART_HEIGHT - 42 };
    this.caption = element("figcaption", {});
    this.svg = shape("svg", { height: CHART_HEIGHT, tabindex: 0, role: "img" });
    this.cursor = shape("g", { class: "cursor" });
    this.reading = element("p", { class: "reading" });
    host.replaceChildren(this.caption, this.svg, this.reading);

    this.svg.addEventListener("pointermove", (event) => this.point(event));
    this.svg.addEventListener("pointerdown", (event) => this.point(event));
    this.svg.addEventListener("keydown", (event) => this.press(event));
    this.svg.addEventListener("focus", () => this.reading.setAttribute("aria-live", "polite"));
    this.svg.addEventListener("blur", () => this.reading.removeAttribute("aria-live"));
    window.addEventListener("resize", () => this.draw());
  }

  /** @param {Chart | null} chart */
  show(chart) {
    this.chart = chart;
    this.host.hidden = !chart;
    if (!chart) return;
    const keys = chart.traces.filter((trace) => trace.name).map((trace) =>
      element("span", { class: `key ${traceClass(trace)}` }, trace.name ?? ""));
    this.caption.replaceChildren(element("b", {}, chart.title), ...keys);
    this.svg.setAttribute("aria-label", `${chart.title}: ${chart.y.title}, by ${chart.x.title}`);
    this.stop = chart.firstStop;
    this.draw();
  }

  /** @param {Point} point */
  place([x, y]) {
    const { box, chart } = this;
    return [
      box.left + (chart?.x.at(x) ?? 0) * (box.right - box.left),
      box.bottom - (chart?.y.at(y) ?? 0) * (box.bottom - box.top),
    ];
  }

  draw() {
    const { chart, box } = this;
    if (!chart) return;
    const yTicks = chart.y.ticks(6);
    box.left = 34 + CHARACTER_WIDTH * Math.max(4, ...yTicks.map(([, label]) => label.length));
    box.right = Math.max(box.left + 60, this.svg.clientWidth - 28);
    const middle = (box.top + box.bottom) / 2;
    this.svg.replaceChildren(
      ...yTicks.flatMap(([value, label]) => {
        const [, y] = this.place([0, value]);
        return [
          shape("path", { class: "grid", d: `M${box.left} ${y}H${box.right}` }),
          shape("text", { class: "end", x: box.left - 7, y: y + 4 }, label),
        ];
      }),
      ...this.xAxis(chart),
      shape("text", { class: "title", transform: `translate(12 ${middle}) rotate(-90)` }, chart.y.title),
      ...chart.traces.map((trace) => this.trace(trace)).reverse(),
      ...this.rules(chart),
      this.cursor,
    );
    this.read(this.stop);
  }

  /** @param {Chart} chart */
  xAxis(chart) {
    const { left, right, top, bottom } = this.box;
    const parts = [];
    // From the right, so that where labels would collide it is the axis's far end that keeps its own.
    let free = Infinity;
    for (const [value, label] of chart.x.ticks(Math.max(3, (right - left) / 64)).reverse()) {
      const [x] = this.place([value, 0]);
      const half = (label.length * CHARACTER_WIDTH) / 2 + 2;
      parts.push(shape("path", { class: "grid", d: `M${x} ${top}V${bottom}` }));
      if (x + half > free) continue;
      parts.push(shape("text", { x, y: bottom + 17 }, label));
      free = x - half;
    }
    return [
      ...parts,
      shape("path", { class: "axis", d: `M${left} ${top}V${bottom}H${right}` }),
      shape("text", { class: "title", x: (left + right) / 2, y: bottom + 36 }, chart.x.title),
    ];
  }

  /** @param {Trace} trace */
  trace(trace) {
    const { kind, points } = trace;
    const places = points.map((point) => this.place(point));
    const { bottom } = this.box;
    const steps = places.map(([x, y], at) => {
      if (kind === "dots") return `M${x} ${y}h0`;
      if (kind !== "bars") return `${at ? "L" : "M"}${x} ${y}`;
      if (at + 1 === places.length || points[at][1] === 0) return "";
      // One slow call among millions is what people look for, so no bar is too low to see.
      const end = Math.max(x + 2, places[at + 1][0] - 1);
      return `M${x} ${bottom}V${Math.min(y, bottom - 3)}H${end}V${bottom}Z`;
    });
    return shape("path", { class: `trace ${traceClass(trace)}`, d: steps.join("") });
  }

  /** @param {Chart} chart */
  rules(chart) {
    const { left, right, top, bottom } = this.box;
    return chart.rules.flatMap(([value, label, fails], at) => {
      const fault = fails ? " fault" : "";
      const [x] = this.place([value, 0]);
      const fits = x + label.length * CHARACTER_WIDTH < right + 20 || x < (left + right) / 2;
      const text = { class: `note ${fits ? "start" : "end"}${fault}`, x: x + (fits ? 7 : -7), y: top + 10 + 14 * at };
      return [shape("path", { class: `rule${fault}`, d: `M${x} ${top}V${bottom}` }), shape("text", text, label)];
    });
  }

  /** @param {number} index */
  read(index) {
    const stops = this.chart?.stops ?? [];
    this.stop = Math.max(0, Math.min(index, stops.length - 1));
    const { points = [], text = "" } = stops[this.stop] ?? {};
    const places = points.map((point) => this.place(point));
    this.cursor.replaceChildren(...places.map(([cx, cy]) => shape("circle", { cx, cy, r: 5 })));
    this.reading.textContent = text;
  }

  /** @param {PointerEvent} event */
  point(event) {
    const { left, top } = this.svg.getBoundingClientRect();
    // Along a curve the pointer's height means nothing, but dots can lie above one another.
    const upright = this.chart?.traces.some((trace) => trace.kind === "dots") ? 1 : 0;
    const distances = (this.chart?.stops ?? []).map(({ points }) => {
      if (points.length === 0) return Infinity;
      const [x, y] = this.place(points[0]);
      return Math.hypot(event.clientX - left - x, upright * (event.clientY - top - y));
    });
    this.read(distances.indexOf(Math.min(...distances)));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const to = { ArrowLeft: this.stop - 1, ArrowRight: this.stop + 1, Home: 0, End: Infinity }[event.key];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.read(to);
  }
}
