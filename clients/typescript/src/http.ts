import type { Problem } from "./wire.js";

/** A call failed. */
export class TidingsError extends Error {
  override name = "TidingsError";
}

/** No answer came. The call may or may not have taken effect. */
export class UnreachableError extends TidingsError {
  override name = "UnreachableError";
}

/** The server answered with an error. Branch on `type` or `status`. */
export class ProblemError extends TidingsError {
  override name = "ProblemError";
  readonly status: number;
  readonly type: string;
  readonly detail: string;
  readonly retryAfterMs: number;

  constructor(response: Response, body: string) {
    const problem = parseProblem(body);
    const detail = problem?.detail ?? response.statusText;
    super(`${response.status}: ${detail}`);
    this.status = response.status;
    this.type = problem?.type ?? "about:blank";
    this.detail = detail;
    this.retryAfterMs = Number(response.headers.get("retry-after")) * 1000 || 0;
  }
}

function parseProblem(body: string): Partial<Problem> | null {
  try {
    return JSON.parse(body);
  } catch {
    return null; // A proxy's own error page.
  }
}

/** A proxy answers 502 or 504 while the server behind it restarts. */
export function isTemporary(error: unknown): boolean {
  if (error instanceof ProblemError) return [408, 429, 502, 503, 504].includes(error.status);
  return error instanceof UnreachableError;
}

/** Encodes a name for a path. A URL drops "." and "..", which would make it another call. */
export function segment(name: string): string {
  if (["", ".", ".."].includes(name)) throw new RangeError(`"${name}" is not a name`);
  return encodeURIComponent(name);
}

export const sleep = (ms: number) => new Promise<void>((resolve) => setTimeout(resolve, ms));

export interface Connection {
  /** Such as `http://localhost:7470`. */
  url: string;
  /** The admin key, or a recipient's token. */
  key: string;
  /** How long one try waits for its answer. Default: 30 s. */
  timeoutMs?: number;
  /** How long to keep trying a server that is unreachable or unavailable. Default: 30 s. */
  retryForMs?: number;
}

export class Http {
  readonly #base: string;
  readonly #headers: Headers;
  readonly #timeoutMs: number;
  readonly #retryForMs: number;

  constructor({ url, key, timeoutMs = 30_000, retryForMs = 30_000 }: Connection) {
    if (!/^https?:\/\//.test(url)) throw new RangeError("url must start with http:// or https://");
    // The error from Headers would quote the key.
    if (!/^[ -~]+$/.test(key.trim())) throw new RangeError("key must be printable ASCII");
    this.#base = `${new URL(url).href.replace(/\/+$/, "")}/v1`;
    this.#headers = new Headers({
      authorization: `Bearer ${key.trim()}`,
      "content-type": "application/json",
    });
    this.#timeoutMs = timeoutMs;
    this.#retryForMs = retryForMs;
  }

  /** Makes a call that is safe to repeat. */
  async call<T>(method: string, path: string, body?: unknown): Promise<T> {
    const json = JSON.stringify(body);
    const deadline = performance.now() + this.#retryForMs;
    for (let pause = 50; ; pause = Math.min(pause * 2, 2000)) {
      try {
        return await this.#exchange(method, path, json, this.#timeoutMs);
      } catch (error) {
        const left = deadline - performance.now();
        if (!isTemporary(error) || left <= 0) throw error;
        const asked = error instanceof ProblemError ? error.retryAfterMs : 0;
        await sleep(Math.min(left, Math.max(asked, pause * (0.5 + Math.random() / 2))));
      }
    }
  }

  /** Tries once. `waitMs` is how long the server may hold the call. */
  postOnce<T>(path: string, body?: unknown, waitMs = 0): Promise<T> {
    return this.#exchange("POST", path, JSON.stringify(body), this.#timeoutMs + waitMs);
  }

  async #exchange<T>(method: string, path: string, body: string, timeoutMs: number): Promise<T> {
    const signal = AbortSignal.timeout(timeoutMs);
    let response: Response;
    let text: string;
    try {
      const headers = this.#headers;
      response = await fetch(this.#base + path, {
        method,
        headers,
        body,
        signal,
        redirect: "manual",
      });
      text = await response.text();
    } catch (cause) {
      throw new UnreachableError("no answer from Tidings", { cause });
    }
    if (!response.ok) throw new ProblemError(response, text);
    try {
      return JSON.parse(text);
    } catch (cause) {
      throw new TidingsError("the answer is not JSON", { cause });
    }
  }
}
