// Wires the report's parts together.

/** @param {TreeData} report */
function startReport(report) {
  const { rows, headings } = report;
  if (rows.length === 0) return;
  const span = new SpanView(report);
  const tree = new CallTree(report, (index) => span.show(index));
  if (document.getElementById("flame")) new FlameGraph(rows, (index) => tree.reveal(index));

  // The first row worth a chart: a `main` that ran once has no curve to speak of.
  const count = (/** @type {Row} */ row) => row.cells[headings.indexOf("count") - 1]?.[1] ?? 0;
  const firsts = [100, 1, 0].map((least) => rows.slice(0, 8).findIndex((row) => count(row) >= least));
  tree.select(firsts.find((index) => index >= 0) ?? 0);

  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === tree.search || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    tree.search.focus();
    tree.search.select();
  });
}

startReport(/** @type {TreeData} */ (pageData()));
