import assert from "node:assert/strict";
import { test } from "node:test";
import axe from "axe-core";
import { consoleScene } from "./support/console.js";
import { eventually } from "./support/scene.js";

const numbered = (prefix, count) =>
  Array.from({ length: count }, (_, index) => ({ id: `${prefix}-${index}` }));

test("an operator finds a dead delivery, reads why, and replays it", async (t) => {
  const { tidings, follow, press, text, kill, statusOf } = await consoleScene(t);
  await kill("orders", [{ id: "order-7" }], () => "the card of ana@example.com was declined");

  // The overview was opened before, and shows it without a reload.
  await follow("1 dead");
  assert.match(await text(), /the card of … was declined/);
  await follow("order-7");
  assert.match(await text(".timeline"), /Attempt 1: rejected.*ana@example.com was declined/s);
  await press("Replay");
  assert.match(await text(), /Replayed 1 delivery\./);
  assert.equal(await statusOf("order-7"), "pending");

  const { deliveries } = await tidings.call("POST", "queues/orders/pull", {});
  await tidings.call("POST", "queues/orders/settle", { ack: [deliveries[0].token] });
  await eventually(() => text("h3 .badge"), "delivered");
});

test("a bulk replay or cancel asks with the count, and touches only its cause", async (t) => {
  const { page, open, press, text, kill, statusOf } = await consoleScene(t);
  const messages = [...numbered("slow", 3), ...numbered("bad", 2)];
  await kill("orders", messages, ({ id }) => (id.startsWith("slow") ? "timed out" : "no address"));
  const statuses = () => Promise.all(["slow-0", "bad-0"].map(statusOf));

  await open("/dead");
  await press("Replay…", page.getByRole("row", { name: "timed out" }));
  assert.deepEqual(await statuses(), ["dead", "dead"]);
  await press("Replay 3 deliveries");
  assert.deepEqual(await statuses(), ["pending", "dead"]);
  await press("Cancel all…");
  await press("Cancel 2 deliveries");
  assert.deepEqual(await statuses(), ["pending", "cancelled"]);
  assert.match(await text(), /No delivery is dead/);
});

test("a destination is paused and resumed by keyboard, and updates keep the focus", async (t) => {
  const { tidings, page, text } = await consoleScene(t);
  await tidings.call("POST", "messages", { to: "queue:orders" });
  await page.getByRole("button", { name: "Pause queue:orders" }).focus();
  await tidings.call("POST", "messages", { to: "queue:orders" });
  await eventually(() => text("[id*=orders] [data-label=Pending]"), "2");
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Resume queue:orders" }).press("Enter");
  await page.getByRole("button", { name: "Pause queue:orders" }).waitFor();

  await tidings.kill();
  assert.match(await page.getByRole("alert").innerText(), /cannot be updated/);
});

test("the overview says why a destination's deliveries wait", async (t) => {
  const { tidings, page } = await consoleScene(t);
  await tidings.call("POST", "messages", { to: "queue:orders" });
  const { deliveries } = await tidings.call("POST", "queues/orders/pull", {});
  const retry = [{ token: deliveries[0].token, error: "the warehouse is closed" }];
  await tidings.call("POST", "queues/orders/settle", { retry });
  await page.getByRole("row", { name: "queue:orders retrying the warehouse is closed" }).waitFor();
});

test("the log is searched by id, address, status and time, and is paged", async (t) => {
  const { tidings, page, open, follow, press, kill } = await consoleScene(t);
  await kill("orders", [{ id: "lost" }], () => "no");
  await tidings.inbox("ana").send(...numbered("note", 51));
  const ids = () => page.locator("tbody th").allInnerTexts();
  const search = async (label, value) => {
    await open("/log");
    const field = page.getByLabel(label);
    await (label === "Status" ? field.selectOption(value) : field.fill(value));
    await press("Search");
    return ids();
  };

  assert.deepEqual(await search("Message id", "note-3"), ["note-3"]);
  assert.deepEqual(await search("Message id", "unknown"), []);
  assert.deepEqual(await search("Status", "dead"), ["lost"]);
  assert.deepEqual(await search("Before", "2020-01-01T00:00"), []);
  assert.equal((await search("From", "2020-01-01T00:00")).length, 50);
  await search("Address", "inbox:");
  assert.match(await page.getByRole("alert").innerText(), /needs a name/);
  await search("Address", "inbox:ana");
  await follow("Older");
  assert.deepEqual(await ids(), ["note-0"]);
});

test("a broadcast is previewed, sent once if confirmed twice, and recalled", async (t) => {
  const { tidings, page, open, press, text } = await consoleScene(t);
  const sent = async () => (await tidings.call("GET", "deliveries")).items.length;
  await open("/send");
  await page.getByRole("textbox", { name: "To", exact: true }).fill("broadcast");
  await page.getByLabel("Template").selectOption("welcome");
  await press("Preview");
  assert.match(await page.getByRole("alert").innerText(), /template: .*undefined/);
  await page.getByLabel("Variables").fill('{"name": "Ana"}');
  await press("Preview");
  assert.match(await text(), /This goes to every inbox.*Welcome, Ana/s);
  assert.equal(await sent(), 0);

  await page.locator("main form").evaluate(async (form) => {
    await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  });
  assert.equal(await sent(), 1);
  await press("Send");
  assert.equal(await sent(), 1);

  const message = page.url();
  await open("/inbox?recipient=ana");
  assert.match(await text(), /No items here/, "a look collects nothing");
  assert.equal((await tidings.inbox("ana").counts()).total, 1);
  await page.reload();
  assert.match(await text(), /Welcome, Ana.*unseen/s);
  await page.goto(message);
  await press("Recall…");
  await press("Recall");
  assert.equal((await tidings.inbox("ana").counts()).total, 0);
});

