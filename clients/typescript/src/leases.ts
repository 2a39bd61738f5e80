import { type Http, isTemporary, sleep } from "./http.js";
import type { Failure, Leased, Pulled, Settle, Settled } from "./wire.js";

/** Short, as a stop waits for the pull: to abort it could strand what it had just leased. */
const WAIT_MS = 1000;
const MOST_PER_SETTLE = 10_000;

export type Outcome = { kind: "ack" | "release" } | { kind: "retry" | "reject"; error: string };

/** The deliveries that a worker holds: pulls them, renews them, and settles them in batches. */
export class Leases {
  /** When each token's lease ends, by this process's clock. */
  readonly #ends = new Map<string, number>();
  readonly #outcomes = new Map<string, Outcome>();
  #closed = false;
  #wake = () => {};

  constructor(
    private readonly http: Http,
    private readonly path: string,
    private readonly leaseMs: number,
    private readonly report: (error: unknown) => void,
  ) {}

  async pull(type: string | null, max: number): Promise<Leased[]> {
    const types = type === null ? null : [type];
    const pull = { types, max, wait: `${WAIT_MS}ms`, lease: `${this.leaseMs}ms` };
    const { deliveries } = await this.http.postOnce<Pulled>(`${this.path}/pull`, pull, WAIT_MS);
    for (const { token } of deliveries) this.#ends.set(token, performance.now() + this.leaseMs);
    return deliveries;
  }

  holds(token: string): boolean {
    return (this.#ends.get(token) ?? 0) > performance.now();
  }

  finish(token: string, outcome: Outcome): void {
    if (this.#ends.has(token)) this.#outcomes.set(token, outcome);
    this.#wake();
  }

  /** Makes `keep` return once every outcome is settled, or its lease has run out. */
  close(): void {
    this.#closed = true;
    this.#wake();
  }

  async keep(): Promise<void> {
    while (!this.#closed || this.#outcomes.size > 0) {
      if (this.#outcomes.size === 0) await this.#idle();
      try {
        await this.#settle();
      } catch (error) {
        if (!isTemporary(error)) throw error;
        this.report(error);
        for (const token of this.#outcomes.keys()) if (!this.holds(token)) this.#forget(token);
        await sleep(Math.min(1000, this.leaseMs / 6));
      }
    }
  }

  #idle(): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, this.leaseMs / 6);
      this.#wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  async #settle(): Promise<void> {
    const now = performance.now();
    const outcomes = [...this.#outcomes].slice(0, MOST_PER_SETTLE);
    const extend = [...this.#ends]
      .filter(([token, end]) => end - now < (this.leaseMs * 2) / 3 && !this.#outcomes.has(token))
      .map(([token]) => token)
      .slice(0, MOST_PER_SETTLE - outcomes.length);
    if (outcomes.length + extend.length === 0) return;

    const tokens = { ack: [] as string[], release: [] as string[] };
    const failures = { retry: [] as Failure[], reject: [] as Failure[] };
    for (const [token, outcome] of outcomes) {
      if ("error" in outcome) failures[outcome.kind].push({ token, error: outcome.error });
      else tokens[outcome.kind].push(token);
    }
    const settle: Settle = { ...tokens, ...failures, extend };
    const { stale } = await this.http.postOnce<Settled>(`${this.path}/settle`, settle);
    for (const token of extend) this.#ends.set(token, now + this.leaseMs);
    for (const [token] of outcomes) this.#forget(token);
    for (const token of stale) this.#forget(token);
  }

  #forget(token: string): void {
    this.#ends.delete(token);
    this.#outcomes.delete(token);
  }
}
