import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, scene } from "./support/scene.js";

test("everything works by keyboard, and focus is never lost", async (t) => {
  const { page, inbox, element, mount, badge, titles } = await scene(t);
  const focused = () =>
    element.evaluate(({ shadowRoot: { activeElement } }) => {
      return activeElement?.ariaLabel ?? activeElement?.textContent;
    });
  const type = async (keys, expected) => {
    for (const key of keys.split(" ")) await page.keyboard.press(key);
    await eventually(focused, expected);
  };
  await inbox.send("one", "two", "three");
  await mount();
  await eventually(badge, "3");
  await type("Tab", "Notifications, 3 unread");
  await type("Enter", "Inbox");
  await type("Tab", "Unread: three");
  await type("ArrowDown", "Unread: two");
  await inbox.send("four");
  await eventually(titles, ["four", "three", "two", "one"]);
  await type("Enter", "two");
  await type("Tab Tab", "Archive");
  await type("Space", "Unread: one");
  await type("Tab Tab Tab Enter", "Delete for good?");
  await type("Enter", "Unread: three");
  await type("Home", "Unread: four");
  await type("Shift+Tab Shift+Tab Shift+Tab Shift+Tab", "Mark all as read");
  await type("Enter", "Inbox");
  await type("ArrowLeft", "Archived");
  await eventually(titles, ["two"]);
  await type("Tab Tab Tab Enter", "Archived");
  await type("Escape", "Notifications");
  await eventually(inbox.counts, { total: 3, unread: 0, unseen: 0 });
});

for (const theme of ["light", "dark"]) {
  test(`axe finds nothing in the ${theme} theme`, async (t) => {
    const { tidings, audit, inbox, mount, bell, badge, rows, press, tab, shows } = await scene(t);
    await inbox.send("plain", { title: "Linked", text: "Long. ".repeat(80), url: "/orders" });
    await mount({ theme });
    await eventually(badge, "2");
    await audit();
    await bell.click();
    await press("plain", "Mark as read");
    await press("Linked", "Delete");
    await audit();
    await tab("Archived");
    await shows("Nothing archived");
    await audit();
    await tab("Inbox");
    await eventually(() => rows.count(), 2);
    await tidings.kill();
    await shows("No connection");
    await audit();
  });
}

test("it speaks the page's language unless it is given one", async (t) => {
  const { page, inbox, mount, set, bell, rows } = await scene(t);
  const heading = () => page.locator("[part=heading]").textContent();
  await inbox.send("one");
  await mount();
  await bell.click();
  await page.evaluate(() => document.documentElement.setAttribute("lang", "zh-CN"));
  await eventually(heading, "通知");
  assert.equal(await rows.locator("time").textContent(), "刚刚");
  await set({ locale: "not a locale" });
  await eventually(heading, "Notifications");
  await set({ locale: "de", labels: { title: "Mitteilungen" } });
  await eventually(heading, "Mitteilungen");
});

test("the theme follows the system, the attribute and the page's variables", async (t) => {
  const { page, element, mount, set, bell } = await scene(t, { colorScheme: "dark" });
  const background = () =>
    page.getByRole("dialog").evaluate((panel) => getComputedStyle(panel).backgroundColor);
  await mount();
  await bell.click();
  assert.equal(await background(), "rgb(27, 30, 36)");
  await set({ theme: "light" });
  assert.equal(await background(), "rgb(255, 255, 255)");
  await element.evaluate(({ style }) => style.setProperty("--tidings-background", "rgb(1, 2, 3)"));
  assert.equal(await background(), "rgb(1, 2, 3)");
});

test("the panel stays in the window, fills a phone and closes on a click outside", async (t) => {
  const { page, inbox, element, mount, bell, rows } = await scene(t);
  const panel = page.getByRole("dialog");
  await inbox.send({ title: "x".repeat(500), sender: { name: "y".repeat(100) } });
  await mount();
  await element.evaluate((element) => {
    element.style.cssText = "position: fixed; bottom: 0; left: 0";
    document.body.append(element);
  });
  await bell.click();
  await rows.waitFor();
  const [box, anchor] = [await panel.boundingBox(), await bell.boundingBox()];
  assert.ok(box.x >= 0 && box.y >= 0 && box.y + box.height <= anchor.y);
  await page.mouse.click(900, 20);
  await panel.waitFor({ state: "hidden" });

  await page.setViewportSize({ width: 320, height: 640 });
  await bell.click();
  assert.deepEqual(await panel.boundingBox(), { x: 0, y: 0, width: 320, height: 640 });
  assert.equal(await page.getByRole("tabpanel").evaluate((list) => list.scrollWidth), 320);
});
