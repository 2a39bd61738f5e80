import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { eventually, scene } from "./support/scene.js";

/** A scene with a mail destination, whose server is never given any mail. */
async function withMail(t, options = {}) {
  const smtp = createServer((socket) => socket.destroy());
  await once(smtp.listen(0, "127.0.0.1"), "listening");
  t.after(() => smtp.close());
  const config = `[destinations.mail]
    kind = "smtp"
    url = "smtp://127.0.0.1:${smtp.address().port}"
    from = "shop@example.com"`;
  return withControls(await scene(t, options, { "tidings.toml": config }));
}

function withControls(given) {
  const { page, inbox, mount, bell } = given;
  const stored = () => inbox.call("GET", "preferences");
  return {
    ...given,
    stored,
    store: (preferences) => inbox.call("PUT", "preferences", preferences),
    box: (name) => page.getByRole("checkbox", { name, exact: true }),
    mutes: async () =>
      (await stored()).muted.map((m) => `${m.category ?? "*"}/${m.destination ?? "*"}`).sort(),
    /** Each row as its label and its boxes: x for on, o for off, - for partly on. */
    grid: () =>
      page.locator("tbody tr").evaluateAll((rows) =>
        rows.map((row) => {
          const mark = (box) => (box.indeterminate ? "-" : "ox"[Number(box.checked)]);
          return `${row.textContent} ${[...row.querySelectorAll("input")].map(mark).join("")}`;
        }),
      ),
    async open(attributes) {
      await mount(attributes);
      await bell.click();
      await page.locator("[part=open-preferences]").click();
    },
  };
}

test("muting stops the next item and broadcast, but not a required one", async (t) => {
  const { tidings, page, inbox, mount, bell, titles, box, grid, mutes } = withControls(
    await scene(t),
  );
  await inbox.send({ title: "before", category: "offers" });
  await mount();
  await bell.click();
  await eventually(titles, ["before"]);
  await page.getByRole("button", { name: "Preferences" }).click();
  await eventually(grid, ["Everything x", "offers x"]);
  assert.equal(await box("Quiet hours").count(), 0);
  await box("offers: Inbox").uncheck();
  await eventually(mutes, ["offers/inbox"]);
  await page.getByRole("button", { name: "Back" }).click();
  for (const to of [`inbox:${inbox.recipient}`, "broadcast"]) {
    await tidings.call("POST", "messages", { to, title: "muted", category: "offers" });
    await tidings.call("POST", "messages", {
      to,
      title: to[0],
      category: "offers",
      required: true,
    });
  }
  await eventually(titles, ["b", "i", "before"]);
  assert.equal((await inbox.counts()).total, 3);
});

test("lifting one box of a wider mute leaves the others muted", async (t) => {
  const { store, open, box, grid, mutes } = await withMail(t);
  await store({ muted: [{}] });
  await open({ categories: "a, b" });
  await eventually(grid, ["Everything oo", "a oo", "b oo"]);
  await box("a: Email").check();
  await eventually(mutes, ["*/inbox", "b/mail"]);
  await eventually(grid, ["Everything o-", "a ox", "b oo"]);
  await box("Everything: Inbox").check();
  await eventually(mutes, ["b/mail"]);
  await box("Everything: Email").click();
  await eventually(grid, ["Everything xo", "a xo", "b xo"]);
  await box("Everything: Email").click();
  await eventually(mutes, []);
});

test("quick changes, and those of another device, are all kept", async (t) => {
  const { page, store, open, box, grid, mutes } = await withMail(t);
  await store({ muted: [{ category: "old" }] });
  await open({ categories: "a" });
  await eventually(grid, ["Everything --", "a xx", "old oo"]);
  await store({ muted: [{ category: "old" }, { category: "new", destination: "mail" }] });
  let letGo;
  const isLetGo = new Promise((resolve) => {
    letGo = resolve;
  });
  await page.route("**/preferences", (route) => isLetGo.then(() => route.continue()));
  for (const name of ["a: Inbox", "a: Email", "old: Inbox"]) await box(name).click();
  letGo();
  await eventually(mutes, ["a/inbox", "a/mail", "new/mail", "old/mail"]);
  await eventually(grid, ["Everything --", "a oo", "old xo", "new xo"]);
  assert.equal(await page.locator("input:focus").getAttribute("aria-label"), "old: Inbox");
});