test("a key is shown once and opens its own pages, until it is revoked", async (t) => {
  const { tidings, page, open, press, logIn, text } = await consoleScene(t);
  await open("/keys");
  for (const name of ["spare", "night shift"]) {
    await page.getByLabel("Name").fill(name);
    await page.getByLabel(/^read/).check();
    await press("Create key");
  }
  const key = await text("#made");
  await press("Revoke spare");
  await press("Revoke");
  assert.deepEqual(await page.locator("tbody th").allInnerTexts(), ["night shift"]);
  assert.ok(!(await page.content()).includes(key));

  await press("Log out");
  await open("/alerts");
  await logIn(key);
  assert.equal(await text("h1"), "Alerts");
  const tabs = await page.locator("header nav a").allInnerTexts();
  assert.deepEqual(tabs, ["Overview", "Send log", "Dead", "Suppressed", "Alerts"]);
  await tidings.call("DELETE", "keys/night%20shift");
  await page.getByRole("button", { name: "Log in" }).waitFor();
});

test("markup in every field of a message stays text", async (t) => {
  const { tidings, site, page, open, press, text, kill } = await consoleScene(t);
  const markup = `"'></textarea></title><img class=planted src=${site.url}/planted.svg>`;
  const each = (names) => Object.fromEntries(names.split(" ").map((name) => [name, markup]));
  const message = {
    ...each("id type title text html reply_to category event service order_key"),
    to: ["queue:orders", `inbox:${markup}`, `queue:${markup}`],
    url: "javascript:document.title='planted'",
    cc: [markup],
    data: { [markup]: markup },
    sender: each("id kind name photo"),
    image: each("url"),
    attachments: [{ name: markup, content: "" }],
  };
  await kill("orders", [message], () => markup);
  await tidings.call("POST", "keys", { name: markup, scopes: ["read"] });
  const isText = async () => {
    assert.ok((await text()).includes("<img class=planted"), page.url());
    assert.equal(await page.locator(".planted, a[href^=javascript]").count(), 0, page.url());
  };

  const encoded = encodeURIComponent(markup);
  const pages = ["", `/log?id=${encoded}`, "/dead", "/keys", `/inbox?recipient=${encoded}`];
  for (const path of [...pages, `/message?id=x${encoded}`, `/message?id=${encoded}`]) {
    await open(path);
    await isText();
  }
  await press("Recall…");
  await isText();
  await open("/send");
  await page.getByRole("textbox", { name: "To", exact: true }).fill(`inbox:${markup}`);
  await page.getByRole("textbox", { name: "Text", exact: true }).fill(markup);
  await press("Preview");
  await isText();
  await press("Edit");
  assert.equal(await page.locator("[name=text]").inputValue(), markup);
});

test("a page of another origin cannot submit its forms, even with the token", async (t) => {
  const { tidings, site, page, press, kill, open, statusOf } = await consoleScene(t);
  await kill("orders", [{ id: "order-7" }], () => "no");
  const csrf = await page.locator("header [name=csrf]").inputValue();

  // Another port is the same site, so the browser does send the cookie.
  const other = await page.context().newPage();
  await other.goto(site.url);
  const fields = { csrf, action: "Replay", destination: "queue:orders" };
  await other.evaluate(
    ([action, fields]) => {
      const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
      const form = make("form", { method: "post", action });
      form.append(...Object.entries(fields).map(([name, value]) => make("input", { name, value })));
      document.body.appendChild(form).submit();
    },
    [`${tidings.url}/console/sweep`, fields],
  );
  assert.match(await other.getByRole("alert").innerText(), /not sent from the console's own/);
  assert.equal(await statusOf("order-7"), "dead");

  await open("/message?id=order-7");
  await press("Replay");
  assert.equal(await statusOf("order-7"), "pending");
});

for (const [colorScheme, width] of [
  ["light", 1280],
  ["dark", 380],
]) {
  test(`each page fits ${width} px, and passes axe when ${colorScheme}`, async (t) => {
    const viewport = { width, height: 800 };
    const { tidings, page, open, kill } = await consoleScene(t, { colorScheme, viewport });
    const long = "x".repeat(150);
    await kill("orders", [{ id: long, text: long }], () => long);
    await tidings.inbox("ana").send(`a${long}`);
    await tidings.call("POST", "keys", { name: long, scopes: ["read"] });
    const pages = ["", "/log", "/dead", "/inbox?recipient=ana", "/send", "/alerts", "/keys"];
    for (const path of [...pages, `/message?id=${long}`, "/nowhere", "/login"]) {
      await open(path);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, path);
      await page.evaluate(axe.source);
      const { violations } = await page.evaluate(() => axe.run());
      const found = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`);
      assert.deepEqual(found, [], path);
    }
  });
}
