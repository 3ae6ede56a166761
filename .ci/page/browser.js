// Opens the pages in $PAGES, in the browser at $CHROMIUM.

import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export function launch() {
  return chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
}

/** @param {string} name */
export function address(name) {
  return pathToFileURL(join(process.env.PAGES ?? "", `${name}.html`)).href;
}
