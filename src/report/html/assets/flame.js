// The flame graph, callers above what they call.
/* exported FlameGraph */

/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {number | null} row `null` for the bar that stands for everything.
 * @property {number} self
 * @property {number} total
 * @property {Frame | null} parent
 * @property {Frame[]} children Widest first.
 */

const FRAME_HEIGHT = 24;
/** Narrower frames are drawn together, as one bar. */
const NARROWEST_FRAME = 0.002;

class FlameGraph {
  /**
   * @param {Row[]} rows
   * @param {(index: number) => void} onSelect
   */
  constructor(rows, onSelect) {
    this.onSelect = onSelect;
    this.host = byId("flame");
    /** @type {Frame} */
    this.all = { name: "all busy time", row: null, self: 0, total: 0, parent: null, children: [] };
    /** @type {Frame[]} */
    const frames = rows.map(({ name, self }, row) => (
      { name, row, self: self ?? 0, total: self ?? 0, parent: null, children: [] }
    ));
    for (let row = rows.length - 1; row >= 0; row -= 1) {
      const frame = frames[row];
      frame.parent = frames[rows[row].parent ?? -1] ?? this.all;
      frame.parent.total += frame.total;
      if (frame.total > 0) frame.parent.children.push(frame);
    }
    for (const frame of [this.all, ...frames]) frame.children.sort((a, b) => b.total - a.total);
    /** @type {Map<Frame, HTMLElement>} */
    this.buttons = new Map();
    this.current = this.all;
    this.host.addEventListener("keydown", (event) => this.press(event));
    this.zoom(this.all);
  }

  /** @param {Frame} target */
  zoom(target) {
    const above = [];
    for (let frame = target.parent; frame; frame = frame.parent) above.unshift(frame);
    this.buttons.clear();
    this.host.replaceChildren();
    let levels = 0;
    /** @type {(bar: HTMLElement, depth: number, left: number, width: number) => void} */
    const place = (bar, depth, left, width) => {
      Object.assign(bar.style, { top: `${depth * FRAME_HEIGHT}px`, left: `${left * 100}%`, width: `${width * 100}%` });
      levels = Math.max(levels, depth + 1);
      this.host.append(bar);
    };
    /** @type {(frame: Frame, depth: number, left: number) => void} */
    const add = (frame, depth, left) => {
      place(this.button(frame, frame === this.all), depth, left, frame.total / target.total);
      const narrow = frame.children.filter((child) => child.total / target.total < NARROWEST_FRAME);
      for (const child of frame.children.slice(0, frame.children.length - narrow.length)) {
        add(child, depth + 1, left);
        left += child.total / target.total;
      }
      if (narrow.length === 0) return;
      const rest = narrow.reduce((sum, child) => sum + child.total, 0);
      const title = `${narrow.length.toLocaleString("en-US")} more, too narrow to draw: ${UNITS.time(rest)}`;
      place(element("div", { class: "frame rest", title }, element("span", {}, title)), depth + 1, left, rest / target.total);
    };
    above.forEach((frame, depth) => place(this.button(frame, true), depth, 0, 1));
    add(target, above.length, 0);
    this.host.style.height = `${levels * FRAME_HEIGHT}px`;
    this.enter(target);
  }

  /**
   * @param {Frame} frame
   * @param {boolean} plain
   */
  button(frame, plain) {
    // The same name has the same colour wherever it is called.
    const hue = [...frame.name].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 997, 0) % 48;
    const button = element(
      "button",
      { type: "button", class: plain ? "frame plain" : "frame", tabindex: -1, "aria-label": this.describe(frame) },
      element("span", {}, frame.name),
      element("span", {}, UNITS.time(frame.total)),
    );
    button.style.setProperty("--hue", String(hue));
    button.addEventListener("pointerenter", () => this.read(frame));
    button.addEventListener("focus", () => this.enter(frame));
    button.addEventListener("click", () => {
      this.zoom(frame);
      this.buttons.get(frame)?.focus();
      if (frame.row !== null) this.onSelect(frame.row);
    });
    this.buttons.set(frame, button);
    return button;
  }

  /** @param {Frame} frame */
  describe({ name, total, self, parent }) {
    if (!parent) return `${name}: ${UNITS.time(total)}`;
    const share = UNITS.number((100 * total) / this.all.total);
    return `${name}: ${UNITS.time(total)}, ${share}% of all busy time; self ${UNITS.time(self)}`;
  }

  /** @param {Frame} frame */
  read(frame) {
    byId("flame-reading").textContent = this.describe(frame);
  }

  /**
   * Makes `frame` the graph's one stop for the Tab key.
   * @param {Frame} frame
   */
  enter(frame) {
    this.buttons.get(this.current)?.setAttribute("tabindex", "-1");
    this.buttons.get(frame)?.setAttribute("tabindex", "0");
    this.current = frame;
    this.read(frame);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { current } = this;
    const drawn = (/** @type {Frame | null} */ of) => of?.children.filter((each) => this.buttons.has(each)) ?? [];
    const siblings = drawn(current.parent);
    const to = {
      ArrowUp: current.parent ?? current,
      ArrowDown: drawn(current)[0] ?? current,
      ArrowLeft: siblings[siblings.indexOf(current) - 1] ?? current,
      ArrowRight: siblings[siblings.indexOf(current) + 1] ?? current,
      Escape: this.all,
    }[event.key];
    if (!to || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (event.key === "Escape") this.zoom(to);
    this.buttons.get(to)?.focus();
  }
}
