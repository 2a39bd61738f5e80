import { readEvents } from "./sse";
import { SignedOut } from "./tokens";
import type { StreamEvent } from "./wire";

/** The server sends a comment every 15 s, so this is two missed in a row. */
const SILENCE_MS_MAX = 40_000;
const BACKOFF_MS_MIN = 1_000;
const BACKOFF_MS_MAX = 30_000;

export type Status = "connecting" | "live" | "offline" | "signedOut";

interface Listener {
  open(signal: AbortSignal): Promise<Response>;
  onEvent(event: StreamEvent): void;
  onStatus(status: Status): void;
}

/** Keeps the event stream open for as long as the tab is visible. */
export class Connection {
  readonly #lifetime = new AbortController();
  #attempt?: AbortController;
  /** The watchdog during an attempt, the backoff between attempts. */
  #timer?: number;
  #failures = 0;

  constructor(private readonly listener: Listener) {
    const { signal } = this.#lifetime;
    // A browser has six HTTP/1.1 connections to a host for all its tabs together.
    const followVisibility = () => (document.hidden ? this.#release() : this.wake());
    document.addEventListener("visibilitychange", followVisibility, { signal });
    addEventListener("online", () => this.wake(), { signal });
    addEventListener("offline", () => this.#attempt?.abort(), { signal });
  }

  /** Connects now, unless it is connected or connecting. */
  wake(): void {
    if (!this.#attempt && !document.hidden && !this.#lifetime.signal.aborted) void this.#connect();
  }

  close(): void {
    this.#lifetime.abort();
    this.#release();
  }

  #release(): void {
    clearTimeout(this.#timer);
    this.#attempt?.abort();
    this.#attempt = undefined;
  }

  #after(delayMs: number, action: () => void): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, delayMs);
  }

  async #connect(): Promise<void> {
    const attempt = new AbortController();
    this.#attempt = attempt;
    const isCurrent = () => this.#attempt === attempt;
    const feedWatchdog = () => isCurrent() && this.#after(SILENCE_MS_MAX, () => attempt.abort());
    let outcome: Status = "offline";
    try {
      feedWatchdog();
      await readEvents(await this.listener.open(attempt.signal), feedWatchdog, (event) => {
        if (!isCurrent()) return;
        // Only an event proves the connection: under overload the server ends it empty.
        outcome = "connecting";
        this.#failures = 0;
        this.listener.onEvent(event);
        this.listener.onStatus("live");
      });
    } catch (error) {
      if (error instanceof SignedOut) outcome = "signedOut";
    }
    if (!isCurrent()) return;
    this.#release();
    if (outcome !== "signedOut") {
      const backoffMs = Math.min(BACKOFF_MS_MIN * 2 ** this.#failures++, BACKOFF_MS_MAX);
      this.#after(backoffMs * (0.25 + 0.75 * Math.random()), () => this.wake());
    }
    this.listener.onStatus(outcome);
  }
}
