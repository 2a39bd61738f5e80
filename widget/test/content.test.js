import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, scene } from "./support/scene.js";

for (const [where, newer] of [
  ["the first page", 1],
  ["a later page", 30],
]) {
  test(`a correction shows on ${where}, and keeps the item's place and state`, async (t) => {
    const { tidings, page, inbox, mount, bell, badge, rows, titles } = await scene(t);
    const fillers = Array.from({ length: newer }, (_, index) => `filler ${index}`);
    const expected = (...last) => [...fillers.toReversed(), ...last, "oldest"];
    await inbox.send("oldest", { id: "direct", title: "direct", text: "10 minutes", url: "/old" });
    await tidings.call("POST", "messages", { to: "broadcast", id: "all", title: "all" });
    await inbox.counts();
    await inbox.send(...fillers);
    await inbox.call("POST", "mark", { ids: ["direct"], read: true });
    await mount();
    await bell.click();
    await rows.last().scrollIntoViewIfNeeded();
    await eventually(titles, expected("all", "direct"));
    const [broadcast, direct] = [rows.nth(newer), rows.nth(newer + 1)];
    await direct.getByRole("link").focus();
    const box = await direct.boundingBox();

    await tidings.call("PATCH", "messages/direct", { text: "2 minutes", url: "/new" });
    await eventually(() => direct.locator("[part=text]").textContent(), "2 minutes");
    await tidings.call("PATCH", "messages/all", { title: "corrected" });
    await eventually(titles, expected("corrected", "direct"));
    assert.match(await page.locator("a:focus").getAttribute("href"), /\/new$/);
    assert.deepEqual(await direct.boundingBox(), box);
    assert.equal(await direct.getAttribute("part"), "item");
    assert.equal(await broadcast.getAttribute("part"), "item unread");
    assert.equal(await badge(), `${newer + 2}`);
  });
}

test("one broadcast reads in each recipient's language", async (t) => {
  const files = { "templates/news/title.txt": "Hello", "templates/news/zh/title.txt": "你好" };
  const { tidings, inbox, mount, set, bell, titles, shows } = await scene(t, {}, files);
  const other = tidings.inbox("other");
  await inbox.call("PATCH", "profile", { locale: "zh-TW" });
  await other.call("PATCH", "profile", { locale: "fr" });
  await mount();
  await bell.click();
  await shows("No notifications yet");
  await tidings.call("POST", "messages", { to: "broadcast", template: "news" });
  await eventually(titles, ["你好"]);
  await set({ recipient: "other", token: await other.token() });
  await eventually(titles, ["Hello"]);
});
