// The page's search box.
/* exported searchBox */

/**
 * Makes `/` go to the box from anywhere, and Enter go on from it to `results`.
 * @param {HTMLElement} results
 * @param {() => void} onChange
 */
function searchBox(results, onChange) {
  const box = /** @type {HTMLInputElement} */ (byId("search"));
  box.addEventListener("input", onChange);
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    results.focus();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === box || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    box.focus();
    box.select();
  });
  return box;
}
