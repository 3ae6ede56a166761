// The diff's page: each span's curve before and after.

/**
 * @typedef {object} Pair
 * @property {string} title
 * @property {boolean} fails
 * @property {number[]} checked
 * @property {Curve | null} before
 * @property {Curve | null} after
 */

/** @typedef {{ percentiles: number[], pairs: Pair[] }} DiffData */

const MOST_PAIRS_DRAWN = 12;

/**
 * @param {number[]} percentiles
 * @param {Pair} pair
 * @returns {Chart}
 */
function pairChart(percentiles, { title, checked, before, after }) {
  const chart = percentileChart(percentiles, [before, after].filter((curve) => curve !== null), before ? 0 : 1);
  const onAxis = [...new Set(checked)].filter((p) => p <= percentiles[percentiles.length - 1]);
  const stop = onAxis.length === 1 || !onAxis.includes(99) ? percentiles.indexOf(onAxis[0]) : -1;
  return {
    ...chart,
    title: before && after ? title : `${title} (only ${before ? "before" : "after"})`,
    rules: onAxis.map((p) => [p, ""]),
    firstStop: stop < 0 ? chart.firstStop : stop,
  };
}

/** @param {DiffData} data */
function startDiff({ percentiles, pairs }) {
  if (pairs.length === 0) return;
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  const hosts = pairs.slice(0, MOST_PAIRS_DRAWN).map(() => element("figure", { class: "card" }));
  byId("pairs").append(...hosts);
  const figures = hosts.map((host) => new Figure(host));
  const draw = () => {
    const query = search.value.trim().toLowerCase();
    const found = pairs.filter((pair) => pair.title.toLowerCase().includes(query));
    figures.forEach((figure, at) => {
      figure.host.classList.toggle("failed", found[at]?.fails ?? false);
      figure.show(found[at] ? pairChart(percentiles, found[at]) : null);
    });
    const drawn = Math.min(found.length, MOST_PAIRS_DRAWN);
    const hint = drawn < found.length ? "; search for the others" : "";
    byId("pair-count").textContent = `${drawn} of ${pairs.length.toLocaleString("en-US")} shown${hint}`;
  };
  search.addEventListener("input", draw);
  draw();
}

startDiff(/** @type {DiffData} */ (pageData()));
