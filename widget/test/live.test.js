import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, scene } from "./support/scene.js";

function watchStreams(page) {
  const streams = { opened: 0, ended: 0 };
  const count = (name) => (request) => {
    if (request.url().includes("/stream")) streams[name]++;
  };
  page.on("request", count("opened"));
  page.on("requestfailed", count("ended"));
  page.on("requestfinished", count("ended"));
  return () => streams;
}

import { KEY } from "./support/tidings.js";

test("arrivals, and changes from another device, show at once", async (t) => {
  const { tidings, page, inbox, mount, bell, badge, titles, shows } = await scene(t);
  await mount();
  await bell.click();
  await shows("No notifications yet");
  await inbox.send("one");
  await eventually(titles, ["one"]);
  await page.getByRole("status").filter({ hasText: "New notification: one" }).waitFor();
  await inbox.send("two", "three");
  await eventually(titles, ["three", "two", "one"]);
  await tidings.call("POST", "messages", { to: "broadcast", title: "everyone" });
  await eventually(titles, ["everyone", "three", "two", "one"]);
  await eventually(inbox.counts, { total: 4, unread: 4, unseen: 0 });

  await inbox.call("POST", "mark", { ids: ["one"], read: true });
  await inbox.call("POST", "mark", { ids: ["two"], archived: true });
  await inbox.call("DELETE", "items/three");
  await eventually(titles, ["everyone", "one"]);
  await eventually(badge, "1");
});

test("an item that arrives while a page is on its way is not lost", async (t) => {
  const { page, inbox, mount, bell, badge, titles, tab } = await scene(t);
  await inbox.send("early");
  await mount();
  await eventually(badge, "1");
  await page.route("**/items?*", async (route) => {
    const response = await route.fetch();
    await inbox.send("late");
    await eventually(badge, "2");
    await route.fulfill({ response });
  });
  await bell.click();
  await tab("Unread");
  await eventually(titles, ["late", "early"]);
  await page.unrouteAll({ behavior: "wait" });
});

test("list and badge are right after the server is restored from a backup", async (t) => {
  const { tidings, inbox, mount, bell, badge, titles, shows } = await scene(t);
  await inbox.send("kept", "deleted later");
  await tidings.kill();
  await tidings.copyStore("backup");
  await tidings.start();
  await mount();
  await bell.click();
  await inbox.send("lost");
  await inbox.call("DELETE", "items/deleted later");
  await inbox.call("POST", "mark", { ids: ["kept"], read: true });
  await eventually(titles, ["lost", "kept"]);
  await eventually(badge, "1");

  await tidings.kill();
  await shows("No connection");
  assert.deepEqual(await titles(), ["lost", "kept"]);
  await tidings.start("backup");
  await eventually(titles, ["deleted later", "kept"]);
  await eventually(badge, "2");
  await inbox.send("new");
  await eventually(titles, ["new", "deleted later", "kept"]);
});

test("an expired token is renewed", async (t) => {
  const { page, inbox, element, mount, badge } = await scene(t);
  let renewals = 0;
  await page.exposeFunction("renew", () => inbox.token(++renewals < 2 ? "2s" : "1h"));
  await mount({ token: null });
  await element.evaluate((element) => {
    element.getToken = window.renew;
  });
  await eventually(() => renewals, 2);
  await inbox.send("one");
  await eventually(badge, "1");
  assert.equal(renewals, 2);
});

test("a getToken that fails is tried again", async (t) => {
  const { inbox, element, mount, badge } = await scene(t);
  await inbox.send("one");
  await mount({ token: null });
  const setGetToken = (element, token) => {
    let calls = 0;
    element.getToken = () => (calls++ ? token : Promise.reject(new Error("down")));
  };
  await element.evaluate(setGetToken, await inbox.token());
  await eventually(badge, "1");
});

test("with no way to renew it signs out, until it is given a token", async (t) => {
  const { inbox, mount, set, bell, badge, titles, shows } = await scene(t);
  await inbox.send("private");
  await mount();
  await bell.click();
  await eventually(titles, ["private"]);
  await set({ token: null });
  await shows("signed out");
  await set({ token: await inbox.token("4s") });
  await eventually(titles, ["private"]);
  await shows("signed out");
  assert.deepEqual([await titles(), await badge()], [[], ""]);
});

test("another recipient never sees the last one's items", async (t) => {
  const { tidings, inbox, mount, set, bell, badge, titles, shows } = await scene(t);
  const other = tidings.inbox("other");
  await inbox.send("mine");
  await other.send("theirs");
  await mount();
  await bell.click();
  await eventually(titles, ["mine"]);
  await set({ recipient: other.recipient });
  assert.deepEqual([await titles(), await badge()], [[], ""]);
  await shows("signed out");
  await set({ token: await other.token() });
  await eventually(titles, ["theirs"]);
});

test("a hidden tab gives up its stream and catches up; so does a removed element", async (t) => {
  const { page, inbox, element, mount, badge } = await scene(t);
  const streams = watchStreams(page);
  // A headless page is always visible.
  const setHidden = (value) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await inbox.send("one");
  await mount();
  await eventually(badge, "1");
  await setHidden(true);
  await eventually(streams, { opened: 1, ended: 1 });
  await inbox.send("two");
  await setHidden(false);
  await eventually(badge, "2");
  await element.evaluate((element) => element.remove());
  await eventually(streams, { opened: 2, ended: 2 });
});

test("a silent stream is replaced", async (t) => {
  const { page, inbox, mount, badge } = await scene(t);
  const streams = watchStreams(page);
  await page.clock.install();
  await inbox.send("one");
  await mount();
  await eventually(badge, "1");
  await page.clock.fastForward(41_000);
  await eventually(streams, { opened: 2, ended: 1 });
});

test("a server that sheds streams is asked less and less often", async (t) => {
  const { page, mount, bell, shows } = await scene(t);
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 60_000);
  await page.evaluate(() => {
    window.asked = [];
    Math.random = () => 1;
    window.fetch = async () => {
      window.asked.push(Date.now());
      return { ok: true, status: 200, body: null };
    };
  });
  await mount();
  await page.clock.runFor(100_000);
  const asked = await page.evaluate(() => window.asked);
  const waits = asked.slice(1).map((time, index) => (time - asked[index]) / 1000);
  assert.deepEqual(waits, [1, 2, 4, 8, 16, 30, 30]);
  await bell.click();
  await shows("No connection");
});

test("the admin key in place of a token is not used, and the console says why", async (t) => {
  const { inbox, page, mount, set, bell, titles, shows } = await scene(t);
  await inbox.send("private");
  await mount();
  await bell.click();
  const warned = page.waitForEvent("console", (line) => line.text().includes("never a key"));
  await set({ token: null });
  await set({ token: KEY });
  await warned;
  await shows("signed out");
  assert.deepEqual(await titles(), []);
});
