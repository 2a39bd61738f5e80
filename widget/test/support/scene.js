import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, before } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { startSite } from "./site.js";
import { Tidings } from "./tidings.js";

const PATIENCE_MS = 30_000;

function findChromium() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const folders = process.env.PATH.split(delimiter);
  const path = names.flatMap((name) => folders.map((dir) => join(dir, name))).find(existsSync);
  assert.ok(path, `none of ${names.join(", ")} is on PATH`);
  return path;
}

let browser;
before(async () => {
  browser = await chromium.launch({ executablePath: findChromium() });
});
after(() => browser?.close());

/** Waits until `read` gives `expected`. */
export async function eventually(read, expected) {
  const deadline = Date.now() + PATIENCE_MS;
  let actual = await read();
  while (!isDeepStrictEqual(actual, expected) && Date.now() < deadline) {
    await sleep(25);
    actual = await read();
  }
  assert.deepEqual(actual, expected);
}

/** A server, a site and a page for one test, which fails if the page throws or breaks its policy. */
export async function scene(t, contextOptions = {}, files = {}) {
  const tidings = await new Tidings().start("store", files);
  const site = await startSite(tidings.url);
  const context = await browser.newContext({ reducedMotion: "reduce", ...contextOptions });
  const faults = [];
  t.after(async () => {
    await context.close();
    site.close();
    await tidings.remove();
    assert.deepEqual(faults, []);
  });
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    if (/Content.Security.Policy|Trusted/i.test(message.text())) faults.push(message.text());
  });
  await page.goto(site.url);

  // The name needs percent-encoding.
  const inbox = tidings.inbox("customer:7/é?");
  const element = page.locator("tidings-inbox");
  const bell = page.locator("[part=bell]");
  const rows = page.getByRole("listitem");
  const addScript = (url) =>
    page.evaluate(async (url) => {
      const policy = trustedTypes.createPolicy("test", { createScriptURL: (url) => url });
      const script = document.createElement("script");
      script.src = policy.createScriptURL(url);
      await new Promise((onload, onerror) => {
        document.head.append(Object.assign(script, { onload, onerror }));
      });
    }, url);
  const settings = async () => ({
    server: tidings.url,
    recipient: inbox.recipient,
    token: await inbox.token(),
  });

  return {
    ...{ tidings, site, page, inbox, element, bell, rows, addScript, settings },
    /** Adds the element as plain HTML would. An attribute given as null is left out. */
    async mount(attributes = {}, script = `${site.url}/widget.js`) {
      await page.evaluate(
        (attributes) => {
          const element = document.createElement("tidings-inbox");
          for (const [name, value] of attributes) element.setAttribute(name, value);
          document.querySelector("header").append(element);
        },
        Object.entries({ ...(await settings()), ...attributes }).filter(([, v]) => v !== null),
      );
      await addScript(script);
    },
    async audit() {
      await page.evaluate(axe.source);
      const { violations } = await page.evaluate(() =>
        axe.run("tidings-inbox", { preload: false }),
      );
      const found = violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id} ${html}`));
      assert.deepEqual(found, []);
    },
    set: (properties) => element.evaluate((e, given) => void Object.assign(e, given), properties),
    titles: () => rows.locator(".title").allTextContents(),
    badge: async () => (await page.locator("[part=badge]:visible").allTextContents()).join(),
    shows: (text) => page.locator("strong:visible", { hasText: text }).waitFor(),
    tab: (name) => page.getByRole("tab", { name }).click(),
    press: (title, name) => rows.filter({ hasText: title }).getByRole("button", { name }).click(),
  };
}
