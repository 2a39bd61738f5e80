// Prints how many messages a second the TypeScript client sends, and then works.
// Usage: node client.mjs MESSAGES, with TIDINGS_URL and TIDINGS_API_KEY set.

import { randomBytes } from "node:crypto";
import { Tidings } from "../clients/typescript/dist/index.js";

const BATCH = 500;

const count = Number(process.argv[2]);
const texts = Array.from({ length: count }, () => randomBytes(128).toString("hex"));
const tidings = new Tidings({ url: process.env.TIDINGS_URL, key: process.env.TIDINGS_API_KEY });
const worker = tidings.worker("client");
const arrived = [];
worker.on(null, ({ message }) => {
  if (arrived.push(message.text) === count) worker.stop();
});

const started = performance.now();
for (let first = 0; first < count; first += BATCH) {
  await tidings.sendBatch(texts.slice(first, first + BATCH).map((text) => ({ to: "queue:client", text })));
}
const sent = performance.now();
await worker.run();
const worked = performance.now();

if (arrived.sort().join() !== texts.sort().join()) throw new Error("not every message arrived exactly once");
console.log(JSON.stringify({ send: (count * 1000) / (sent - started), work: (count * 1000) / (worked - sent) }));
