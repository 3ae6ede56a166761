// Headings that sort their table. Together they are one stop for the Tab key.
/* exported SortingHeadings */

/** @typedef {string | number | undefined} SortKey `undefined` is a blank, which goes last either way. */

const COLLATOR = new Intl.Collator("en", { numeric: true });

class SortingHeadings {
  /**
   * @param {HTMLElement[]} cells Those of the class `text` sort upwards first, the others downwards.
   * @param {() => void} onSort
   */
  constructor(cells, onSort) {
    this.cells = cells;
    this.names = cells.map((cell) => cell.textContent ?? "");
    /** The heading that sorts, after a `-` if it sorts downwards. Empty if none does. */
    this.sort = "";
    this.buttons = cells.map((cell, column) => {
      const button = element("button", { type: "button", tabindex: column ? -1 : 0 }, this.names[column]);
      button.addEventListener("click", () => {
        const cycle = [this.names[column], `-${this.names[column]}`];
        if (!cell.classList.contains("text")) cycle.reverse();
        this.set(cycle[cycle.indexOf(this.sort) + 1] ?? "");
        onSort();
      });
      button.addEventListener("keydown", (event) => this.press(event, cell));
      cell.replaceChildren(button);
      return button;
    });
  }

  get column() {
    return this.names.indexOf(this.sort.replace(/^-/, ""));
  }

  /** @param {string} sort */
  set(sort) {
    this.sort = sort;
    if (this.column < 0) this.sort = "";
    this.cells.forEach((cell) => cell.removeAttribute("aria-sort"));
    this.cells[this.column]?.setAttribute("aria-sort", sort.startsWith("-") ? "descending" : "ascending");
  }

  /**
   * The indexes of `rows`, in the order of the sort.
   * @template T
   * @param {T[]} rows
   * @param {(row: T, column: number) => SortKey} key
   */
  order(rows, key) {
    const { column } = this;
    if (column < 0) return [...rows.keys()];
    const sign = this.sort.startsWith("-") ? -1 : 1;
    const keys = rows.map((row) => key(row, column));
    return [...rows.keys()].sort((first, second) => {
      const [a, b] = [keys[first], keys[second]];
      if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
      return sign * (typeof a === "number" && typeof b === "number" ? a - b : COLLATOR.compare(`${a}`, `${b}`));
    });
  }

  /**
   * @param {KeyboardEvent} event
   * @param {HTMLElement} cell
   */
  press(event, cell) {
    const to = { ArrowLeft: cell.previousElementSibling, ArrowRight: cell.nextElementSibling }[event.key];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    (to ?? cell).querySelector("button")?.focus();
  }
}
