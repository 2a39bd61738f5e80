import assert from "node:assert/strict";
import { scene } from "./scene.js";
import { KEY } from "./tidings.js";

const FILES = {
  "templates/welcome/title.txt": "Welcome, {{ name }}",
};

/** A scene, logged in to the console. Its test fails if a page asks another origin for anything. */
export async function consoleScene(t, contextOptions = {}) {
  const { tidings, site, page } = await scene(t, contextOptions, FILES);
  const strays = [];
  page.on("request", (request) => {
    // The scene began on the site, whose icon the browser may fetch late.
    if (request.url() === `${site.url}/picture.svg`) return;
    if (!request.url().startsWith(`${tidings.url}/console`)) strays.push(request.url());
  });
  t.after(() => assert.deepEqual(strays, []));

  const open = (path) => page.goto(`${tidings.url}/console${path}`);
  /** Clicks what leads to another page, and waits for that page. */
  const leaveBy = (locator) => Promise.all([page.waitForEvent("load"), locator.click()]);
  const press = (name, within = page) => leaveBy(within.getByRole("button", { name, exact: true }));
  const logIn = async (key) => {
    await page.getByLabel("Key").fill(key);
    await press("Log in");
  };
  await open("");
  await logIn(KEY);

  return {
    ...{ tidings, site, page, open, press, logIn },
    follow: (name) => leaveBy(page.getByRole("link", { name, exact: true })),
    text: (selector = "main") => page.locator(selector).innerText(),
    /** Sends the messages to a queue, whose worker rejects each with `errorOf(message)`. */
    async kill(queue, messages, errorOf) {
      const addressed = messages.map((message) => ({ to: `queue:${queue}`, ...message }));
      await tidings.call("POST", "batches", { messages: addressed });
      for (let left = messages.length; left > 0; ) {
        const { deliveries } = await tidings.call("POST", `queues/${queue}/pull`, { wait: "30s" });
        const reject = deliveries.map(({ token, message }) => ({ token, error: errorOf(message) }));
        await tidings.call("POST", `queues/${queue}/settle`, { reject });
        left -= reject.length;
      }
    },
    async statusOf(id) {
      const { deliveries } = await tidings.call("GET", `messages/${encodeURIComponent(id)}`);
      return deliveries[0].status;
    },
  };
}
