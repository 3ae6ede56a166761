// What a reader does with a page, and what they see of it.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { address, launch } from "./browser.js";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("playwright-core").Locator} Locator */

export const browser = await launch();
after(() => browser.close());

/**
 * Every visit also checks that the page logs nothing and asks for nothing.
 * @param {string} name
 * @param {import("playwright-core").BrowserContextOptions} options
 * @param {(page: Page) => Promise<void>} use
 */
export async function visit(name, options, use) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  const trouble = [];
  page.on("console", (message) => trouble.push(message.text()));
  page.on("pageerror", (error) => trouble.push(error.stack));
  page.on("request", (request) => request.url().split("#")[0] === address(name) || trouble.push(request.url()));
  try {
    await page.goto(address(name));
    await use(page);
  } finally {
    await page.close();
    assert.deepEqual(trouble, []);
  }
}

/**
 * Declares a test of the page `name` in a wide window, and another in a phone's.
 * @param {string} title
 * @param {string} name
 * @param {(page: Page) => Promise<void>} use
 */
export function testBothWidths(title, name, use) {
  for (const viewport of [{ width: 1280, height: 900 }, { width: 390, height: 740 }]) {
    test(`${title}, at ${viewport.width} px`, () => visit(name, { viewport }, use));
  }
}

/** @param {Page} page */
export const names = (page) => page.locator("#tree .name").allTextContents();
/** @param {Page} page */
export const selected = (page) => page.locator("#tree [aria-selected=true] .name").textContent();
/** @param {Page} page @param {string} name */
export const row = (page, name) => page.locator("#tree tbody tr", { has: page.getByText(name, { exact: true }) });
/** @param {Page} page @param {string} name */
export const sortBy = (page, name) => page.locator("thead button").getByText(name, { exact: true }).click();
/** @param {Page} page @param {string} selector */
export const text = (page, selector) => page.locator(selector).textContent();

/** @param {Page} page @param {string[]} keys */
export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/**
 * The selected row's figure under a heading.
 * @param {Page} page
 * @param {string} heading
 */
export async function cell(page, heading) {
  const column = (await page.locator("#tree thead th").allTextContents()).indexOf(heading);
  assert.ok(column > 0, heading);
  return page.locator("#tree [aria-selected=true] > *").nth(column);
}

/**
 * Whether both ends of an element are on the screen, with nothing clipping or covering them.
 * @param {Locator} part
 */
export function inView(part) {
  return part.evaluate((node) => {
    const { left, right, top, bottom } = node.getBoundingClientRect();
    return [left + 2, right - 2].every((x) => node.contains(document.elementFromPoint(x, (top + bottom) / 2)));
  });
}

/**
 * The tree's names as they look: `…` for what is cut out, and nothing of what overflows its cell.
 * @param {Page} page
 */
export function namesAsSeen(page) {
  return page.locator("#tree .name").evaluateAll((all) => all.map((name) => {
    const edge = name.parentElement.getBoundingClientRect().right;
    const range = document.createRange();
    return [...name.childNodes].map((part) => {
      if (part.className === "cut") return "…";
      const letters = part.firstChild ?? part;
      return letters.data.split("").filter((_, at) => {
        range.setStart(letters, at);
        range.setEnd(letters, at + 1);
        return range.getBoundingClientRect().right <= edge;
      }).join("");
    }).join("");
  }));
}
