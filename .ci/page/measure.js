// Times the page of 10,000 series that `.ci/browser` leaves, from each action to its painted frame:
//   CHROMIUM=$(command -v chromium) PAGES=target/tmp/pages node .ci/page/measure.js

import { address, launch } from "./browser.js";

const ROUNDS = 5;

/** Runs in the page. @returns {Promise<Record<string, number>>} Milliseconds for each action. */
async function measure() {
  const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const search = document.querySelector("#search");
  const type = (/** @type {string} */ text) => {
    search.value = text;
    search.dispatchEvent(new Event("input"));
  };
  await painted();
  const times = { load: performance.now() };
  const actions = {
    "sort by p99": () => document.querySelectorAll("#tree thead button")[5].click(),
    "sort by name": () => document.querySelector("#tree thead button").click(),
    "search, 10,000 matches": () => type("route"),
    select: () => document.querySelectorAll("#tree .name")[5].click(),
    "search, 1 match": () => type("/7777"),
  };
  for (const [name, act] of Object.entries(actions)) {
    const start = performance.now();
    act();
    await painted();
    times[name] = performance.now() - start;
  }
  return times;
}

const browser = await launch();
const rounds = [];
for (let round = 0; round < ROUNDS; round += 1) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  await page.goto(address("large"));
  rounds.push(await page.evaluate(measure));
  await page.close();
}
await browser.close();
for (const name of Object.keys(rounds[0])) {
  const times = rounds.map((round) => round[name]).sort((a, b) => a - b);
  console.log(`${name}: ${times[Math.floor(ROUNDS / 2)].toFixed(0)} ms`);
}
