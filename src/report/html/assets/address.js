// What the reader has chosen, kept in the address as `#section?name=value`, so that it can be shared.
// A link to `#section` goes there and keeps the choices. One with a `?` replaces them.
/* exported address */

/** Browsers refuse a page that rewrites its address as fast as a held key repeats. */
const ADDRESS_DELAY_MS = 150;

class Address {
  constructor() {
    this.section = "";
    this.choices = new URLSearchParams();
    /** @type {((choices: URLSearchParams) => void)[]} */
    this.followers = [];
    this.timer = 0;
    this.read();
    window.addEventListener("popstate", () => this.follow());
    document.addEventListener("click", (event) => this.click(event));
    // After the scripts have filled the page. A reload or a step back keeps the browser's own place.
    window.addEventListener("DOMContentLoaded", () => {
      const [visit] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
      if (visit?.type === "navigate") this.showSection();
    });
  }

  /**
   * Calls `apply` now, and whenever a link or the reader changes the address.
   * @param {(choices: URLSearchParams) => void} apply
   */
  watch(apply) {
    this.followers.push(apply);
    apply(this.choices);
  }

  /**
   * Records choices made in `section`. An empty value takes its choice out of the address.
   * @param {string} section
   * @param {Record<string, string | string[]>} choices
   */
  keep(section, choices) {
    this.section = section;
    for (const [name, values] of Object.entries(choices)) {
      this.choices.delete(name);
      if (values !== "") [values].flat().forEach((value) => this.choices.append(name, value));
    }
    clearTimeout(this.timer);
    this.timer = setTimeout(() => history.replaceState(null, "", this.url()), ADDRESS_DELAY_MS);
  }

  url(section = this.section, choices = String(this.choices)) {
    return Object.assign(new URL(location.href), { hash: choices ? `${section}?${choices}` : section });
  }

  read() {
    const [section, ...choices] = location.hash.slice(1).split("?");
    this.section = section;
    this.choices = new URLSearchParams(choices.join("?"));
  }

  follow() {
    clearTimeout(this.timer);
    const before = String(this.choices);
    this.read();
    if (String(this.choices) !== before) this.followers.forEach((apply) => apply(this.choices));
    this.showSection();
  }

  showSection() {
    const target = document.getElementById(this.section);
    if (!target) return;
    target.scrollIntoView();
    // So that the Tab key goes on from here, as it does after any other link.
    if (!target.hasAttribute("tabindex")) target.tabIndex = -1;
    target.focus({ preventScroll: true });
  }

  /** @param {MouseEvent} event */
  click(event) {
    const link = event.target instanceof Element && event.target.closest("a[href^='#']");
    if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const [section, ...choices] = link.hash.slice(1).split("?");
    // Back must return to the latest choices, even if they were still waiting to be written.
    history.replaceState(null, "", this.url());
    history.pushState(null, "", this.url(section, choices.length ? choices.join("?") : undefined));
    this.follow();
  }
}

const address = new Address();
