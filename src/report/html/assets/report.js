// Wires the report's parts together.

/** @param {TreeData} report */
function startReport(report) {
  if (report.rows.length === 0) return;
  const span = new SpanView(report);
  const tree = new CallTree(report, (index) => span.show(index));
  if (document.getElementById("flame")) new FlameGraph(report, (index) => tree.reveal(index));
}

startReport(/** @type {TreeData} */ (pageData()));
