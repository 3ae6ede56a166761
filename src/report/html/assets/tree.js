// The call tree. Only the rows in view are elements, so its cost does not grow with the report.
/* exported CallTree */

/** @typedef {[text: string, key: number, style?: string] | null} Cell */

/**
 * @typedef {object} Row
 * @property {string} name
 * @property {number | null} parent
 * @property {number | null} self Nanoseconds, if the row is a call path.
 * @property {Cell[]} cells
 * @property {string} facts
 * @property {Curve[]} curves
 * @property {{ from: number, to: number, counts: number[] } | null} bins
 */

/** @typedef {{ headings: string[], percentiles: number[], rows: Row[] }} TreeData */

const ROW_HEIGHT = 28;
/** Enough to fill the tallest window that the style sheet allows, and some to scroll into. */
const ROWS_DRAWN = 40;

/**
 * The names of a row's ancestors, outermost first.
 * @param {Row[]} rows
 * @param {number} index
 */
function ancestry(rows, index) {
  const names = [];
  for (let at = rows[index].parent; at !== null; at = rows[at].parent) names.unshift(rows[at].name);
  return names;
}

class CallTree {
  /**
   * @param {TreeData} report
   * @param {(index: number) => void} onSelect
   */
  constructor({ headings, rows }, onSelect) {
    this.rows = rows;
    this.onSelect = onSelect;
    this.window = byId("tree-window");
    this.table = byId("tree");
    this.search = /** @type {HTMLInputElement} */ (byId("search"));
    this.flat = /** @type {HTMLInputElement} */ (byId("flat"));
    this.names = rows.map((row) => row.name.toLowerCase());
    /** Every row, in the order of the sort. */
    this.order = rows.map((_, index) => index);
    /** @type {{ index: number, depth: number, hasChildren: boolean, matches: boolean }[]} */
    this.shown = [];
    /** @type {Set<number>} */
    this.folded = new Set();
    this.selected = -1;

    this.headings = headings.map((heading, column) => {
      const button = element("button", { type: "button" }, heading);
      button.addEventListener("click", () => this.sort(column));
      return element("th", { class: column ? undefined : "text", scope: "col" }, button);
    });
    byId("tree-headings").replaceChildren(...this.headings);
    // Fixed from all the rows, so that columns hold still while others scroll into view.
    const widths = headings.slice(1).map((heading, at) =>
      1.6 + 0.64 * rows.reduce((most, row) => Math.max(most, row.cells[at]?.[0].length ?? 0), heading.length));
    widths.forEach((width, at) => (this.headings[at + 1].style.width = `${width}em`));
    this.table.style.setProperty("--figures", `${widths.reduce((a, b) => a + b)}em`);

    this.search.addEventListener("input", () => this.find());
    this.search.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== "ArrowDown") return;
      event.preventDefault();
      this.table.focus();
    });
    this.flat.addEventListener("change", () => this.listFromTop());
    this.window.addEventListener("scroll", () => this.draw());
    this.table.addEventListener("keydown", (event) => this.press(event));
    this.list();
  }

  /**
   * Each click on a heading goes on to the next of: the usual order, its reverse, the order of calls.
   * @param {number} column
   */
  sort(column) {
    const cycle = column ? ["descending", "ascending"] : ["ascending", "descending"];
    const direction = cycle[cycle.indexOf(this.headings[column].getAttribute("aria-sort") ?? "") + 1];
    this.headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    this.order = this.rows.map((_, index) => index);
    if (direction) {
      this.headings[column].setAttribute("aria-sort", direction);
      const sign = direction === "ascending" ? 1 : -1;
      const { compare } = new Intl.Collator("en", { numeric: true });
      // A blank goes last either way.
      const keys = this.rows.map((row) => sign * (row.cells[column - 1]?.[1] ?? sign * Number.MAX_VALUE));
      this.order.sort(column ? (a, b) => keys[a] - keys[b] : (a, b) => sign * compare(this.names[a], this.names[b]));
    }
    this.listFromTop();
  }

  get query() {
    return this.search.value.trim().toLowerCase();
  }

  find() {
    this.folded.clear();
    this.listFromTop();
    const first = this.shown.find((each) => each.matches);
    if (first && !this.names[this.selected].includes(this.query)) this.select(first.index);
  }

  listFromTop() {
    this.window.scrollTop = 0;
    this.list();
  }

  /** Works out the rows to show: matches, the way to them, and their own label sets and measures. */
  list() {
    const { rows, query } = this;
    const matches = this.names.map((name) => name.includes(query));
    const count = matches.filter(Boolean).length;
    rows.forEach(({ parent, self }, index) => {
      if (self === null && parent !== null && matches[parent]) matches[index] = true;
    });
    const wanted = [...matches];
    for (let index = rows.length - 1; index >= 0 && !this.flat.checked; index -= 1) {
      const { parent } = rows[index];
      if (wanted[index] && parent !== null) wanted[parent] = true;
    }
    /** @type {Map<number | null, number[]>} */
    const children = new Map();
    for (const index of this.order.filter((each) => wanted[each])) {
      const parent = this.flat.checked ? null : rows[index].parent;
      if (!children.has(parent)) children.set(parent, []);
      children.get(parent)?.push(index);
    }
    this.shown = [];
    /** @type {(parent: number | null, depth: number) => void} */
    const add = (parent, depth) => children.get(parent)?.forEach((index) => {
      this.shown.push({ index, depth, hasChildren: children.has(index), matches: matches[index] });
      if (!this.folded.has(index)) add(index, depth + 1);
    });
    add(null, 0);

    const all = `${rows.length.toLocaleString("en-US")} row${rows.length === 1 ? "" : "s"}`;
    byId("row-count").textContent = query ? `${count.toLocaleString("en-US")} of ${all} match` : all;
    this.table.setAttribute("aria-rowcount", String(this.shown.length + 1));
    this.draw();
  }

  draw() {
    const first = Math.max(0, Math.floor(this.window.scrollTop / ROW_HEIGHT) - 10);
    const drawn = this.shown.slice(first, first + ROWS_DRAWN);
    const gap = (/** @type {number} */ rows) =>
      element("tr", { "aria-hidden": true, style: `height:${Math.max(0, rows) * ROW_HEIGHT}px` });
    byId("tree-rows").replaceChildren(
      gap(first),
      ...drawn.map((_, at) => this.line(first + at)),
      gap(this.shown.length - first - drawn.length),
    );
    const inView = drawn.some((each) => each.index === this.selected);
    this.table.setAttribute("aria-activedescendant", inView ? `row-${this.selected}` : "");
  }

  /** @param {number} position */
  line(position) {
    const { index, depth, hasChildren, matches } = this.shown[position];
    const { name, cells, self } = this.rows[index];
    const path = ancestry(this.rows, index);
    const at = this.query ? this.names[index].indexOf(this.query) : -1;
    const end = at + this.query.length;
    const text = at < 0 ? [name] : [name.slice(0, at), element("mark", {}, name.slice(at, end)), name.slice(end)];
    const toggle = element("span", { class: "toggle", "aria-hidden": true });
    const heading = element(
      "th",
      { class: "text", scope: "row", style: `--depth:${depth}`, title: [...path, name].join(" › ") },
      toggle,
      element("span", { class: self === null ? "name part" : "name" }, ...text),
    );
    if (this.flat.checked && path.length) heading.append(element("span", { class: "faint" }, ` in ${path.at(-1)}`));
    const line = element(
      "tr",
      {
        id: `row-${index}`,
        class: matches ? undefined : "faint",
        "aria-rowindex": position + 2,
        "aria-level": depth + 1,
        "aria-selected": index === this.selected,
        "aria-expanded": hasChildren ? !this.folded.has(index) : undefined,
      },
      heading,
      ...cells.map((cell) => {
        const [label = "", key = 0, style] = cell ?? [];
        return element("td", { class: style, style: style === "share" ? `--share:${key}` : undefined }, label);
      }),
    );
    line.addEventListener("click", (event) => {
      if (event.target === toggle && hasChildren) this.fold(index, !this.folded.has(index));
      this.select(index);
      this.table.focus({ preventScroll: true });
    });
    return line;
  }

  /**
   * @param {number} index
   * @param {boolean} folded
   */
  fold(index, folded) {
    if (folded) this.folded.add(index);
    else this.folded.delete(index);
    this.list();
  }

  /**
   * Selects a row even if a search or a folded ancestor hides it.
   * @param {number} index
   */
  reveal(index) {
    if (!this.shown.some((each) => each.index === index)) {
      this.search.value = "";
      this.folded.clear();
      this.list();
    }
    this.select(index);
  }

  /** @param {number} index */
  select(index) {
    this.selected = index;
    const top = this.shown.findIndex((each) => each.index === index) * ROW_HEIGHT;
    const lowest = top + ROW_HEIGHT + this.headings[0].offsetHeight - this.window.clientHeight;
    this.window.scrollTop = Math.min(top, Math.max(lowest, this.window.scrollTop));
    this.draw();
    this.onSelect(index);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.target !== this.table || event.altKey || event.metaKey || !this.shown.length) return;
    const position = this.shown.findIndex((each) => each.index === this.selected);
    const { index, depth, hasChildren } = this.shown[Math.max(0, position)];
    const open = hasChildren && !this.folded.has(index);
    const page = Math.floor(this.window.clientHeight / ROW_HEIGHT) - 1;
    const go = (/** @type {number} */ to) =>
      this.select(this.shown[Math.max(0, Math.min(to, this.shown.length - 1))].index);
    const action = {
      ArrowDown: () => go(position + 1),
      ArrowUp: () => go(position - 1),
      PageDown: () => go(position + page),
      PageUp: () => go(position - page),
      Home: () => go(0),
      End: () => go(Infinity),
      ArrowRight: () => (open ? go(position + 1) : this.fold(index, false)),
      ArrowLeft: () => (open ? this.fold(index, true) : depth && this.select(this.rows[index].parent ?? index)),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}
