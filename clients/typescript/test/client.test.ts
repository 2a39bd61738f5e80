// Runs the installed package against the server that TIDINGS_BIN names.
import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type ItemFilter,
  Reject,
  signToken,
  Tidings,
  UnreachableError,
  type Worker,
} from "tidings-client";

const key = "key-".repeat(10);
const secret = "secret-".repeat(6);
let folder: string;
let url: string;
let server: ChildProcess;
let tidings: Tidings;

function start() {
  server = spawn(`${process.env.TIDINGS_BIN}`, ["serve", "--listen", new URL(url).host], {
    cwd: folder,
    env: { TIDINGS_API_KEY: key, TIDINGS_TOKEN_SECRET: secret },
    stdio: "ignore",
  });
}

async function kill() {
  if (server.kill("SIGKILL")) await once(server, "exit");
}

beforeEach(async () => {
  folder = mkdtempSync(join(tmpdir(), "tidings-"));
  const free = createServer().listen(0, "127.0.0.1");
  await once(free, "listening");
  url = `http://127.0.0.1:${(free.address() as AddressInfo).port}`;
  await once(free.close(), "close");
  start();
  tidings = new Tidings({ url, key });
  await tidings.inbox("ready").counts();
});

afterEach(async () => {
  await kill();
  rmSync(folder, { recursive: true });
});

function work(worker: Worker) {
  const watchdog = setTimeout(() => worker.stop(), 20_000);
  return worker.run().finally(() => clearTimeout(watchdog));
}

const sendLane = (...numbers: number[]) =>
  tidings.sendBatch(
    numbers.map((n) => ({ id: `${n}`, to: "queue:q", order_key: "lane", timestamp: n })),
  );

async function states(...ids: string[]) {
  const messages = await Promise.all(ids.map((id) => tidings.status(id)));
  return messages.map(({ deliveries: [{ status, attempts }] }) => `${status} ${attempts}`);
}

async function itemIds(recipient: string, filter?: ItemFilter) {
  const ids = [];
  for await (const item of tidings.inbox(recipient).items(filter)) ids.push(item.id);
  return ids;
}

test("a repeat is a duplicate, and a change is a typed error", async () => {
  const message = { id: "a/b ?é", to: "queue:q", data: { n: 1 } };
  assert.equal((await tidings.send(message)).duplicate, false);
  assert.equal((await tidings.send(message)).duplicate, true);
  assert.deepEqual((await tidings.status(message.id)).data, { n: 1 });
  const conflict = { name: "ProblemError", status: 409, type: "urn:tidings:conflict" };
  await assert.rejects(tidings.send({ ...message, to: "queue:other" }), conflict);
});

test("a send outlasts a restart", async () => {
  await kill();
  const impatient = new Tidings({ url, key, retryForMs: 100 });
  const sending = tidings.send({ to: "inbox:a" });
  await assert.rejects(impatient.send({ to: "inbox:a" }), UnreachableError);
  start();
  const { id } = await sending;
  assert.deepEqual(await itemIds("a"), [id]);
});

test("a send whose answer is late is stored once", async () => {
  server.kill("SIGSTOP");
  setTimeout(() => server.kill("SIGCONT"), 1000);
  await new Tidings({ url, key, timeoutMs: 200 }).send({ to: "inbox:a" });
  assert.equal((await tidings.inbox("a").counts()).total, 1);
});

test("an inbox is paged, polled, marked and deleted from", async () => {
  const inbox = tidings.inbox("driver:4/2");
  await tidings.sendBatch([..."abc"].map((id) => ({ id, to: "inbox:driver:4/2" })));
  assert.deepEqual(await itemIds("driver:4/2", { limit: 2 }), ["c", "b", "a"]);
  assert.equal((await inbox.poll()).items.length, 3);
  assert.equal((await inbox.mark({ ids: ["a"], read: true })).unread, 2);
  assert.deepEqual(await itemIds("driver:4/2", { unread: false }), ["a"]);
  assert.deepEqual(await inbox.delete("b"), { total: 2, unread: 1, unseen: 0 });
  await assert.rejects(inbox.delete(".."), RangeError);
  assert.deepEqual(await inbox.subscribe("ops"), ["ops"]);
  assert.deepEqual(await inbox.topics(), ["ops"]);
  assert.deepEqual(await inbox.unsubscribe("ops"), []);
});

