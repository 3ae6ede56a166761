// The flame graph, callers above what they call.
/* exported FlameGraph */

/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {number | null} row `null` for a bar that stands for everything, or for several narrow frames.
 * @property {number} self
 * @property {number} total
 * @property {Frame | null} parent
 * @property {Frame[]} children Widest first.
 */

const FRAME_HEIGHT = 24;
/** Frames of fewer pixels are drawn together, as one bar. */
const NARROWEST_FRAME = 4;
/** The pixels of a frame that its name cannot have. */
const FRAME_PADDING = 8;

class FlameGraph {
  /**
   * @param {TreeData} report
   * @param {(index: number) => void} onSelect
   */
  constructor({ rows, filteredOut }, onSelect) {
    this.onSelect = onSelect;
    this.host = byId("flame");
    this.names = new NameFitter(rows.map((row) => row.name), this.host);
    /** @type {Frame} */
    this.all = { name: filteredOut ? "the names shown" : "all busy time", row: null, self: 0, total: 0, parent: null, children: [] };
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
    /** The frames under each one that is drawn, from left to right. @type {Map<Frame, Frame[]>} */
    this.below = new Map();
    this.allBusy = this.all.total + filteredOut;
    this.current = this.all;
    this.target = this.all;
    this.width = 0;
    window.addEventListener("resize", () => this.host.clientWidth === this.width || this.zoom(this.target));
    this.host.addEventListener("keydown", (event) => this.press(event));
    this.zoom(this.all);
  }

  /** @param {Frame} target */
  zoom(target) {
    const above = [];
    for (let frame = target.parent; frame; frame = frame.parent) above.unshift(frame);
    this.target = target;
    this.width = this.host.clientWidth;
    this.buttons.clear();
    this.below.clear();
    this.host.replaceChildren();
    let levels = 0;
    /** @type {(frame: Frame, depth: number, left: number, width: number, plain: boolean) => void} */
    const place = (frame, depth, left, width, plain) => {
      const bar = this.button(frame, width * this.width, plain);
      // A bar that is drawn wider than its share must not hang over the edge.
      const start = `min(${left * 100}%, 100% - ${NARROWEST_FRAME}px)`;
      Object.assign(bar.style, { top: `${depth * FRAME_HEIGHT}px`, left: start, width: `${width * 100}%` });
      levels = Math.max(levels, depth + 1);
      this.host.append(bar);
    };
    /** @type {(frame: Frame, depth: number, left: number) => void} */
    const add = (frame, depth, left) => {
      place(frame, depth, left, frame.total / target.total, frame.row === null);
      this.below.set(frame, this.drawnUnder(frame));
      for (const child of this.below.get(frame) ?? []) {
        add(child, depth + 1, left);
        left += child.total / target.total;
      }
    };
    [...above, target].forEach((frame, depth, chain) => {
      if (frame === target) return add(target, depth, 0);
      place(frame, depth, 0, 1, true);
      this.below.set(frame, [chain[depth + 1]]);
    });
    this.host.style.height = `${levels * FRAME_HEIGHT}px`;
    this.enter(target);
  }

  /**
   * The children that are wide enough to draw, then one bar for the others, which zooms in on them.
   * @param {Frame} frame
   * @returns {Frame[]}
   */
  drawnUnder(frame) {
    const least = (NARROWEST_FRAME / this.width) * this.target.total;
    const wide = frame.children.filter((child) => child.total >= least);
    const narrow = frame.children.slice(wide.length);
    const isGroup = frame.row === null && frame !== this.all;
    if (frame.total < least || (isGroup && frame !== this.target)) return [];
    if (narrow.length <= 1) return frame.children;
    // Under a bar of narrow frames, the same bar again would lead nowhere.
    if (isGroup && wide.length === 0) return [];
    const total = narrow.reduce((sum, child) => sum + child.total, 0);
    const name = `${grouped(narrow.length)} more, too narrow to draw`;
    return [...wide, { name, row: null, self: 0, total, parent: frame, children: narrow }];
  }

  /**
   * @param {Frame} frame
   * @param {number} width In pixels.
   * @param {boolean} plain
   */
  button(frame, width, plain) {
    // The same name has the same colour wherever it is called.
    const hue = [...frame.name].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 997, 0) % 48;
    const button = element(
      "button",
      { type: "button", class: plain ? "frame plain" : "frame", tabindex: -1, "aria-label": this.describe(frame) },
      element("span", {}, ...this.names.fit(frame.name, width - FRAME_PADDING)),
      element("span", {}, timeText(frame.total)),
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
  describe({ name, row, total, self }) {
    const time = `${name}: ${timeText(total)}`;
    if (row === null && total === this.allBusy) return time;
    const share = `${time}, ${percentText(total / this.allBusy)} of all busy time`;
    return row === null ? share : `${share}; self ${timeText(self)}`;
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
    const [above, siblings] = [...this.below].find(([, frames]) => frames.includes(current)) ?? [current, [current]];
    const to = {
      ArrowUp: above,
      ArrowDown: this.below.get(current)?.[0] ?? current,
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
