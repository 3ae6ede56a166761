// Shortens names to the room that they have, keeping the parts that tell them apart.
/* exported NameFitter */

/**
 * How many characters two texts have in common at their start.
 * @param {string} a
 * @param {string} b
 */
function sharedStart(a, b) {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length += 1;
  return length;
}

class NameFitter {
  /**
   * @param {string[]} names All that must stay apart.
   * @param {HTMLElement} host An element with the font that they are written in.
   */
  constructor(names, host) {
    this.sorted = [...new Set(names)].sort();
    this.places = new Map(this.sorted.map((name, at) => [name, at]));
    /** How much of its start each name shares with the one before it. */
    this.shared = this.sorted.map((name, at) => sharedStart(name, this.sorted[at - 1] ?? ""));
    const { fontSize, fontFamily } = getComputedStyle(host);
    this.ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
    this.ruler.font = `${fontSize} ${fontFamily}`;
  }

  /**
   * Each place at which another name parts ways with this one, from the left.
   * @param {string} name
   */
  forks(name) {
    const place = this.places.get(name) ?? -1;
    /** @type {Set<number>} */
    const forks = new Set();
    for (const step of [-1, 1]) {
      let shared = Infinity;
      for (let at = step < 0 ? place : place + 1; shared > 0; at += step) {
        shared = Math.min(shared, this.shared[at] ?? 0);
        if (shared > 0) forks.add(Math.min(shared, name.length - 1));
      }
    }
    return [...forks].sort((a, b) => a - b);
  }

  /**
   * For each character, whether there is room for it: those nearest to an anchor get it first.
   * @param {string} name
   * @param {number} room In pixels.
   * @param {number[]} anchors The least important first.
   * @returns {boolean[]}
   */
  kept(name, room, anchors) {
    const units = name.split("");
    const within = (/** @type {number} */ reach) => {
      // What follows a fork is what differs, so it counts as nearer than what comes before.
      const near = units.map((_, at) => anchors.some((to) => (at < to ? 2 * (to - at) : at - to) <= reach));
      const kept = near.map((is, at) => is || (near[at - 1] && (near[at + 1] ?? true)));
      // The halves of a surrogate pair go together.
      return kept.map((is, at) => (/[\udc00-\udfff]/.test(name[at]) ? kept[at - 1] : is));
    };
    const fits = (/** @type {boolean[]} */ kept) => {
      const text = units.map((unit, at) => (kept[at] ? unit : (kept[at - 1] ?? true) ? "…" : "")).join("");
      return this.ruler.measureText(text).width <= room;
    };
    // The start of a name gives way sooner than a part that differs.
    const least = anchors[0] === 0 ? 2 : 1;
    if (anchors.length > 1 && !fits(within(least))) return this.kept(name, room, anchors.slice(1));
    let reach = 0;
    for (let step = 128; step >= 1; step /= 2) {
      if (fits(within(reach + step))) reach += step;
    }
    return within(reach);
  }

  /**
   * All of `name` as nodes, with what has no room in spans of the class `cut`.
   * @param {string} name
   * @param {number} room In pixels.
   * @param {{ marked?: [number, number], faintFrom?: number }} parts To highlight, and to play down.
   */
  fit(name, room, { marked: [from, to] = [0, 0], faintFrom = name.length } = {}) {
    const LEAST_ROOM = 40;
    const whole = room < LEAST_ROOM || this.ruler.measureText(name).width <= room;
    const kept = whole ? null : this.kept(name, room, [...(to > from ? [from] : []), 0, ...this.forks(name)]);
    const look = (/** @type {number} */ at) => {
      if (kept && !kept[at]) return "cut";
      if (from <= at && at < to) return "mark";
      return at < faintFrom ? "" : "faint";
    };
    /** @type {(Node | string)[]} */
    const nodes = [];
    for (let start = 0, end = 1; start < name.length; end += 1) {
      if (end < name.length && look(end) === look(start)) continue;
      const [kind, text] = [look(start), name.slice(start, end)];
      if (kind === "mark") nodes.push(element("mark", {}, text));
      else nodes.push(kind ? element("span", { class: kind }, text) : text);
      start = end;
    }
    return nodes;
  }
}