test("a token opens only its inbox", async () => {
  for (const key of [(await tidings.inbox("zoë").token()).token, await signToken(secret, "zoë")]) {
    const client = new Tidings({ url, key });
    assert.equal((await client.inbox("zoë").counts()).total, 0);
    await assert.rejects(client.inbox("other").counts(), { status: 403 });
  }
});

test("a lane stays in order through a failure and a reject", async () => {
  await sendLane(3, 1, 2, 4);
  const worker = tidings.worker("q", { onError() {} });
  const calls: string[] = [];
  worker.on(
    "text",
    ({ message, attempt }) => {
      calls.push(`${message.id}.${attempt}`);
      if (calls.at(-1) === "2.1") throw new Error("half a pair: \ud800");
      if (message.id === "3") throw new Reject("never");
      if (message.id === "4") worker.stop();
    },
    { concurrency: 4 },
  );
  await work(worker);
  assert.deepEqual(calls, ["1.1", "2.1", "2.2", "3.1", "4.1"]);
  assert.deepEqual(await states("2", "3", "4"), ["delivered 2", "dead 1", "delivered 1"]);
});

test("leases are renewed for running and waiting deliveries", async () => {
  await sendLane(1, 2);
  const worker = tidings.worker("q", { leaseMs: 2000 });
  await work(worker.on(null, ({ message }) => (message.id === "1" ? sleep(3000) : worker.stop())));
  assert.deepEqual(await states("1", "2"), ["delivered 1", "delivered 1"]);
});

test("what a busy worker cannot start goes to another", async () => {
  await tidings.sendBatch(["1", "2"].map((id) => ({ id, to: "queue:q" })));
  const [busy, other] = [tidings.worker("q"), tidings.worker("q")];
  other.on(null, () => other.stop());
  await work(busy.on(null, () => work(other).then(() => busy.stop())));
  assert.deepEqual(await states("1", "2"), ["delivered 1", "delivered 1"]);
});

test("each type has its own concurrency", async () => {
  const ids = ["a1", "a2", "b1", "b2"];
  await tidings.sendBatch(ids.map((id) => ({ id, to: "queue:q", type: id[0] })));
  const worker = tidings.worker("q");
  const waiting: (() => void)[] = [];
  const meet = () =>
    new Promise<void>((resolve) => {
      if (waiting.push(resolve) < 3) return;
      worker.stop();
      for (const release of waiting) release();
    });
  await work(worker.on("a", meet).on("b", meet, { concurrency: 2 }));
  assert.deepEqual(await states(...ids), [
    "delivered 1",
    "pending 0",
    "delivered 1",
    "delivered 1",
  ]);
});

test("a stop finishes what began and gives back the rest", async () => {
  await sendLane(1, 2);
  for (const second of ["pending 0", "delivered 1"]) {
    const worker = tidings.worker("q", { leaseMs: 600_000 });
    await work(worker.on(null, () => worker.stop()));
    assert.deepEqual(await states("1", "2"), ["delivered 1", second]);
  }
});

test("a worker waits for a server that is away", async () => {
  await sendLane(1);
  await kill();
  let errors = 0;
  const worker = tidings.worker("q", { onError: () => errors++ === 0 && start() });
  await work(worker.on(null, () => worker.stop()));
  assert.deepEqual(await states("1"), ["delivered 1"]);
});

test("a worker with a wrong key throws", async () => {
  const worker = new Tidings({ url, key: "wrong" }).worker("q").on(null, () => {});
  await assert.rejects(work(worker), { status: 401 });
});

test("an item follows the profile, the preferences and a correction", async () => {
  const inbox = tidings.inbox("ana");
  assert.deepEqual(await inbox.updateProfile({ locale: "de" }), await inbox.profile());
  const preferences = await inbox.setPreferences({ muted: [{ category: "ads" }] });
  assert.deepEqual(await inbox.preferences(), preferences);
  await tidings.send({ to: "inbox:ana", category: "ads" });
  await tidings.send({ id: "m", to: [{ address: "inbox:ana" }], title: "Soon" });
  await tidings.correct("m", { title: "Here", translations: { de: { title: "Da" } } });
  const titles = (await inbox.page()).items.map((item) => item.title);
  assert.deepEqual(titles, ["Da"]);
});
