import { type Http, isTemporary, segment, sleep } from "./http.js";
import { Leases, type Outcome } from "./leases.js";
import type { Leased } from "./wire.js";

/** What waits longer for a free handler goes back, so that another worker can take it. */
const START_WITHIN_MS = 500;

/** Throw it from a handler when the message will never work. The delivery is dead at once. */
export class Reject extends Error {
  override name = "Reject";
}

/** To return acks the delivery, and to throw retries it. */
export type Handler = (delivery: Leased) => unknown;

export interface WorkerOptions {
  /** How long deliveries stay with a worker that has crashed. Default: 30 s. */
  leaseMs?: number;
  /** The most deliveries in one pull. Default: 100. */
  batch?: number;
  /** Told of each failed handler, and of each call that will be retried. Default: the console. */
  onError?: (error: unknown) => void;
}

interface Route {
  handler: Handler;
  concurrency: number;
}

/** Runs handlers on the deliveries of one queue. */
export class Worker {
  readonly #routes = new Map<string | null, Route>();
  readonly #leases: Leases;
  readonly #batch: number;
  readonly #report: (error: unknown) => void;
  #started = false;
  #stopping = false;

  constructor(http: Http, queue: string, options: WorkerOptions) {
    const { leaseMs = 30_000, batch = 100, onError = console.error } = options;
    this.#leases = new Leases(http, `/queues/${segment(queue)}`, leaseMs, onError);
    this.#batch = batch;
    this.#report = onError;
  }

  /** Handles the messages of one type, or with `null` of all, `concurrency` at a time. */
  on(type: string | null, handler: Handler, { concurrency = 1 } = {}): this {
    if (!(concurrency >= 1)) throw new RangeError("concurrency must be at least 1");
    if (this.#started) throw new Error("add handlers before the worker runs");
    if (
      [...this.#routes.keys()].some((other) => other === type || other === null || type === null)
    ) {
      throw new RangeError("a type can have only one handler");
    }
    this.#routes.set(type, { handler, concurrency });
    return this;
  }

  /** Works until `stop`. Waits out a server that is away, and throws if one refuses a call. */
  async run(): Promise<void> {
    if (this.#routes.size === 0) throw new Error("the worker has no handler");
    if (this.#started) throw new Error("a worker runs only once");
    this.#started = true;
    const errors: unknown[] = [];
    const fail = (error: unknown) => {
      errors.push(error);
      this.stop();
    };
    const keeping = this.#leases.keep().catch(fail);
    await Promise.all([...this.#routes].map(([type, route]) => this.#serve(type, route, fail)));
    this.#leases.close();
    await keeping;
    if (errors.length > 0) throw errors[0];
  }

  /** Makes `run` finish the handlers that have begun, give back the rest, and resolve. */
  stop(): void {
    this.#stopping = true;
  }

  async #serve(type: string | null, route: Route, fail: (error: unknown) => void): Promise<void> {
    let active = 0;
    let onFinish = () => {};
    const untilFewerThan = async (count: number, deadline?: number) => {
      while (active >= count && (deadline === undefined || performance.now() < deadline)) {
        let timer: ReturnType<typeof setTimeout> | undefined;
        await new Promise<void>((resolve) => {
          onFinish = resolve;
          if (deadline !== undefined) timer = setTimeout(resolve, deadline - performance.now());
        });
        clearTimeout(timer);
      }
    };
    let size = this.#batch;
    while (!this.#stopping) {
      const runs = runsOf(await this.#pull(type, size, fail));
      const deadline = performance.now() + START_WITHIN_MS;
      let started = 0;
      let gaveBack = false;
      for (const run of runs) {
        await untilFewerThan(route.concurrency, deadline);
        if (active >= route.concurrency) {
          gaveBack = true;
          for (const { token } of run) this.#leases.finish(token, { kind: "release" });
          continue;
        }
        active++;
        started += run.length;
        this.#work(run, route.handler)
          .catch(fail)
          .finally(() => {
            active--;
            onFinish();
          });
      }
      size = gaveBack ? started : Math.min(this.#batch, size * 2);
      await untilFewerThan(route.concurrency);
    }
    await untilFewerThan(1);
  }

  async #pull(
    type: string | null,
    size: number,
    fail: (error: unknown) => void,
  ): Promise<Leased[]> {
    try {
      return await this.#leases.pull(type, size);
    } catch (error) {
      if (isTemporary(error)) {
        this.#report(error);
        await sleep(1000);
      } else {
        fail(error);
      }
      return [];
    }
  }

  async #work(run: Leased[], handler: Handler): Promise<void> {
    let going = true;
    for (const delivery of run) {
      const { token } = delivery;
      const start: boolean = going && !this.#stopping && this.#leases.holds(token);
      const outcome: Outcome = start ? await this.#attempt(delivery, handler) : { kind: "release" };
      this.#leases.finish(token, outcome);
      going = outcome.kind === "ack";
    }
  }

  async #attempt(delivery: Leased, handler: Handler): Promise<Outcome> {
    try {
      await handler(delivery);
      return { kind: "ack" };
    } catch (thrown) {
      this.#report(thrown);
      // Half of a surrogate pair would make the server refuse the whole settle.
      const error = String(thrown)
        .slice(0, 1000)
        .replace(/\p{Surrogate}/gu, "?");
      return { kind: thrown instanceof Reject ? "reject" : "retry", error };
    }
  }
}

/** Each lane's deliveries in order, and each delivery with no lane on its own. */
function runsOf(deliveries: Leased[]): Iterable<Leased[]> {
  const runs = new Map<string | Leased, Leased[]>();
  for (const delivery of deliveries) {
    const key = delivery.lane ?? delivery;
    runs.set(key, [...(runs.get(key) ?? []), delivery]);
  }
  return runs.values();
}
