import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, scene } from "./support/scene.js";

const numbered = (count) => Array.from({ length: count }, (_, index) => `n${index}`);

test("the script that the server serves needs no server attribute", async (t) => {
  const { tidings, inbox, mount, badge } = await scene(t);
  await inbox.send("one");
  await mount({ server: null }, `${tidings.url}/widget.js`);
  await eventually(badge, "1");
});

test("markup and script links stay harmless text", async (t) => {
  const { page, inbox, mount, bell, rows, titles } = await scene(t);
  const markup = `<img src=x onerror="window.ran=1"><b>bold</b>`;
  const urls = ["javascript:window.ran=1", " JaVa\nScript:window.ran=1", "data:text/html,hello"];
  await inbox.send(
    ...urls.map((url) => ({
      ...{ title: markup, text: markup, url, image: { url } },
      sender: { name: markup, photo: url },
    })),
  );
  await mount();
  await bell.click();
  await eventually(titles, [markup, markup, markup]);
  assert.equal(await rows.locator("a, b, img").count(), 0);
  for (const row of await rows.all()) await row.click();
  await eventually(async () => (await inbox.counts()).unread, 0);
  assert.equal(await page.evaluate(() => window.ran), undefined);
});

test("a row shows its sender, photo or initials, age and image", async (t) => {
  const { page, inbox, mount, bell, rows } = await scene(t);
  await page.clock.install();
  await inbox.send(
    { title: "broken", sender: { name: "help desk", photo: "/missing.png" } },
    {
      text: "whole",
      sender: { name: "Shop", photo: "/picture.svg" },
      image: { url: "/picture.svg" },
    },
  );
  await mount();
  await bell.click();
  await eventually(() => rows.locator("img.loaded").count(), 2);
  await eventually(() => rows.last().locator("img").count(), 0);
  assert.equal(await rows.last().locator("[part=avatar]").textContent(), "HD");
  assert.deepEqual(await rows.locator("[part=sender]").allTextContents(), ["Shop", "help desk"]);
  await page.clock.fastForward("02:30:00");
  await eventually(() => rows.first().locator("time").textContent(), "2 hr. ago");
});

test("opening marks seen, and leaves the badge until items are read", async (t) => {
  const { page, inbox, mount, bell, badge, tab, shows } = await scene(t);
  await inbox.send(...numbered(120));
  await mount();
  await eventually(badge, "99+");
  assert.equal((await inbox.counts()).unseen, 120);
  await bell.click();
  await eventually(inbox.counts, { total: 120, unread: 120, unseen: 0 });
  await tab("Unread");
  await page.getByRole("button", { name: "Mark all as read" }).click();
  await shows("all caught up");
  await eventually(badge, "");
  assert.equal((await inbox.counts()).unread, 0);
});

test("items are marked, archived, restored and deleted", async (t) => {
  const { inbox, mount, bell, badge, titles, tab, press } = await scene(t);
  await inbox.send("first", "a/b?c", "third");
  await mount();
  await bell.click();
  await press("first", "Mark as read");
  await eventually(badge, "2");
  await press("a/b?c", "Archive");
  await eventually(badge, "1");
  await tab("Unread");
  await eventually(titles, ["third"]);
  await tab("Archived");
  await press("a/b?c", "Move to inbox");
  await tab("Inbox");
  await eventually(titles, ["third", "a/b?c", "first"]);
  await press("first", "Mark as unread");
  await eventually(badge, "3");
  await press("a/b?c", "Delete");
  assert.equal((await inbox.counts()).total, 3);
  await press("a/b?c", "Delete for good?");
  await eventually(titles, ["third", "first"]);
  await eventually(inbox.counts, { total: 2, unread: 2, unseen: 0 });
});

test("a change that the server did not take is undone, and says so", async (t) => {
  const { page, inbox, mount, bell, titles, press, shows } = await scene(t);
  await inbox.send("one");
  await page.route("**/mark", (route) => route.abort());
  await mount();
  await bell.click();
  await press("one", "Archive");
  await shows("Couldn’t save");
  assert.deepEqual(await titles(), ["one"]);
});

test("scrolling loads every item once, and a reconnect keeps the place", async (t) => {
  const { tidings, page, inbox, mount, bell, rows, titles, shows } = await scene(t);
  await inbox.send(...numbered(70));
  await mount();
  await bell.click();
  await eventually(() => rows.count(), 20);
  for (const count of [40, 60, 70]) {
    await rows.last().scrollIntoViewIfNeeded();
    await eventually(() => rows.count(), count);
  }
  assert.deepEqual(await titles(), numbered(70).reverse());

  await tidings.kill();
  await shows("No connection");
  await tidings.start();
  await inbox.call("DELETE", "items/n0");
  await eventually(titles, numbered(70).slice(1).reverse());
  assert.ok(await page.getByRole("tabpanel").evaluate((list) => list.scrollTop > 1000));
});

test("a link is followed and its item is read", async (t) => {
  const { site, page, inbox, mount, bell, rows } = await scene(t);
  await inbox.send({ title: "Shipped", url: "/orders/17" });
  await mount();
  await bell.click();
  await eventually(async () => (await inbox.counts()).unseen, 0);
  await rows.click();
  await page.waitForURL(`${site.url}/orders/17`);
  await eventually(async () => (await inbox.counts()).unread, 0);
});

test("a router can take over a click", async (t) => {
  const { site, page, inbox, mount, bell, rows, badge } = await scene(t);
  await inbox.send({ title: "Shipped", url: "/orders/17", data: { order: 17 } });
  await mount();
  await page.evaluate(() => {
    document.addEventListener("tidings-click", (event) => {
      event.preventDefault();
      window.routed = [event.detail.url, event.detail.item.data];
    });
  });
  await bell.click();
  await rows.click();
  await eventually(badge, "");
  const routed = await page.evaluate(() => window.routed);
  assert.deepEqual(routed, [`${site.url}/orders/17`, { order: 17 }]);
  assert.equal(page.url(), `${site.url}/`);
  assert.equal(await page.getByRole("dialog").count(), 0);
});

test("long text is folded until it is asked for", async (t) => {
  const { inbox, mount, bell, rows, press } = await scene(t);
  const isCut = () => rows.locator("[part=text]").evaluate((p) => p.scrollHeight > p.clientHeight);
  await inbox.send({ title: "Terms", text: "A line.\n".repeat(10) });
  await mount();
  await bell.click();
  assert.equal(await isCut(), true);
  await press("Terms", "Show more");
  assert.equal(await isCut(), false);
});
