import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cp, mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const KEY = "the-admin-key-of-the-widget-tests";
const binary =
  process.env.TIDINGS_BIN ??
  fileURLToPath(new URL("../../../target/debug/tidings", import.meta.url));

/** The real server, in a folder of its own. It comes back on the same port after a kill. */
export class Tidings {
  url;
  #folder;
  #process;

  /** `files`, by path, are put into its folder first. */
  async start(store = "store", files = {}) {
    this.#folder ??= await mkdtemp(join(tmpdir(), "tidings-widget-"));
    for (const [path, text] of Object.entries(files)) {
      await mkdir(dirname(join(this.#folder, path)), { recursive: true });
      await writeFile(join(this.#folder, path), text);
    }
    const listen = this.url ? new URL(this.url).host : "127.0.0.1:0";
    this.#process = spawn(resolve(binary), ["serve", "--listen", listen, "--store", store], {
      cwd: this.#folder,
      env: { TIDINGS_API_KEY: KEY },
    });
    let log = "";
    this.#process.stderr.on("data", (bytes) => {
      log += bytes;
    });
    const [line] = await Promise.race([
      once(createInterface(this.#process.stdout), "line"),
      once(this.#process, "close"),
    ]);
    this.url = /^Tidings is listening on (\S+)/.exec(line)?.[1];
    assert.ok(this.url, `Tidings did not start: ${log}`);
    return this;
  }

  async kill() {
    if (this.#process.kill("SIGKILL")) await once(this.#process, "exit");
  }

  async copyStore(to) {
    await cp(join(this.#folder, "store"), join(this.#folder, to), { recursive: true });
  }

  async remove() {
    await this.kill();
    await rm(this.#folder, { recursive: true });
  }

  async call(method, path, body) {
    const response = await fetch(`${this.url}/v1/${path}`, {
      method,
      headers: { authorization: `Bearer ${KEY}`, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${text}`);
    return text && JSON.parse(text);
  }

  inbox(recipient) {
    const call = (method, path, body) =>
      this.call(method, `inboxes/${encodeURIComponent(recipient)}/${path}`, body);
    return {
      recipient,
      call,
      token: async (expires_in = "1h") => (await call("POST", "token", { expires_in })).token,
      counts: () => call("GET", "counts"),
      /** Oldest first. A string stands for a message with that id and title. */
      send: (...messages) =>
        this.call("POST", "batches", {
          messages: messages.map((message) => ({
            to: `inbox:${recipient}`,
            ...(typeof message === "string" ? { id: message, title: message } : message),
          })),
        }),
    };
  }
}