test("quiet hours are saved with the browser's time zone, and read back", async (t) => {
  const { page, store, stored, open, box } = await withMail(t, { timezoneId: "Asia/Tokyo" });
  const hours = async () => (await stored()).quiet_hours ?? null;
  const [from, to] = ["From", "To"].map((name) => page.getByLabel(name, { exact: true }));
  const times = async () => [await from.inputValue(), await to.inputValue()];
  await open();
  await box("Quiet hours").check();
  await from.fill("21:30");
  await eventually(hours, { from: "21:30", to: "07:00", time_zone: "Asia/Tokyo" });
  await to.fill("21:30");
  await page.getByText("choose two different times").waitFor();
  await to.blur();
  await eventually(times, ["21:30", "07:00"]);

  await store({ quiet_hours: { from: "24:00", to: "6:15", time_zone: "Europe/Paris" } });
  await page.reload();
  await open();
  await eventually(times, ["00:00", "06:15"]);
  await page.getByText("Time zone: Europe/Paris").waitFor();
  await box("Quiet hours").uncheck();
  await eventually(hours, null);
});

test("a failure is shown, and the control goes back", async (t) => {
  const { tidings, page, store, open, box, grid, shows } = await withMail(t);
  await store({ quiet_hours: { from: "22:00", to: "07:00" } });
  await page.route("**/choices", (route) => route.abort(), { times: 1 });
  await open({ categories: "a" });
  await shows("Couldn’t load preferences");
  await page.getByRole("button", { name: "Try again" }).click();
  await eventually(grid, ["Everything xx", "a xx"]);
  await tidings.kill();
  await box("a: Email").click();
  await shows("Couldn’t save that change");
  await eventually(grid, ["Everything xx", "a xx"]);
  await page.getByLabel("From").fill("20:00");
  await eventually(() => page.getByLabel("From").inputValue(), "22:00");
});

test("preferences work by keyboard, and what arrives behind them stays unseen", async (t) => {
  const { page, inbox, mount, bell, badge, grid, mutes } = await withMail(t);
  const type = async (keys, expected) => {
    for (const key of keys.split(" ")) await page.keyboard.press(key);
    await eventually(() => page.locator("dialog :focus").getAttribute("aria-label"), expected);
  };
  await mount();
  await bell.click();
  await type("Shift+Tab Shift+Tab Enter", "Back to notifications");
  await eventually(grid, ["Everything xx"]);
  await inbox.send("one");
  await eventually(badge, "1");
  await type("Tab Tab Tab Space", "Everything: Email");
  await eventually(mutes, ["*/mail"]);
  assert.equal((await inbox.counts()).unseen, 1);
  await type("Shift+Tab Shift+Tab Shift+Tab Enter", "Preferences");
  await eventually(inbox.counts, { total: 1, unread: 1, unseen: 0 });
});

test("labels stay text, and the page can hide the preferences", async (t) => {
  const { tidings, page, set, open, box, grid, shows } = await withMail(t);
  await open({ categories: '{"__proto__": "<b>A</b>"}', destinations: '{"mail": "<i>Post"}' });
  await box("<b>A</b>: <i>Post").waitFor();
  const other = tidings.inbox("other");
  await set({ recipient: "other", token: await other.token(), categories: "{broken" });
  await page.getByRole("button", { name: "Preferences" }).click();
  await eventually(grid, ["Everything xx"]);
  await set({ preferences: "off" });
  await shows("No notifications yet");
  assert.equal(await page.getByRole("button", { name: "Preferences" }).count(), 0);
});

for (const [theme, locale, width] of [
  ["light", "en", 1000],
  ["light", "en", 380],
  ["dark", "zh", 1000],
]) {
  test(`axe finds nothing in the preferences: ${theme}, ${locale}, ${width} px`, async (t) => {
    const { page, store, open, audit } = await withMail(t, { viewport: { width, height: 640 } });
    const muted = [{ destination: "mail" }, { category: "x".repeat(60) }];
    await store({ muted, quiet_hours: { from: "22:00", to: "07:00", time_zone: "Europe/Paris" } });
    await open({ theme, locale, categories: '{"orders": "Order updates", "offers": "Offers"}' });
    await page.getByRole("table").waitFor();
    await audit();
    const form = page.locator("[part=preferences]");
    assert.ok(await form.evaluate((form) => form.scrollWidth <= form.clientWidth));
  });
}
